//! CEL values. They borrow from the record, the program or the arena, and so are `Copy`.

use bumpalo::Bump;

use crate::document::{Data, Field, Members};
use crate::instant::Instant;

#[derive(Debug, Clone, Copy)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(&'a str),
    Bytes(&'a [u8]),
    Timestamp(Instant),
    /// Nanoseconds.
    Duration(i64),
    Type(Type),
    Optional(Option<&'a Value<'a>>),
    List(&'a [Value<'a>]),
    Map(&'a [(Value<'a>, Value<'a>)]),
    /// A list that is part of a record.
    Array(Field<'a>),
    /// A map that is part of a record.
    Object(Field<'a>),
    /// Its digits, with no exponent unless it is huge.
    Decimal(&'a str),
    Message(&'a Message<'a>),
}

/// A Protobuf message as Confluent's rules see it: a map of the fields that are set, in which the others have defaults.
pub struct Message<'a> {
    pub set: &'a [(Value<'a>, Value<'a>)],
    pub id: usize,
    pub defaults: &'a dyn Defaults,
}

pub trait Defaults: Sync + std::panic::RefUnwindSafe {
    /// `None` where the message has no such field.
    fn of<'a>(&'a self, id: usize, field: &str, arena: &'a Bump) -> Option<Value<'a>>;
}

impl std::fmt::Debug for Message<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.set.fmt(formatter)
    }
}

/// A constant that a program owns.
#[derive(Debug, Clone)]
pub enum Literal {
    Scalar(Value<'static>),
    String(Box<str>),
    Bytes(Box<[u8]>),
}

impl Literal {
    #[inline]
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Scalar(value) => *value,
            Self::String(text) => Value::String(text),
            Self::Bytes(bytes) => Value::Bytes(bytes),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Timestamp,
    Duration,
    Type,
    Optional,
    List,
    Map,
    Decimal,
}

impl Type {
    const NAMES: [(Self, &'static str); 14] = [
        (Self::Null, "null_type"),
        (Self::Bool, "bool"),
        (Self::Int, "int"),
        (Self::Uint, "uint"),
        (Self::Double, "double"),
        (Self::String, "string"),
        (Self::Bytes, "bytes"),
        (Self::Timestamp, "google.protobuf.Timestamp"),
        (Self::Duration, "google.protobuf.Duration"),
        (Self::Type, "type"),
        (Self::Optional, "optional_type"),
        (Self::List, "list"),
        (Self::Map, "map"),
        (Self::Decimal, "confluent.type.Decimal"),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(_, known)| *known == name).map(|(kind, _)| *kind)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(kind, _)| *kind == self).map_or("", |(_, name)| name)
    }
}

impl<'a> From<Field<'a>> for Value<'a> {
    #[inline]
    fn from(field: Field<'a>) -> Self {
        match field.data() {
            Data::Null => Self::Null,
            Data::Bool(flag) => Self::Bool(flag),
            Data::Int(number) => Self::Int(number),
            Data::Uint(number) => Self::Uint(number),
            Data::Double(number) => Self::Double(number),
            Data::String(text) => Self::String(text),
            Data::Bytes(bytes) => Self::Bytes(bytes),
            Data::Timestamp(instant) | Data::Date(instant) => Self::Timestamp(instant),
            Data::Duration(nanos) => Self::Duration(nanos),
            Data::Array { .. } => Self::Array(field),
            Data::Object { .. } => Self::Object(field),
        }
    }
}

impl<'a> Value<'a> {
    pub fn kind(self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Uint(_) => Type::Uint,
            Self::Double(_) => Type::Double,
            Self::String(_) => Type::String,
            Self::Bytes(_) => Type::Bytes,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Duration(_) => Type::Duration,
            Self::Type(_) => Type::Type,
            Self::Optional(_) => Type::Optional,
            Self::List(_) | Self::Array(_) => Type::List,
            Self::Map(_) | Self::Object(_) | Self::Message(_) => Type::Map,
            Self::Decimal(_) => Type::Decimal,
        }
    }

    /// The elements of a list, the entries of a map, or the bytes of a string; otherwise zero.
    pub fn extent(self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(elements) => elements.len(),
            Self::Map(entries) | Self::Message(&Message { set: entries, .. }) => entries.len(),
            Self::Array(field) | Self::Object(field) => field.count(),
            _ => 0,
        }
    }

    pub fn as_double(self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(number as f64),
            Self::Uint(number) => Some(number as f64),
            Self::Double(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_integer(self) -> Option<i128> {
        match self {
            Self::Int(number) => Some(number.into()),
            Self::Uint(number) => Some(number.into()),
            _ => None,
        }
    }

    /// A map's keys and values, or a list's positions and elements.
    #[inline]
    pub fn entries(self) -> Option<Entries<'a>> {
        Some(match self {
            Self::List(elements) => Entries::List(elements.iter().enumerate()),
            Self::Map(entries) | Self::Message(&Message { set: entries, .. }) => Entries::Map(entries.iter()),
            Self::Array(field) => Entries::Array(field.members().enumerate()),
            Self::Object(field) => Entries::Object(field.members()),
            _ => return None,
        })
    }

    /// A list's elements or a map's values; nothing for any other value.
    pub fn elements(self) -> impl Iterator<Item = Value<'a>> {
        self.entries().into_iter().flatten().map(|(_, element)| element)
    }
}

pub enum Entries<'a> {
    List(std::iter::Enumerate<std::slice::Iter<'a, Value<'a>>>),
    Map(std::slice::Iter<'a, (Value<'a>, Value<'a>)>),
    Array(std::iter::Enumerate<Members<'a>>),
    Object(Members<'a>),
}

impl<'a> Iterator for Entries<'a> {
    type Item = (Value<'a>, Value<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::List(elements) => {
                elements.next().map(|(position, element)| (Value::Int(position as i64), *element))
            }
            Self::Map(entries) => entries.next().copied(),
            Self::Array(elements) => {
                elements.next().map(|(position, field)| (Value::Int(position as i64), field.into()))
            }
            Self::Object(members) => members.next().map(|field| (Value::String(field.name()), field.into())),
        }
    }
}
