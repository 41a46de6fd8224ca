//! Operators as functions. Fractions are decimal, as in OPA: `0.1 + 0.2 == 0.3`.

use regorus::Value;
use rust_decimal::Decimal;

use super::{Failure, Outcome, Own, defined, elements, values};

pub const ALL: &[Own] = &[
    ("plus", 2, |arguments| values(arguments).and_then(|[left, right]| add(left, right))),
    ("minus", 2, minus),
    ("mul", 2, |arguments| values(arguments).and_then(|[left, right]| multiply(left, right))),
    ("div", 2, divide),
    ("rem", 2, remainder),
    ("sum", 1, |arguments| fold(arguments, 0, add)),
    ("product", 1, |arguments| fold(arguments, 1, multiply)),
    ("set_diff", 2, difference),
    ("and", 2, |arguments| {
        let [left, right] = values(arguments)?;
        Ok(left.as_set()?.intersection(right.as_set()?).into_value())
    }),
    ("or", 2, |arguments| {
        let [left, right] = values(arguments)?;
        Ok(left.as_set()?.union(right.as_set()?).into_value())
    }),
    ("equal", 2, |arguments| compare(arguments, Value::eq)),
    ("neq", 2, |arguments| compare(arguments, Value::ne)),
    ("lt", 2, |arguments| compare(arguments, Value::lt)),
    ("lte", 2, |arguments| compare(arguments, Value::le)),
    ("gt", 2, |arguments| compare(arguments, Value::gt)),
    ("gte", 2, |arguments| compare(arguments, Value::ge)),
];

fn compare(arguments: &[Value], holds: fn(&Value, &Value) -> bool) -> Outcome {
    values(arguments).map(|[left, right]| holds(left, right).into())
}

fn fold(arguments: &[Value], start: i64, step: fn(&Value, &Value) -> Outcome) -> Outcome {
    let [collection] = values(arguments)?;
    elements(collection)?.into_iter().try_fold(start.into(), |total, each| step(&total, each))
}

/// `None` for what has too many digits.
fn in_decimal(
    left: &Value,
    right: &Value,
    operate: fn(Decimal, Decimal) -> Option<Decimal>,
) -> Option<Value> {
    let decimal = |value: &Value| Decimal::from_str_exact(&value.as_number().ok()?.format_decimal()).ok();
    let (left, right) = (decimal(left)?, decimal(right)?);
    // A result that fills every place may have lost its small digits.
    let result =
        operate(left, right).filter(|result| result.scale() < 28 || result.abs() > Decimal::new(1, 10))?;
    Value::from_numeric_string(&result.normalize().to_string()).ok()
}

/// `None` also for two integers, which are exact already.
fn fractional(
    left: &Value,
    right: &Value,
    operate: fn(Decimal, Decimal) -> Option<Decimal>,
) -> Outcome<Option<Value>> {
    let whole = left.as_number()?.is_integer() & right.as_number()?.is_integer();
    Ok(if whole { None } else { in_decimal(left, right, operate) })
}

fn add(left: &Value, right: &Value) -> Outcome {
    fractional(left, right, Decimal::checked_add)?
        .map_or_else(|| Ok(left.as_number()?.add(right.as_number()?)?.into()), Ok)
}

fn multiply(left: &Value, right: &Value) -> Outcome {
    fractional(left, right, Decimal::checked_mul)?
        .map_or_else(|| Ok(left.as_number()?.mul(right.as_number()?)?.into()), Ok)
}

fn minus(arguments: &[Value]) -> Outcome {
    let [left, right] = values(arguments)?;
    if matches!(left, Value::Set(_)) {
        return difference(arguments);
    }
    fractional(left, right, Decimal::checked_sub)?
        .map_or_else(|| Ok(left.as_number()?.sub(right.as_number()?)?.into()), Ok)
}

fn difference(arguments: &[Value]) -> Outcome {
    let [left, right] = values(arguments)?;
    Ok(left.as_set()?.difference(right.as_set()?).into_value())
}

fn divide(arguments: &[Value]) -> Outcome {
    let [left, right] = values(arguments)?;
    defined((*right != Value::from(0)).then_some(()))?;
    fractional(left, right, Decimal::checked_div)?
        .map_or_else(|| Ok(left.as_number()?.clone().divide(right.as_number()?)?.into()), Ok)
}

fn remainder(arguments: &[Value]) -> Outcome {
    let [left, right] = values(arguments)?;
    let (dividend, divisor) = (left.as_number()?, right.as_number()?);
    if *right == Value::from(0) || !dividend.is_integer() || !divisor.is_integer() {
        return Err(Failure::Undefined);
    }
    Ok(dividend.clone().modulo(divisor)?.into())
}
