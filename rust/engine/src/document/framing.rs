//! Confluent's framing: a schema id before the payload, or a GUID in a header.

use std::fmt;

use super::Format;
use super::wire::Reader;
use crate::record::{Part, Record};

pub const KEY_HEADER: &str = "__key_schema_id";
pub const HEADERS: [&str; 2] = ["__value_schema_id", KEY_HEADER];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SchemaId {
    Number(u32),
    Guid(uuid::Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Guid(guid) => guid.fmt(formatter),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Framing<'a> {
    pub id: SchemaId,
    /// Just past the id, where Protobuf's message indexes are.
    pub rest: Reader<'a>,
    pub in_header: bool,
}

impl<'a> Framing<'a> {
    /// `Ok(None)` for a part that has no framing, or whose format does not look for any.
    #[inline]
    pub fn of(record: &Record<'a>, part: Part, format: Format) -> Result<Option<Self>, &'static str> {
        let [value_header, key_header] = HEADERS;
        let (source, name) =
            if part == Part::Key { (record.key, key_header) } else { (record.value, value_header) };
        let (Some(source), Format::Auto | Format::Registry) = (source, format) else { return Ok(None) };
        if let Some(header) =
            record.headers.iter().rfind(|header| header.name == name).and_then(|header| header.value)
        {
            return Self::read(header, true).map(Some).ok_or("its schema id header is malformed");
        }
        match source {
            [0, _, _, _, _, _, _, _] if part == Part::Key && format == Format::Auto => {
                Err("8 bytes that start with zero could be a Java long or a framed key; set keyFormat")
            }
            [0, ..] => Ok(Self::read(source, false)),
            _ => Ok(None),
        }
    }

    /// How many bytes of its part it takes.
    #[inline]
    pub fn length(framing: Option<Self>) -> usize {
        framing.filter(|framing| !framing.in_header).map_or(0, |framing| framing.rest.at)
    }

    #[inline]
    fn read(source: &'a [u8], in_header: bool) -> Option<Self> {
        let mut rest = Reader { source, at: 0 };
        let id = match rest.array()? {
            [0] => SchemaId::Number(u32::from_be_bytes(rest.array()?)),
            [1] => SchemaId::Guid(uuid::Uuid::from_bytes(rest.array()?)),
            _ => return None,
        };
        Some(Self { id, rest, in_header })
    }
}
