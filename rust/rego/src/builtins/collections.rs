//! Built-ins for arrays, sets and objects, with those that only Rego v0 has.

use std::collections::BTreeSet;

use regorus::Value;

use super::{Outcome, Own, defined, elements, entries, values};

pub const ALL: &[Own] = &[
    ("array.flatten", 1, |arguments| {
        let [array] = values(arguments)?;
        let inner =
            |each: &Value| each.as_array().map_or_else(|_| vec![each.clone()], |inner| inner.to_vec());
        Ok(array.as_array()?.iter().flat_map(inner).collect::<Vec<_>>().into())
    }),
    ("internal.member_2", 2, |arguments| {
        let [wanted, collection] = values(arguments)?;
        Ok(entries(collection).iter().any(|(_, each)| *each == wanted).into())
    }),
    ("internal.member_3", 3, |arguments| {
        let [key, wanted, collection] = values(arguments)?;
        Ok(entries(collection).contains(&(key.clone(), wanted)).into())
    }),
    ("all", 1, |arguments| Ok(members(arguments)?.all(|each| each == Value::Bool(true)).into())),
    ("any", 1, |arguments| Ok(members(arguments)?.any(|each| each == Value::Bool(true)).into())),
    ("cast_array", 1, |arguments| Ok(members(arguments)?.collect::<Vec<_>>().into())),
    ("cast_set", 1, |arguments| Ok(members(arguments)?.collect::<BTreeSet<_>>().into())),
    ("cast_string", 1, |arguments| only(arguments, |value| matches!(value, Value::String(_)))),
    ("cast_boolean", 1, |arguments| only(arguments, |value| matches!(value, Value::Bool(_)))),
    ("cast_null", 1, |arguments| only(arguments, |value| matches!(value, Value::Null))),
    ("cast_object", 1, |arguments| only(arguments, |value| matches!(value, Value::Object(_)))),
];

fn members(arguments: &[Value]) -> Outcome<impl Iterator<Item = Value>> {
    let [collection] = values(arguments)?;
    Ok(elements(collection)?.into_iter().cloned())
}

fn only(arguments: &[Value], is_wanted: fn(&Value) -> bool) -> Outcome {
    defined(arguments.first().filter(|value| is_wanted(value)).cloned())
}
