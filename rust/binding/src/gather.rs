//! Finding the schemas that a batch needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pyo3::prelude::*;
use tidegate_engine::document::Schemas;
use tidegate_engine::document::framing::{SchemaId, foreign};
use tidegate_engine::new_ids::NewIds;
use tidegate_engine::plan::Plan;
use tidegate_engine::record::Part;

use crate::batch::part_named;
use crate::engine::Runs;
use crate::record::{Held, Record, prefetch};
use crate::schema::Schema;

/// By topic, since one id can mean another schema in each.
#[derive(Clone, Default)]
pub struct Gathered {
    schemas: BTreeMap<String, Schemas>,
    pub new_ids: BTreeMap<String, NewIds>,
}

impl Gathered {
    /// `None` where no registry was asked about the topic.
    #[inline]
    pub fn of(&self, topic: &str) -> &Schemas {
        self.schemas.get(topic).unwrap_or(&None)
    }

    pub fn add(&mut self, topic: &str, part: Part, id: SchemaId, schema: Option<&Bound<'_, Schema>>) {
        let schemas = self.schemas.entry(topic.into()).or_default().get_or_insert_default();
        schemas.extend(schema.map(|schema| ((part, id), schema.get().0.clone())));
    }
}

/// An id that a topic's keys or values have under one plan.
pub struct Named<'h> {
    pub topic: &'h str,
    pub plan: &'h Plan,
    pub part: Part,
    pub id: SchemaId,
    pub needed: bool,
}

/// Calls `lookup(topic, part, schema id, needed)` once for each id, before any record is evaluated or counted.
pub fn gather<'h>(
    mut records: impl Iterator<Item = &'h Held> + Clone,
    runs: &'h Runs,
    lookup: Option<&Bound<'_, PyAny>>,
) -> PyResult<(Gathered, Vec<Named<'h>>)> {
    let (mut gathered, mut named) = (Gathered::default(), Vec::new());
    let Some(lookup) = lookup else { return Ok((gathered, named)) };
    let (mut asked, mut headers) = (BTreeSet::new(), Vec::new());
    let mut ahead = records.clone().skip(16);
    for (plan, length) in runs.stretches() {
        let mut previous = [None; 2];
        for held in records.by_ref().take(length) {
            prefetch(ahead.next().and_then(|later| later.value.as_deref()?.get(..1)).unwrap_or_default());
            let (topic, found) = (&*held.topic, plan.schema_ids(&held.borrow(&mut headers)));
            if std::mem::replace(&mut previous, found) == found {
                continue;
            }
            for (part, id, needed) in found.into_iter().flatten() {
                if asked.insert((Arc::as_ptr(plan), part, id, topic)) {
                    let schema: Option<Bound<'_, Schema>> =
                        lookup.call1((&held.topic, part.to_string(), id.to_string(), needed))?.extract()?;
                    gathered.add(topic, part, id, schema.as_ref());
                    named.push(Named { topic, plan, part, id, needed });
                }
            }
        }
    }
    Ok((gathered, named))
}

/// Why a record's key or value cannot be read, if it has another registry's framing.
#[pyfunction]
pub fn foreign_framing(record: &Record, part: &str) -> PyResult<Option<&'static str>> {
    let (part, mut headers) = (part_named(part)?, Vec::new());
    Ok(foreign(&record.0.borrow(&mut headers), part))
}
