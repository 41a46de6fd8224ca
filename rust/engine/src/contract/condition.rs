//! One CEL or CEL_FIELD condition.

use std::time::SystemTime;

use bumpalo::Bump;

use super::listed;
use super::rule_set::SchemaRule;
use super::view::View;
use crate::cel::{Cause, Environment, Fault, Frame, Program, Span, Type, Value};
use crate::document::outline::{self, Listed, Outline};
use crate::instant::Instant;

/// A CEL condition has only the first two.
const VARIABLES: [&str; 7] = ["message", "now", "value", "fullName", "name", "typeName", "tags"];
const NOW: usize = 1;

pub struct Condition {
    pub name: String,
    pub is_for_fields: bool,
    doc: Option<String>,
    /// With none, it is for every field.
    tags: Vec<String>,
    rejects_on_failure: bool,
    rejects_on_success: bool,
    /// The error says why it cannot be compiled.
    compiled: Result<Compiled, String>,
}

struct Compiled {
    guard: Option<Program>,
    expression: Program,
    /// What each record's frame starts as.
    slots: Vec<Value<'static>>,
}

/// How a condition failed to be true.
pub struct Miss {
    why: String,
    cause: Option<Cause>,
}

impl Miss {
    pub fn is_about_a_timestamp(&self) -> bool {
        matches!(
            self.cause,
            Some(Cause::WrongType(Type::Timestamp, _) | Cause::WrongType(_, Some(Type::Timestamp)))
        )
    }
}

impl Compiled {
    fn new(rule: &SchemaRule, variables: &[&str], constants: &[(String, i32)]) -> Result<Self, String> {
        let (guard, expression) = rule.expressions();
        let is_named = |name: &str| guard.into_iter().chain([expression]).any(|text| text.contains(name));
        let constants = constants.iter().filter(|(name, _)| is_named(name));
        let (names, mut slots): (Vec<_>, Vec<_>) = variables
            .iter()
            .map(|name| (*name, Value::Null))
            .chain(constants.map(|(name, number)| (&**name, Value::Int((*number).into()))))
            .unzip();
        let environment = Environment { variables: &names, container: "", checked: true };
        let compile = |text, part| {
            Program::compile(text, &environment)
                .map_err(|error| format!("its {part} cannot be compiled: {}", error.message))
        };
        let guard = guard.map(|guard| compile(guard, "guard")).transpose()?;
        let expression = compile(expression, "expression")?;
        slots.resize(guard.as_ref().map_or(0, Program::slots).max(expression.slots()), Value::Null);
        Ok(Self { guard, expression, slots })
    }

    fn programs(&self) -> impl Iterator<Item = &Program> {
        self.guard.iter().chain([&self.expression])
    }

    /// Behind a guard that is false or null, it is true. A null from the expression itself is `for_null`.
    fn is_true<'a>(&'a self, frame: &mut Frame<'a, '_>, for_null: Option<bool>) -> Result<bool, Miss> {
        let mut test = |program: &'a Program, for_null: Option<bool>| {
            let span = Span { start: 0, end: program.source().len() as u32 };
            let answer = program.evaluate_again(frame).and_then(|value| match (value, for_null) {
                (Value::Bool(answer), _) | (Value::Null, Some(answer)) => Ok(answer),
                _ => Err(Fault { cause: Cause::NotBoolean(value.kind()), span }),
            });
            answer.map_err(|fault| Miss { why: fault.describe(program.source()), cause: Some(fault.cause) })
        };
        let applies = self.guard.as_ref().map_or(Ok(true), |guard| test(guard, Some(false)))?;
        Ok(!applies || test(&self.expression, for_null)?)
    }
}

impl Condition {
    pub fn compile(rule: &SchemaRule, constants: &[(String, i32)]) -> Self {
        let is_for_fields = rule.executor() == "CEL_FIELD";
        let variables = if is_for_fields { &VARIABLES } else { VARIABLES.split_at(NOW + 1).0 };
        Self {
            name: rule.name(),
            is_for_fields,
            doc: rule.doc.clone().filter(|doc| !doc.is_empty()),
            tags: rule.tags.clone().unwrap_or_default(),
            rejects_on_failure: rule.rejects_on_failure(),
            rejects_on_success: rule.rejects_on_success(),
            compiled: Compiled::new(rule, variables, constants),
        }
    }

