//! The compiled tree and its evaluation.

use std::collections::BTreeSet;

use bumpalo::Bump;
use regex::Regex;

use super::budget::Budget;
use super::fault::{Cause, Fault, Span};
use super::functions::Function;
use super::operators::{self, Arithmetic, Comparison};
use super::value::{Literal, Message, Type, Value};
use crate::document::{Data, Field};

pub struct Expr {
    pub op: Op,
    pub span: Span,
}

pub enum Op {
    Literal(Literal),
    /// A slot of the frame: the program's variables, then the locals of macros.
    Slot(usize),
    Undeclared,
    /// Plain selections from a slot, which are most of what rules do. The expression is the same, step by step.
    Path {
        slot: usize,
        fields: Box<[Box<str>]>,
        stepwise: Box<Expr>,
    },
    Select {
        target: Box<Expr>,
        field: Box<str>,
        optional: bool,
    },
    Has {
        target: Box<Expr>,
        field: Box<str>,
    },
    Index {
        operands: Box<[Expr; 2]>,
        optional: bool,
    },
    Call {
        function: &'static Function,
        arguments: Box<[Expr]>,
        from_record: bool,
    },
    Matches {
        target: Box<Expr>,
        regex: Regex,
    },
    List(Box<[Item]>),
    Map(Box<[(Expr, Item)]>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    Compare(Comparison, Box<[Expr; 2]>),
    In(Box<[Expr; 2]>),
    /// `in` a list of string literals.
    InSet {
        target: Box<Expr>,
        set: BTreeSet<Box<str>>,
    },
    Arithmetic {
        operator: Arithmetic,
        operands: Box<[Expr; 2]>,
        from_record: bool,
    },
    Logic {
        stop_at: bool,
        terms: Box<[Expr]>,
    },
    Conditional(Box<[Expr; 3]>),
    /// `cel.bind`: the first operand fills the slot for the second.
    Bind {
        slot: usize,
        operands: Box<[Expr; 2]>,
    },
    /// `optMap`, or `optFlatMap` where `flat`.
    OptionalMap {
        slot: usize,
        operands: Box<[Expr; 2]>,
        flat: bool,
    },
    /// `or`, or `orValue` where `unwrap`.
    OptionalOr {
        operands: Box<[Expr; 2]>,
        unwrap: bool,
    },
    Loop(Box<Loop>),
}

pub struct Item {
    pub value: Expr,
    pub optional: bool,
}

pub struct Loop {
    pub kind: LoopKind,
    pub range: Expr,
    /// With two variables, the key or position goes here and the value in the next slot.
    pub slot: usize,
    pub two_variables: bool,
    pub condition: Option<Expr>,
    pub transform: Option<Expr>,
    /// The size of the body, which each turn costs.
    pub steps: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoopKind {
    All,
    Exists,
    ExistsOne,
    ToList,
    ToMap,
}

pub type Evaluated<'a> = Result<Value<'a>, Fault>;

pub struct Frame<'a, 'f> {
    pub slots: &'f mut [Evaluated<'a>],
    pub(super) budget: Budget<'a>,
}

impl<'a, 'f> Frame<'a, 'f> {
    #[inline]
    pub fn new(slots: &'f mut [Evaluated<'a>], arena: &'a Bump, record_bytes: usize) -> Self {
        Self { slots, budget: Budget::for_record(arena, record_bytes) }
    }

    /// Finds a field of the record that is near the front of its object, and so too cheap to charge for.
    #[inline(always)]
    fn follow(&self, slot: usize, fields: &[Box<str>]) -> Option<Field<'a>> {
        const NEAR: usize = 32;
        let Some(&Ok(Value::Object(root))) = self.slots.get(slot) else { return None };
        let mut field = root;
        for name in fields {
            let Data::Object { .. } = field.data() else { return None };
            let (mut children, mut passed) = (field.children(), 0);
            field = loop {
                let child = children.next().filter(|_| passed < NEAR)?;
                if child.is_named(name) && !child.node().shadowed {
                    break child;
                }
                passed += 1;
            };
        }
        Some(field)
    }

    pub fn set(&mut self, slot: usize, value: Evaluated<'a>) {
        if let Some(slot) = self.slots.get_mut(slot) {
            *slot = value;
        }
    }
}

