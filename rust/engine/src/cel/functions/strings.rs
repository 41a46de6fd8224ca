//! The standard string functions and the strings extension. Positions count characters.

use super::{Called, Function, format, overloads};
use crate::cel::budget::Budget;
use crate::cel::fault::Cause::{self, BadArgument, OutOfRange};
use crate::cel::re2;
use crate::cel::value::Value::{self, Array, Bool, Int, List, String as Text};

/// A pattern that is not a literal is compiled on every call.
const STEPS_TO_COMPILE: usize = 20_000;
const MAX_COMPUTED_REGEX_BYTES: usize = 1024 * 1024;

pub static FUNCTIONS: &[Function] = &[
    Function::method(
        "contains",
        2..=2,
        overloads!(_ => [Text(text), Text(part)] => Ok(Bool(text.contains(part)))),
    ),
    Function::method(
        "startsWith",
        2..=2,
        overloads!(_ => [Text(text), Text(part)] => Ok(Bool(text.starts_with(part)))),
    ),
    Function::method(
        "endsWith",
        2..=2,
        overloads!(_ => [Text(text), Text(part)] => Ok(Bool(text.ends_with(part)))),
    ),
    Function::either(
        "matches",
        2..=2,
        overloads!(budget => [Text(text), Text(pattern)] => {
            budget.spend(STEPS_TO_COMPILE + pattern.len().saturating_mul(text.len() + pattern.len()))?;
            Ok(Bool(re2::compile_within(pattern, MAX_COMPUTED_REGEX_BYTES).or(Err(BadArgument))?.is_match(text)))
        }),
    ),
    Function::method(
        "charAt",
        2..=2,
        overloads!(_ => [Text(text), Int(position)] => {
            let rest = split(text, position)?.1;
            Ok(Text(split(rest, 1).map_or(rest, |(first, _)| first)))
        }),
    ),
    Function::method(
        "indexOf",
        2..=3,
        overloads!(_ =>
            [Text(text), Text(part)] => Ok(position(text, text.find(part))),
            [Text(text), Text(part), Int(start)] => {
                let (skipped, rest) = split(text, start)?;
                Ok(position(text, rest.find(part).map(|at| skipped.len() + at)))
            },
        ),
    ),
    Function::method(
        "lastIndexOf",
        2..=3,
        overloads!(_ =>
            [Text(text), Text(part)] => Ok(position(text, text.rfind(part))),
            [Text(text), Text(part), Int(start)] => {
                let end = text.floor_char_boundary(split(text, start)?.0.len() + part.len());
                Ok(position(text, text.split_at(end).0.rfind(part)))
            },
        ),
    ),
    Function::method(
        "lowerAscii",
        1..=1,
        overloads!(budget => [Text(text)] => budget.string(&text.to_ascii_lowercase())),
    ),
    Function::method(
        "upperAscii",
        1..=1,
        overloads!(budget => [Text(text)] => budget.string(&text.to_ascii_uppercase())),
    ),
    Function::method(
        "reverse",
        1..=1,
        overloads!(budget => [Text(text)] => budget.string(&text.chars().rev().collect::<String>())),
    ),
    Function::method("trim", 1..=1, overloads!(_ => [Text(text)] => Ok(Text(text.trim())))),
    Function::method(
        "replace",
        3..=4,
        overloads!(budget =>
            [Text(text), Text(old), Text(new)] => replace(text, old, new, -1, budget),
            [Text(text), Text(old), Text(new), Int(limit)] => replace(text, old, new, limit, budget),
        ),
    ),
    Function::method(
        "split",
        2..=3,
        overloads!(budget =>
            [Text(text), Text(separator)] => pieces(text, separator, -1, budget),
            [Text(text), Text(separator), Int(limit)] => pieces(text, separator, limit, budget),
        ),
    ),
    Function::method(
        "substring",
        2..=3,
        overloads!(_ =>
            [Text(text), Int(start)] => Ok(Text(split(text, start)?.1)),
            [Text(text), Int(start), Int(end)] => Ok(Text(split(split(text, end)?.0, start)?.1)),
        ),
    ),
    Function::method(
        "join",
        1..=2,
        overloads!(budget =>
            [list @ (List(_) | Array(_))] => join(list, "", budget),
            [list @ (List(_) | Array(_)), Text(separator)] => join(list, separator, budget),
        ),
    ),
    Function::method(
        "format",
        2..=2,
        overloads!(budget => [Text(template), list @ (List(_) | Array(_))] => format::format(template, list, budget)),
    ),
    Function::global(
        "strings.quote",
        1..=1,
        overloads!(budget => [Text(text)] => budget.string(&quote(text))),
    ),
];

fn split(text: &str, characters: i64) -> Result<(&str, &str), Cause> {
    let mut boundaries = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    usize::try_from(characters)
        .ok()
        .and_then(|count| boundaries.nth(count))
        .map(|at| text.split_at(at))
        .ok_or(OutOfRange)
}

fn position(text: &str, byte: Option<usize>) -> Value<'static> {
    Int(byte.map_or(-1, |at| text.split_at(at).0.chars().count() as i64))
}

fn replace<'a>(text: &str, old: &str, new: &str, limit: i64, budget: &mut Budget<'a>) -> Called<'a> {
    let count = text.matches(old).take(usize::try_from(limit).unwrap_or(usize::MAX)).count();
    budget.reserve(count.saturating_mul(new.len()))?;
    budget.string(&text.replacen(old, new, count))
}

fn pieces<'a>(text: &'a str, separator: &str, limit: i64, budget: &mut Budget<'a>) -> Called<'a> {
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    if !separator.is_empty() {
        return budget.list(text.splitn(limit, separator).count(), text.splitn(limit, separator).map(Text));
    }
    let count = text.chars().count().min(limit);
    let characters = text.char_indices().take(count).enumerate().map(|(nth, (at, character))| {
        let rest = text.split_at(at).1;
        Text(if nth + 1 == count { rest } else { rest.split_at(character.len_utf8()).0 })
    });
    budget.list(count, characters)
}

fn join<'a>(list: Value<'a>, separator: &str, budget: &mut Budget<'a>) -> Called<'a> {
    let mut parts = budget.vector(list.extent())?;
    for element in list.elements() {
        let Text(text) = element else { return Err(Cause::wrong_types(&[element])) };
        budget.reserve(text.len() + separator.len())?;
        parts.push(text);
    }
    budget.string(&parts.join(separator))
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(character).and_then(|at| "abfnrtv\\\"".chars().nth(at)) {
            Some(letter) => quoted.extend(['\\', letter]),
            None => quoted.push(character),
        }
    }
    quoted + "\""
}
