//! Formats that hold a single value: text, bytes, and Java's integers and UUIDs.

use bumpalo::Bump;
use uuid::Uuid;

use super::{Data, Edit, Replacement, Undecodable, Unfit};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    String,
    Bytes,
    Int,
    Long,
    TextUuid,
    BinaryUuid,
}

impl Scalar {
    pub fn decode<'a>(self, source: &'a [u8], arena: &'a Bump) -> Result<Data<'a>, Undecodable> {
        let text = || simdutf8::basic::from_utf8(source).ok();
        let data = match self {
            Self::Bytes => Ok(Data::Bytes(source)),
            Self::String => text().map(Data::String).ok_or("it is not UTF-8 text; set format or keyFormat"),
            Self::Int => source
                .try_into()
                .map(|bytes| Data::Int(i32::from_be_bytes(bytes).into()))
                .or(Err("an int has 4 bytes")),
            Self::Long => source
                .try_into()
                .map(|bytes| Data::Int(i64::from_be_bytes(bytes)))
                .or(Err("a long has 8 bytes")),
            Self::TextUuid => text()
                .filter(|text| Uuid::try_parse(text).is_ok())
                .map(Data::String)
                .ok_or("it is not a UUID"),
            Self::BinaryUuid => Uuid::from_slice(source)
                .map(|uuid| Data::String(arena.alloc_str(&uuid.to_string())))
                .or(Err("it is not a UUID")),
        };
        Ok(data?)
    }

    pub fn encode(self, edit: &Edit<'_>) -> Result<Option<Vec<u8>>, Unfit> {
        let replacement = edit.replacement;
        match replacement {
            Replacement::Remove | Replacement::Null => return Ok(None),
            Replacement::Constant(constant) if constant.value.is_null() => return Ok(None),
            _ => {}
        }
        let (encoded, name) = match self {
            Self::String | Self::Bytes => (Some(edit.bare_bytes()), "text"),
            Self::Int => (
                replacement
                    .integer()
                    .and_then(|number| i32::try_from(number).ok())
                    .map(|number| number.to_be_bytes().into()),
                "int",
            ),
            Self::Long => (replacement.integer().map(|number| number.to_be_bytes().into()), "long"),
            Self::TextUuid => (replacement.uuid().map(|uuid| uuid.to_string().into()), "uuid"),
            Self::BinaryUuid => (replacement.uuid().map(|uuid| uuid.into_bytes().into()), "uuid"),
        };
        encoded.map(Some).ok_or_else(|| Unfit::field(edit.mask, format!("$ ({name})")))
    }
}

impl Edit<'_> {
    /// The result in a place that holds any text or bytes.
    pub fn bare_bytes(&self) -> Vec<u8> {
        match self.replacement {
            Replacement::Blank if matches!(self.field.data(), Data::String(_)) => {
                Replacement::BLANK_TEXT.into()
            }
            Replacement::Blank | Replacement::Null | Replacement::Remove | Replacement::Known => Vec::new(),
            Replacement::Constant(constant) => constant.text().into(),
            Replacement::Text(text) | Replacement::Digest(text) | Replacement::Number(text) => text.into(),
            Replacement::Bytes(bytes) => bytes.into(),
            Replacement::Long(number) => number.to_string().into(),
        }
    }
}

impl Replacement<'_> {
    pub fn integer(self) -> Option<i64> {
        match self {
            Self::Blank => Some(0),
            Self::Long(number) => Some(number),
            Self::Number(text) => text.parse().ok(),
            Self::Constant(constant) => constant.value.as_i64(),
            _ => None,
        }
    }

    pub fn uuid(self) -> Option<Uuid> {
        match self {
            Self::Blank => Some(Uuid::nil()),
            Self::Text(text) => Uuid::try_parse(text).ok(),
            Self::Digest(hex) => Uuid::try_parse(hex.get(..32)?).ok(),
            Self::Constant(constant) => Uuid::try_parse(constant.value.as_str()?).ok(),
            _ => None,
        }
    }
}
