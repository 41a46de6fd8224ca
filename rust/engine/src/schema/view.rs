//! The index as the `jsonschema` crate reads it.

use std::borrow::Cow;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonNumber, Node as JsonNode, NodeIdentity, Object};
use jsonschema_value::LazyInstance;
use serde_json::{Number, Value};

use super::budget;
use crate::document::{Children, Data, Field, Members, Node};

pub struct Indexed;

impl Json for Indexed {
    type Node<'a> = Field<'a>;
    type PreparedKey = Box<str>;
    type StringBuffer = ();

    // A lookup is itself a pass over the members, so one pass always beats several lookups.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Box<str> {
        key.into()
    }

    fn with_string_node<T>((): &mut (), text: &str, visit: impl FnOnce(Field<'_>) -> T) -> T {
        visit(Field::root(&[Node::new("", Data::String(text))]))
    }
}

impl<'a> JsonNode<'a, Indexed> for Field<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Self;

    fn as_object(&self) -> Option<Self> {
        matches!(self.data(), Data::Object { len } if budget::spend(len)).then_some(*self)
    }

    fn as_array(&self) -> Option<Self> {
        matches!(self.data(), Data::Array { len } if budget::spend(len)).then_some(*self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        match self.data() {
            Data::String(text) => Some(text.into()),
            data @ (Data::Bytes(_) | Data::Timestamp(_) | Data::Date(_) | Data::Duration(_)) => {
                data.to_text()
            }
            _ => None,
        }
    }

    fn as_number(&self) -> Option<Self> {
        (self.json_type() == JsonType::Number).then_some(*self)
    }

    fn as_boolean(&self) -> Option<bool> {
        if let Data::Bool(flag) = self.data() { Some(flag) } else { None }
    }

    fn is_null(&self) -> bool {
        matches!(self.data(), Data::Null)
    }

    fn json_type(&self) -> JsonType {
        match self.data() {
            Data::Null => JsonType::Null,
            Data::Bool(_) => JsonType::Boolean,
            Data::Int(_) | Data::Uint(_) | Data::Double(_) => JsonType::Number,
            Data::String(_) | Data::Bytes(_) | Data::Timestamp(_) | Data::Date(_) | Data::Duration(_) => {
                JsonType::String
            }
            Data::Array { .. } => JsonType::Array,
            Data::Object { .. } => JsonType::Object,
        }
    }

    fn string_length_within(&self, min: u64, max: u64) -> Option<bool> {
        let text = self.as_string()?;
        let bytes = text.len() as u64;
        // A character has one to four bytes, which mostly settles it without a count.
        Some(
            (bytes.div_ceil(4) >= min && bytes <= max)
                || (min..=max).contains(&(text.chars().count() as u64)),
        )
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match (self.data(), expected) {
            (Data::String(text), _) => expected.as_str() == Some(text),
            (
                Data::Array { .. } | Data::Object { .. },
                Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_),
            ) => false,
            _ => jsonschema::json::cmp::equal(&self.to_value(), expected),
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(match self.json_type() {
            JsonType::Null => Value::Null,
            JsonType::Boolean => self.as_boolean().into(),
            JsonType::Number | JsonType::Integer => self.to_number().into_owned().into(),
            JsonType::String => self.as_string().into(),
            JsonType::Array => self.children().map(|element| element.to_value().into_owned()).collect(),
            JsonType::Object => {
                Field::members(*self).map(|member| (member.name(), member.to_value().into_owned())).collect()
            }
        })
    }

    /// Errors get no copy of the record.
    fn lazy_value(&self) -> LazyInstance<'a> {
        LazyInstance::Ready(Cow::Owned(Value::Null))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(std::ptr::from_ref(self.node()).addr()))
    }
}

impl JsonNumber for Field<'_> {
    fn as_u64(&self) -> Option<u64> {
        match self.data() {
            Data::Int(number) => number.try_into().ok(),
            Data::Uint(number) => Some(number),
            _ => None,
        }
    }

    fn as_i64(&self) -> Option<i64> {
        if let Data::Int(number) = self.data() { Some(number) } else { None }
    }

    fn as_f64(&self) -> Option<f64> {
        match self.data() {
            Data::Int(number) => Some(number as f64),
            Data::Uint(number) => Some(number as f64),
            Data::Double(number) => Some(number.clamp(f64::MIN, f64::MAX)),
            _ => None,
        }
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.to_number().to_string().into()
    }

    fn to_number(&self) -> Cow<'_, Number> {
        Cow::Owned(match self.data() {
            Data::Int(number) => number.into(),
            Data::Uint(number) => number.into(),
            _ => self.as_f64().and_then(Number::from_f64).unwrap_or_else(|| 0.into()),
        })
    }

    fn is_integer(&self) -> bool {
        !matches!(self.data(), Data::Double(number) if number.trunc() != number)
    }

    fn is_written_as_integer(&self) -> bool {
        !matches!(self.data(), Data::Double(_))
    }
}

pub struct Named<'a>(Members<'a>);

impl<'a> Iterator for Named<'a> {
    type Item = (&'a str, Field<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|member| (member.name(), member))
    }
}

impl<'a> Object<'a, Indexed> for Field<'a> {
    type Node = Self;
    type MemberName = &'a str;
    type MembersIter = Named<'a>;

    fn len(&self) -> usize {
        self.count()
    }

    fn get(&self, key: &Box<str>) -> Option<Self> {
        self.member(key)
    }

    fn members(&self) -> Named<'a> {
        Named(Field::members(*self))
    }
}

impl<'a> Array<'a, Indexed> for Field<'a> {
    type Node = Self;
    type ElementsIter = Children<'a>;

    fn len(&self) -> usize {
        self.count()
    }

    fn elements(&self) -> Children<'a> {
        self.children()
    }
}
