//! Kafka Connect's JSON, where each record carries its schema: `{"schema": ..., "payload": ...}`.

use base64::prelude::{BASE64_STANDARD, Engine};
use bumpalo::Bump;
use serde_json::Value;

use super::{Data, Field, Meaning};

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    /// With its number of bits.
    Integer(u32),
    Float,
    Boolean,
    String,
    Bytes,
    Array(&'a Type<'a>),
    /// An object, or if its keys are no strings, an array of pairs.
    Map(&'a [Type<'a>; 2]),
    /// In the order of the names.
    Struct(&'a [Type<'a>]),
}

#[derive(Clone, Copy)]
pub struct Type<'a> {
    pub field: &'a str,
    pub written: &'a str,
    pub kind: Kind<'a>,
    pub meaning: Meaning<'a>,
    /// It is optional. A default is not enough, since a reader may be set not to use it.
    pub takes_null: bool,
}

fn text<'a>(object: Field<'a>, name: &str) -> Option<&'a str> {
    if let Data::String(text) = object.member(name)?.data() { Some(text) } else { None }
}

/// The payload of an envelope, and its type unless the schema is null. Anything else with these names is plain data.
#[inline]
pub fn open<'a>(root: Field<'a>, arena: &'a Bump) -> Option<(Field<'a>, Option<&'a Type<'a>>)> {
    if root.count() != 2 || root.children().count() != 2 {
        return None;
    }
    let (schema, payload) = (root.member("schema")?, root.member("payload")?);
    match schema.data() {
        Data::Null => Some((payload, None)),
        _ => Some((payload, Some(arena.alloc(Type::read(schema, arena)?)))),
    }
}

impl<'a> Type<'a> {
    fn read(schema: Field<'a>, arena: &'a Bump) -> Option<Self> {
        let (written, inner) = (text(schema, "type")?, |name| Self::read(schema.member(name)?, arena));
        let kind = match written {
            "int8" => Kind::Integer(8),
            "int16" => Kind::Integer(16),
            "int32" => Kind::Integer(32),
            "int64" => Kind::Integer(64),
            "float" | "double" | "float32" | "float64" => Kind::Float,
            "boolean" => Kind::Boolean,
            "string" => Kind::String,
            "bytes" => Kind::Bytes,
            "array" => Kind::Array(arena.alloc(inner("items")?)),
            "map" => Kind::Map(arena.alloc([inner("keys")?, inner("values")?])),
            "struct" => {
                let fields = schema.member("fields")?.children().map(|field| Self::read(field, arena));
                let fields = arena.alloc_slice_copy(&fields.collect::<Option<Vec<_>>>()?);
                fields.sort_unstable_by_key(|field| field.field);
                Kind::Struct(fields)
            }
            _ => return None,
        };
        let parameter = |name| text(schema.member("parameters")?, name);
        let meaning = match text(schema, "name").unwrap_or_default() {
            "org.apache.kafka.connect.data.Decimal" => {
                Meaning::Decimal(parameter("scale").and_then(|scale| scale.parse().ok()).unwrap_or(0))
            }
            "io.debezium.data.Enum" => parameter("allowed").map_or(Meaning::Plain, Meaning::OneOf),
            name => Meaning::named(name),
        };

        let takes_null = schema.member("optional").is_some_and(|it| it.data() == Data::Bool(true));
        Some(Self { field: text(schema, "field").unwrap_or("$"), written, kind, meaning, takes_null })
    }

    /// The type of a child of `parent`, which has this type. A map's pair has the type of its map.
    pub fn of_child(&'a self, parent: Field<'_>, child: Field<'_>, in_pair: bool) -> Option<&'a Self> {
        match (self.kind, parent.data()) {
            (Kind::Array(items), _) => Some(items),
            (Kind::Map([keys, _]), _) if in_pair && child.order() == parent.order() + 1 => Some(keys),
            (Kind::Map(_), Data::Array { .. }) if !in_pair => Some(self),
            (Kind::Map([_, values]), _) => Some(values),
            (Kind::Struct(fields), _) => {
                fields.get(fields.binary_search_by_key(&child.name(), |field| field.field).ok()?)
            }
            _ => None,
        }
    }

    /// Whether `JsonConverter` reads the value as it is meant.
    pub fn holds(&self, value: &Value) -> bool {
        match (self.kind, value) {
            (_, Value::Null) => self.takes_null,
            (Kind::Integer(bits), _) => {
                value.as_i64().is_some_and(|number| matches!(number >> (bits - 1), 0 | -1))
            }
            (Kind::Float, Value::Number(_))
            | (Kind::Boolean, Value::Bool(_))
            | (Kind::String, Value::String(_)) => true,
            (Kind::Bytes, Value::Number(_)) => matches!(self.meaning, Meaning::Decimal(_)),
            (Kind::Bytes, Value::String(text)) => BASE64_STANDARD.decode(text).is_ok(),
            (Kind::Array(items), Value::Array(elements)) => elements.iter().all(|each| items.holds(each)),
            (Kind::Map([_, values]), Value::Object(members)) => {
                members.values().all(|each| values.holds(each))
            }
            (Kind::Map(_), Value::Array(pairs)) => pairs.is_empty(),
            (Kind::Struct(fields), Value::Object(members)) => {
                fields.iter().all(|field| field.holds(members.get(field.field).unwrap_or(&Value::Null)))
            }
            _ => false,
        }
    }
}
