//! A JSON Schema whose demands each depend on one path, so that a shape can answer it.
//!
//! It says only that a record is surely valid. So it may be stricter than its schema, and must never be laxer.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::Schema;
use crate::document::{Data, Field, Kinds, same_name};

/// With these few, the reference cannot run past its budget on a record that this accepts.
const MAX_AT_ONE_PATH: usize = 4;
const MAX_SCHEMAS: usize = 4096;
const MAX_DEPTH: usize = 32;
/// Every integer below this is a double of its own.
const EXACT: i64 = 1 << 53;
const NOTES: [&str; 11] = [
    "$comment",
    "$defs",
    "default",
    "definitions",
    "deprecated",
    "description",
    "examples",
    "readOnly",
    "title",
    "writeOnly",
    "gdpr",
];

#[derive(Default)]
pub struct Simple {
    pub kinds: Kinds,
    pub required: Vec<Box<str>>,
    pub tests: Vec<Test>,
    /// From `allOf` and `$ref`, at any remove.
    pub also: Vec<Arc<Self>>,
    properties: HashMap<Box<str>, Arc<Self>>,
    other_properties: Option<Arc<Self>>,
    items: Option<Arc<Self>>,
}

#[derive(Clone)]
pub enum Test {
    /// Of a string, an array or an object, by its kind.
    Length {
        kind: usize,
        least: u64,
        most: u64,
    },
    /// A number times the sign must be above the limit, or may be equal to it.
    Bound {
        sign: f64,
        limit: f64,
        or_equal: bool,
    },
    OneOf(Arc<[Value]>),
    Reference(Arc<Schema>),
}

impl Test {
    #[inline(always)]
    pub fn surely_holds(&self, field: Field<'_>) -> bool {
        match (self, &field.node().data) {
            (&Self::Bound { sign, limit, or_equal }, data) => {
                let number = match *data {
                    Data::Double(number) if number.is_finite() => number,
                    Data::Int(number) if (-EXACT..EXACT).contains(&number) => number as f64,
                    _ => return !Kinds::NUMBERS.has(data.kind()),
                };
                number * sign > limit * sign || (or_equal && number == limit)
            }
            (&Self::Length { kind: Kinds::STRING, least, most }, Data::String(text)) => {
                let bytes = text.len() as u64;
                (bytes.div_ceil(4) >= least && bytes <= most)
                    || (least..=most).contains(&(text.chars().count() as u64))
            }
            (Self::Length { kind: Kinds::STRING, .. }, data) => !Kinds::TEXTS.has(data.kind()),
            (&Self::Length { kind, least, most }, data) => {
                data.kind() != kind || (least..=most).contains(&(data.count() as u64))
            }
            (Self::OneOf(options), Data::String(text)) => {
                options.iter().any(|option| option.as_str().is_some_and(|option| same_name(option, text)))
            }
            (Self::OneOf(options), data) => options.iter().any(|option| match (option, data) {
                (Value::Number(option), Data::Int(number)) => option.as_i64() == Some(*number),
                (Value::Bool(option), Data::Bool(flag)) => option == flag,
                _ => option.is_null() && matches!(data, Data::Null),
            }),
            (Self::Reference(schema), _) => schema.accepts(field) == Ok(true),
        }
    }
}

struct Builder<'s> {
    root: &'s Value,
    assert_formats: bool,
    schemas: usize,
}

impl Simple {
    /// `None` for a schema with any other keyword. The reference has compiled it already, so it is well formed.
    pub fn of(schema: &Value, assert_formats: bool) -> Option<Arc<Self>> {
        let simple = Builder { root: schema, assert_formats, schemas: 0 }.build(schema, 0)?;
        (simple.breadth() <= MAX_AT_ONE_PATH).then_some(simple)
    }

    /// What it asks of a member, or with no name, of an element.
    pub fn below(&self, name: Option<&str>) -> Option<&Arc<Self>> {
        name.map_or(self.items.as_ref(), |name| self.properties.get(name).or(self.other_properties.as_ref()))
    }

    /// At least the most schemas that apply at one path.
    fn breadth(&self) -> usize {
        let own = |schema: &Self| {
            let below = schema.properties.values().chain(&schema.other_properties).chain(&schema.items);
            below.map(|child| child.breadth()).max().unwrap_or(0)
        };
        (1 + self.also.len()).max(own(self) + self.also.iter().map(|other| own(other)).sum::<usize>())
    }
}

