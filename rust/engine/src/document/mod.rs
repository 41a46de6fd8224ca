//! Decoding a key or value into the index, and writing masked fields back in its own format.

pub(crate) mod avro;
mod connect;
pub(crate) mod decimal;
mod edit;
pub mod framing;
mod index;
pub mod json;
mod json_edit;
pub(crate) mod json_outline;
mod meaning;
mod number;
pub mod outline;
mod plain;
pub(crate) mod protobuf;
mod scalar;
mod typed;
mod wire;
mod writer_schema;

use std::borrow::Cow;
use std::fmt;

use bumpalo::Bump;
use serde::Deserialize;

pub use edit::{Constant, Edit, Replacement, Unfit};
pub use index::{Children, Data, Field, Kinds, Members, Node, Spare, same_name, shadow_repeats};
pub use meaning::{DAY, Meaning};
pub use protobuf::ANY;
pub use scalar::Scalar;
pub use typed::Typed;
pub(crate) use writer_schema::Tag;
pub use writer_schema::{SchemaKind, SchemaSource, Schemas, WriterSchema, normal_tag};

use crate::limits::{MAX_FIELDS, MAX_NESTING, MAX_PART_BYTES};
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
    TooWide,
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
            Self::TooWide => write!(formatter, "it has more fields than the limit of {MAX_FIELDS}"),
            Self::Malformed { format, cause, at } => {
                write!(formatter, "it is not {format}: {cause} at byte {at}")
            }
            Self::Other(cause) => formatter.write_str(cause),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Codec<'a> {
    Json(Option<&'a JsonOutline>),
    Avro(&'a avro::Schema),
    AvroBytes(&'a avro::Schema),
    Protobuf(&'a protobuf::Schema, &'a protobuf::Layout<'a>),
    /// With the record's message.
    OrderedProtobuf(&'a protobuf::Schema, usize),
    Scalar(Scalar),
}

impl<'a> Codec<'a> {
    #[inline]
    fn protobuf(
        schema: &'a protobuf::Schema,
        message: usize,
        source: &'a [u8],
        arena: &'a Bump,
        nodes: &mut Vec<Node<'a>>,
    ) -> Result<Self, Undecodable> {
        if schema.decode_ordered(message, source, arena, nodes) {
            return Ok(Self::OrderedProtobuf(schema, message));
        }
        Ok(Self::Protobuf(schema, arena.alloc(schema.decode(message, source, arena, nodes)?)))
    }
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
    /// It is JSON that a field of another document holds.
    is_inner: bool,
}

impl<'a> Document<'a> {
    fn new(source: &'a [u8], nodes: Vec<Node<'a>>, codec: Codec<'a>) -> Self {
        Self { prefix: &[], source, nodes, codec, registered: false, is_inner: false }
    }

    #[inline]
    pub fn json(source: &'a [u8], nodes: Vec<Node<'a>>) -> Self {
        Self::new(source, nodes, Codec::Json(None))
    }

    /// JSON after its framing's `prefix`, which the caller decodes.
    #[inline]
    pub fn framed_json(
        schema: &'a WriterSchema,
        framing: Option<Framing<'a>>,
        whole: &'a [u8],
        nodes: Vec<Node<'a>>,
    ) -> Option<Self> {
        let WriterSchema::Json(outline) = schema else { return None };
        let (prefix, source) = whole.split_at_checked(Framing::length(framing))?;
        Some(Self {
            prefix,
            registered: framing.is_some(),
            ..Self::new(source, nodes, Codec::Json(Some(outline)))
        })
    }

    pub fn null(mut nodes: Vec<Node<'a>>) -> Self {
        nodes.push(Node::new("", Data::Null));
        Self::new(&[], nodes, Codec::Scalar(Scalar::Bytes))
    }

    #[inline]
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
        let (prefix, source) = whole.split_at_checked(Framing::length(framing)).ok_or("it is empty")?;
        let codec = match schema {
            // Confluent's serializers write such a record's bytes with no length before them.
            WriterSchema::Avro(schema) if framing.is_some() && schema.is_bare_bytes => {
                nodes.push(Node { detail: avro::ROOT as u32, ..Node::new("", Data::Bytes(source)) });
                Codec::AvroBytes(schema)
            }
            WriterSchema::Avro(schema) => {
                schema.decode(source, arena, &mut nodes).map(|()| Codec::Avro(schema))?
            }
            WriterSchema::Protobuf(schema) => Codec::protobuf(schema, message, source, arena, &mut nodes)?,
            WriterSchema::Json(outline) => {
                json::decode(source, arena, &mut nodes).map(|()| Codec::Json(Some(outline)))?
            }
            WriterSchema::Unusable(cause) => return Err(Undecodable::Other(cause.clone().into())),
        };
        Ok(Self { prefix, registered: framing.is_some(), ..Self::new(source, nodes, codec) })
    }

    /// The JSON that a string or bytes of another document hold.
    pub fn inner(source: &'a [u8], arena: &'a Bump) -> Result<Self, Undecodable> {
        let (prefix, source) =
            source.strip_prefix(json::BOM).map_or((&[][..], source), |rest| (json::BOM, rest));
        let mut nodes = Vec::new();
        json::decode(source, arena, &mut nodes)?;
        Ok(Self { prefix, is_inner: true, ..Self::json(source, nodes) })
    }

    pub fn has_type(&self, type_url: &str) -> bool {
        self.packed_type(type_url).is_some()
    }

    fn packed_type(&self, type_url: &str) -> Option<(&'a protobuf::Schema, usize)> {
        let schema = self.protobuf()?;
        Some((schema, schema.message_named(type_url.rsplit('/').next()?)?))
    }

    /// What a Protobuf `Any` of this document holds, or `None` where the schema lacks its type.
    pub fn unpack(
        &self,
        type_url: &str,
        source: &'a [u8],
        arena: &'a Bump,
    ) -> Option<Result<Self, Undecodable>> {
        let ((schema, message), mut nodes) = (self.packed_type(type_url)?, Vec::new());
        Some(
            Codec::protobuf(schema, message, source, arena, &mut nodes)
                .map(|codec| Self::new(source, nodes, codec)),
        )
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
                        Ok(()) => return Ok(Self::json(source, nodes)),
                        Err(Undecodable::Malformed { .. }) => nodes.clear(),
                        Err(past_a_limit) => return Err(past_a_limit),
                    }
                }
                Scalar::String
            }
            Format::Auto | Format::Json => {
                json::decode(source, arena, &mut nodes)?;
                return Ok(Self::json(source, nodes));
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

    pub(crate) fn codec(&self) -> Codec<'a> {
        self.codec
    }

    pub(crate) fn source(&self) -> &'a [u8] {
        self.source
    }

    pub fn nodes_mut(&mut self) -> &mut Vec<Node<'a>> {
        &mut self.nodes
    }

    pub fn is_json(&self) -> bool {
        matches!(self.codec, Codec::Json(_))
    }

    /// Its Protobuf message, or 0 for Avro. `None` where its nodes do not have their slots and depths.
    pub fn ordered_message(&self) -> Option<usize> {
        match self.codec {
            Codec::Avro(_) => Some(0),
            Codec::OrderedProtobuf(_, message) => Some(message),
            Codec::Json(_) | Codec::AvroBytes(_) | Codec::Protobuf(..) | Codec::Scalar(_) => None,
        }
    }

    pub fn is_avro(&self) -> bool {
        matches!(self.codec, Codec::Avro(_) | Codec::AvroBytes(_))
    }

    pub fn has_aliases(&self) -> bool {
        matches!(self.codec, Codec::Avro(schema) if schema.has_aliases)
    }

    /// The names that an Avro field had before.
    pub fn aliases(&self, field: Field<'_>) -> &'a [String] {
        let Codec::Avro(schema) = self.codec else { return &[] };
        schema.slots.get(field.node().detail as usize).map_or(&[], |slot| &slot.aliases)
    }

    /// Whether the names of an object's members are data, by its schema.
    pub fn is_map(&self, object: Field<'_>) -> bool {
        match self.codec {
            Codec::Avro(schema) => schema.is_map(object, self.source),
            _ => self.protobuf().zip(self.slot_of(object)).is_some_and(|(schema, slot)| schema.is_map(slot)),
        }
    }

    fn protobuf(&self) -> Option<&'a protobuf::Schema> {
        match self.codec {
            Codec::Protobuf(schema, _) | Codec::OrderedProtobuf(schema, _) => Some(schema),
            _ => None,
        }
    }

    /// Of a Protobuf field, other than the root.
    fn slot_of(&self, field: Field<'_>) -> Option<usize> {
        let slot = match self.codec {
            Codec::Protobuf(_, layout) => layout.origins.get(field.node().detail as usize)?.slot,
            Codec::OrderedProtobuf(..) => field.node().detail,
            _ => return None,
        };
        (slot != u32::MAX).then_some(slot as usize)
    }

    /// The full name of the Protobuf message that an object is.
    pub fn message_name(&self, object: Field<'_>) -> Option<&'a str> {
        match (self.codec, self.slot_of(object)) {
            (_, Some(slot)) => self.protobuf()?.name_of_type(slot),
            (
                Codec::Protobuf(schema, &protobuf::Layout { message, .. })
                | Codec::OrderedProtobuf(schema, message),
                None,
            ) => Some(&schema.messages.get(message)?.name),
            _ => None,
        }
    }

    pub fn may_hold_any(&self) -> bool {
        self.protobuf().is_some_and(|schema| schema.uses_any)
    }

    pub fn has_unknown_fields(&self) -> bool {
        matches!(self.codec, Codec::Protobuf(_, layout) if !layout.unknown.is_empty())
    }

    /// Adds the fields that the schema tags so, in document order. False for a part that has no schema to say.
    pub fn find_tagged<'d>(&'d self, tag: &str, found: &mut impl Extend<Field<'d>>) -> bool {
        use outline::Outline;
        let (root, detail) = (self.root(), |field: &Field<'_>| field.node().detail as usize);
        match self.codec {
            Codec::Json(Some(outline)) => outline.tagged(root, tag, found),
            Codec::Avro(schema) | Codec::AvroBytes(schema) => {
                found.extend(root.subtree().filter(|field| schema.has_tag(detail(field), tag)))
            }
            Codec::Protobuf(schema, &protobuf::Layout { message, .. })
            | Codec::OrderedProtobuf(schema, message) => {
                let place = |field| self.slot_of(field).unwrap_or(schema.slots.len() + message) * 2;
                found.extend(root.subtree().filter(|field| schema.has_tag(place(*field), tag)))
            }
            Codec::Json(None) | Codec::Scalar(_) => return matches!(root.data(), Data::Null),
        }
        true
    }

    pub fn take_nodes(&mut self) -> Vec<Node<'a>> {
        std::mem::take(&mut self.nodes)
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
            Codec::AvroBytes(_) | Codec::OrderedProtobuf(..) | Codec::Scalar(_) => None,
        }
    }

    /// Appends the part with the edits applied, or gives false if they leave it out. They are in order and do not nest.
    #[inline]
    pub fn rewrite(&self, edits: &[Edit<'_>], output: &mut Vec<u8>) -> Result<bool, Unfit> {
        let root = self.root();
        let whole = edits.iter().find(|edit| !matches!(edit.replacement, Replacement::Known));
        let whole = whole.filter(|edit| edit.field.order() == root.order());
        if whole.is_some_and(|edit| matches!(edit.replacement, Replacement::Remove)) {
            return Ok(false);
        }
        if !self.prefix.is_empty() {
            output.extend_from_slice(self.prefix);
        }
        let start = output.len();
        match self.codec {
            Codec::Scalar(scalar) => {
                match whole.map_or_else(|| Ok(Some(self.source.into())), |edit| scalar.encode(edit))? {
                    Some(bytes) => output.extend(bytes),
                    None => return Ok(false),
                }
            }
            Codec::AvroBytes(_) => match whole {
                Some(edit) if matches!(edit.replacement, Replacement::Null) => return Ok(false),
                _ => output.extend(whole.map_or_else(|| self.source.into(), Edit::bare_bytes)),
            },
            Codec::Avro(schema) => schema.rewrite(self.source, root, edits, output)?,
            Codec::Protobuf(schema, layout) => schema.rewrite(self.source, layout, edits, output)?,
            Codec::OrderedProtobuf(schema, message) => {
                schema.rewrite_ordered(message, self.source, root, edits, output)?
            }
            Codec::Json(outline) => {
                json_edit::rewrite(self.source, root, edits, output);
                if let Some(why) = outline.and_then(|outline| outline.broken_by(root, output.get(start..)?)) {
                    return Err(Unfit::Rejected(why));
                }
            }
        }
        Ok(true)
    }
}
