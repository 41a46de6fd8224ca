//! Globs, matched by way of a regular expression.

use regorus::Value;

use super::{Outcome, Own, defined, regex, string, strings, values};

pub const ALL: &[Own] = &[
    ("glob.match", 3, is_match),
    ("glob.quote_meta", 1, |arguments| {
        let [text] = strings(arguments)?;
        let escaped =
            text.chars().flat_map(|each| "*?\\[]{}".contains(each).then_some('\\').into_iter().chain([each]));
        Ok(escaped.collect::<String>().into())
    }),
];

fn is_match(arguments: &[Value]) -> Outcome {
    let [pattern, delimiters, text] = values(arguments)?;
    let mut stops = String::new();
    if *delimiters != Value::Null {
        for delimiter in delimiters.as_array()?.iter() {
            stops += &regex::literal(defined(string(delimiter)?.parse().ok())?);
        }
        stops += if stops.is_empty() { "." } else { "" };
    }
    let one = if stops.is_empty() { ".".into() } else { format!("[^{stops}]") };
    Ok(regex::compile(&defined(translate(string(pattern)?, &one))?)?.is_match(string(text)?).into())
}

/// `one` matches a character that is no delimiter.
fn translate(pattern: &str, one: &str) -> Option<String> {
    let (mut output, mut alternatives, mut rest) = (String::from("(?s)^(?:"), 0, pattern.chars().peekable());
    while let Some(character) = rest.next() {
        output += &match character {
            '*' if rest.next_if_eq(&'*').is_some() => ".*".into(),
            '*' => format!("{one}*"),
            '?' => one.into(),
            '\\' => regex::literal(rest.next()?),
            '{' => {
                alternatives += 1;
                "(?:".into()
            }
            ',' if alternatives > 0 => "|".into(),
            '}' if alternatives > 0 => {
                alternatives -= 1;
                ")".into()
            }
            '[' => {
                let mut class = String::from(if rest.next_if_eq(&'!').is_some() { "[^" } else { "[" });
                let mut members = Vec::new();
                while rest.next_if_eq(&']').is_none() {
                    members.push(if rest.next_if_eq(&'\\').is_some() {
                        Err(rest.next()?)
                    } else {
                        Ok(rest.next()?)
                    });
                }
                // A class is one range or a list, never both.
                match members.as_slice() {
                    [Ok(low), Ok('-'), Ok(high)] => class += &[*low, *high].map(regex::literal).join("-"),
                    [] | [Ok(_), Ok('-'), ..] => return None,
                    _ => {
                        class.extend(members.iter().map(|(Ok(member) | Err(member))| regex::literal(*member)))
                    }
                }
                class + "]"
            }
            other => regex::literal(other),
        };
    }
    (alternatives == 0).then(|| output + ")$")
}
