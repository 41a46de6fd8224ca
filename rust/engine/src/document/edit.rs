//! What a mask asks of a format.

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

impl Replacement<'_> {
    pub const BLANK_TEXT: &'static str = "****";
}

#[derive(Debug, Clone, Copy)]
pub struct Edit<'a> {
    pub field: Field<'a>,
    pub replacement: Replacement<'a>,
    /// The position of the mask that asked for it.
    pub mask: usize,
}

/// An edit whose result the format cannot hold.
#[derive(Debug)]
pub struct Unfit {
    pub mask: usize,
    /// The field and its type, never its contents.
    pub field: String,
}
