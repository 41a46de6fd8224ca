//! `sprintf`, with Go's verbs, and what Go prints for a wrong verb or number of arguments.

use regorus::Value;

use super::{Failure, Outcome, Own, library, string, values};
use crate::term;

pub const ALL: &[Own] = &[("sprintf", 2, sprintf)];

fn sprintf(arguments: &[Value]) -> Outcome {
    let [format, operands] = values(arguments)?;
    let (mut rest, mut operands, mut output) = (string(format)?, operands.as_array()?.iter(), String::new());
    while let Some((literal, directive)) = rest.split_once('%') {
        output += literal;
        let (options, after) = split_while(directive, |each| "+-# .0123456789".contains(each));
        let mut characters = after.chars();
        let verb = characters.next();
        rest = characters.as_str();
        output += &match verb {
            None => "%!(NOVERB)".into(),
            Some('%') => "%".into(),
            Some('[' | '*') => return by_regorus(arguments).map(Value::from),
            Some(verb) => match operands.next() {
                Some(operand) => Options::parse(options).format(verb, operand)?,
                None => format!("%!{verb}(MISSING)"),
            },
        };
    }
    output += rest;
    let extra = operands.map(|each| Options::default().typed(each)).collect::<Outcome<Vec<_>>>()?;
    Ok(if extra.is_empty() { output } else { format!("{output}%!(EXTRA {})", extra.join(", ")) }.into())
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|each| !keep(each)).unwrap_or(text.len()))
}

/// Go always gives some text, so a failure must not pass for undefined.
fn by_regorus(arguments: &[Value]) -> Outcome<String> {
    match library("sprintf", arguments) {
        Ok(Value::String(ref text)) => Ok(text.to_string()),
        Err(fatal @ Failure::Fatal(_)) => Err(fatal),
        _ => Err(Failure::Fatal(anyhow::anyhow!("sprintf does not support this format"))),
    }
}

/// OPA hands Go an integer, a double or text.
enum Operand {
    Integer(String),
    Double(f64),
    Text(String),
}

impl From<&Value> for Operand {
    fn from(value: &Value) -> Self {
        let mut text = String::new();
        match value {
            Value::String(own) => text += own,
            _ => term::write(value, &mut text),
        }
        match value.as_f64() {
            Ok(double) if text.contains(['.', 'e']) => Self::Double(double),
            _ if matches!(value, Value::Number(_)) => Self::Integer(text),
            _ => Self::Text(text),
        }
    }
}

#[derive(Default)]
struct Options<'f> {
    flags: &'f str,
    width: usize,
    precision: Option<usize>,
}

impl<'f> Options<'f> {
    fn parse(text: &'f str) -> Self {
        let (flags, sizes) = split_while(text, |each| "+-# 0".contains(each));
        let size = |digits: &str| digits.parse::<u16>().map_or(0, usize::from);
        let (width, precision) =
            sizes.split_once('.').map_or((sizes, None), |(width, digits)| (width, Some(digits)));
        Self { flags, width: size(width), precision: precision.map(size) }
    }

    fn typed(&self, value: &Value) -> Outcome<String> {
        Ok(format!("{}={}", Options::default().format('T', value)?, self.format('v', value)?))
    }

    fn format(&self, verb: char, value: &Value) -> Outcome<String> {
        let delegated = |options: &str, value: Value| {
            by_regorus(&[format!("%{options}{verb}").into(), vec![value].into()])
        };
        let precision = self.precision.map(|digits| format!(".{digits}")).unwrap_or_default();
        let shortened =
            |text: &str| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect::<String>();
        Ok(match (Operand::from(value), verb) {
            (Operand::Integer(_), 'T') => {
                self.pad("", if value.as_i64().is_ok() { "int" } else { "*big.Int" })
            }
            (Operand::Double(_), 'T') => self.pad("", "float64"),
            (Operand::Text(_), 'T') => self.pad("", "string"),
            (Operand::Integer(digits), 'v' | 'd') => self.integer(&digits),
            (Operand::Integer(digits), 's') if value.as_i64().is_err() => self.integer(&digits),
            (Operand::Integer(_), 'b' | 'o' | 'O' | 'x' | 'X') if !self.flags.contains('#') => {
                self.integer(&delegated("", value.clone())?)
            }
            (Operand::Integer(_), 'b' | 'o' | 'O' | 'x' | 'X' | 'c' | 'q' | 'U') => {
                self.pad("", &delegated(if self.flags.contains('#') { "#" } else { "" }, value.clone())?)
            }
            (Operand::Double(double), 'f' | 'F') => {
                self.signed(&format!("{double:.0$}", self.precision.unwrap_or(6)))
            }
            (Operand::Double(double), 'e' | 'E') => {
                let text = scientific(double, Some(self.precision.unwrap_or(6)));
                self.signed(&if verb == 'E' { text.to_uppercase() } else { text })
            }
            (Operand::Double(double), 'v' | 'g') if self.precision.is_none() => {
                let plain = double == 0.0 || (1e-4..1e21).contains(&double.abs());
                self.signed(&if plain { double.to_string() } else { scientific(double, None) })
            }
            (Operand::Double(double), 'v' | 'g' | 'G' | 'b' | 'x' | 'X') => {
                self.signed(&delegated(&precision, double.into())?)
            }
            (Operand::Text(text), 'v' | 's') => self.pad("", &shortened(&text)),
            (Operand::Text(text), 'q') => self.pad("", &delegated("", shortened(&text).into())?),
            (Operand::Text(text), 'x' | 'X') => {
                let prefix = if self.flags.contains('#') && !text.is_empty() { "0x" } else { "" };
                let hex = format!("{prefix}{}", const_hex::encode(shortened(&text)));
                self.pad("", &if verb == 'X' { hex.to_uppercase() } else { hex })
            }
            _ => format!("%!{verb}({})", self.typed(value)?),
        })
    }

    /// A precision is the least number of digits, and turns padding with zeros off.
    fn integer(&self, text: &str) -> String {
        let Some(least) = self.precision else { return self.signed(text) };
        let (sign, digits) = split_while(text, |each| each == '-');
        let flags = self.flags.replace('0', "");
        Options { flags: &flags, ..*self }.signed(&format!("{sign}{digits:0>least$}"))
    }

    fn signed(&self, text: &str) -> String {
        let positive = ["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or_default();
        text.strip_prefix('-').map_or_else(|| self.pad(positive, text), |digits| self.pad("-", digits))
    }

    fn pad(&self, sign: &str, text: &str) -> String {
        let width = self.width.saturating_sub(sign.len());
        match (self.flags.contains('-'), self.flags.contains('0')) {
            (true, _) => format!("{sign}{text:<width$}"),
            (_, true) => format!("{sign}{text:0>width$}"),
            _ => format!("{:>1$}", format!("{sign}{text}"), self.width),
        }
    }
}

/// With a signed exponent of at least two digits.
fn scientific(double: f64, precision: Option<usize>) -> String {
    let text = precision.map_or_else(|| format!("{double:e}"), |digits| format!("{double:.digits$e}"));
    let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}
