//! What a mask asks of a format.

use std::borrow::Cow;

use serde_json::Value;

use super::Field;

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
    Long(i64),
}

impl<'a> Replacement<'a> {
    /// `None` for what depends on the field's type, and for bytes.
    pub fn as_json(self) -> Option<Cow<'a, Value>> {
        Some(match self {
            Self::Constant(constant) => Cow::Borrowed(&constant.value),
            Self::Null => Cow::Owned(Value::Null),
            Self::Text(text) | Self::Digest(text) => Cow::Owned(text.into()),
            Self::Long(number) => Cow::Owned(number.into()),
            Self::Remove | Self::Blank | Self::Bytes(_) => return None,
        })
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
