//! The math extension.

use std::cmp::Ordering;

use super::{Body, Called, Function, Style, overloads};
use crate::cel::budget::Budget;
use crate::cel::fault::Cause::{self, BadArgument, Overflow};
use crate::cel::operators::order;
use crate::cel::value::Value::{self, Array, Bool, Double, Int, List, Uint};

const fn of_double(name: &'static str, body: Body) -> Function {
    Function { name, style: Style::Global, arity: 1..=1, body, widens: true }
}

macro_rules! bitwise {
    ($name:literal, $operator:tt) => {
        Function::global($name, 2..=2, overloads!(_ =>
            [Int(left), Int(right)] => Ok(Int(left $operator right)),
            [Uint(left), Uint(right)] => Ok(Uint(left $operator right)),
        ))
    };
}

pub static FUNCTIONS: &[Function] = &[
    Function::global("math.greatest", 1..=usize::MAX, |arguments, budget| {
        extreme(arguments, Ordering::Greater, budget)
    }),
    Function::global("math.least", 1..=usize::MAX, |arguments, budget| {
        extreme(arguments, Ordering::Less, budget)
    }),
    of_double("math.ceil", overloads!(_ => [Double(number)] => Ok(Double(number.ceil())))),
    of_double("math.floor", overloads!(_ => [Double(number)] => Ok(Double(number.floor())))),
    of_double("math.round", overloads!(_ => [Double(number)] => Ok(Double(number.round())))),
    of_double("math.trunc", overloads!(_ => [Double(number)] => Ok(Double(number.trunc())))),
    of_double("math.isNaN", overloads!(_ => [Double(number)] => Ok(Bool(number.is_nan())))),
    of_double("math.isInf", overloads!(_ => [Double(number)] => Ok(Bool(number.is_infinite())))),
    of_double("math.isFinite", overloads!(_ => [Double(number)] => Ok(Bool(number.is_finite())))),
    Function::global(
        "math.sqrt",
        1..=1,
        overloads!(_ =>
            [number @ (Int(_) | Uint(_) | Double(_))] => number.as_double().map(|number| Double(number.sqrt())).ok_or(BadArgument),
        ),
    ),
    Function::global(
        "math.abs",
        1..=1,
        overloads!(_ =>
            [Int(number)] => number.checked_abs().map(Int).ok_or(Overflow),
            [same @ Uint(_)] => Ok(same),
            [Double(number)] => Ok(Double(number.abs())),
        ),
    ),
    Function::global(
        "math.sign",
        1..=1,
        overloads!(_ =>
            [Int(number)] => Ok(Int(number.signum())),
            [Uint(number)] => Ok(Uint(number.min(1))),
            [Double(number)] => Ok(Double(if number == 0.0 { 0.0 } else { number.signum() })),
        ),
    ),
    bitwise!("math.bitAnd", &),
    bitwise!("math.bitOr", |),
    bitwise!("math.bitXor", ^),
    Function::global(
        "math.bitNot",
        1..=1,
        overloads!(_ => [Int(number)] => Ok(Int(!number)), [Uint(number)] => Ok(Uint(!number))),
    ),
    Function::global("math.bitShiftLeft", 2..=2, |arguments, _| shift(arguments, u64::checked_shl)),
    Function::global("math.bitShiftRight", 2..=2, |arguments, _| shift(arguments, u64::checked_shr)),
];

/// Shifts are logical for `int` too, and 64 places or more give zero.
fn shift<'a>(arguments: &[Value<'a>], direction: fn(u64, u32) -> Option<u64>) -> Called<'a> {
    let shifted = |bits, places: i64| direction(bits, places.min(64) as u32).unwrap_or(0);
    match *arguments {
        [_, Int(..0)] => Err(BadArgument),
        [Int(number), Int(places)] => Ok(Int(shifted(number as u64, places) as i64)),
        [Uint(number), Int(places)] => Ok(Uint(shifted(number, places))),
        _ => Err(Cause::wrong_types(arguments)),
    }
}

fn extreme<'a>(arguments: &[Value<'a>], wanted: Ordering, budget: &mut Budget<'a>) -> Called<'a> {
    let numbers = if let [list @ (List(_) | Array(_))] = *arguments {
        list
    } else {
        budget.list(arguments.len(), arguments.iter().copied())?
    };
    budget.spend(numbers.extent())?;
    let mut best = numbers.elements().next().ok_or(BadArgument)?;
    for number in numbers.elements() {
        number.as_double().ok_or(Cause::wrong_types(&[number]))?;
        if order(number, best, budget)?.ok_or(BadArgument)? == wanted {
            best = number;
        }
    }
    Ok(best)
}
