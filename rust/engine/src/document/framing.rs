//! Confluent's framing: a schema id before the payload, or a GUID in a header.

use std::fmt;
use std::str::FromStr;

use super::Format;
use super::wire::Reader;
use crate::record::{Header, Part, Record};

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

impl FromStr for SchemaId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self::Number).or_else(|_| text.parse().map(Self::Guid))
    }
}

impl SchemaId {
    /// As a header begins, before Protobuf's message indexes.
    pub fn followed_by(self, rest: &[u8]) -> Vec<u8> {
        match self {
            Self::Number(number) => [&[0], number.to_be_bytes().as_slice(), rest].concat(),
            Self::Guid(guid) => [&[1], guid.as_bytes().as_slice(), rest].concat(),
        }
    }
}

/// The name of the header that can hold a part's schema id.
#[inline]
pub fn header_of(part: Part) -> &'static str {
    let [value, key] = HEADERS;
    if part == Part::Key { key } else { value }
}

/// Names another registry's framing. It is asked only about a part that could not be read.
#[cold]
pub fn foreign(record: &Record<'_>, part: Part) -> Option<&'static str> {
    const APICURIO: &str = "it has Apicurio Registry's framing, and Tidegate reads only Confluent's";
    let own = if part == Part::Key { "apicurio.key." } else { "apicurio.value." };
    let names_schema = |header: &Header<'_>| {
        matches!(header.name.strip_prefix(own), Some("globalId" | "contentId" | "contentHash" | "artifactId"))
    };
    let headers = record.headers;
    match if part == Part::Key { record.key } else { record.value }? {
        _ if headers.iter().any(|header| header.name == header_of(part)) => None,
        // A version, whether it is compressed, and a UUID.
        [3, 0 | 5, rest @ ..] if rest.len() >= 16 => {
            Some("it has AWS Glue Schema Registry's framing, and Tidegate reads only Confluent's")
        }
        // An id of eight bytes. Confluent's ids start at 1.
        [0, 0, 0, 0, 0, a, b, c, d, ..] if [*a, *b, *c, *d] != [0; 4] => Some(APICURIO),
        _ => headers.iter().any(names_schema).then_some(APICURIO),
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
        let (source, name) = (if part == Part::Key { record.key } else { record.value }, header_of(part));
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
