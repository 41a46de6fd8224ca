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

/// The header's value, or `None` for no marks. A policy's `own` replace those that are `kept`.
pub fn header<'a>(kept: &'a Marks, own: impl Iterator<Item = (&'a str, Vec<&'a str>)>) -> Option<Vec<u8>> {
    let mut all = BTreeMap::new();
    all.extend(kept.iter().map(|(policy, rules)| (&**policy, rules.iter().map(String::as_str).collect())));
    all.extend(own);
    (!all.is_empty()).then(|| serde_json::to_vec(&all).unwrap_or_default())
}

/// Puts this value in place of any that the record has.
pub fn replace(verdict: &mut Verdict, record: &Record<'_>, value: Option<Vec<u8>>) {
    let headers = verdict.headers_mut(record);
    headers.retain(|header| header.name != HEADER);
    headers.extend(value.map(|value| OwnedHeader::new(HEADER, value)));
}