impl Expr {
    fn fault(&self, cause: Cause) -> Fault {
        Fault { cause, span: self.span }
    }

    /// Leaves are handled here, inline, so that only inner nodes cost a call.
    #[inline(always)]
    pub fn eval<'a>(&'a self, frame: &mut Frame<'a, '_>) -> Evaluated<'a> {
        match &self.op {
            Op::Literal(literal) => Ok(literal.value()),
            Op::Slot(slot) => frame.slots.get(*slot).copied().unwrap_or(Err(self.fault(Cause::Undeclared))),
            Op::Path { slot, fields, stepwise } => match frame.follow(*slot, fields) {
                Some(field) => Ok(field.into()),
                None => stepwise.compute(frame),
            },
            Op::Select { target, field, optional } => self.select(target, field, *optional, frame),
            _ => self.compute(frame),
        }
    }

    /// Evaluates what must be a boolean, without making a value of it.
    pub fn test<'a>(&'a self, frame: &mut Frame<'a, '_>) -> Result<bool, Fault> {
        let fault = |cause| self.fault(cause);
        match &self.op {
            Op::Compare(comparison, operands) => {
                let [left, right] = &**operands;
                comparison.apply(left.eval(frame)?, right.eval(frame)?, &mut frame.budget).map_err(fault)
            }
            Op::Matches { target, regex } => match target.eval(frame)? {
                Value::String(text) => {
                    frame.budget.read(text.len()).map(|()| regex.is_match(text)).map_err(fault)
                }
                other => Err(fault(Cause::wrong_types(&[other]))),
            },
            Op::InSet { target, set } => {
                Ok(matches!(target.eval(frame)?, Value::String(text) if set.contains(text)))
            }
            Op::In(operands) => {
                let [wanted, container] = &**operands;
                let wanted = wanted.eval(frame)?;
                operators::contains(container.eval(frame)?, wanted, &mut frame.budget).map_err(fault)
            }
            Op::Not(operand) => operand.test(frame).map(|holds| !holds),
            Op::Logic { stop_at, terms } => {
                // A term that decides the result outweighs an error in another.
                let mut result = Ok(!stop_at);
                for term in terms {
                    match term.test(frame) {
                        Ok(holds) if holds == *stop_at => return Ok(holds),
                        Ok(_) => {}
                        Err(fault) => result = result.and(Err(fault)),
                    }
                }
                result
            }
            Op::Has { target, field } => match target.eval(frame)? {
                Value::Optional(None) => Ok(false),
                Value::Optional(Some(&target)) | target => {
                    Ok(field_of(target, field, true, &mut frame.budget).map_err(fault)?.is_some())
                }
            },
            _ => match self.eval(frame)? {
                Value::Bool(holds) => Ok(holds),
                other => Err(fault(Cause::NotBoolean(other.kind()))),
            },
        }
    }

    fn select<'a>(
        &'a self,
        target: &'a Self,
        field: &str,
        optional: bool,
        frame: &mut Frame<'a, '_>,
    ) -> Evaluated<'a> {
        let target = target.eval(frame)?;
        let if_set = optional || matches!(target, Value::Optional(_));
        access(target, optional, &mut frame.budget, |target, budget| field_of(target, field, if_set, budget))
            .map_err(|cause| self.fault(cause))
    }

    fn compute<'a>(&'a self, frame: &mut Frame<'a, '_>) -> Evaluated<'a> {
        let fault = |cause| self.fault(cause);
        match &self.op {
            Op::Literal(_) | Op::Slot(_) | Op::Path { .. } | Op::Select { .. } => self.eval(frame),
            Op::Compare(..)
            | Op::Matches { .. }
            | Op::InSet { .. }
            | Op::In(_)
            | Op::Not(_)
            | Op::Logic { .. }
            | Op::Has { .. } => self.test(frame).map(Value::Bool),
            Op::Undeclared => Err(fault(Cause::Undeclared)),
            Op::Index { operands, optional } => {
                let [target, key] = &**operands;
                let (target, key) = (target.eval(frame)?, key.eval(frame)?);
                access(target, *optional, &mut frame.budget, |target, budget| {
                    operators::lookup(target, key, budget)
                })
                .map_err(fault)
            }
            Op::Call { function, arguments, from_record } => {
                let mut few = [Value::Null; 4];
                let mut many = Vec::new();
                let values = few.get_mut(..arguments.len()).unwrap_or_else(|| {
                    many.resize(arguments.len(), Value::Null);
                    &mut many
                });
                for (value, argument) in values.iter_mut().zip(arguments) {
                    *value = argument.eval(frame)?;
                }
                function.apply(values, *from_record, &mut frame.budget).map_err(fault)
            }
            Op::List(items) => {
                let mut list = frame.budget.vector(items.len()).map_err(fault)?;
                for item in items {
                    list.extend(item.eval(frame)?);
                }
                Ok(Value::List(list.into_bump_slice()))
            }
            Op::Map(entries) => {
                let mut map = frame.budget.vector(entries.len()).map_err(fault)?;
                for (key, item) in entries {
                    let key = key.eval(frame)?;
                    if !matches!(key.kind(), Type::Bool | Type::Int | Type::Uint | Type::String) {
                        return Err(fault(Cause::wrong_types(&[key])));
                    }
                    if operators::lookup(Value::Map(&map), key, &mut frame.budget).map_err(fault)?.is_some() {
                        return Err(fault(Cause::RepeatedKey));
                    }
                    map.extend(item.eval(frame)?.map(|value| (key, value)));
                }
                Ok(Value::Map(map.into_bump_slice()))
            }
            Op::Negate(operand) => operators::negate(operand.eval(frame)?).map_err(fault),
            Op::Arithmetic { operator, operands, from_record } => {
                let [left, right] = &**operands;
                operator
                    .apply(left.eval(frame)?, right.eval(frame)?, *from_record, &mut frame.budget)
                    .map_err(fault)
            }
            Op::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                if condition.test(frame)? { then } else { otherwise }.eval(frame)
            }
            Op::Bind { slot, operands } => {
                let [bound, body] = &**operands;
                let bound = bound.eval(frame);
                frame.set(*slot, bound);
                body.eval(frame)
            }
            Op::OptionalMap { slot, operands, flat } => {
                let [target, body] = &**operands;
                let Some(present) = target.eval_optional(frame)? else { return Ok(Value::Optional(None)) };
                frame.set(*slot, Ok(present));
                let result = if *flat { body.eval_optional(frame)? } else { Some(body.eval(frame)?) };
                frame.budget.optional(result).map_err(fault)
            }
            Op::OptionalOr { operands, unwrap } => {
                let [target, fallback] = &**operands;
                match target.eval_optional(frame)? {
                    Some(present) if *unwrap => Ok(present),
                    None => fallback.eval(frame),
                    present => frame.budget.optional(present).map_err(fault),
                }
            }
            Op::Loop(body) => body.run(self.span, frame),
        }
    }

    fn eval_optional<'a>(&'a self, frame: &mut Frame<'a, '_>) -> Result<Option<Value<'a>>, Fault> {
        match self.eval(frame)? {
            Value::Optional(inner) => Ok(inner.copied()),
            other => Err(self.fault(Cause::WrongType(other.kind(), Some(Type::Optional)))),
        }
    }
}

