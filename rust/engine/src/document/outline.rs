//! A schema as a graph of places, the same for every format, so that paths can be checked before any record comes.

use super::{Replacement, WriterSchema};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge<'s> {
    Member(&'s str),
    /// A map's value, under any name.
    AnyMember,
    Element,
    /// Another description of the same field: a union's branch, a `$ref`.
    Same,
}

pub trait Outline {
    fn root(&self) -> usize;
    fn edges(&self, place: usize) -> Vec<(Edge<'_>, usize)>;
    fn has_tag(&self, place: usize, tag: &str) -> bool;
    /// The field and its type, if it cannot hold the replacement.
    fn refuses(&self, place: usize, replacement: Replacement<'_>) -> Option<String>;
    /// Whether a tag may apply in a way that the graph does not show.
    fn may_tag(&self, _tag: &str) -> bool {
        false
    }
}

impl WriterSchema {
    pub fn outline(&self) -> Option<&dyn Outline> {
        match self {
            Self::Avro(schema) => Some(schema),
            Self::Protobuf(schema) => Some(schema),
            Self::Json(outline) => Some(&**outline),
            Self::Unusable(_) => None,
        }
    }
}
