//! The header that lists the rules that a forwarded record violates.

use std::collections::BTreeMap;

use crate::record::Record;
use crate::verdict::{OwnedHeader, Verdict};

pub const HEADER: &str = "conduktor.dataquality.violations";

pub type Marks = BTreeMap<String, Vec<String>>;

/// The marks that the record arrived with.
pub fn incoming(record: &Record<'_>) -> Marks {
    let last = record.headers.iter().rfind(|header| header.name == HEADER);
    last.and_then(|header| serde_json::from_slice(header.value?).ok()).unwrap_or_default()
}

/// Puts `marks` in place of any that the record has.
pub fn replace(verdict: &mut Verdict, record: &Record<'_>, marks: &Marks) {
    let headers = verdict.headers_mut(record);
    headers.retain(|header| header.name != HEADER);
    if !marks.is_empty() {
        headers.push(OwnedHeader::new(HEADER, serde_json::to_vec(marks).unwrap_or_default()));
    }
}