/// With `if_set`, a Protobuf field that has its default counts as absent.
#[inline]
fn field_of<'a>(
    target: Value<'a>,
    field: &str,
    if_set: bool,
    budget: &mut Budget<'a>,
) -> Result<Option<Value<'a>>, Cause> {
    match target {
        Value::Object(object) => Ok(operators::member(object, field, budget)?
            .filter(|it| !(if_set && it.node().unset))
            .map(Value::from)),
        Value::Map(_) => operators::lookup(target, Value::String(field), budget),
        Value::Message(message) => field_of_message(message, field, if_set, budget),
        _ => Err(Cause::wrong_types(&[target])),
    }
}

#[inline(never)]
fn field_of_message<'a>(
    message: &Message<'a>,
    field: &str,
    if_set: bool,
    budget: &mut Budget<'a>,
) -> Result<Option<Value<'a>>, Cause> {
    budget.walk(message.set.len())?;
    match message.set.iter().find(|(name, _)| matches!(name, Value::String(name) if *name == field)) {
        Some((_, value)) => Ok(Some(*value)),
        None if if_set => Ok(None),
        None => Ok(message.defaults.of(message.id, field, budget.reserve(size_of::<Message<'_>>())?)),
    }
}

/// Once a chain is optional, every later step of it is.
#[inline]
fn access<'a>(
    target: Value<'a>,
    optional: bool,
    budget: &mut Budget<'a>,
    find: impl Fn(Value<'a>, &mut Budget<'a>) -> Result<Option<Value<'a>>, Cause>,
) -> Result<Value<'a>, Cause> {
    let (target, optional) = match target {
        Value::Optional(None) => return Ok(target),
        Value::Optional(Some(inner)) => (*inner, true),
        _ => (target, optional),
    };
    let found = find(target, budget)?;
    if optional { budget.optional(found) } else { found.ok_or(Cause::Missing) }
}

