//! Values as text: `string()` and `format()`.

use super::Called;
use crate::cel::budget::Budget;
use crate::cel::fault::Cause;
use crate::cel::operators::MAX_VALUE_DEPTH;
use crate::cel::value::{Type, Value};

const MAX_PRECISION: usize = 1000;

pub fn scalar_text(value: Value<'_>) -> Result<String, Cause> {
    Ok(match value {
        Value::Null => "null".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Uint(number) => number.to_string(),
        Value::Double(number) => number.to_string().replace("inf", "Infinity"),
        Value::String(text) | Value::Decimal(text) => text.into(),
        Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into(),
        Value::Timestamp(instant) => instant.to_string(),
        Value::Duration(nanos) => crate::duration::text(nanos),
        Value::Type(kind) => kind.name().into(),
        _ => return Err(Cause::wrong_types(&[value])),
    })
}

fn text(value: Value<'_>, budget: &mut Budget<'_>, depth: usize) -> Result<String, Cause> {
    budget.reserve(if depth > MAX_VALUE_DEPTH { usize::MAX } else { size_of::<String>() })?;
    let text = match value.kind() {
        Type::List => {
            let elements: Result<Vec<_>, _> =
                value.elements().map(|element| text(element, budget, depth + 1)).collect();
            format!("[{}]", elements?.join(", "))
        }
        Type::Map => {
            let entries = value.entries().into_iter().flatten();
            let mut entries = entries
                .map(|(key, entry)| Ok((scalar_text(key)?, text(entry, budget, depth + 1)?)))
                .collect::<Result<Vec<_>, _>>()?;
            entries.sort();
            format!(
                "{{{}}}",
                entries.iter().map(|(key, entry)| format!("{key}: {entry}")).collect::<Vec<_>>().join(", ")
            )
        }
        _ => scalar_text(value)?,
    };
    budget.reserve(text.len()).map(|_| text)
}

pub fn format<'a>(mut template: &str, list: Value<'a>, budget: &mut Budget<'a>) -> Called<'a> {
    let mut arguments = list.elements();
    let mut output = String::new();
    while let Some((literal, clause)) = template.split_once('%') {
        output.push_str(literal);
        let (precision, clause) = match clause.strip_prefix('.') {
            Some(digits) => {
                let (digits, rest) = digits.split_at(digits.bytes().take_while(u8::is_ascii_digit).count());
                (
                    digits
                        .parse()
                        .ok()
                        .filter(|precision| *precision <= MAX_PRECISION)
                        .ok_or(Cause::BadArgument)?,
                    rest,
                )
            }
            None => (6, clause),
        };
        let mut rest = clause.chars();
        let written = match rest.next().ok_or(Cause::BadArgument)? {
            '%' => "%".into(),
            verb => substitute(verb, precision, arguments.next().ok_or(Cause::BadArgument)?, budget)?,
        };
        budget.reserve(written.len())?;
        output.push_str(&written);
        template = rest.as_str();
    }
    budget.string(&(output + template))
}

fn substitute(
    verb: char,
    precision: usize,
    value: Value<'_>,
    budget: &mut Budget<'_>,
) -> Result<String, Cause> {
    let wrong_type = Cause::wrong_types(&[value]);
    Ok(match (verb, value) {
        ('s', _) => text(value, budget, 0)?,
        ('d', Value::Int(_) | Value::Uint(_) | Value::Double(_)) => scalar_text(value)?,
        ('f' | 'e', Value::Double(number)) if !number.is_finite() => scalar_text(value)?,
        ('f', _) => format!("{:.precision$}", value.as_double().ok_or(wrong_type)?),
        ('e', _) => {
            let written = format!("{:.precision$e}", value.as_double().ok_or(wrong_type)?);
            let (mantissa, exponent) = written.split_once('e').ok_or(wrong_type)?;
            format!("{mantissa}e{:+03}", exponent.parse::<i32>().or(Err(wrong_type))?)
        }
        ('X', _) => substitute('x', precision, value, budget)?.to_ascii_uppercase(),
        ('x', Value::String(text)) => const_hex::encode(text),
        ('x', Value::Bytes(bytes)) => const_hex::encode(bytes),
        ('b', Value::Bool(flag)) => u8::from(flag).to_string(),
        ('b' | 'o' | 'x', _) => {
            let number = value.as_integer().ok_or(wrong_type)?;
            let (sign, magnitude) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
            match verb {
                'b' => format!("{sign}{magnitude:b}"),
                'o' => format!("{sign}{magnitude:o}"),
                _ => format!("{sign}{magnitude:x}"),
            }
        }
        _ => return Err(wrong_type),
    })
}
