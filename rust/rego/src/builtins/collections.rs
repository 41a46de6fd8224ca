//! Built-ins for arrays, sets and objects, with those that only Rego v0 has.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use regorus::Value;

use super::{Outcome, Own, defined, elements, entries, library, values};

pub const ALL: &[Own] = &[
    ("array.flatten", 1, |arguments| {
        let [array] = values(arguments)?;
        let inner =
            |each: &Value| each.as_array().map_or_else(|_| vec![each.clone()], |inner| inner.to_vec());
        Ok(array.as_array()?.iter().flat_map(inner).collect::<Vec<_>>().into())
    }),
    ("internal.member_2", 2, |arguments| {
        let [wanted, collection] = values(arguments)?;
        Ok(match collection {
            Value::Array(array) => array.contains(wanted),
            Value::Set(set) => set.contains(wanted),
            Value::Object(object) => object.values().any(|each| each == wanted),
            _ => false,
        }
        .into())
    }),
    ("internal.member_3", 3, |arguments| {
        let [key, wanted, collection] = values(arguments)?;
        Ok(entries(collection).contains(&(key.clone(), wanted)).into())
    }),
    ("internal.iterable", 1, |arguments| {
        only(arguments, |value| matches!(value, Value::Array(_) | Value::Set(_) | Value::Object(_)))
    }),
    ("count", 1, |arguments| match values(arguments)? {
        [Value::String(text)] => Ok(text.chars().count().into()),
        _ => library("count", arguments),
    }),
    ("object.subset", 2, |arguments| {
        let [whole, part] = values(arguments)?;
        defined(includes(whole, part)).map(Value::from)
    }),
    ("json.filter", 2, |arguments| select(arguments, true)),
    ("json.remove", 2, |arguments| select(arguments, false)),
    ("all", 1, |arguments| Ok(members(arguments)?.all(|each| each == Value::Bool(true)).into())),
    ("any", 1, |arguments| Ok(members(arguments)?.any(|each| each == Value::Bool(true)).into())),
    ("cast_array", 1, |arguments| Ok(members(arguments)?.collect::<Vec<_>>().into())),
    ("cast_set", 1, |arguments| Ok(members(arguments)?.collect::<BTreeSet<_>>().into())),
    ("cast_string", 1, |arguments| only(arguments, |value| matches!(value, Value::String(_)))),
    ("cast_boolean", 1, |arguments| only(arguments, |value| matches!(value, Value::Bool(_)))),
    ("cast_null", 1, |arguments| only(arguments, |value| matches!(value, Value::Null))),
    ("cast_object", 1, |arguments| only(arguments, |value| matches!(value, Value::Object(_)))),
];

/// `None` for types that cannot be compared so.
fn includes(whole: &Value, part: &Value) -> Option<bool> {
    Some(match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => part.iter().all(|(key, part)| {
            whole.get(key).is_some_and(|whole| {
                whole == part
                    || (discriminant(whole) == discriminant(part) && includes(whole, part) == Some(true))
            })
        }),
        (Value::Set(whole), Value::Set(part)) => part.is_subset(whole),
        (Value::Array(whole), Value::Set(part)) => part.iter().all(|each| whole.contains(each)),
        (Value::Array(whole), Value::Array(part)) => {
            part.is_empty() || whole.as_slice().windows(part.len()).any(|stretch| stretch == part.as_slice())
        }
        _ => return None,
    })
}

/// Keeps only what the paths lead to, or all but that.
fn select(arguments: &[Value], keep: bool) -> Outcome {
    let [object, paths] = values(arguments)?;
    let steps = |path: &Value| match path {
        Value::String(text) if text.is_empty() => Ok(Vec::new()),
        Value::String(text) => {
            let steps = text.trim_start_matches('/').split('/');
            Ok(steps.map(|step| step.replace("~1", "/").replace("~0", "~").into()).collect())
        }
        other => Ok(other.as_array()?.to_vec()),
    };
    let paths = elements(paths)?.into_iter().map(steps).collect::<Outcome<Vec<Vec<Value>>>>()?;
    let paths: Vec<_> = paths.iter().map(Vec::as_slice).filter(|path| !path.is_empty()).collect();
    object.as_object()?;
    Ok(select_below(object, &paths, keep))
}

fn select_below(value: &Value, paths: &[&[Value]], keep: bool) -> Value {
    let chosen = entries(value).into_iter().filter_map(|(key, child)| {
        let step = if matches!(value, Value::Array(_)) { key.to_string().into() } else { key.clone() };
        let below: Vec<_> =
            paths.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(&step))).collect();
        if below.is_empty() || below.iter().any(|path| path.is_empty()) {
            return (below.is_empty() != keep).then(|| (key, child.clone()));
        }
        Some((key, select_below(child, &below, keep)))
    });
    match value {
        Value::Array(_) => chosen.map(|(_, child)| child).collect::<Vec<_>>().into(),
        Value::Set(_) => chosen.map(|(_, child)| child).collect::<BTreeSet<_>>().into(),
        Value::Object(_) => chosen.collect::<BTreeMap<_, _>>().into(),
        scalar => scalar.clone(),
    }
}

fn members(arguments: &[Value]) -> Outcome<impl Iterator<Item = Value>> {
    let [collection] = values(arguments)?;
    Ok(elements(collection)?.into_iter().cloned())
}

fn only(arguments: &[Value], is_wanted: fn(&Value) -> bool) -> Outcome {
    defined(arguments.first().filter(|value| is_wanted(value)).cloned())
}
