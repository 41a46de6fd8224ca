//! CEL's operators.

use std::cmp::Ordering;

use super::budget::Budget;
use super::fault::Cause;
use super::functions::decimals;
use super::value::{Message, Type, Value};
use crate::document::Field;
use crate::instant::Instant;
use crate::limits::MAX_NESTING;

/// An expression can build values that nest deeper than a record may.
pub const MAX_VALUE_DEPTH: usize = 2 * MAX_NESTING;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Comparison {
    #[inline]
    pub fn apply(self, left: Value<'_>, right: Value<'_>, budget: &mut Budget<'_>) -> Result<bool, Cause> {
        match self {
            Self::Equal => equal(left, right, budget, 0),
            Self::NotEqual => equal(left, right, budget, 0).map(|same| !same),
            _ => Ok(order(left, right, budget)?.is_some_and(|order| self.holds(order))),
        }
    }

    #[inline(always)]
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

/// `None` where one side is NaN.
#[inline]
pub fn order(left: Value<'_>, right: Value<'_>, budget: &mut Budget<'_>) -> Result<Option<Ordering>, Cause> {
    Ok(Some(match (left, right) {
        (Value::Int(left), Value::Int(right)) | (Value::Duration(left), Value::Duration(right)) => {
            left.cmp(&right)
        }
        (Value::Double(left), Value::Double(right)) => return Ok(left.partial_cmp(&right)),
        (Value::String(left), Value::String(right)) => {
            budget.read(left.len().min(right.len())).map(|()| left.cmp(right))?
        }
        (Value::Bytes(left), Value::Bytes(right)) => {
            budget.read(left.len().min(right.len())).map(|()| left.cmp(right))?
        }
        (Value::Bool(left), Value::Bool(right)) => left.cmp(&right),
        (Value::Timestamp(left), Value::Timestamp(right)) => left.cmp(&right),
        _ => match (left.as_integer().zip(right.as_integer()), left.as_double().zip(right.as_double())) {
            (Some((left, right)), _) => left.cmp(&right),
            (None, Some((left, right))) => return Ok(left.partial_cmp(&right)),
            (None, None) => decimals::order(left, right, budget)?,
        },
    }))
}

pub fn equal(
    left: Value<'_>,
    right: Value<'_>,
    budget: &mut Budget<'_>,
    depth: usize,
) -> Result<bool, Cause> {
    budget.spend(if depth > MAX_VALUE_DEPTH { usize::MAX } else { 1 })?;
    match (left, right) {
        (Value::Null, Value::Null) | (Value::Optional(None), Value::Optional(None)) => return Ok(true),
        (Value::Type(left), Value::Type(right)) => return Ok(left == right),
        (Value::Optional(Some(left)), Value::Optional(Some(right))) => {
            return equal(*left, *right, budget, depth + 1);
        }
        _ => {}
    }
    let Some(entries) =
        left.entries().filter(|_| left.kind() == right.kind() && left.extent() == right.extent())
    else {
        return match order(left, right, budget) {
            Err(Cause::WrongType(..)) => Ok(false),
            ordering => Ok(ordering? == Some(Ordering::Equal)),
        };
    };
    for ((key, element), in_step) in entries.zip(right.elements()) {
        let other = if left.kind() == Type::List { Some(in_step) } else { lookup(right, key, budget)? };
        if !other.map_or(Ok(false), |other| equal(element, other, budget, depth + 1))? {
            return Ok(false);
        }
    }
    Ok(true)
}

#[inline]
pub fn member<'a>(
    object: Field<'a>,
    name: &str,
    budget: &mut Budget<'_>,
) -> Result<Option<Field<'a>>, Cause> {
    if let Some(sorted) = budget.index(object)? {
        let found = sorted.binary_search_by_key(&name, |distance| object.skip(*distance).name());
        return Ok(found
            .ok()
            .and_then(|position| sorted.get(position))
            .map(|distance| object.skip(*distance)));
    }
    // Charged by the walk, so that a wide object costs no more than the search really took.
    let mut walked = 0;
    let found = object.children().find(|child| {
        walked += 1;
        child.is_named(name) && !child.node().shadowed
    });
    budget.walk(walked).map(|()| found)
}

/// `container[key]`, or `None` where there is no such entry.
pub fn lookup<'a>(
    container: Value<'a>,
    key: Value<'_>,
    budget: &mut Budget<'_>,
) -> Result<Option<Value<'a>>, Cause> {
    let wrong_types = Cause::WrongType(container.kind(), Some(key.kind()));
    let position = || {
        let whole = key.as_double().filter(|number| number.fract() == 0.0).ok_or(wrong_types)?;
        Ok(if whole < 0.0 { usize::MAX } else { whole as usize })
    };
    match (container, key) {
        (Value::Object(object), Value::String(name)) => {
            budget.read(name.len())?;
            Ok(member(object, name, budget)?.map(Value::from))
        }
        (Value::Object(_), _) => Ok(None),
        (Value::Map(entries) | Value::Message(&Message { set: entries, .. }), _) => {
            for (candidate, value) in entries {
                if equal(*candidate, key, budget, 0)? {
                    return Ok(Some(*value));
                }
            }
            Ok(None)
        }
        (Value::List(elements), _) => Ok(elements.get(position()?).copied()),
        (Value::Array(array), _) => {
            let position = position()?;
            if !array.is_flat() {
                if let Some(index) = budget.index(array)? {
                    return Ok(index.get(position).map(|distance| array.skip(*distance).into()));
                }
                budget.walk(position.min(array.count()))?;
            }
            Ok(array.element(position).map(Value::from))
        }
        _ => Err(wrong_types),
    }
}