impl Builder<'_> {
    fn build(&mut self, schema: &Value, depth: usize) -> Option<Arc<Simple>> {
        self.schemas += 1;
        (self.schemas <= MAX_SCHEMAS && depth <= MAX_DEPTH).then_some(())?;
        let mut simple = Simple::default();
        match schema {
            Value::Bool(true) => {}
            Value::Bool(false) => simple.kinds = Kinds::NONE,
            _ => schema
                .as_object()?
                .iter()
                .try_for_each(|(name, value)| self.add(&mut simple, name, value, depth))?,
        }
        Some(simple.into())
    }

    fn add(&mut self, simple: &mut Simple, keyword: &str, value: &Value, depth: usize) -> Option<()> {
        let at_least = |kind| Some(Test::Length { kind, least: value.as_u64()?, most: u64::MAX });
        let at_most = |kind| Some(Test::Length { kind, least: 0, most: value.as_u64()? });
        let limit = value.as_f64().filter(|limit| limit.abs() < EXACT as f64);
        let bound = |sign, or_equal| Some(Test::Bound { sign, limit: limit?, or_equal });
        let list = || value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter();
        let test = match keyword {
            "minLength" => at_least(Kinds::STRING),
            "maxLength" => at_most(Kinds::STRING),
            "minItems" => at_least(Kinds::ARRAY),
            "maxItems" => at_most(Kinds::ARRAY),
            "minProperties" => at_least(Kinds::OBJECT),
            "maxProperties" => at_most(Kinds::OBJECT),
            "minimum" => bound(1.0, true),
            "maximum" => bound(-1.0, true),
            "exclusiveMinimum" => bound(1.0, false),
            "exclusiveMaximum" => bound(-1.0, false),
            "enum" => Some(Test::OneOf(value.as_array()?.as_slice().into())),
            "const" => Some(Test::OneOf([value.clone()].into())),
            "format" if !self.assert_formats => return Some(()),
            "format" | "multipleOf" | "pattern" | "uniqueItems" => self.by_reference(keyword, value),
            "type" => {
                simple.kinds =
                    list().try_fold(Kinds::NONE, |kinds, name| Some(kinds.or(kinds_of(name.as_str()?)?)))?;
                return Some(());
            }
            "required" => {
                simple.required = list().map(|name| name.as_str().map(Box::from)).collect::<Option<_>>()?;
                return Some(());
            }
            "properties" => {
                for (name, property) in value.as_object()? {
                    simple.properties.insert(name.as_str().into(), self.build(property, depth + 1)?);
                }
                return Some(());
            }
            "additionalProperties" => {
                return self.build(value, depth + 1).map(|it| simple.other_properties = Some(it));
            }
            "items" => return self.build(value, depth + 1).map(|it| simple.items = Some(it)),
            "allOf" => return list().try_for_each(|other| self.add_also(simple, other, depth)),
            "$ref" => return self.add_also(simple, self.definition(value.as_str()?)?, depth),
            // Anywhere else these would change what a `$ref` or a keyword means.
            "$schema" | "$id" if depth == 0 => return Some(()),
            _ => {
                return (NOTES.contains(&keyword) || keyword.starts_with("x-") || keyword.contains(':'))
                    .then_some(());
            }
        };
        test.map(|test| simple.tests.push(test))
    }

    fn add_also(&mut self, simple: &mut Simple, other: &Value, depth: usize) -> Option<()> {
        let other = self.build(other, depth + 1)?;
        simple.also.extend(other.also.iter().cloned().chain([other.clone()]));
        (simple.also.len() < MAX_AT_ONE_PATH).then_some(())
    }

    fn definition<'r>(&self, reference: &str) -> Option<&'r Value>
    where
        Self: 'r,
    {
        let (group, name) = reference.strip_prefix("#/")?.split_once('/')?;
        let is_plain = matches!(group, "$defs" | "definitions") && !name.contains(['/', '~', '%']);
        self.root.get(group)?.get(name).filter(|_| is_plain)
    }

    fn by_reference(&self, keyword: &str, value: &Value) -> Option<Test> {
        let mut alone = Map::from_iter([(keyword.to_owned(), value.clone())]);
        alone.extend(self.root.get("$schema").map(|draft| ("$schema".to_owned(), draft.clone())));
        let offline = Arc::new(|_: &str| Err("it is not read".into()));
        let schema = Schema::reference(&json!(alone), "json-schema:///", self.assert_formats, offline);
        Some(Test::Reference(schema.ok()?.into()))
    }
}

/// Whether a double is an integer depends on its value, so that is left to the reference.
fn kinds_of(name: &str) -> Option<Kinds> {
    Some(match name {
        "null" => Kinds::of(&[Data::Null]),
        "boolean" => Kinds::of(&[Data::Bool(true)]),
        "integer" => Kinds::of(&[Data::Int(0), Data::Uint(0)]),
        "number" => Kinds::NUMBERS,
        "string" => Kinds::TEXTS,
        "array" => Kinds::of(&[Data::Array { len: 0 }]),
        "object" => Kinds::of(&[Data::Object { len: 0 }]),
        _ => return None,
    })
}
