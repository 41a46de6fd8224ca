//! Reading a person's identifier. Finding, suppressing and encrypting must agree on it.

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

use crate::document::{Document, Field};
use crate::mask::{Path, Step};
use crate::record::Part;

/// Calls `visit` on every value that the path reaches, under Kafka Connect's envelope too.
#[inline]
pub fn leaves<'a>(
    path: &Path,
    document: &'a Document<'a>,
    arena: &'a Bump,
    mut visit: impl FnMut(Field<'a>),
) {
    let root = document.root();
    let envelope = (root.count() == 2).then(|| root.member("schema").zip(root.member("payload"))).flatten();
    // The envelope's schema is no data, unless the path asks for it by name.
    let asked = matches!(path.steps().first(), Some(Step::Name(name)) if name == "schema");
    let schema = envelope.map(|(schema, _)| schema).filter(|_| !asked);
    let is_data = |leaf: &Field<'a>| !schema.is_some_and(|schema| schema.contains(*leaf));
    for start in [Some(root), envelope.map(|(_, payload)| payload)].into_iter().flatten() {
        leaves_below(path, start, arena, |leaf| Some(leaf).filter(is_data).into_iter().for_each(&mut visit));
    }
}

#[inline]
pub fn leaves_below<'a>(path: &Path, start: Field<'a>, arena: &'a Bump, visit: impl FnMut(Field<'a>)) {
    let mut reached = ArenaVec::new_in(arena);
    path.find(start, &mut reached);
    reached.iter().flat_map(|field| field.subtree()).filter(|leaf| leaf.has_text()).for_each(visit);
}

/// A key or header that a JSON serializer wrote keeps its quotes.
#[inline]
pub fn unquoted(part: Part, text: &[u8]) -> &[u8] {
    match text {
        [b'"', bare @ .., b'"'] if part != Part::Value => bare,
        _ => text,
    }
}
