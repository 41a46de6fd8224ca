//! Data quality rules.

use std::sync::Arc;

use bumpalo::Bump;

use crate::cel::{Cause, Environment, Evaluated, Fault, Program, Quick, Span, Value};
use crate::contract::{Breach, Contract};
use crate::diagnostic::Diagnostic;
use crate::document::Field;
use crate::instant::Instant;
use crate::parts::{Parts, undecodable};
use crate::record::{Part, Record};
use crate::rego::Question;
use crate::schema::{Resolver, Schema, Simple};
use crate::shape::Fit;
use crate::spec::{CheckSpec, RuleSpec};

/// The first variables are the parts, in the order of `Part::ALL`.
const ENVIRONMENT: Environment<'static> =
    Environment { variables: VARIABLES.split_at(7).0, container: "", checked: true };
const VARIABLES: &[&str] = &["value", "key", "headers", "topic", "partition", "offset", "timestamp", "row"];

/// A mask's `when`.
pub struct Condition {
    program: Program,
    has_row: bool,
}

impl Condition {
    pub fn compile(expression: &str, has_row: bool) -> Result<Self, Diagnostic> {
        let environment =
            if has_row { Environment { variables: VARIABLES, ..ENVIRONMENT } } else { ENVIRONMENT };
        Program::compile(expression, &environment).map(|program| Self { program, has_row })
    }

    pub fn reads(&self, part: Part) -> bool {
        reads(&self.program, part) || (part == Part::Value && self.reads_row())
    }

    pub fn reads_row(&self) -> bool {
        self.has_row && self.program.uses(ENVIRONMENT.variables.len())
    }

    /// An error is not false.
    pub(crate) fn is_false<'a>(
        &'a self,
        record: &Record<'a>,
        parts: &'a Parts<'a>,
        row: Option<Field<'a>>,
        arena: &'a Bump,
    ) -> bool {
        let subject = Subject::new(record, parts, self.program.slots(), arena);
        if let Some(slot) = subject.slots.get_mut(ENVIRONMENT.variables.len()) {
            *slot = row.map(Value::from).ok_or(Fault { cause: Cause::Missing, span: Span::default() });
        }
        self.program.test(subject.slots, arena, subject.bytes) == Ok(false)
    }
}

fn reads(program: &Program, part: Part) -> bool {
    Part::ALL.iter().position(|known| *known == part).is_some_and(|variable| program.uses(variable))
}

pub struct Rule {
    pub name: String,
    /// The fields that it names, each from its variable on.
    pub paths: Vec<Vec<String>>,
    message: Option<String>,
    check: Check,
    quick: Option<Quick>,
}

enum Check {
    Cel(Program),
    Schema(Box<Schema>),
    Registered {
        as_avro: bool,
    },
    /// The conditions of the value's own schema.
    Contract,
    /// `None` until its bundle has a good version.
    Rego(Option<Arc<Question>>),
}

/// A failed check, not yet put into words: a rule that only marks never needs them.
#[derive(Debug, Clone)]
pub enum Failure {
    Rejected,
    Undecodable(Part),
    Fault(Fault),
    Other(String),
    Breaches(Vec<Breach>),
}

/// One record as rules see it.
pub struct Subject<'a> {
    topic: &'a str,
    parts: &'a Parts<'a>,
    slots: &'a mut [Evaluated<'a>],
    arena: &'a Bump,
    bytes: usize,
}

impl<'a> Subject<'a> {
    #[inline(always)]
    pub fn new(record: &Record<'a>, parts: &'a Parts<'a>, slots: usize, arena: &'a Bump) -> Self {
        let part = |position: u32, part| match parts.get(part) {
            Ok(document) => Ok(document.root().into()),
            Err(_) => Err(Fault { cause: Cause::Unavailable(position), span: Span::default() }),
        };
        let slots = arena.alloc_slice_fill_copy(slots, Ok(Value::Null));
        if let Some(variables) = slots.first_chunk_mut() {
            *variables = [
                part(0, Part::Value),
                part(1, Part::Key),
                part(2, Part::Headers),
                Ok(Value::String(record.topic)),
                Ok(Value::Int(record.partition.into())),
                Ok(Value::Int(record.offset)),
                Ok(Instant::from_millis(record.timestamp)
                    .filter(|_| record.timestamp >= 0)
                    .map_or(Value::Null, Value::Timestamp)),
            ];
        }
        Self { topic: record.topic, parts, slots, arena, bytes: record.size() }
    }
}

impl Rule {
    pub fn compile(
        spec: RuleSpec,
        rego: Option<&Arc<Question>>,
        resolver: &Resolver,
    ) -> Result<Self, Diagnostic> {
        let mut paths = Vec::new();
        let check = match spec.check {
            CheckSpec::Cel { expression } => Check::Cel(Program::compile(&expression, &ENVIRONMENT)?),
            CheckSpec::JsonSchema { schema, base_uri, assert_formats } => {
                let schema = serde_json::from_str(&schema)
                    .map_err(|error| Diagnostic::new(format!("the schema is not JSON: {error}")))?;
                declared_paths(&schema, &["value".into()], &mut paths);
                Check::Schema(Box::new(Schema::compile(
                    &schema,
                    &base_uri,
                    assert_formats,
                    resolver.clone(),
                )?))
            }
            CheckSpec::EnforceAvro => Check::Registered { as_avro: true },
            CheckSpec::EnforceSchemaId => Check::Registered { as_avro: false },
            CheckSpec::EnforceSchemaRules => Check::Contract,
            CheckSpec::Rego => Check::Rego(rego.cloned()),
        };
        if let Check::Cel(program) = &check {
            paths.extend(program.selections().map(|name| name.split('.').map(String::from).collect()));
        }
        Ok(Self {
            name: spec.name,
            paths,
            message: spec.message.filter(|message| !message.is_empty()),
            quick: if let Check::Cel(program) = &check { program.quick(0) } else { None },
            check,
        })
    }

