//! Built-ins for strings.

use regorus::Value;

use super::{Failure, Outcome, Own, elements, library, strings, values};
use crate::{limits, term};

pub const ALL: &[Own] = &[
    ("internal.template_string", 1, interpolate),
    // What a policy prints could be a record's contents.
    ("internal.print", 1, |_| Ok(true.into())),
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
