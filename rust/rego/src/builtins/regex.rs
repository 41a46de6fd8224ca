//! Regular expressions with RE2's syntax and Go's results.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use regex::Regex;
use regorus::Value;
use tidegate_engine::cel::re2;

use super::{Outcome, Own, defined, string, strings};
use crate::limits::afford;

const KEPT_PATTERNS: usize = 256;
const PATTERN_BYTES: usize = 4 * 1024 * 1024;

pub const ALL: &[Own] = &[
    ("regex.match", 2, is_match),
    ("re_match", 2, is_match),
    ("regex.is_valid", 1, |arguments| match strings(arguments).and_then(|[pattern]| compile(pattern)) {
        Err(super::Failure::Undefined) => Ok(false.into()),
        other => other.map(|_| true.into()),
    }),
    ("regex.find_n", 3, |arguments| {
        let [pattern, text] = strings(arguments)?;
        collect(
            compile(pattern)?.find_iter(text).take(at_most(arguments)?).map(|found| found.as_str().into()),
        )
    }),
    ("regex.find_all_string_submatch_n", 3, |arguments| {
        let [pattern, text] = strings(arguments)?;
        collect(compile(pattern)?.captures_iter(text).take(at_most(arguments)?).map(|found| {
            found
                .iter()
                .map(|group| group.map_or("", |group| group.as_str()).into())
                .collect::<Vec<Value>>()
                .into()
        }))
    }),
    ("regex.replace", 3, replace),
    ("regex.split", 2, split),
    ("regex.template_match", 4, template_match),
];

pub fn literal(character: char) -> String {
    format!("\\x{{{:x}}}", u32::from(character))
}

pub fn compile(pattern: &str) -> Outcome<Rc<Regex>> {
    thread_local!(static COMPILED: RefCell<HashMap<String, Option<Rc<Regex>>>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(known) = compiled.get(pattern) {
            return defined(known.clone());
        }
        let regex = match re2::compile_within(pattern, PATTERN_BYTES) {
            // OPA would take it, so it must not pass for an invalid one.
            Err(cause) if cause.contains("size limit") => afford(usize::MAX).map(|()| None)?,
            other => other.ok().map(Rc::new),
        };
        if compiled.len() == KEPT_PATTERNS {
            compiled.clear();
        }
        compiled.insert(pattern.into(), regex.clone());
        defined(regex)
    })
}

fn is_match(arguments: &[Value]) -> Outcome {
    let [pattern, text] = strings(arguments)?;
    Ok(compile(pattern)?.is_match(text).into())
}

/// A negative count means all.
fn at_most(arguments: &[Value]) -> Outcome<usize> {
    Ok(defined(arguments.last())?.as_i64()?.try_into().unwrap_or(usize::MAX))
}

fn collect(found: impl Iterator<Item = Value>) -> Outcome {
    Ok(found.map(|each| afford(0).map(|()| each)).collect::<anyhow::Result<Vec<_>>>()?.into())
}

fn replace(arguments: &[Value]) -> Outcome {
    let [text, pattern, template] = strings(arguments)?;
    let (mut output, mut copied) = (String::new(), 0);
    for found in compile(pattern)?.captures_iter(text) {
        let whole = found.get_match();
        afford(
            output.len()
                + template.len().saturating_mul(1 + whole.len() * usize::from(template.contains('$'))),
        )?;
        output.push_str(text.get(copied..whole.start()).unwrap_or_default());
        found.expand(template, &mut output);
        copied = whole.end();
    }
    Ok((output + text.get(copied..).unwrap_or_default()).into())
}

/// An empty match at either end of the text makes no empty piece.
fn split(arguments: &[Value]) -> Outcome {
    let [pattern, text] = strings(arguments)?;
    let regex = compile(pattern)?;
    if text.is_empty() {
        return collect((!pattern.is_empty()).then(|| "".into()).into_iter());
    }
    let cuts = regex.find_iter(text).map(|found| found.range());
    let cuts = cuts
        .filter(|cut| cut.end > 0 && cut.start < text.len())
        .chain(std::iter::once(text.len()..text.len()));
    collect(
        cuts.scan(0, |start, cut| text.get(std::mem::replace(start, cut.end)..cut.start).map(Value::from)),
    )
}

/// What stands between the delimiters is a regular expression, and the rest is literal.
fn template_match(arguments: &[Value]) -> Outcome {
    let [template, text] = strings(arguments)?;
    let delimiter = |at: usize| match string(defined(arguments.get(at))?)?.as_bytes() {
        [byte] => Ok(char::from(*byte)),
        _ => Err(super::Failure::Undefined),
    };
    let (open, close, mut depth, mut pattern) = (delimiter(2)?, delimiter(3)?, 0_usize, String::from("^"));
    for character in template.chars() {
        let was_inside = depth > 0;
        if character == open {
            depth += 1;
        } else if character == close {
            depth = defined(depth.checked_sub(1))?;
        }
        match (was_inside, depth > 0) {
            (false, true) => pattern.push('('),
            (true, false) => pattern.push(')'),
            (true, true) => pattern.push(character),
            (false, false) => pattern.push_str(&literal(character)),
        }
    }
    defined((depth == 0).then_some(()))?;
    Ok(compile(&(pattern + "$"))?.is_match(text).into())
}
