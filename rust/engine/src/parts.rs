//! The key, value and headers of one record, each decoded at most once and only when it is needed.

use bumpalo::Bump;

use crate::document::{Document, Format, Spare, Undecodable};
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
        format: Format,
        key_format: Format,
        arena: &'a Bump,
        spares: &mut Spares,
    ) -> Self {
        Self {
            value: needs
                .value
                .then(|| Document::decode(Part::Value, record.value, format, arena, spares.value.take())),
            key: needs
                .key
                .then(|| Document::decode(Part::Key, record.key, key_format, arena, spares.key.take())),
            headers: needs.headers.then(|| match record.headers_unreadable {
                true => Err("a header's name is not UTF-8".into()),
                false => Ok(Document::of_headers(record.headers, spares.headers.take())),
            }),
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
