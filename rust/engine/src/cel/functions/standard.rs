//! Sizes, conversions, optionals and encoders.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};

use super::format::scalar_text;
use super::{Function, overloads};
use crate::cel::fault::Cause::{Missing, OutOfRange, Unconvertible};
use crate::cel::value::Value::{
    self, Array, Bool, Bytes, Decimal, Double, Duration, Int, List, Map, Null, Object, Optional, String,
    Timestamp, Uint,
};

const TWO_TO_THE_63: f64 = 9_223_372_036_854_775_808.0;

pub static FUNCTIONS: &[Function] = &[
    Function::either(
        "size",
        1..=1,
        overloads!(_ =>
            [String(text)] => Ok(Int(text.chars().count() as i64)),
            [sized @ (Bytes(_) | List(_) | Array(_) | Map(_) | Object(_))] => Ok(Int(sized.extent() as i64)),
        ),
    ),
    Function::global("dyn", 1..=1, overloads!(_ => [any] => Ok(any))),
    Function::global("type", 1..=1, overloads!(_ => [any] => Ok(Value::Type(any.kind())))),
    Function::global(
        "bool",
        1..=1,
        overloads!(_ =>
            [same @ Bool(_)] => Ok(same),
            [String("1" | "t" | "T" | "true" | "True" | "TRUE")] => Ok(Bool(true)),
            [String("0" | "f" | "F" | "false" | "False" | "FALSE")] => Ok(Bool(false)),
            [String(_)] => Err(Unconvertible),
        ),
    ),
    Function::global(
        "int",
        1..=1,
        overloads!(_ =>
            [same @ Int(_)] => Ok(same),
            [Uint(number)] => number.try_into().map(Int).or(Err(OutOfRange)),
            [Double(number)] => (number.abs() < TWO_TO_THE_63).then_some(Int(number as i64)).ok_or(OutOfRange),
            [String(text)] => text.parse().map(Int).or(Err(Unconvertible)),
            [Timestamp(instant)] => Ok(Int(instant.seconds())),
        ),
    ),
    Function::global(
        "uint",
        1..=1,
        overloads!(_ =>
            [same @ Uint(_)] => Ok(same),
            [Int(number)] => number.try_into().map(Uint).or(Err(OutOfRange)),
            [Double(number)] => (0.0..2.0 * TWO_TO_THE_63).contains(&number).then_some(Uint(number as u64)).ok_or(OutOfRange),
            [String(text)] => text.parse().map(Uint).or(Err(Unconvertible)),
        ),
    ),
    Function::global(
        "double",
        1..=1,
        overloads!(_ =>
            [number @ (Int(_) | Uint(_) | Double(_))] => number.as_double().map(Double).ok_or(Unconvertible),
            [String(text) | Decimal(text)] => text.parse().map(Double).or(Err(Unconvertible)),
        ),
    ),
    Function::global(
        "string",
        1..=1,
        overloads!(budget =>
            [String(text) | Decimal(text)] => Ok(String(text)),
            [Bytes(bytes)] => str::from_utf8(bytes).map(String).or(Err(Unconvertible)),
            [scalar @ (Bool(_) | Int(_) | Uint(_) | Double(_) | Timestamp(_) | Duration(_))] => budget.string(&scalar_text(scalar)?),
        ),
    ),
    Function::global(
        "bytes",
        1..=1,
        overloads!(_ =>
            [same @ Bytes(_)] => Ok(same),
            [String(text)] => Ok(Bytes(text.as_bytes())),
        ),
    ),
    Function::global("optional.none", 0..=0, |_, _| Ok(Optional(None))),
    Function::global("optional.of", 1..=1, overloads!(budget => [any] => budget.optional(Some(any)))),
    Function::global(
        "optional.ofNonZeroValue",
        1..=1,
        overloads!(budget => [any] => budget.optional(Some(any).filter(|any| !is_zero(*any)))),
    ),
    Function::method("hasValue", 1..=1, overloads!(_ => [Optional(inner)] => Ok(Bool(inner.is_some())))),
    Function::method("value", 1..=1, overloads!(_ => [Optional(inner)] => inner.copied().ok_or(Missing))),
    Function::global(
        "base64.encode",
        1..=1,
        overloads!(budget => [Bytes(bytes)] => budget.string(&BASE64_STANDARD.encode(bytes))),
    ),
    Function::global(
        "base64.decode",
        1..=1,
        overloads!(budget =>
            [String(text)] => budget.bytes(&BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).or(Err(Unconvertible))?),
        ),
    ),
];

fn is_zero(value: Value<'_>) -> bool {
    match value {
        Null | Bool(false) | Int(0) | Uint(0) | Double(0.0) | Duration(0) | Optional(None) => true,
        Timestamp(instant) => instant.as_nanos() == 0,
        String(_) | Bytes(_) | List(_) | Array(_) | Map(_) | Object(_) => value.extent() == 0,
        _ => false,
    }
}
