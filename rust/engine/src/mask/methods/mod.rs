//! The mask methods. Each is one file and one row of `METHODS`, which the loader and lineage read too.

mod constant;
mod email;
mod encrypt;
mod fixed;
mod hash;
mod normalize;
mod partial;
mod scrub;
mod token;
mod truncate;

use bumpalo::Bump;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Fault, Surroundings};
use crate::diagnostic::Diagnostic;
use crate::document::{Data, Replacement, Typed};
use crate::record::Part;
use crate::spec::MaskSpec;

/// In order of precedence: the first wins a field that several masks meet.
pub static METHODS: [Row; 11] = [
    Row::new("remove", fixed::build, Leaves::Nothing).always(Replacement::Remove).whole(),
    Row::new("nullify", fixed::build, Leaves::Nothing).always(Replacement::Null).whole(),
    Row::new("constant", constant::build, Leaves::Nothing).whole().options(&["value"]),
    Row::new("redact", fixed::build, Leaves::Nothing).always(Replacement::Blank),
    Row::new("encrypt", encrypt::build, Leaves::Ciphertext)
        .options(&["subject", "subjectIn", "keyspace"])
        .prepares()
        .cost(64),
    Row::new("hash", hash::build, Leaves::Pseudonym).options(&["as", "normalize"]),
    Row::new("token", token::build, Leaves::Pseudonym)
        .options(&["keepFirst", "keepLast", "luhn", "normalize"])
        .cost(4096),
    Row::new("email", email::build, Leaves::Part),
    Row::new("partial", partial::build, Leaves::Part).options(&["keepFirst", "keepLast"]),
    Row::new("truncate", truncate::build, Leaves::Part)
        .options(&["length", "to", "unit", "step", "prefix"])
        .cost(64),
    Row::new("scrub", scrub::build, Leaves::Part).options(&["kinds", "patterns"]).for_text(),
];

type Built = Result<Box<dyn Method>, Fault>;
/// `None` leaves the field as it is. An error never holds the field's contents.
pub(crate) type Masked<'a> = Result<Option<Replacement<'a>>, &'static str>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: &'static str,
    pub leaves: Leaves,
    pub options: &'static [&'static str],
    /// It replaces an object or array as a whole, rather than each leaf below it.
    pub replaces_whole: bool,
    /// It meets only text.
    pub for_text: bool,
    /// What one field costs of `MAX_MASK_WORK`, beside the bytes that are written.
    #[serde(skip)]
    pub cost: usize,
    /// Its result, if that is the same for every field and every mask.
    #[serde(skip)]
    pub(super) always: Option<Replacement<'static>>,
    /// Whether its method has a `prepare`.
    #[serde(skip)]
    pub(super) prepares: bool,
    #[serde(skip)]
    pub(super) build: fn(&MaskSpec, bool) -> Built,
}

/// What is left of a field after a method.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Leaves {
    Nothing,
    Ciphertext,
    /// Equal values give equal results, under the hash key.
    Pseudonym,
    Part,
}

impl Row {
    const fn new(name: &'static str, build: fn(&MaskSpec, bool) -> Built, leaves: Leaves) -> Self {
        Self {
            name,
            leaves,
            options: &[],
            replaces_whole: false,
            for_text: false,
            cost: 0,
            always: None,
            prepares: false,
            build,
        }
    }

    const fn always(self, replacement: Replacement<'static>) -> Self {
        Self { always: Some(replacement), ..self }
    }

    const fn prepares(self) -> Self {
        Self { prepares: true, ..self }
    }

    const fn whole(self) -> Self {
        Self { replaces_whole: true, ..self }
    }

    const fn for_text(self) -> Self {
        Self { for_text: true, ..self }
    }

    const fn options(self, options: &'static [&'static str]) -> Self {
        Self { options, ..self }
    }

    const fn cost(self, cost: usize) -> Self {
        Self { cost, ..self }
    }
}

pub(crate) trait Method: Send + Sync {
    fn apply<'a>(&'a self, leaf: &Leaf<'a, '_>) -> Masked<'a>;

    /// A result to hold against a schema. `None` if it always has the field's own type.
    fn typical(&self) -> Option<Replacement<'_>> {
        Some(Replacement::Text(Replacement::BLANK_TEXT))
    }

    /// Whether some of the field's own text is in the result, although the method's row does not say so.
    fn keeps_some(&self) -> bool {
        false
    }

    /// Whether its result can be a stretch of whatever the field said.
    fn leaves_free_text(&self) -> bool {
        false
    }

    /// Whether it reads this part, beside the one that it masks.
    fn reads(&self, _part: Part) -> bool {
        false
    }

    /// What it needs of the whole record. It is asked at most once for each, and `Leaf::prepared` has the answer.
    fn prepare<'a>(&self, _surroundings: Surroundings<'a>) -> Prepared<'a> {
        Ok(&[])
    }
}

pub(crate) type Prepared<'a> = Result<&'a [u8], &'static str>;

/// What a method is applied to.
pub(crate) struct Leaf<'a, 'l> {
    pub typed: &'l Typed<'a>,
    pub data: Data<'a>,
    pub prepared: Prepared<'a>,
    pub surroundings: &'l Surroundings<'a>,
}

impl<'a> Leaf<'a, '_> {
    fn arena(&self) -> &'a Bump {
        self.surroundings.arena
    }

    /// The same in every format: `42`, `42.0` and `"42"` all give `42`.
    #[inline]
    fn text(&self) -> &'a [u8] {
        match self.data {
            Data::String(text) => text.as_bytes(),
            _ => self.typed.document.text_of(self.typed.field, self.arena()),
        }
    }

    /// Of a string, or of bytes that are UTF-8.
    fn written(&self) -> Option<&'a str> {
        match self.data {
            Data::String(text) => Some(text),
            Data::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// New text for a string or for bytes.
    fn rewritten(&self, text: &str) -> Replacement<'a> {
        let text = self.arena().alloc_str(text);
        if matches!(self.data, Data::Bytes(_)) {
            Replacement::Bytes(text.as_bytes())
        } else {
            Replacement::Text(text)
        }
    }
}

impl MaskSpec {
    fn option<T: DeserializeOwned>(&self, name: &'static str) -> Result<Option<T>, Fault> {
        let given = self.options.get(name).filter(|given| !given.is_null());
        given.map(T::deserialize).transpose().map_err(|error| Fault::of(name, format!("{name}: {error}")))
    }

    /// How many characters stay, at the start and at the end.
    fn kept(&self) -> Result<(usize, usize), Fault> {
        Ok((self.option("keepFirst")?.unwrap_or(0), self.option("keepLast")?.unwrap_or(0)))
    }

    fn hash_key(&self) -> Result<&[u8], Fault> {
        self.key.as_deref().ok_or_else(|| Fault::of(Fault::KEY, "there is no key"))
    }
}

impl Fault {
    pub(crate) fn of(field: &'static str, message: impl Into<String>) -> Self {
        Self::at(field, Diagnostic::new(message))
    }
}
