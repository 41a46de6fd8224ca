//! JSON Schema rules.

mod reason;
mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jsonschema::{Retrieve, Uri, Validator};
use serde_json::Value;

use crate::diagnostic::Diagnostic;
use crate::document::Field;
use crate::limits::MAX_NESTING;
use view::Indexed;

/// Gives the document behind a `$ref`, or says why not. The engine itself reads nothing.
pub type Resolver = Arc<dyn Fn(&str) -> Result<Value, String> + Send + Sync>;

/// The validator recurses once for each `$ref` that it follows and each level of the schema.
const MAX_REFERENCES: usize = 20_000;
const STACK_PER_REFERENCE: usize = 2 * 1024;
const STACK_TO_COMPILE: usize = 1024 * 1024 * 1024;

pub struct Schema {
    validator: Validator<Indexed>,
    references: usize,
}

struct Files {
    resolver: Resolver,
    references: Arc<AtomicUsize>,
}

impl Retrieve for Files {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let document = (self.resolver)(uri.as_str())?;
        add_references(&document, &self.references)?;
        Ok(document)
    }
}

impl Schema {
    pub fn compile(
        schema: &Value,
        base_uri: &str,
        assert_formats: bool,
        resolver: Resolver,
    ) -> Result<Self, Diagnostic> {
        let references = Arc::new(AtomicUsize::new(0));
        add_references(schema, &references).map_err(Diagnostic::new)?;
        let options = jsonschema::options_for::<Indexed>()
            .with_base_uri(base_uri)
            .with_retriever(Files { resolver, references: references.clone() })
            .should_validate_formats(assert_formats)
            .should_ignore_unknown_formats(!assert_formats);
        let validator = stacker::grow(STACK_TO_COMPILE, || options.build(schema)).map_err(|error| {
            let place = error.instance_path();
            Diagnostic::new(if place.is_empty() { error.to_string() } else { format!("at {place}: {error}") })
        })?;
        Ok(Self { validator, references: references.load(Ordering::Relaxed) })
    }

    pub fn accepts(&self, root: Field<'_>) -> bool {
        self.with_enough_stack(root, || self.validator.is_valid(root))
    }

    /// Why `accepts` said no.
    pub fn explain(&self, root: Field<'_>) -> String {
        self.with_enough_stack(root, || {
            self.validator.validate(root).err().map(|error| reason::describe(&error, root))
        })
        .unwrap_or_else(|| "the value does not match the schema".into())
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

fn add_references(schema: &Value, total: &AtomicUsize) -> Result<(), String> {
    fn count(schema: &Value) -> usize {
        match schema {
            Value::Array(items) => items.iter().map(count).sum(),
            Value::Object(members) => members
                .iter()
                .map(|(name, member)| {
                    usize::from(matches!(name.as_str(), "$ref" | "$dynamicRef" | "$recursiveRef"))
                        + count(member)
                })
                .sum(),
            _ => 0,
        }
    }
    let found = count(schema);
    if total.fetch_add(found, Ordering::Relaxed) + found > MAX_REFERENCES {
        return Err(format!("the schema has more than {MAX_REFERENCES} references"));
    }
    Ok(())
}
