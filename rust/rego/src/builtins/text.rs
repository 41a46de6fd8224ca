//! Built-ins for strings.

use regorus::Value;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Failure, Outcome, Own, defined, elements, library, regex, string, strings, values};
use crate::{limits, term};

const UNREADABLE_JSON: &str = "json.unmarshal met a number past the range of a double, or nesting too deep";

pub const ALL: &[Own] = &[
    ("internal.template_string", 1, interpolate),
    // What a policy prints could be a record's contents.
    ("internal.print", 1, |_| Ok(true.into())),
    ("strings.replace_n", 2, replace_each),
    ("strings.split_n", 3, split_n),
    ("json.is_valid", 1, |arguments| Ok(strings(arguments).is_ok_and(|[text]| is_json(text)).into())),
    ("json.unmarshal", 1, |arguments| match library("json.unmarshal", arguments) {
        Err(Failure::Undefined) | Ok(Value::Undefined)
            if strings(arguments).is_ok_and(|[text]| is_json(text)) =>
        {
            Err(Failure::Fatal(anyhow::anyhow!(UNREADABLE_JSON)))
        }
        outcome => outcome,
    }),
    ("yaml.is_valid", 1, |arguments| match first_yaml_document(arguments) {
        Err(Failure::Undefined) => Ok(false.into()),
        outcome => outcome.map(|_| true.into()),
    }),
    ("yaml.unmarshal", 1, first_yaml_document),
    ("base64.is_valid", 1, |arguments| is_valid("base64.is_valid", arguments)),
    ("net.cidr_is_valid", 1, |arguments| is_valid("net.cidr_is_valid", arguments)),
    ("json.marshal", 1, |arguments| marshal("json.marshal", arguments)),
    ("json.marshal_with_options", 2, |arguments| marshal("json.marshal_with_options", arguments)),
    ("lower", 1, |arguments| each_character(arguments, |each| each.to_lowercase().next())),
    ("upper", 1, |arguments| {
        each_character(arguments, |each| Some(each.to_uppercase()).filter(|upper| upper.len() == 1)?.next())
    }),
    ("indexof", 2, |arguments| search("indexof", arguments)),
    ("indexof_n", 2, |arguments| search("indexof_n", arguments)),
    ("substring", 3, |arguments| {
        let [text, offset, length] = values(arguments)?;
        let (offset, length) = (defined(offset.as_i64()?.try_into().ok())?, length.as_i64()?.try_into());
        Ok(string(text)?.chars().skip(offset).take(length.unwrap_or(usize::MAX)).collect::<String>().into())
    }),
    // These two can multiply their arguments' sizes in one allocation.
    ("replace", 3, |arguments| {
        let [text, old, new] = strings(arguments)?;
        limits::afford(text.matches(old).count().saturating_mul(new.len()))?;
        Ok(text.replace(old, new).into())
    }),
    ("concat", 2, |arguments| {
        let ([separator], [_, parts]) = (strings(arguments)?, values(arguments)?);
        limits::afford(elements(parts)?.len().saturating_mul(separator.len()))?;
        library("concat", arguments)
    }),
];

/// Go maps one character to one, so `ß` stays as it is.
fn each_character(arguments: &[Value], map: fn(char) -> Option<char>) -> Outcome {
    strings(arguments)
        .map(|[text]| text.chars().map(|each| map(each).unwrap_or(each)).collect::<String>().into())
}

fn search(name: &str, arguments: &[Value]) -> Outcome {
    let [_, wanted] = strings(arguments)?;
    if wanted.is_empty() { Err(Failure::Undefined) } else { library(name, arguments) }
}

/// Go escapes what HTML would read.
fn marshal(name: &str, arguments: &[Value]) -> Outcome {
    let escape = |text: String, each: char| text.replace(each, &format!("\\u{:04x}", u32::from(each)));
    let text: String = string(&library(name, arguments)?)?.into();
    let quoted = regex::compile(r#""(?:[^"\\]|\\.)*""#)?;
    Ok((*quoted.replace_all(&text, |found: &::regex::Captures<'_>| {
        ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(found.get_match().as_str().into(), escape)
    }))
    .into())
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The later documents must be valid too.
fn first_yaml_document(arguments: &[Value]) -> Outcome {
    let [text] = strings(arguments)?;
    let documents =
        yaml_serde::Deserializer::from_str(text).map(Value::deserialize).collect::<Result<Vec<_>, _>>();
    limits::afford(0)?;
    Ok(defined(documents.ok())?.into_iter().next().unwrap_or(Value::Null))
}

/// What is not a string is not valid, rather than an error.
fn is_valid(name: &str, arguments: &[Value]) -> Outcome {
    if strings::<1>(arguments).is_ok() { library(name, arguments) } else { Ok(false.into()) }
}

/// In one pass. At each place the first pattern in sorted order wins.
fn replace_each(arguments: &[Value]) -> Outcome {
    let [patterns, text] = values(arguments)?;
    let pairs = patterns.as_object()?.iter_sorted().map(|(old, new)| Ok((string(old)?, string(new)?)));
    let (pairs, mut rest) = (pairs.collect::<Outcome<Vec<_>>>()?, string(text)?);
    let (mut output, mut after_empty) = (String::new(), false);
    loop {
        match pairs.iter().find(|(old, _)| rest.starts_with(old) && !(after_empty && old.is_empty())) {
            Some((old, new)) => {
                limits::afford(output.len() + new.len())?;
                output += new;
                (rest, after_empty) = (rest.split_at(old.len()).1, old.is_empty());
            }
            None if rest.is_empty() => return Ok(output.into()),
            None => {
                let (kept, later) = rest.split_at(rest.ceil_char_boundary(1));
                output += kept;
                (rest, after_empty) = (later, false);
            }
        }
    }
}

/// The first pieces, or with a negative count the last.
fn split_n(arguments: &[Value]) -> Outcome {
    let ([_, _, count], split) = (values(arguments)?, library("split", values::<2>(arguments)?)?);
    let (count, pieces) = (count.as_i64()?, split.as_array()?);
    let skipped = if count < 0 { pieces.len().saturating_sub(count.unsigned_abs() as usize) } else { 0 };
    Ok(pieces.iter().skip(skipped).take(count.unsigned_abs() as usize).cloned().collect::<Vec<_>>().into())
}

/// Each part is literal text, or the set of an expression's values.
fn interpolate(arguments: &[Value]) -> Outcome {
    let [parts] = values(arguments)?;
    let mut output = String::new();
    for part in elements(parts)? {
        let value = match part {
            Value::Set(set) if set.len() > 1 => {
                return Err(Failure::Fatal(anyhow::anyhow!(limits::CONFLICT)));
            }
            Value::Set(set) => set.first(),
            other => Some(other),
        };
        match value {
            None => output.push_str("<undefined>"),
            Some(Value::String(text)) => output.push_str(text),
            Some(other) => term::write(other, &mut output),
        }
    }
    Ok(output.into())
}
