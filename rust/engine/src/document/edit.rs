//! What a mask asks of a format.

use std::borrow::Cow;

use serde_json::Value;

use super::{Data, Field, number};

/// A `constant` mask's value, with its JSON text made once.
#[derive(Debug)]
pub struct Constant {
    pub value: serde_json::Value,
    pub json: String,
}

impl From<serde_json::Value> for Constant {
    fn from(value: serde_json::Value) -> Self {
        Self { json: value.to_string(), value }
    }
}

impl Constant {
    /// The constant in a place that holds bare text.
    pub fn text(&self) -> &str {
        self.value.as_str().unwrap_or(&self.json)
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Replacement<'a> {
    Remove,
    Null,
    Constant(&'a Constant),
    /// The blank of the field's own type.
    Blank,
    Text(&'a str),
    Bytes(&'a [u8]),
    /// A hash in lower-case hex. A UUID takes its first half.
    Digest(&'a str),
    /// A hash as an integer.
    Long(i64),
    /// Decimal digits, perhaps with a sign and a point.
    Number(&'a str),
    /// A Protobuf message without the fields that its schema lacks, at any depth. Other edits may lie below it.
    Known,
}

impl<'a> Replacement<'a> {
    /// `None` for what depends on the field's type, and for bytes.
    pub fn as_json(self) -> Option<Cow<'a, Value>> {
        Some(match self {
            Self::Constant(constant) => Cow::Borrowed(&constant.value),
            Self::Null => Cow::Owned(Value::Null),
            Self::Text(text) | Self::Digest(text) => Cow::Owned(text.into()),
            Self::Long(number) => Cow::Owned(number.into()),
            Self::Number(text) => {
                // What a double would round stays text, which only a decimal takes.
                let exact = |parsed: &serde_json::Number| number::canonical(&parsed.to_string()) == text;
                Cow::Owned(text.parse().ok().filter(exact).map_or_else(|| text.into(), Value::Number))
            }
            Self::Remove | Self::Blank | Self::Bytes(_) | Self::Known => return None,
        })
    }

    /// New text or bytes as another mask reads them. Anything else is null.
    pub fn as_data(self) -> Data<'a> {
        match self {
            Self::Text(text) => Data::String(text),
            Self::Bytes(bytes) => Data::Bytes(bytes),
            _ => Data::Null,
        }
    }

    /// About the bytes that it adds to a record.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Constant(constant) => constant.json.len(),
            Self::Text(text) | Self::Digest(text) | Self::Number(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Remove | Self::Null | Self::Blank | Self::Long(_) | Self::Known => 0,
        }
    }

    pub const BLANK_TEXT: &'static str = "****";
}

#[derive(Debug, Clone, Copy)]
pub struct Edit<'a> {
    pub field: Field<'a>,
    pub replacement: Replacement<'a>,
    /// The position of the mask that asked for it.
    pub mask: usize,
}

/// An edit whose result the format cannot hold. It names the field and its type, never its contents.
#[derive(Debug)]
pub enum Unfit {
    Field {
        mask: usize,
        field: String,
    },
    /// A JSON Schema judges the masked record as a whole.
    Rejected(String),
}

impl Unfit {
    pub fn field(mask: usize, field: String) -> Self {
        Self::Field { mask, field }
    }
}