pub fn contains(container: Value<'_>, wanted: Value<'_>, budget: &mut Budget<'_>) -> Result<bool, Cause> {
    match container.kind() {
        Type::Map => Ok(lookup(container, wanted, budget)?.is_some()),
        Type::List => {
            for element in container.elements() {
                if equal(element, wanted, budget, 0)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        other => Err(Cause::WrongType(wanted.kind(), Some(other))),
    }
}

pub fn negate(operand: Value<'_>) -> Result<Value<'static>, Cause> {
    match operand {
        Value::Int(number) => number.checked_neg().map(Value::Int).ok_or(Cause::Overflow),
        Value::Duration(nanos) => nanos.checked_neg().map(Value::Duration).ok_or(Cause::Overflow),
        Value::Double(number) => Ok(Value::Double(-number)),
        _ => Err(Cause::wrong_types(&[operand])),
    }
}

impl Arithmetic {
    /// `from_record` lets numbers of different types mix, since a producer may write `7` or `7.0`.
    pub fn apply<'a>(
        self,
        left: Value<'a>,
        right: Value<'a>,
        from_record: bool,
        budget: &mut Budget<'a>,
    ) -> Result<Value<'a>, Cause> {
        let wrong_types = Cause::WrongType(left.kind(), Some(right.kind()));
        let duration = |nanos: i128| i64::try_from(nanos).map(Value::Duration).or(Err(Cause::Overflow));
        let timestamp = |nanos| Instant::from_nanos(nanos).map(Value::Timestamp).ok_or(Cause::OutOfRange);
        let uint = |number: i128| u64::try_from(number).map(Value::Uint).or(Err(Cause::Overflow));
        match (self, left, right) {
            (_, Value::Int(left), Value::Int(right)) => {
                i64::try_from(self.on_integers(left.into(), right.into())?)
                    .map(Value::Int)
                    .or(Err(Cause::Overflow))
            }
            (_, Value::Uint(left), Value::Uint(right)) => uint(self.on_integers(left.into(), right.into())?),
            (Self::Add, Value::String(left), Value::String(right)) => {
                let mut joined = bumpalo::collections::String::with_capacity_in(
                    left.len() + right.len(),
                    budget.reserve(left.len() + right.len())?,
                );
                joined.extend([left, right]);
                Ok(Value::String(joined.into_bump_str()))
            }
            (Self::Add, Value::Bytes(left), Value::Bytes(right)) => {
                let mut joined = budget.vector(left.len() + right.len())?;
                joined.extend_from_slices_copy(&[left, right]);
                Ok(Value::Bytes(joined.into_bump_slice()))
            }
            (Self::Add, Value::List(_) | Value::Array(_), Value::List(_) | Value::Array(_)) => {
                budget.list(left.extent() + right.extent(), left.elements().chain(right.elements()))
            }
            (Self::Add | Self::Subtract, Value::Duration(left), Value::Duration(right)) => {
                duration(self.on_integers(left.into(), right.into())?)
            }
            (Self::Add | Self::Subtract, Value::Timestamp(instant), Value::Duration(nanos))
            | (Self::Add, Value::Duration(nanos), Value::Timestamp(instant)) => {
                timestamp(self.on_integers(instant.as_nanos(), nanos.into())?)
            }
            (Self::Subtract, Value::Timestamp(left), Value::Timestamp(right)) => {
                duration(left.as_nanos() - right.as_nanos())
            }
            _ if from_record || (self != Self::Remainder && left.kind() == right.kind()) => {
                if let Some((left, right)) = left.as_integer().zip(right.as_integer()) {
                    let result = self.on_integers(left, right)?;
                    return i64::try_from(result).map(Value::Int).or_else(|_| uint(result));
                }
                let (left, right) = left.as_double().zip(right.as_double()).ok_or(wrong_types)?;
                Ok(Value::Double(match self {
                    Self::Add => left + right,
                    Self::Subtract => left - right,
                    Self::Multiply => left * right,
                    Self::Divide => left / right,
                    Self::Remainder => left % right,
                }))
            }
            _ => Err(wrong_types),
        }
    }

    fn on_integers(self, left: i128, right: i128) -> Result<i128, Cause> {
        match self {
            Self::Add => Ok(left + right),
            Self::Subtract => Ok(left - right),
            Self::Multiply => left.checked_mul(right).ok_or(Cause::Overflow),
            Self::Divide => left.checked_div(right).ok_or(Cause::DivisionByZero),
            Self::Remainder if left == i128::from(i64::MIN) && right == -1 => Err(Cause::Overflow),
            Self::Remainder => left.checked_rem(right).ok_or(Cause::DivisionByZero),
        }
    }
}
