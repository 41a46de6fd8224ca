//! The key, value and headers of one record, each decoded at most once and only when it is needed.

use std::sync::Arc;

use bumpalo::Bump;

use crate::document::framing::{Framing, SchemaId};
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
        Some(
            Framing::of(record, part, self.format).ok().flatten().filter(|_| self.local_schema.is_none())?.id,
        )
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
        let Some(source) = (if part == Part::Key { record.key } else { record.value }) else {
            return Ok(Document::null(nodes));
        };
        if source.len() > MAX_PART_BYTES {
            return Err(Undecodable::TooLarge);
        }
        if let Some(schema) = &self.local_schema {
            return Document::with_schema(schema, source, None, arena, nodes);
        }
        let Some(framing) = Framing::of(record, part, self.format)? else {
            return Document::without_schema(part, source, self.format, arena, nodes);
        };
        let schemas = schemas.as_ref().ok_or("it has a schema id, and no schema registry is set")?;
        Document::with_schema(
            schemas.get(&framing.id).ok_or("its schema was not fetched")?,
            source,
            Some(framing),
            arena,
            nodes,
        )
    }
}

#[derive(Default)]
pub struct Spares {
    value: Spare,
    key: Spare,
    headers: Spare,
}

pub struct Parts<'a> {
    value: Option<Decoded<'a>>,
    key: Option<Decoded<'a>>,
    headers: Option<Decoded<'a>>,
}

impl<'a> Parts<'a> {
    #[inline]
    pub fn decode(
        record: &Record<'a>,
        needs: Needs,
        [value, key]: &'a [Encoding; 2],
        schemas: &'a Schemas,
        arena: &'a Bump,
        spares: &mut Spares,
    ) -> Self {
        Self {
            value: needs
                .value
                .then(|| value.decode(record, Part::Value, schemas, arena, spares.value.take())),
            key: needs.key.then(|| key.decode(record, Part::Key, schemas, arena, spares.key.take())),
            headers: needs.headers.then(|| match record.headers_unreadable {
                true => Err("a header's name is not UTF-8".into()),
                false => Ok(Document::of_headers(record.headers, spares.headers.take())),
            }),
        }
    }

    /// Takes the parts that it lacks.
    pub fn fill(&mut self, other: Self) {
        for (own, new) in
            [(&mut self.value, other.value), (&mut self.key, other.key), (&mut self.headers, other.headers)]
        {
            *own = own.take().or(new);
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

    #[inline]
    pub fn recycle(self, spares: &mut Spares) {
        for (decoded, spare) in [
            (self.value, &mut spares.value),
            (self.key, &mut spares.key),
            (self.headers, &mut spares.headers),
        ] {
            if let Some(Ok(document)) = decoded {
                spare.keep(document.into_nodes());
            }
        }
    }
}

pub fn undecodable(part: Part, cause: &Undecodable) -> String {
    format!("the {part} cannot be decoded: {cause}")
}
