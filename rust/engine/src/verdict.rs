//! What becomes of one record.

use std::ops::Range;

use crate::document::framing;
use crate::record::{Header, Part, Record};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Outcome {
    #[default]
    Forward,
    Block,
    Drop,
}

/// A key or value on its way out.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub enum Change {
    #[default]
    Same,
    Null,
    /// These bytes of the output, which the records of a batch share.
    To(Range<usize>),
}

impl Change {
    #[inline]
    pub fn of<'a>(&self, original: Option<&'a [u8]>, output: &'a [u8]) -> Option<&'a [u8]> {
        match self {
            Self::Same => original,
            Self::Null => None,
            Self::To(range) => output.get(range.clone()),
        }
    }

    /// `None` for a null.
    #[inline]
    pub fn length(&self, original: Option<&[u8]>) -> Option<usize> {
        match self {
            Self::Same => original.map(<[u8]>::len),
            Self::Null => None,
            Self::To(range) => Some(range.len()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OwnedHeader {
    pub name: String,
    pub value: Option<Vec<u8>>,
}

impl OwnedHeader {
    pub fn new(name: &str, value: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), value: Some(value.into()) }
    }
}

impl From<&Header<'_>> for OwnedHeader {
    fn from(header: &Header<'_>) -> Self {
        Self { name: header.name.into(), value: header.value.map(Vec::from) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Violation {
    /// Positions in the plan, and in that policy's rules.
    pub policy: usize,
    pub rules: Vec<usize>,
    /// The conditions of the value's schema that failed, each as `rule/condition`.
    pub conditions: Vec<String>,
    /// One for each rule or else for each of its conditions, or none where nobody will read them.
    pub reasons: Vec<String>,
}

/// Which policies count the record as evaluated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Counted {
    /// A tombstone skips the rules.
    #[default]
    ByNone,
    ByAll,
    ByBlocker(usize),
}

#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Verdict {
    pub outcome: Outcome,
    pub value: Change,
    pub key: Change,
    /// `None` where the headers are the record's own.
    pub headers: Option<Vec<OwnedHeader>>,
    pub counted: Counted,
    pub violations: Vec<Violation>,
    /// Reasons to block that are no rule's: a mask that failed, a broker's refusal.
    pub obstacles: Vec<String>,
}

impl Verdict {
    pub fn block(&mut self, reason: String) {
        self.outcome = Outcome::Block;
        self.obstacles.push(reason);
    }

    /// Why it is blocked, without the violations that only mark or report. It is empty for any other outcome.
    pub fn block_reasons(&self) -> impl Iterator<Item = &String> {
        let blocker = self.violations.iter().filter(|it| self.counted == Counted::ByBlocker(it.policy));
        blocker.flat_map(|violation| &violation.reasons).chain(&self.obstacles)
    }

    /// Whether the key or value goes out, and not as a null.
    #[inline]
    pub fn keeps(&self, record: &Record<'_>, part: Part) -> bool {
        if part == Part::Key { self.key.length(record.key) } else { self.value.length(record.value) }
            .is_some()
    }

    pub fn leave_out(&mut self, part: Part) {
        match part {
            Part::Value => self.value = Change::Null,
            Part::Key => self.key = Change::Null,
            Part::Headers => self.headers = Some(Vec::new()),
        }
    }

    /// Only what a tombstone for it needs is left: the key, and the header that names the key's schema.
    pub fn drop_record(&mut self, record: &Record<'_>) {
        (self.outcome, self.value) = (Outcome::Drop, Change::Null);
        self.headers_mut(record).retain(|header| header.name == framing::KEY_HEADER);
    }

    pub fn headers_mut(&mut self, record: &Record<'_>) -> &mut Vec<OwnedHeader> {
        self.headers.get_or_insert_with(|| record.headers.iter().map(OwnedHeader::from).collect())
    }
}
