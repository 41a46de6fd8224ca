//! The `google.protobuf` well-known types. CEL sees each as the plain value that it wraps.

use super::{Body, Called, Function, overloads};
use crate::cel::fault::Cause::{self, OutOfRange};
use crate::cel::value::Value::{
    self, Array, Bool, Bytes, Double, Duration, Int, List, Map, Null, Object, String, Timestamp, Uint,
};
use crate::instant::Instant;

const fn message(
    name: &'static str,
    fields: &'static [&'static str],
    body: Body,
) -> (Function, &'static [&'static str]) {
    (Function::global(name, 1..=1, body), fields)
}

/// A message of one field: its value when the field is unset, and when it is set.
macro_rules! wrapper {
    ($name:literal, $field:literal, $unset:expr, $set:pat => $result:expr) => {
        message($name, &[$field], overloads!(_ => [Map(&[])] => Ok($unset), [Map(&[(_, $set)])] => $result))
    };
}

static MESSAGES: &[(Function, &[&str])] = &[
    wrapper!("BoolValue", "value", Bool(false), same @ Bool(_) => Ok(same)),
    wrapper!("BytesValue", "value", Bytes(&[]), same @ Bytes(_) => Ok(same)),
    wrapper!("StringValue", "value", String(""), same @ String(_) => Ok(same)),
    wrapper!("DoubleValue", "value", Double(0.0), same @ Double(_) => Ok(same)),
    wrapper!("FloatValue", "value", Double(0.0), Double(number) => Ok(Double((number as f32).into()))),
    wrapper!("Int64Value", "value", Int(0), same @ Int(_) => Ok(same)),
    wrapper!("UInt64Value", "value", Uint(0), same @ Uint(_) => Ok(same)),
    wrapper!("Int32Value", "value", Int(0), Int(number) => i32::try_from(number).map(|_| Int(number)).or(Err(OutOfRange))),
    wrapper!("UInt32Value", "value", Uint(0), Uint(number) => u32::try_from(number).map(|_| Uint(number)).or(Err(OutOfRange))),
    wrapper!("ListValue", "values", List(&[]), same @ (List(_) | Array(_)) => Ok(same)),
    wrapper!("Struct", "fields", Map(&[]), same @ (Map(_) | Object(_)) => Ok(same)),
    message(
        "Value",
        &["null_value", "number_value", "string_value", "bool_value", "struct_value", "list_value"],
        overloads!(_ =>
            [Map(&[] | &[(String("null_value"), Int(0) | Null)])] => Ok(Null),
            [Map(
                &[(String("number_value"), same @ Double(_))
                | (String("string_value"), same @ String(_))
                | (String("bool_value"), same @ Bool(_))
                | (String("struct_value"), same @ (Map(_) | Object(_)))
                | (String("list_value"), same @ (List(_) | Array(_)))],
            )] => Ok(same),
        ),
    ),
    message(
        "Timestamp",
        &["seconds", "nanos"],
        overloads!(_ => [Map(fields)] => time(fields, |nanos| Instant::from_nanos(nanos).map(Timestamp))),
    ),
    message(
        "Duration",
        &["seconds", "nanos"],
        overloads!(_ => [Map(fields)] => time(fields, |nanos| nanos.try_into().ok().map(Duration))),
    ),
];

/// The constructor of a message type, with the names of its fields.
pub fn constructor(name: &str) -> Option<(&'static Function, &'static [&'static str])> {
    let short = name.strip_prefix("google.protobuf.")?;
    MESSAGES.iter().find(|(function, _)| function.name == short).map(|(function, fields)| (function, *fields))
}

fn time<'a>(fields: &[(Value<'a>, Value<'a>)], from_nanos: fn(i128) -> Option<Value<'a>>) -> Called<'a> {
    let nanos = fields.iter().map(|field| match *field {
        (String("seconds"), Int(seconds)) => Ok(i128::from(seconds) * 1_000_000_000),
        (_, Int(nanos)) => Ok(i128::from(nanos)),
        (_, other) => Err(Cause::wrong_types(&[other])),
    });
    from_nanos(nanos.sum::<Result<i128, Cause>>()?).ok_or(OutOfRange)
}
