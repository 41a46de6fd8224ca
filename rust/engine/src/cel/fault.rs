//! Evaluation errors. They quote the rule and name types, and cannot hold a record's contents.

use super::value::{Type, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Missing,
    WrongType(Type, Option<Type>),
    NotBoolean(Type),
    /// The variable at this position has no value, because its part could not be decoded.
    Unavailable(u32),
    Overflow,
    DivisionByZero,
    OutOfRange,
    Unconvertible,
    BadArgument,
    RepeatedKey,
    Undeclared,
    OverBudget,
}

impl Cause {
    #[cold]
    pub fn wrong_types(values: &[Value<'_>]) -> Self {
        Self::WrongType(
            values.first().map_or(Type::Null, |first| first.kind()),
            values.get(1).map(|second| second.kind()),
        )
    }
}

/// Byte offsets into the expression.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fault {
    pub cause: Cause,
    pub span: Span,
}

impl Fault {
    pub fn describe(self, source: &str) -> String {
        const QUOTED_CHARACTERS: usize = 120;
        let whole = source.get(self.span.start as usize..self.span.end as usize).unwrap_or(source);
        let mut text = whole.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((cut, _)) = text.char_indices().nth(QUOTED_CHARACTERS) {
            text.replace_range(cut.., "...");
        }
        match self.cause {
            Cause::Missing => format!("{text} is missing"),
            Cause::WrongType(only, None) => format!("{text} does not apply to {}", only.name()),
            Cause::WrongType(left, Some(right)) => {
                format!("{text} does not apply to {} and {}", left.name(), right.name())
            }
            Cause::NotBoolean(kind) => format!("{text} is of type {}, not a boolean", kind.name()),
            Cause::Unavailable(_) => format!("{text} cannot be read"),
            Cause::Overflow => format!("{text} overflows"),
            Cause::DivisionByZero => format!("{text} divides by zero"),
            Cause::OutOfRange => format!("{text} is out of range"),
            Cause::Unconvertible => format!("{text} cannot convert its argument"),
            Cause::BadArgument => format!("{text} has an invalid argument"),
            Cause::RepeatedKey => format!("{text} repeats a key"),
            Cause::Undeclared => format!("{text} is not declared"),
            Cause::OverBudget => "the expression ran past its cost budget".into(),
        }
    }
}
