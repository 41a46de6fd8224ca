//! JSON Schema rules.

mod budget;
mod patterns;
mod reason;
mod simple;
mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use jsonschema::{Retrieve, Uri, ValidationError, Validator};
use serde_json::Value;

use crate::diagnostic::Diagnostic;
use crate::document::Field;
use crate::limits::{BASE_STEPS, EXPLAINING_STEPS, MAX_NESTING, SCHEMA_STEPS_PER_FIELD};
pub(crate) use simple::{Simple, Test};
use view::Indexed;

/// Gives the document behind a `$ref`, or says why not. The engine itself reads nothing.
pub type Resolver = Arc<dyn Fn(&str) -> Result<Value, String> + Send + Sync>;

/// The validator recurses once for each `$ref` that it follows and each level of the schema.
const MAX_REFERENCES: usize = 20_000;
const STACK_PER_REFERENCE: usize = 2 * 1024;
const STACK_TO_COMPILE: usize = 1024 * 1024 * 1024;

const PAST_BUDGET: &str = "the schema ran past its cost budget";

pub struct Schema {
    validator: Validator<Indexed>,
    references: usize,
    branches: bool,
    pub(crate) simple: Option<Arc<Simple>>,
}

/// What the documents of a schema hold.
#[derive(Default)]
struct Found {
    references: AtomicUsize,
    branches: AtomicBool,
}

pub(crate) struct Files {
    resolver: Resolver,
    found: Arc<Found>,
}

impl Files {
    pub fn new(resolver: Resolver) -> Self {
        Self { resolver, found: Arc::default() }
    }

    fn take_in(&self, mut document: Value) -> Result<Value, String> {
        let references = count(&document, &["$ref", "$dynamicRef", "$recursiveRef"]);
        if self.found.references.fetch_add(references, Ordering::Relaxed) + references > MAX_REFERENCES {
            return Err(format!("the schema has more than {MAX_REFERENCES} references"));
        }
        self.found.branches.fetch_or(count(&document, &["oneOf", "anyOf"]) > 0, Ordering::Relaxed);
        patterns::escape_dashes(&mut document);
        Ok(document)
    }
}

impl Retrieve for Files {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.take_in((self.resolver)(uri.as_str())?)?)
    }
}

impl Schema {
    pub fn compile(
        schema: &Value,
        base_uri: &str,
        assert_formats: bool,
        resolver: Resolver,
    ) -> Result<Self, Diagnostic> {
        let reference = Self::reference(schema, base_uri, assert_formats, resolver)?;
        Ok(Self { simple: Simple::of(schema, assert_formats), ..reference })
    }

    fn reference(
        schema: &Value,
        base_uri: &str,
        assert_formats: bool,
        resolver: Resolver,
    ) -> Result<Self, Diagnostic> {
        let files = Files::new(resolver);
        let (schema, found) = (files.take_in(schema.clone()).map_err(Diagnostic::new)?, files.found.clone());
        let options = jsonschema::options_for::<Indexed>()
            .with_base_uri(base_uri)
            .with_retriever(files)
            .should_validate_formats(assert_formats)
            .should_ignore_unknown_formats(!assert_formats);
        let validator = stacker::grow(STACK_TO_COMPILE, || options.build(&schema)).map_err(|error| {
            let place = error.instance_path();
            Diagnostic::new(if place.is_empty() { error.to_string() } else { format!("at {place}: {error}") })
        })?;
        let (references, branches) =
            (found.references.load(Ordering::Relaxed), found.branches.load(Ordering::Relaxed));
        Ok(Self { validator, references, branches, simple: None })
    }

    /// The error is the reason why there is no answer.
    #[inline]
    pub fn accepts(&self, root: Field<'_>) -> Result<bool, &'static str> {
        budget::within(steps_for(root), || self.with_enough_stack(root, || self.validator.is_valid(root)))
            .ok_or(PAST_BUDGET)
    }

    /// Why `accepts` said no.
    pub fn explain(&self, root: Field<'_>) -> String {
        let explain = || self.validator.validate(root).err().map(|error| reason::describe(&error, root));
        self.explaining(root, explain)
            .flatten()
            .unwrap_or_else(|| "the value does not match the schema".into())
    }

    /// Every failure, as `describe` gives it.
    pub fn failures<T>(
        &self,
        root: Field<'_>,
        describe: impl Fn(&ValidationError<'_>) -> T,
    ) -> Result<Vec<T>, &'static str> {
        if self.accepts(root)? {
            return Ok(Vec::new());
        }
        let all = || self.validator.iter_errors(root).map(|error| describe(&error)).collect();
        self.explaining(root, all).ok_or(PAST_BUDGET)
    }

    fn explaining<T>(&self, root: Field<'_>, explain: impl FnOnce() -> T) -> Option<T> {
        let steps = if self.branches { EXPLAINING_STEPS } else { steps_for(root) };
        budget::within(steps, || self.with_enough_stack(root, explain))
    }

    fn with_enough_stack<T>(&self, root: Field<'_>, validate: impl FnOnce() -> T) -> T {
        if self.references == 0 {
            return validate();
        }
        let needed = (depth(root) + 1) * (self.references + MAX_NESTING) * STACK_PER_REFERENCE;
        stacker::maybe_grow(needed, needed, validate)
    }
}

fn depth(field: Field<'_>) -> usize {
    field.children().map(|child| depth(child) + 1).max().unwrap_or(0)
}

fn steps_for(root: Field<'_>) -> u64 {
    BASE_STEPS + SCHEMA_STEPS_PER_FIELD * u64::from(root.node().size)
}

fn count(schema: &Value, keywords: &[&str]) -> usize {
    match schema {
        Value::Array(items) => items.iter().map(|item| count(item, keywords)).sum(),
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| usize::from(keywords.contains(&&**name)) + count(member, keywords))
            .sum(),
        _ => 0,
    }
}
