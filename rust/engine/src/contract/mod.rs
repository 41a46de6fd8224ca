//! A schema's data contract: the CEL conditions of its `ruleSet`, with the meanings that Confluent's clients give them.

mod avro;
mod condition;
mod json;
mod protobuf;
mod rule_set;
mod view;

use bumpalo::Bump;

pub(crate) use json::Keywords;
pub(crate) use view::Declared;

use crate::document::outline::Outline;
use crate::document::{Codec, Document, SchemaSource};
use condition::Condition;
use view::{Times, View};

#[derive(Default)]
pub struct Contract {
    conditions: Vec<Condition>,
    /// Why the `ruleSet` cannot be read. No record holds then.
    unreadable: Option<String>,
    /// What the schema asks for, and no rule of Tidegate's enforces.
    unenforced: Vec<String>,
}

/// What a schema's own text adds to its `ruleSet`.
#[derive(Default)]
pub(crate) struct Annotations {
    /// The names of the rules that are written beside a field or a record.
    pub inline_rules: Vec<String>,
    /// What has a `buf.validate` option.
    pub buf_validated: Vec<String>,
    /// The values of Protobuf enums, by the names that CEL gives them.
    pub constants: Vec<(String, i32)>,
}

/// A condition that does not hold.
#[derive(Debug, Clone)]
pub struct Breach {
    pub name: String,
    pub why: String,
}

impl Contract {
    pub(crate) fn compile(source: &SchemaSource, annotations: &Annotations) -> Self {
        let mut contract = rule_set::read(&source.rule_set, &annotations.constants)
            .unwrap_or_else(|cause| Self { unreadable: Some(cause), ..Self::default() });
        if !annotations.inline_rules.is_empty() {
            let names = listed(annotations.inline_rules.iter().map(|name| format!("{name:?}")));
            contract
                .unenforced
                .push(format!("the schema's inline validation rules are not enforced: {names}"));
        }
        if !annotations.buf_validated.is_empty() {
            let names = listed(annotations.buf_validated.iter().cloned());
            contract
                .unenforced
                .push(format!("the schema's buf.validate annotations are not enforced: {names}"));
        }
        contract
    }

    /// The error says why none of the conditions can be tried.
    #[inline(never)]
    pub(crate) fn breaches(value: &Document<'_>, bytes: usize, arena: &Bump) -> Result<Vec<Breach>, String> {
        let contract = match value.codec() {
            Codec::Avro(schema) | Codec::AvroBytes(schema) => &schema.contract,
            Codec::Protobuf(schema, _) | Codec::OrderedProtobuf(schema, _) => &schema.contract,
            Codec::Json(Some(outline)) => &outline.contract,
            Codec::Json(None) | Codec::Scalar(_) => return Err("the value has no schema id".into()),
        };
        contract.unreadable.clone().map_or(Ok(()), Err)?;
        let with_fields = contract.tests_fields();
        let (mut instants, mut counts) = (None, None);
        let mut try_with = |condition: &Condition, times| {
            let view = if times == Times::Instants { &mut instants } else { &mut counts };
            condition.test(
                view.get_or_insert_with(|| View::of(value, times, with_fields, arena)),
                bytes,
                arena,
            )
        };
        let mut breaches: Vec<Breach> = Vec::new();
        for condition in &contract.conditions {
            // Avro's timestamps reach some clients' rules as timestamps, and others' as the numbers that they are.
            let outcome = match value.is_avro() && condition.reads_times() {
                true => match try_with(condition, Times::Instants) {
                    Err(miss) if miss.is_about_a_timestamp() => try_with(condition, Times::Counts),
                    outcome => outcome,
                },
                false => try_with(condition, Times::Counts),
            };
            if let Some(why) = condition.rejects(outcome)
                && breaches.iter().all(|earlier| earlier.name != condition.name)
            {
                breaches.push(Breach { name: condition.name.clone(), why });
            }
        }
        Ok(breaches)
    }

    pub(crate) fn tests_fields(&self) -> bool {
        self.conditions.iter().any(|condition| condition.is_for_fields)
    }

    pub(crate) fn unenforced(&self) -> &[String] {
        &self.unenforced
    }

    /// The quoted names of its conditions, if it has any.
    pub(crate) fn names(&self) -> Option<String> {
        let names = self.conditions.iter().map(|condition| format!("\"{}\"", condition.name));
        (!self.conditions.is_empty()).then(|| listed(names))
    }

    /// Where enforcing its conditions would not do what their author expects.
    pub(crate) fn flaws(&self, outline: &dyn Outline) -> Vec<String> {
        match &self.unreadable {
            Some(cause) => vec![format!("{cause}, so no record holds")],
            None => condition::flaws(&self.conditions, outline),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.conditions.is_empty() && self.unreadable.is_none()
    }
}

impl Annotations {
    /// Of an Avro schema or a JSON Schema.
    pub fn of_json(source: &SchemaSource) -> Self {
        const KEYWORD: &str = "confluent:rules";
        let texts = source.references.iter().map(|(_, text)| text).chain([&source.text]);
        let mut pending: Vec<serde_json::Value> = texts
            .filter(|text| text.contains(KEYWORD))
            .filter_map(|text| serde_json::from_str(text).ok())
            .collect();
        let mut inline_rules = Vec::new();
        while let Some(value) = pending.pop() {
            let rules = value.get(KEYWORD).and_then(|rules| rules.as_array()).into_iter().flatten();
            inline_rules
                .extend(rules.map(|rule| rule.get("name").and_then(|it| it.as_str()).unwrap_or("").into()));
            match value {
                serde_json::Value::Array(items) => pending.extend(items.into_iter().rev()),
                serde_json::Value::Object(members) => pending.extend(members.into_values().rev()),
                _ => {}
            }
        }
        Self { inline_rules, ..Self::default() }
    }
}

fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 10;
    let more = names.len().saturating_sub(SHOWN);
    let shown = names.take(SHOWN).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}
