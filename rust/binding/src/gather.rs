//! Finding the schemas that a batch needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pyo3::prelude::*;
use tidegate_engine::document::Schemas;

use crate::engine::Runs;
use crate::record::{Held, prefetch};
use crate::schema::Schema;

/// Calls `lookup(topic, part, schema id, needed)` once for each id, before any record is evaluated or counted.
pub fn gather<'h>(
    records: impl Iterator<Item = &'h Held> + Clone,
    runs: &Runs,
    lookup: Option<&Bound<'_, PyAny>>,
) -> PyResult<Schemas> {
    let Some(lookup) = lookup else { return Ok(None) };
    let (mut schemas, mut asked, mut headers) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
    let mut previous = None;
    let mut ahead = records.clone().skip(16);
    for (plan, held) in runs.plans().zip(records) {
        prefetch(ahead.next().and_then(|later| later.value.as_deref()?.get(..1)).unwrap_or_default());
        let found = (Arc::as_ptr(plan), plan.schema_ids(&held.borrow(&mut headers)));
        if previous.replace(found) == Some(found) {
            continue;
        }
        for (part, id, needed) in found.1.into_iter().flatten() {
            if asked.insert((found.0, part, id)) {
                let schema: Option<Bound<'_, Schema>> =
                    lookup.call1((&held.topic, part.to_string(), id.to_string(), needed))?.extract()?;
                schemas.extend(schema.map(|schema| (id, schema.get().0.clone())));
            }
        }
    }
    Ok(Some(schemas))
}