impl Item {
    fn eval<'a>(&'a self, frame: &mut Frame<'a, '_>) -> Result<Option<Value<'a>>, Fault> {
        if self.optional { self.value.eval_optional(frame) } else { self.value.eval(frame).map(Some) }
    }
}

impl Loop {
    fn run<'a>(&'a self, span: Span, frame: &mut Frame<'a, '_>) -> Evaluated<'a> {
        let fault = |cause| Fault { cause, span };
        let range = self.range.eval(frame)?;
        let entries = range.entries().ok_or_else(|| fault(Cause::wrong_types(&[range])))?;
        let is_map = range.kind() == Type::Map;
        let room = |kind| if self.kind == kind { range.extent() } else { 0 };
        let mut list = frame.budget.vector(room(LoopKind::ToList)).map_err(fault)?;
        let mut map = frame.budget.vector(room(LoopKind::ToMap)).map_err(fault)?;
        let (mut matches, mut first_fault) = (0_usize, None);
        for (key, element) in entries {
            frame.budget.spend(self.steps).map_err(fault)?;
            let variable = if is_map || self.two_variables { key } else { element };
            frame.set(self.slot, Ok(variable));
            if self.two_variables {
                frame.set(self.slot + 1, Ok(element));
            }
            match (self.kind, self.condition.as_ref().map_or(Ok(true), |condition| condition.test(frame))) {
                (LoopKind::All, Ok(false)) => return Ok(Value::Bool(false)),
                (LoopKind::Exists, Ok(true)) => return Ok(Value::Bool(true)),
                (LoopKind::All | LoopKind::Exists, Err(fault)) => first_fault = first_fault.or(Some(fault)),
                (_, Err(fault)) => return Err(fault),
                (LoopKind::ToList | LoopKind::ToMap, Ok(true)) => {
                    let result =
                        self.transform.as_ref().map_or(Ok(variable), |transform| transform.eval(frame))?;
                    if self.kind == LoopKind::ToList { list.push(result) } else { map.push((key, result)) }
                }
                (_, Ok(holds)) => matches += usize::from(holds),
            }
        }
        first_fault.map_or(Ok(()), Err)?;
        Ok(match self.kind {
            LoopKind::All => Value::Bool(true),
            LoopKind::Exists => Value::Bool(false),
            LoopKind::ExistsOne => Value::Bool(matches == 1),
            LoopKind::ToList => Value::List(list.into_bump_slice()),
            LoopKind::ToMap => Value::Map(map.into_bump_slice()),
        })
    }
}
