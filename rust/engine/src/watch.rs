//! The leak watch: which records are looked at, and what was seen in them. It holds paths, and no values.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::detect::{self, Kind};
use crate::record::Part;

/// Of a busy route, one byte in this many is looked at.
const SHARE: i64 = 128;
/// So that every record of a quiet route is.
const BYTES_PER_SECOND: f64 = 32.0 * 1024.0;
const MAX_SAVED_BYTES: i64 = 256 * 1024;
/// What a record costs beside its bytes.
const RECORD_BYTES: i64 = 64;
/// Past this many, a sighting's path is `*`.
const MAX_PATHS: usize = 1000;
const REMEMBERED: usize = 1024;

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Coverage {
    #[default]
    Nothing,
    Sample,
    Everything,
}

#[derive(Default)]
pub struct Watch {
    coverage: Coverage,
    /// In bytes, times `SHARE`.
    credit: i64,
    /// The number of the record at hand.
    record: u64,
    /// Fingerprints of unlisted fields that were reported. One that is pushed out is only reported again.
    known: Vec<u64>,
    /// With the number of records, and the last of them.
    seen: BTreeMap<(Part, String, Option<&'static str>), (u64, u64)>,
}

#[derive(Serialize)]
pub struct Sighting {
    part: String,
    path: String,
    /// What was found there, or nothing for a field that `keep` does not list.
    kind: Option<&'static str>,
    records: u64,
}

impl Watch {
    pub fn new(coverage: Coverage) -> Self {
        let known = vec![0; if coverage == Coverage::Sample { REMEMBERED } else { 0 }];
        Self { coverage, credit: MAX_SAVED_BYTES * SHARE, known, ..Self::default() }
    }

    pub fn let_pass(&mut self, time: Duration) {
        let earned = (time.as_secs_f64() * BYTES_PER_SECOND) as i64;
        self.credit = (self.credit + earned.min(MAX_SAVED_BYTES) * SHARE).min(MAX_SAVED_BYTES * SHARE);
    }

    #[inline]
    pub(crate) fn next_record(&mut self) {
        self.record += 1;
    }

    /// Whether it wants each record with an unlisted field, and not only the first.
    pub(crate) fn counts_unlisted(&self) -> bool {
        self.coverage == Coverage::Everything
    }

    /// Whether to look at the record at hand.
    #[inline]
    pub(crate) fn samples(&mut self, bytes: impl FnOnce() -> usize) -> bool {
        if self.coverage != Coverage::Sample {
            return self.coverage == Coverage::Everything;
        }
        let cost = bytes() as i64 + RECORD_BYTES;
        self.credit += cost;
        let is_due = self.credit >= 0;
        if is_due {
            // An even stride could always miss the same producer, so it varies around `SHARE`.
            let stride = SHARE / 2 + (self.record.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as i64 % SHARE;
            self.credit -= cost * (stride + 1);
        }
        is_due
    }

    #[inline]
    pub(crate) fn note_unlisted(&mut self, fingerprint: u64, path: impl FnOnce() -> String) {
        let slot = self.known.get_mut((fingerprint >> 32) as usize % REMEMBERED);
        if self.coverage != Coverage::Nothing
            && slot.is_none_or(|slot| std::mem::replace(slot, fingerprint) != fingerprint)
        {
            self.note(Part::Value, path(), None);
        }
    }

    /// Looks for personal data in text that a field with this name holds.
    pub(crate) fn read(&mut self, part: Part, text: &str, name: &str, path: impl Fn() -> String) {
        let mut noted = [false; Kind::ALL.len()];
        detect::find(text, name, |finding| {
            if noted
                .get_mut(finding.kind as usize)
                .is_some_and(|noted| finding.sure && !std::mem::replace(noted, true))
            {
                self.note(part, path(), Some(finding.kind));
            }
        });
    }

    fn note(&mut self, part: Part, path: String, kind: Option<Kind>) {
        let mut key = (part, path, kind.map(Kind::name));
        if self.seen.len() >= MAX_PATHS && !self.seen.contains_key(&key) {
            key.1 = "*".into();
        }
        let (records, last) = self.seen.entry(key).or_default();
        *records += u64::from(std::mem::replace(last, self.record) != self.record);
    }

    /// Everything since the last call.
    pub fn drain(&mut self) -> Vec<Sighting> {
        let seen = std::mem::take(&mut self.seen).into_iter();
        seen.map(|((part, path, kind), (records, _))| Sighting {
            part: part.to_string(),
            path,
            kind,
            records,
        })
        .collect()
    }
}
