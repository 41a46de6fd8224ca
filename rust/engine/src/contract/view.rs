//! A record as Confluent's executors present it to a rule, which is not quite as the index has it.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

use super::{avro, json, protobuf};
use crate::cel::Value;
use crate::document::protobuf::Layout;
use crate::document::{Codec, Document, Tag};
use crate::limits::MAX_NESTING;

/// What an Avro timestamp is shown as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Times {
    Instants,
    Counts,
}

/// What a CEL_FIELD condition knows of a field of an Avro record or a Protobuf message.
#[derive(Default)]
pub struct Declared {
    pub full_name: String,
    /// Its own, as they are written. Unlike a mask, a condition does not heed the tags of the field's type.
    pub tags: Vec<String>,
}

impl Declared {
    pub fn new(full_name: &str, tags: impl Iterator<Item = Tag>) -> Self {
        Self { full_name: full_name.into(), tags: tags.map(|tag| tag.written).collect() }
    }
}

/// The field that a value belongs to.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub full_name: &'a str,
    pub name: &'a str,
    pub tags: &'a [Value<'a>],
    /// The value is one of several in a list or map.
    pub is_element: bool,
    holder: usize,
}

impl Site<'_> {
    pub fn has_any(&self, tags: &[String]) -> bool {
        self.tags.iter().any(|own| matches!(own, Value::String(own) if tags.iter().any(|tag| tag == own)))
    }

    pub fn element(self) -> Self {
        Self { is_element: true, ..self }
    }
}

/// A value that CEL_FIELD conditions are tried on.
pub struct Leaf<'a> {
    pub value: Value<'a>,
    pub type_name: &'static str,
    pub site: Site<'a>,
}

pub struct View<'a> {
    pub message: Value<'a>,
    pub leaves: ArenaVec<'a, Leaf<'a>>,
    pub arena: &'a Bump,
    /// The records and messages that hold the leaves.
    holders: ArenaVec<'a, Value<'a>>,
    with_fields: bool,
}

impl<'a> View<'a> {
    /// It has leaves only `with_fields`.
    pub fn of(document: &'a Document<'a>, times: Times, with_fields: bool, arena: &'a Bump) -> Self {
        const STACK_PER_LEVEL: usize = 4 * 1024;
        let (root, leaves, holders) = (document.root(), ArenaVec::new_in(arena), ArenaVec::new_in(arena));
        let mut view = Self { message: root.into(), leaves, arena, holders, with_fields };
        // A record nests no deeper than it has nodes, and a caller's thread may have a small stack.
        let stack = root.nodes().len().min(MAX_NESTING) * STACK_PER_LEVEL;
        let message = stacker::maybe_grow(stack, stack, || view.read(document, times));
        Self { message: message.unwrap_or(view.message), ..view }
    }

    /// `None` where the record is as the index has it.
    fn read(&mut self, document: &'a Document<'a>, times: Times) -> Option<Value<'a>> {
        let (root, source) = (document.root(), document.source());
        match document.codec() {
            Codec::Avro(schema) => avro::Reader { schema, source, times, view: self }.value(root, None),
            Codec::Protobuf(schema, &Layout { message, .. }) | Codec::OrderedProtobuf(schema, message) => {
                Some(protobuf::Reader { schema, document, view: self }.message(root, message))
            }
            Codec::Json(Some(outline)) if self.with_fields => {
                json::Reader { outline, view: self }.root(root);
                None
            }
            Codec::Json(_) | Codec::AvroBytes(_) | Codec::Scalar(_) => None,
        }
    }

    /// Starts a record or message, whose value `close` gives once its fields are read.
    pub fn open(&mut self) -> usize {
        self.holders.push(Value::Null);
        self.holders.len() - 1
    }

    pub fn close(&mut self, holder: usize, value: Value<'a>) {
        if let Some(holder) = self.holders.get_mut(holder) {
            *holder = value;
        }
    }

    pub fn holder(&self, site: Site<'_>) -> Value<'a> {
        self.holders.get(site.holder).copied().unwrap_or(Value::Null)
    }

    /// `None` where no condition is for fields.
    pub fn site(
        &self,
        holder: usize,
        full_name: &'a str,
        name: &'a str,
        tags: impl IntoIterator<Item = &'a String>,
    ) -> Option<Site<'a>> {
        self.with_fields.then_some(())?;
        let mut distinct = ArenaVec::new_in(self.arena);
        for tag in tags {
            if !distinct.iter().any(|known| matches!(known, Value::String(known) if known == tag)) {
                distinct.push(Value::String(tag));
            }
        }
        Some(Site { full_name, name, tags: distinct.into_bump_slice(), is_element: false, holder })
    }

    pub fn add(&mut self, site: Option<Site<'a>>, type_name: &'static str, value: Value<'a>) {
        self.leaves.extend(site.map(|site| Leaf { value, type_name, site }));
    }
}

/// The index rounds a float to the digits that it prints with, and a client does not.
pub fn float(widened: f64) -> Value<'static> {
    Value::Double((widened as f32).into())
}
