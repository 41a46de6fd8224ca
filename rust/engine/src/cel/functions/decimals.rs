//! Exact decimal numbers, with the names and the rounding of Confluent's CEL rules.

use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Context, RoundingMode, Signed, Zero};

use super::format::scalar_text;
use super::{Called, Function, overloads};
use crate::cel::budget::Budget;
use crate::cel::fault::Cause::{self, BadArgument, DivisionByZero, OutOfRange, Unconvertible};
use crate::cel::value::Value::{self, Bool, Bytes, Decimal, Double, Int, String as Text, Uint};

/// Of a number, and of its scale. Arithmetic takes time that grows with the square of this.
const MAX_DIGITS: usize = 1000;
/// Of a quotient or a root.
const PRECISION: u64 = 38;
const STEPS_PER_DIGIT: usize = 4;

macro_rules! comparison {
    ($name:literal, $holds:ident) => {
        Function::global(
            $name,
            2..=2,
            overloads!(budget => [left, right] => Ok(Bool(read(left, budget)?.cmp(&read(right, budget)?).$holds()))),
        )
    };
}

macro_rules! arithmetic {
    ($name:literal, |$($operand:ident),+| $result:expr) => {{
        const ARITY: usize = [$(stringify!($operand)),+].len();
        Function::global($name, ARITY..=ARITY, overloads!(budget => [$($operand),+] => {
            $(let $operand = read($operand, budget)?;)+
            write(&$result, budget)
        }))
    }};
}

pub static FUNCTIONS: &[Function] = &[
    Function::global(
        "decimal",
        1..=2,
        overloads!(budget =>
            [any] => write(&read(any, budget)?, budget),
            [Bytes(digits), Int(scale)] => {
                budget.spend(digits.len() * STEPS_PER_DIGIT)?;
                write(&BigDecimal::new(BigInt::from_signed_bytes_be(digits), bounded(scale)?), budget)
            },
            // A rule may expect an Avro decimal's bytes, where it gets the number.
            [number @ Decimal(_), Int(scale)] => {
                write(&BigDecimal::new(read(number, budget)?.into_bigint_and_scale().0, bounded(scale)?), budget)
            },
        ),
    ),
    comparison!("decimals.eq", is_eq),
    comparison!("decimals.lt", is_lt),
    comparison!("decimals.le", is_le),
    comparison!("decimals.gt", is_gt),
    comparison!("decimals.ge", is_ge),
    arithmetic!("decimals.add", |left, right| left + right),
    arithmetic!("decimals.sub", |left, right| left - right),
    arithmetic!("decimals.mul", |left, right| left * right),
    arithmetic!("decimals.div", |left, right| rounded(left / divisor(right)?)),
    arithmetic!("decimals.mod", |left, right| left % divisor(right)?),
    arithmetic!("decimals.greatest", |left, right| left.max(right)),
    arithmetic!("decimals.least", |left, right| left.min(right)),
    arithmetic!("decimals.sqrt", |number| rounded(number.sqrt().ok_or(BadArgument)?.normalized())),
    arithmetic!("decimals.neg", |number| -number),
    arithmetic!("decimals.abs", |number| number.abs()),
    arithmetic!("decimals.floor", |number| number.with_scale_round(0, RoundingMode::Floor)),
    arithmetic!("decimals.ceil", |number| number.with_scale_round(0, RoundingMode::Ceiling)),
    Function::global(
        "decimals.sign",
        1..=1,
        overloads!(budget => [any] => read(any, budget).map(|it| Int(i64::from(it.is_positive()) - i64::from(it.is_negative())))),
    ),
    Function::global("decimals.round", 1..=2, |arguments, budget| {
        let (number, scale) = with_scale(arguments, budget)?;
        write(&number.with_scale_round(scale, RoundingMode::HalfUp), budget)
    }),
    Function::global("decimals.trunc", 1..=2, |arguments, budget| {
        let (number, scale) = with_scale(arguments, budget)?;
        write(
            &number.with_scale_round(scale.min(number.fractional_digit_count()), RoundingMode::Down),
            budget,
        )
    }),
];

/// Of a decimal and any number. Other types have no order.
#[cold]
pub fn order(left: Value<'_>, right: Value<'_>, budget: &mut Budget<'_>) -> Result<Ordering, Cause> {
    if [left, right].iter().any(|side| !matches!(side, Decimal(_) | Int(_) | Uint(_) | Double(_))) {
        return Err(Cause::wrong_types(&[left, right]));
    }
    Ok(read(left, budget)?.cmp(&read(right, budget)?))
}

fn read(value: Value<'_>, budget: &mut Budget<'_>) -> Result<BigDecimal, Cause> {
    let (Decimal(_) | Text(_) | Int(_) | Uint(_) | Double(_)) = value else {
        return Err(Cause::wrong_types(&[value]));
    };
    let text = scalar_text(value)?;
    if text.len() > MAX_DIGITS {
        return Err(OutOfRange);
    }
    budget.spend(text.len() * STEPS_PER_DIGIT)?;
    let number: BigDecimal = text.parse().ok().filter(|_| !text.contains('_')).ok_or(Unconvertible)?;
    bounded(number.fractional_digit_count()).map(|_| number)
}

fn write<'a>(number: &BigDecimal, budget: &mut Budget<'a>) -> Called<'a> {
    if number.as_bigint_and_scale().0.bits() > 4 * MAX_DIGITS as u64 {
        return Err(OutOfRange);
    }
    let text = number.to_plain_string();
    budget.spend(text.len() * STEPS_PER_DIGIT)?;
    Ok(Decimal(budget.reserve(text.len())?.alloc_str(&text)))
}

fn with_scale(arguments: &[Value<'_>], budget: &mut Budget<'_>) -> Result<(BigDecimal, i64), Cause> {
    match *arguments {
        [any] => Ok((read(any, budget)?, 0)),
        [any, Int(scale)] => Ok((read(any, budget)?, bounded(scale)?)),
        _ => Err(Cause::wrong_types(arguments)),
    }
}

fn bounded(scale: i64) -> Result<i64, Cause> {
    (scale.unsigned_abs() <= MAX_DIGITS as u64).then_some(scale).ok_or(OutOfRange)
}

fn divisor(number: BigDecimal) -> Result<BigDecimal, Cause> {
    (!number.is_zero()).then_some(number).ok_or(DivisionByZero)
}

fn rounded(number: BigDecimal) -> BigDecimal {
    match Context::default().with_prec(PRECISION).filter(|_| number.digits() > PRECISION) {
        Some(context) => context.with_rounding_mode(RoundingMode::HalfUp).round_decimal(number),
        None => number,
    }
}
