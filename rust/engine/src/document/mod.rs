//! Decoding a key or value into the index, and writing masked fields back in its own format.

mod avro;
mod decimal;
mod edit;
pub mod framing;
mod index;
pub mod json;
mod json_edit;
mod json_outline;
mod number;
pub mod outline;
mod plain;
mod protobuf;
mod scalar;
mod wire;
mod writer_schema;

use std::borrow::Cow;
use std::fmt;

use bumpalo::Bump;
use serde::Deserialize;

pub use edit::{Constant, Edit, Replacement, Unfit};
pub use index::{Children, Data, Field, Members, Node, Spare, shadow_repeats};
pub use scalar::Scalar;
pub use writer_schema::{SchemaKind, SchemaSource, Schemas, WriterSchema, normal_tag};

use crate::limits::{MAX_NESTING, MAX_PART_BYTES};
use crate::record::{Header, Part};
use framing::Framing;
use json_outline::JsonOutline;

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
enum Codec<'a> {
    Json(Option<&'a JsonOutline>),
    Avro(&'a avro::Schema),
    Protobuf(&'a protobuf::Schema, &'a protobuf::Layout<'a>),
    /// With the record's message.
    OrderedProtobuf(&'a protobuf::Schema, usize),
    Scalar(Scalar),
}

/// A decoded key, value or set of headers.
pub struct Document<'a> {
    /// The framing before `source`, which a rewrite keeps.
    prefix: &'a [u8],
    source: &'a [u8],
    nodes: Vec<Node<'a>>,
    codec: Codec<'a>,
    /// Its schema came from the registry, by the record's own schema id.
    pub registered: bool,
}

impl<'a> Document<'a> {
    fn new(source: &'a [u8], nodes: Vec<Node<'a>>, codec: Codec<'a>) -> Self {
        Self { prefix: &[], source, nodes, codec, registered: false }
    }

    pub fn null(mut nodes: Vec<Node<'a>>) -> Self {
        nodes.push(Node::new("", Data::Null));
        Self::new(&[], nodes, Codec::Scalar(Scalar::Bytes))
    }

    pub fn with_schema(
        schema: &'a WriterSchema,
        whole: &'a [u8],
        mut framing: Option<Framing<'a>>,
        arena: &'a Bump,
        mut nodes: Vec<Node<'a>>,
    ) -> Result<Self, Undecodable> {
        let message = match (schema, &mut framing) {
            (WriterSchema::Protobuf(schema), Some(framing)) => schema
                .read_indexes(&mut framing.rest)
                .ok_or("its message indexes name no single message of its schema")?,
            (WriterSchema::Protobuf(schema), None) => schema.default_message,
            _ => 0,
        };
        let length = framing.filter(|framing| !framing.in_header).map_or(0, |framing| framing.rest.at);
        let (prefix, source) = whole.split_at_checked(length).ok_or("it is empty")?;
        let codec = match schema {
            WriterSchema::Avro(schema) => {
                schema.decode(source, arena, &mut nodes).map(|()| Codec::Avro(schema))?
            }
            WriterSchema::Protobuf(schema) if schema.decode_ordered(message, source, &mut nodes) => {
                Codec::OrderedProtobuf(schema, message)
            }
            WriterSchema::Protobuf(schema) => {
                Codec::Protobuf(schema, arena.alloc(schema.decode(message, source, arena, &mut nodes)?))
            }
            WriterSchema::Json(outline) => {
                json::decode(source, arena, &mut nodes).map(|()| Codec::Json(Some(outline)))?
            }
            WriterSchema::Unusable(cause) => return Err(Undecodable::Other(cause.clone().into())),
        };
        Ok(Self { prefix, source, nodes, codec, registered: framing.is_some() })
    }

    #[inline]
    pub fn without_schema(
        part: Part,
        source: &'a [u8],
        format: Format,
        arena: &'a Bump,
        mut nodes: Vec<Node<'a>>,
    ) -> Result<Self, Undecodable> {
        let scalar = match format {
            Format::Registry => return Err("it has no schema id".into()),
            Format::Auto if part == Part::Key => {
                if source.trim_ascii_start().starts_with(b"{") {
                    match json::decode(source, arena, &mut nodes) {
                        Ok(()) => return Ok(Self::new(source, nodes, Codec::Json(None))),
                        Err(Undecodable::Malformed { .. }) => nodes.clear(),
                        Err(past_a_limit) => return Err(past_a_limit),
                    }
                }
                Scalar::String
            }
            Format::Auto | Format::Json => {
                json::decode(source, arena, &mut nodes)?;
                return Ok(Self::new(source, nodes, Codec::Json(None)));
            }
            Format::String => Scalar::String,
            Format::Bytes => Scalar::Bytes,
            Format::Int => Scalar::Int,
            Format::Long => Scalar::Long,
            Format::Uuid if source.len() == 16 => Scalar::BinaryUuid,
            Format::Uuid => Scalar::TextUuid,
        };
        nodes.push(Node::new("", scalar.decode(source, arena)?));
        Ok(Self::new(source, nodes, Codec::Scalar(scalar)))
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
        Self::new(&[], nodes, Codec::Scalar(Scalar::Bytes))
    }

    pub fn root(&self) -> Field<'_> {
        Field::root(&self.nodes)
    }

    pub fn is_avro(&self) -> bool {
        matches!(self.codec, Codec::Avro(_))
    }

    /// Adds the fields that the schema tags so, in document order. False for a part that has no schema to say.
    pub fn find_tagged<'d>(&'d self, tag: &str, found: &mut impl Extend<Field<'d>>) -> bool {
        use outline::Outline;
        let (root, detail) = (self.root(), |field: &Field<'_>| field.node().detail as usize);
        match self.codec {
            Codec::Json(Some(outline)) => outline.tagged(root, tag, found),
            Codec::Avro(schema) => {
                found.extend(root.subtree().filter(|field| schema.has_tag(detail(field), tag)))
            }
            Codec::Protobuf(schema, layout) => {
                let is_tagged = |origin: &protobuf::Origin<'_>| schema.has_tag(origin.slot as usize * 2, tag);
                found.extend(
                    root.subtree().filter(|field| layout.origins.get(detail(field)).is_some_and(is_tagged)),
                );
            }
            Codec::OrderedProtobuf(schema, _) => {
                found.extend(root.subtree().filter(|field| schema.has_tag(detail(field) * 2, tag)))
            }
            Codec::Json(None) | Codec::Scalar(_) => return matches!(root.data(), Data::Null),
        }
        true
    }

    pub fn into_nodes(self) -> Vec<Node<'a>> {
        self.nodes
    }

    /// A leaf as text that is the same in every format: `42`, `42.0` and `"42"` all give `42`.
    pub fn text_of<'t>(&'t self, leaf: Field<'t>, arena: &'t Bump) -> &'t [u8] {
        let text = match leaf.data() {
            Data::String(text) => return text.as_bytes(),
            Data::Bytes(bytes) => return bytes,
            Data::Double(double) => {
                self.exact_number(leaf).unwrap_or_else(|| number::canonical(&format!("{double:e}"))).into()
            }
            other => other.to_text().unwrap_or_default(),
        };
        arena.alloc_slice_copy(text.as_bytes())
    }

    /// A number as it is stored, because two long ones can round to one double.
    pub fn exact_number(&self, leaf: Field<'_>) -> Option<String> {
        match self.codec {
            Codec::Json(_) => {
                str::from_utf8(self.source.get(leaf.node().span())?).ok().map(number::canonical)
            }
            Codec::Avro(schema) => schema.decimal_text(leaf, self.source),
            Codec::Protobuf(_, layout) => {
                let found =
                    layout.decimals.binary_search_by_key(&leaf.node().detail, |(origin, _)| *origin).ok()?;
                layout.decimals.get(found).map(|(_, text)| (*text).into())
            }
            Codec::OrderedProtobuf(..) | Codec::Scalar(_) => None,
        }
    }

    /// The part with the edits applied, or `None` if they leave it out. They come in document order and do not nest.
    pub fn rewrite(&self, edits: &[Edit<'_>]) -> Result<Option<Vec<u8>>, Unfit> {
        let root = self.root();
        let whole = edits.first().filter(|edit| edit.field.order() == root.order());
        if whole.is_some_and(|edit| matches!(edit.replacement, Replacement::Remove)) {
            return Ok(None);
        }
        let mut output =
            Vec::with_capacity(self.prefix.len() + self.source.len() + 64 * edits.len().min(1024));
        output.extend_from_slice(self.prefix);
        match self.codec {
            Codec::Scalar(scalar) => {
                return whole.map_or_else(|| Ok(Some(self.source.into())), |edit| scalar.encode(edit));
            }
            Codec::Avro(schema) => schema.rewrite(self.source, root, edits, &mut output)?,
            Codec::Protobuf(schema, layout) => schema.rewrite(self.source, layout, edits, &mut output)?,
            Codec::OrderedProtobuf(schema, message) => {
                schema.rewrite_ordered(message, self.source, root, edits, &mut output)?
            }
            Codec::Json(outline) => {
                json_edit::rewrite(self.source, root, edits, &mut output);
                if let Some(why) =
                    outline.and_then(|outline| outline.broken_by(root, output.get(self.prefix.len()..)?))
                {
                    return Err(Unfit::Rejected(why));
                }
            }
        }
        Ok(Some(output))
    }
}
