//! The functions that an expression can call.

mod checks;
pub mod decimals;
mod format;
mod math;
mod messages;
mod standard;
mod strings;
mod time;

use std::ops::RangeInclusive;

use super::budget::Budget;
use super::fault::Cause;
use super::value::Value;

pub use messages::constructor;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Global,
    Method,
    Either,
}

type Called<'a> = Result<Value<'a>, Cause>;
type Body = for<'a> fn(&[Value<'a>], &mut Budget<'a>) -> Called<'a>;

pub struct Function {
    pub name: &'static str,
    pub style: Style,
    /// A method's receiver counts as its first argument.
    pub arity: RangeInclusive<usize>,
    body: Body,
    /// It takes doubles only, but a record may write a whole number as `7`.
    widens: bool,
}

impl Function {
    const fn global(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Self {
        Self { name, style: Style::Global, arity, body, widens: false }
    }

    const fn method(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Self {
        Self { name, style: Style::Method, arity, body, widens: false }
    }

    const fn either(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Self {
        Self { name, style: Style::Either, arity, body, widens: false }
    }

    pub fn is_for_times(&self) -> bool {
        time::FUNCTIONS.iter().any(|function| function.name == self.name)
    }

    pub fn apply<'a>(
        &self,
        arguments: &mut [Value<'a>],
        from_record: bool,
        budget: &mut Budget<'a>,
    ) -> Called<'a> {
        for argument in arguments.iter_mut() {
            match *argument {
                Value::String(text) => budget.read(text.len())?,
                Value::Bytes(bytes) => budget.read(bytes.len())?,
                number if self.widens && from_record => {
                    *argument = number.as_double().map_or(number, Value::Double)
                }
                _ => {}
            }
        }
        (self.body)(arguments, budget)
    }
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    [
        standard::FUNCTIONS,
        strings::FUNCTIONS,
        math::FUNCTIONS,
        time::FUNCTIONS,
        checks::FUNCTIONS,
        decimals::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

/// A function body from its overloads. Arguments that fit none of them are a type error.
macro_rules! overloads {
    ($budget:pat => $($pattern:pat $(if $guard:expr)? => $result:expr),+ $(,)?) => {
        |arguments, $budget| match *arguments {
            $($pattern $(if $guard)? => $result,)+
            _ => Err($crate::cel::fault::Cause::wrong_types(arguments)),
        }
    };
}
use overloads;
