//! The key, value and headers of one record, each decoded at most once and only when it is needed.

use std::sync::Arc;

use bumpalo::Bump;

use crate::document::framing::{self, Framing, SchemaId};
use crate::document::{Document, Format, Node, Schemas, Spare, Undecodable, WriterSchema};
use crate::limits::MAX_PART_BYTES;
use crate::record::{Part, Record};

pub type Decoded<'a> = Result<Document<'a>, Undecodable>;

/// Which parts a plan reads.
#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    pub value: bool,
    pub key: bool,
    pub headers: bool,
}

impl Needs {
    pub fn of(needed: impl Fn(Part) -> bool) -> Self {
        Self { value: needed(Part::Value), key: needed(Part::Key), headers: needed(Part::Headers) }
    }

    pub fn has(self, part: Part) -> bool {
        match part {
            Part::Value => self.value,
            Part::Key => self.key,
            Part::Headers => self.headers,
        }
    }
}

/// How a topic's keys or values are encoded.
#[derive(Default)]
pub struct Encoding {
    pub format: Format,
    /// The schema of every record, which then has no framing.
    pub local_schema: Option<Arc<WriterSchema>>,
}

impl Encoding {
    #[inline]
    pub fn schema_id(&self, record: &Record<'_>, part: Part) -> Option<SchemaId> {
        Some(self.framing(record, part).ok()??.id)
    }

    #[inline]
    pub fn framing<'a>(&self, record: &Record<'a>, part: Part) -> Result<Option<Framing<'a>>, &'static str> {
        if self.local_schema.is_some() { Ok(None) } else { Framing::of(record, part, self.format) }
    }

    /// Puts the name of another registry's framing in place of what went wrong in reading it as ours.
    #[cold]
    pub fn name_framing(&self, record: &Record<'_>, part: Part, cause: &mut Undecodable) {
        if self.local_schema.is_none()
            && matches!(self.format, Format::Auto | Format::Registry | Format::Json)
            && let Some(name) = framing::foreign(record, part)
        {
            *cause = name.into();
        }
    }

    /// `None` for a null.
    #[inline]
    pub fn source<'a>(
        &'a self,
        record: &Record<'a>,
        part: Part,
        schemas: &'a Schemas,
    ) -> Result<Option<Source<'a>>, Undecodable> {
        let Some(bytes) = (if part == Part::Key { record.key } else { record.value }) else {
            return Ok(None);
        };
        if bytes.len() > MAX_PART_BYTES {
            return Err(Undecodable::TooLarge);
        }
        let mut source =
            Source { bytes, part, format: self.format, schema: self.local_schema.as_ref(), framing: None };
        if let Some(framing) = self.framing(record, part)? {
            let schemas = schemas.as_ref().ok_or("it has a schema id, and no schema registry is set")?;
            source.schema = Some(schemas.get(&(part, framing.id)).ok_or("its schema was not fetched")?);
            source.framing = Some(framing);
        }
        Ok(Some(source))
    }

    #[inline]
    fn decode<'a>(
        &'a self,
        record: &Record<'a>,
        part: Part,
        schemas: &'a Schemas,
        arena: &'a Bump,
        nodes: Vec<Node<'a>>,
    ) -> Decoded<'a> {
        match self.source(record, part, schemas)? {
            Some(source) => source.decode(arena, nodes),
            None => Ok(Document::null(nodes)),
        }
    }
}

/// A key or value, and how it is to be read.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub bytes: &'a [u8],
    pub schema: Option<&'a Arc<WriterSchema>>,
    part: Part,
    format: Format,
    framing: Option<Framing<'a>>,
}

impl<'a> Source<'a> {
    /// The text of a value that is JSON.
    #[inline]
    pub fn json(&self) -> Option<&'a [u8]> {
        match self.schema.map(|schema| &**schema) {
            None => matches!(self.format, Format::Auto | Format::Json).then_some(self.bytes),
            Some(WriterSchema::Json(_)) => self.bytes.get(Framing::length(self.framing)..),
            Some(_) => None,
        }
    }

    /// The document of `json`, whose nodes the caller makes.
    #[inline]
    pub fn undecoded_json(&self, nodes: Vec<Node<'a>>) -> Option<Document<'a>> {
        match self.schema {
            Some(schema) => Document::framed_json(schema, self.framing, self.bytes, nodes),
            None => Some(Document::json(self.bytes, nodes)),
        }
    }

    #[inline]
    pub fn decode(&self, arena: &'a Bump, nodes: Vec<Node<'a>>) -> Decoded<'a> {
        match self.schema {
            Some(schema) => Document::with_schema(schema, self.bytes, self.framing, arena, nodes),
            None => Document::without_schema(self.part, self.bytes, self.format, arena, nodes),
        }
    }
}

#[derive(Default)]
pub struct Spares {
    pub value: Spare,
    key: Spare,
    headers: Spare,
}

#[derive(Default)]
pub struct Parts<'a> {
    pub value: Option<Decoded<'a>>,
    key: Option<Decoded<'a>>,
    headers: Option<Decoded<'a>>,
}

impl<'a> Parts<'a> {
    #[inline]
    pub fn decode(
        record: &Record<'a>,
        needs: Needs,
        encodings: &'a [Encoding; 2],
        schemas: &'a Schemas,
        arena: &'a Bump,
        spares: &mut Spares,
    ) -> Self {
        let mut parts = Self::default();
        parts.fill(record, needs, encodings, schemas, arena, spares);
        parts
    }

    /// Decodes the needed parts that it lacks.
    #[inline]
    pub fn fill(
        &mut self,
        record: &Record<'a>,
        needs: Needs,
        [value, key]: &'a [Encoding; 2],
        schemas: &'a Schemas,
        arena: &'a Bump,
        spares: &mut Spares,
    ) {
        if needs.value && self.value.is_none() {
            self.value = Some(value.decode(record, Part::Value, schemas, arena, spares.value.take()));
        }
        if needs.key && self.key.is_none() {
            self.key = Some(key.decode(record, Part::Key, schemas, arena, spares.key.take()));
        }
        if let Some(Err(cause)) = &mut self.value {
            value.name_framing(record, Part::Value, cause);
        }
        if let Some(Err(cause)) = &mut self.key {
            key.name_framing(record, Part::Key, cause);
        }
        if needs.headers && self.headers.is_none() {
            self.headers = Some(match record.headers_unreadable {
                true => Err("a header's name is not UTF-8".into()),
                false => Ok(Document::of_headers(record.headers, spares.headers.take())),
            });
        }
    }

    #[inline]
    pub fn get(&self, part: Part) -> Result<&Document<'a>, &Undecodable> {
        static NOT_DECODED: Undecodable = Undecodable::Other(std::borrow::Cow::Borrowed("it was not read"));
        let decoded = match part {
            Part::Value => &self.value,
            Part::Key => &self.key,
            Part::Headers => &self.headers,
        };
        decoded.as_ref().map_or(Err(&NOT_DECODED), Result::as_ref)
    }

    #[inline(always)]
    pub fn recycle(&mut self, spares: &mut Spares) {
        let keep = |decoded: &mut Option<Decoded<'_>>, spare: &mut Spare| {
            if let Some(Ok(document)) = decoded {
                spare.keep(document.take_nodes());
            }
        };
        keep(&mut self.value, &mut spares.value);
        keep(&mut self.key, &mut spares.key);
        keep(&mut self.headers, &mut spares.headers);
    }
}

pub fn undecodable(part: Part, cause: &Undecodable) -> String {
    format!("the {part} cannot be decoded: {cause}")
}