    pub fn reads(&self, part: Part) -> bool {
        match &self.check {
            Check::Cel(program) => reads(program, part),
            Check::Schema(_) | Check::Registered { .. } | Check::Contract => part == Part::Value,
            Check::Rego(question) => question.as_ref().is_some_and(|question| question.reads(part)),
        }
    }

    pub fn enforces_contracts(&self) -> bool {
        matches!(self.check, Check::Contract)
    }

    pub fn quick_paths(&self) -> impl Iterator<Item = &[Box<str>]> {
        self.quick.iter().flat_map(|quick| &quick.paths).map(|path| &**path)
    }

    pub fn simple_schema(&self) -> Option<&Arc<Simple>> {
        if let Check::Schema(schema) = &self.check { schema.simple.as_ref() } else { None }
    }

    /// Whether it holds, where the record's shape shows that. `paths` counts the quick paths of the rules before it.
    #[inline(always)]
    pub fn quick_answer(
        &self,
        fit: &Fit<'_>,
        root: Field<'_>,
        bytes: usize,
        paths: &mut usize,
    ) -> Option<bool> {
        let Some(quick) = &self.quick else { return self.simple_schema().and(fit.is_valid.then_some(true)) };
        let first = std::mem::replace(paths, *paths + quick.paths.len());
        quick.test(root, bytes, &|path| fit.field(root, first + path))
    }

    pub fn slots(&self) -> usize {
        if let Check::Cel(program) = &self.check { program.slots() } else { 0 }
    }

    #[inline]
    pub fn check<'a>(&'a self, subject: &mut Subject<'a>) -> Result<(), Failure> {
        let value = || subject.parts.get(Part::Value).or(Err(Failure::Undecodable(Part::Value)));
        let holds = match &self.check {
            Check::Cel(program) => {
                program.test(subject.slots, subject.arena, subject.bytes).map_err(|fault| {
                    match fault.cause {
                        Cause::Unavailable(variable) => Part::ALL
                            .get(variable as usize)
                            .map_or(Failure::Fault(fault), |part| Failure::Undecodable(*part)),
                        _ => Failure::Fault(fault),
                    }
                })?
            }
            Check::Rego(Some(question)) => {
                question.test(subject.topic, subject.parts).map_err(Failure::Other)? == Some(true)
            }
            Check::Rego(None) => return Err(Failure::Other("its bundle is not loaded".into())),
            Check::Schema(schema) => {
                schema.accepts(value()?.root()).map_err(|cause| Failure::Other(cause.into()))?
            }
            Check::Contract => match Contract::breaches(value()?, subject.bytes, subject.arena) {
                Ok(breaches) if breaches.is_empty() => true,
                found => return Err(found.map_or_else(Failure::Other, Failure::Breaches)),
            },
            Check::Registered { as_avro } => {
                value().map(|value| value.registered && (value.is_avro() || !as_avro))?
            }
        };
        if holds { Ok(()) } else { Err(Failure::Rejected) }
    }

    pub fn explain(&self, failure: Failure, parts: &Parts<'_>) -> String {
        let detail = match (failure, &self.check) {
            (Failure::Undecodable(part), _) => parts.get(part).err().map(|cause| undecodable(part, cause)),
            (Failure::Fault(fault), Check::Cel(program)) => Some(fault.describe(program.source())),
            (Failure::Other(cause), _) => Some(cause),
            (_, Check::Cel(_) | Check::Rego(_) | Check::Contract) => None,
            (_, Check::Schema(schema)) => {
                parts.get(Part::Value).ok().map(|document| schema.explain(document.root()))
            }
            (_, Check::Registered { .. }) => parts.get(Part::Value).ok().map(|value| {
                if value.registered { "the value's schema is not Avro" } else { "the value has no schema id" }
                    .into()
            }),
        };
        match (&self.message, detail) {
            (Some(message), Some(detail)) => format!("{message} ({detail})"),
            (Some(message), None) => message.clone(),
            (None, detail) => detail.unwrap_or_else(|| match &self.check {
                Check::Rego(Some(question)) => format!("\"{}\" is false or undefined", question.name),
                _ => "the expression is false".into(),
            }),
        }
    }
}

fn declared_paths(schema: &serde_json::Value, above: &[String], paths: &mut Vec<Vec<String>>) {
    let below = |name: &str| [above, &[name.into()]].concat();
    paths.extend(
        schema
            .get("required")
            .and_then(|names| names.as_array())
            .into_iter()
            .flatten()
            .filter_map(|name| name.as_str())
            .map(below),
    );
    for (name, property) in
        schema.get("properties").and_then(|properties| properties.as_object()).into_iter().flatten()
    {
        paths.push(below(name));
        declared_paths(property, &below(name), paths);
    }
    schema.get("items").into_iter().for_each(|items| declared_paths(items, above, paths));
}
