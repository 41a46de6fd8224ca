//! Decoding a key or value into the index, and writing masked fields back in its own format.

mod edit;
mod index;
pub mod json;
mod json_edit;
mod number;
mod scalar;

use std::borrow::Cow;
use std::fmt;

use bumpalo::Bump;
use serde::Deserialize;

pub use edit::{Constant, Edit, Replacement, Unfit};
pub use index::{Children, Data, Field, Members, Node, Spare, shadow_repeats};
pub use scalar::Scalar;

use crate::limits::{MAX_NESTING, MAX_PART_BYTES};
use crate::record::{Header, Part};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Auto,
    Json,
    Registry,
    String,
    Bytes,
    Int,
    Long,
    Uuid,
}

/// Why a part cannot be decoded. It never holds the part's contents.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Undecodable {
    TooLarge,
    TooDeep,
    Malformed { format: &'static str, cause: &'static str, at: usize },
    Other(Cow<'static, str>),
}

impl From<&'static str> for Undecodable {
    fn from(cause: &'static str) -> Self {
        Self::Other(cause.into())
    }
}

impl fmt::Display for Undecodable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => {
                write!(formatter, "it is larger than the limit of {} MiB", MAX_PART_BYTES >> 20)
            }
            Self::TooDeep => write!(formatter, "it nests deeper than the limit of {MAX_NESTING}"),
            Self::Malformed { format, cause, at } => {
                write!(formatter, "it is not {format}: {cause} at byte {at}")
            }
            Self::Other(cause) => formatter.write_str(cause),
        }
    }
}

#[derive(Clone, Copy)]
enum Codec {
    Json,
    Scalar(Scalar),
}

/// A decoded key, value or set of headers.
pub struct Document<'a> {
    source: &'a [u8],
    nodes: Vec<Node<'a>>,
    codec: Codec,
}

impl<'a> Document<'a> {
    pub fn decode(
        part: Part,
        source: Option<&'a [u8]>,
        format: Format,
        arena: &'a Bump,
        mut nodes: Vec<Node<'a>>,
    ) -> Result<Self, Undecodable> {
        let Some(source) = source else {
            nodes.push(Node::new("", Data::Null));
            return Ok(Self { source: &[], nodes, codec: Codec::Scalar(Scalar::Bytes) });
        };
        if source.len() > MAX_PART_BYTES {
            return Err(Undecodable::TooLarge);
        }
        let framed = matches!(source, [0, _, _, _, _, ..]);
        let scalar = match format {
            Format::Auto if part == Part::Key && framed && source.len() == 8 => {
                return Err(
                    "8 bytes that start with zero could be a Java long or a framed key; set keyFormat".into(),
                );
            }
            Format::Auto | Format::Registry if framed => {
                return Err("it has schema registry framing, and no schema registry is set".into());
            }
            Format::Registry => return Err("it has no schema id".into()),
            Format::Auto if part == Part::Key => {
                if source.trim_ascii_start().starts_with(b"{") {
                    match json::decode(source, arena, &mut nodes) {
                        Ok(()) => return Ok(Self { source, nodes, codec: Codec::Json }),
                        Err(Undecodable::Malformed { .. }) => nodes.clear(),
                        Err(past_a_limit) => return Err(past_a_limit),
                    }
                }
                Scalar::String
            }
            Format::Auto | Format::Json => {
                json::decode(source, arena, &mut nodes)?;
                return Ok(Self { source, nodes, codec: Codec::Json });
            }
            Format::String => Scalar::String,
            Format::Bytes => Scalar::Bytes,
            Format::Int => Scalar::Int,
            Format::Long => Scalar::Long,
            Format::Uuid if source.len() == 16 => Scalar::BinaryUuid,
            Format::Uuid => Scalar::TextUuid,
        };
        nodes.push(Node::new("", scalar.decode(source, arena)?));
        Ok(Self { source, nodes, codec: Codec::Scalar(scalar) })
    }

    /// Headers as an object. A member's `detail` is the header's position.
    pub fn of_headers(headers: &[Header<'a>], mut nodes: Vec<Node<'a>>) -> Self {
        nodes.push(Node::new("", Data::Null));
        nodes.extend(headers.iter().zip(0..).map(|(header, position)| {
            let data = header
                .value
                .map_or(Data::Null, |bytes| str::from_utf8(bytes).map_or(Data::Bytes(bytes), Data::String));
            Node { detail: position, ..Node::new(header.name, data) }
        }));
        if let Some((root, members)) = nodes.split_first_mut() {
            root.data = Data::Object { len: shadow_repeats(members) };
            root.size += members.len() as u32;
        }
        Self { source: &[], nodes, codec: Codec::Scalar(Scalar::Bytes) }
    }

    pub fn root(&self) -> Field<'_> {
        Field::root(&self.nodes)
    }

    pub fn into_nodes(self) -> Vec<Node<'a>> {
        self.nodes
    }

    /// A leaf as text that is the same in every format: `42`, `42.0` and `"42"` all give `42`.
    pub fn text_of<'t>(&'t self, leaf: Field<'t>, arena: &'t Bump) -> &'t [u8] {
        let text: &str = match leaf.data() {
            Data::String(text) => text,
            Data::Bytes(bytes) => return bytes,
            Data::Bool(true) => "true",
            Data::Bool(false) => "false",
            Data::Int(number) => arena.alloc_str(itoa::Buffer::new().format(number)),
            Data::Uint(number) => arena.alloc_str(itoa::Buffer::new().format(number)),
            // The literal, because two long numbers can round to one double.
            Data::Double(_) if matches!(self.codec, Codec::Json) => {
                let literal =
                    self.source.get(leaf.node().span()).and_then(|bytes| str::from_utf8(bytes).ok());
                arena.alloc_str(&number::canonical(literal.unwrap_or_default()))
            }
            Data::Double(number) => arena.alloc_str(&number::canonical(&format!("{number:e}"))),
            Data::Timestamp(instant) => arena.alloc_str(&instant.to_string()),
            Data::Null | Data::Array { .. } | Data::Object { .. } => "",
        };
        text.as_bytes()
    }

    /// The part with the edits applied, or `None` if they leave it out. They come in document order and do not nest.
    pub fn rewrite(&self, edits: &[Edit<'_>]) -> Result<Option<Vec<u8>>, Unfit> {
        let Some(first) = edits.first() else { return Ok(Some(self.source.to_vec())) };
        if first.field.order() == self.root().order() && matches!(first.replacement, Replacement::Remove) {
            return Ok(None);
        }
        match self.codec {
            Codec::Json => Ok(Some(json_edit::rewrite(self.source, self.root(), edits))),
            Codec::Scalar(scalar) => scalar.encode(first),
        }
    }
}
