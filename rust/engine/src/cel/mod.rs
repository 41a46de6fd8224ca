//! The Common Expression Language, compiled once and evaluated over the index.

mod budget;
mod compile;
mod eval;
mod fault;
mod functions;
mod lexer;
mod operators;
mod parser;
mod quick;
pub mod re2;
mod value;

use std::collections::BTreeSet;

use bumpalo::Bump;

pub use eval::{Evaluated, Frame};
pub use fault::{Cause, Fault, Span};
pub use quick::Quick;
pub use value::{Defaults, Message, Type, Value};

use crate::diagnostic::Diagnostic;
use eval::Expr;

/// The names that an expression may use.
pub struct Environment<'e> {
    pub variables: &'e [&'e str],
    /// The namespace in which names are looked up first.
    pub container: &'e str,
    /// Whether an unknown name is an error at load, rather than when it is evaluated.
    pub checked: bool,
}

pub struct Program {
    source: Box<str>,
    root: Expr,
    slots: usize,
    used: Vec<bool>,
    calls_time_functions: bool,
    selections: BTreeSet<String>,
}

impl Program {
    pub fn compile(source: &str, environment: &Environment<'_>) -> Result<Self, Diagnostic> {
        const STACK: usize = 4 * 1024 * 1024;
        stacker::maybe_grow(STACK, STACK, || {
            let mut compiler = compile::Compiler::new(environment);
            let root = compiler.compile(&parser::parse(source)?)?;
            Ok(Self {
                source: source.into(),
                root,
                slots: compiler.slots,
                used: compiler.used,
                calls_time_functions: compiler.calls_time_functions,
                selections: compiler.selections,
            })
        })
    }

    /// Where the expression is of the usual kind, and reads only the variable in this slot.
    pub fn quick(&self, slot: usize) -> Option<Quick> {
        Quick::of(&self.root, slot)
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether the expression reads the variable at this position of the environment.
    pub fn uses(&self, variable: usize) -> bool {
        self.used.get(variable) == Some(&true)
    }

    pub fn calls_time_functions(&self) -> bool {
        self.calls_time_functions
    }

    /// The dotted names that the expression selects, such as `value.customer.email`.
    pub fn selections(&self) -> impl Iterator<Item = &str> {
        self.selections.iter().map(String::as_str)
    }

    /// How long a frame must be: the variables, then room for those of macros.
    pub fn slots(&self) -> usize {
        self.slots
    }

    pub fn evaluate<'a>(
        &'a self,
        slots: &mut [Evaluated<'a>],
        arena: &'a Bump,
        record_bytes: usize,
    ) -> Evaluated<'a> {
        let mut frame = Frame::new(slots, arena, record_bytes);
        let result = self.root.eval(&mut frame);
        self.within(&frame).and(result)
    }

    /// Evaluates an expression that must give a boolean.
    #[inline]
    pub fn test<'a>(
        &'a self,
        slots: &mut [Evaluated<'a>],
        arena: &'a Bump,
        record_bytes: usize,
    ) -> Result<bool, Fault> {
        let mut frame = Frame::new(slots, arena, record_bytes);
        let result = self.root.test(&mut frame);
        self.within(&frame).and(result)
    }

    /// For an expression that runs many times on one record, and on one budget.
    pub fn evaluate_again<'a>(&'a self, frame: &mut Frame<'a, '_>) -> Evaluated<'a> {
        const SOURCE_BYTES_PER_STEP: usize = 64;
        let paid = frame.budget.spend(self.source.len() / SOURCE_BYTES_PER_STEP);
        let result = paid.map_or(Ok(Value::Null), |()| self.root.eval(frame));
        self.within(frame).and(result)
    }

    /// `runaway || true` would otherwise absorb the error.
    fn within(&self, frame: &Frame<'_, '_>) -> Result<(), Fault> {
        if frame.budget.is_spent() {
            Err(Fault { cause: Cause::OverBudget, span: self.root.span })
        } else {
            Ok(())
        }
    }
}