    pub fn reads_times(&self) -> bool {
        self.compiled.iter().flat_map(Compiled::programs).any(|it| it.uses(NOW) || it.calls_time_functions())
    }

    pub fn test(&self, view: &View<'_>, bytes: usize, arena: &Bump) -> Result<(), Miss> {
        let compiled = self
            .compiled
            .as_ref()
            .map_err(|why| Miss { why: why.clone(), cause: Some(Cause::Undeclared) })?;
        let slots = arena.alloc_slice_fill_iter(compiled.slots.iter().map(|value| Ok(*value)));
        let mut frame = Frame::new(slots, arena, bytes);
        if compiled.programs().any(|program| program.uses(NOW)) {
            frame.set(NOW, Ok(now().map_or(Value::Null, Value::Timestamp)));
        }
        let is_false = || Miss { why: "the expression is false".into(), cause: None };
        if !self.is_for_fields {
            frame.set(0, Ok(view.message));
            return compiled.is_true(&mut frame, None)?.then_some(()).ok_or_else(is_false);
        }
        for leaf in view.leaves.iter().filter(|leaf| self.tags.is_empty() || leaf.site.has_any(&self.tags)) {
            let site = leaf.site;
            frame.set(0, Ok(view.holder(site)));
            let [full_name, name, type_name] = [site.full_name, site.name, leaf.type_name].map(Value::String);
            for (slot, value) in
                (NOW + 1..).zip([leaf.value, full_name, name, type_name, Value::List(site.tags)])
            {
                frame.set(slot, Ok(value));
            }
            // Confluent's clients try each element of a list or map, but heed only its errors.
            compiled
                .is_true(&mut frame, Some(true))
                .and_then(|holds| (holds || site.is_element).then_some(()).ok_or_else(is_false))
                .map_err(|miss| Miss { why: format!("{}, for {}", miss.why, site.full_name), ..miss })?;
        }
        Ok(())
    }

    /// Why a record with this outcome does not hold.
    pub fn rejects(&self, outcome: Result<(), Miss>) -> Option<String> {
        let why = match outcome {
            Ok(()) => {
                self.rejects_on_success.then(|| "it is true, and its onSuccess rejects the record".into())
            }
            // No action excuses these, since nobody knows what the condition would have given.
            Err(Miss { why, cause: Some(Cause::Undeclared | Cause::OverBudget) }) => Some(why),
            Err(miss) => self.rejects_on_failure.then_some(miss.why),
        }?;
        Some(self.doc.as_ref().map(|doc| format!("{doc} ({why})")).unwrap_or(why))
    }

    fn flaw(&self, fields: &[Listed]) -> Option<String> {
        if let Err(why) = &self.compiled {
            return Some(format!("holds for no record: {why}"));
        }
        (self.is_for_fields && !self.tags.is_empty()).then_some(())?;
        let tagged: Vec<_> = fields
            .iter()
            .filter(|field| field.tags.iter().any(|tag| self.tags.contains(&tag.written)))
            .collect();
        if tagged.is_empty() {
            return Some("tests nothing: no field has one of its tags".into());
        }
        let unheeded = tagged.into_iter().filter(|field| !field.is_primitive && !field.path.is_empty());
        let paths: Vec<_> = unheeded.map(|field| format!("{:?}", field.path.join("."))).collect();
        (!paths.is_empty()).then(|| {
            format!(
                "is not enforced on {}: it tests only fields of one primitive value",
                listed(paths.into_iter())
            )
        })
    }
}

pub fn flaws(conditions: &[Condition], outline: &dyn Outline) -> Vec<String> {
    let has_tags = conditions.iter().any(|condition| !condition.tags.is_empty());
    let fields = if has_tags { outline::fields(outline) } else { Vec::new() };
    let flaw = |it: &Condition| Some(format!("the schema's rule \"{}\" {}", it.name, it.flaw(&fields)?));
    conditions.iter().filter_map(flaw).collect()
}

fn now() -> Option<Instant> {
    Instant::from_nanos(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos().try_into().ok()?)
}
