//! Writers' schemas, and finding those that a batch needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tidegate_engine::document::{Schemas, WriterSchema, outline};
use tidegate_engine::mask::{Path, Step};

use crate::engine::{Runs, invalid};
use crate::record::{Held, prefetch};

/// A path, its tags with whether each names an identifier, whether it is an array, and whether tags lie unlisted below.
type Field = (Vec<String>, Vec<(String, bool)>, bool, bool);

#[pyclass(frozen, module = "tidegate._native")]
pub struct Schema(pub Arc<WriterSchema>);

#[pymethods]
impl Schema {
    #[new]
    fn new(py: Python<'_>, source: &[u8]) -> PyResult<Self> {
        let source = serde_json::from_slice(source).map_err(invalid)?;
        py.detach(|| WriterSchema::compile(&source)).map(|schema| Self(Arc::new(schema))).map_err(invalid)
    }

    /// Stands for a schema whose records are undecodable, for this reason.
    #[staticmethod]
    fn unusable(cause: String) -> Self {
        Self(Arc::new(WriterSchema::Unusable(cause)))
    }

    /// Why it is unusable, if it is.
    #[getter]
    fn cause(&self) -> Option<&str> {
        if let WriterSchema::Unusable(cause) = &*self.0 { Some(cause) } else { None }
    }

    fn fields(&self, py: Python<'_>) -> Vec<Field> {
        let listed = py.detach(|| self.0.outline().map(outline::fields).unwrap_or_default());
        let plain = |field: outline::Listed| {
            let tags = field.tags.into_iter().map(|tag| (tag.written, tag.identifies)).collect();
            (field.path, tags, field.is_array, field.is_cut)
        };
        listed.into_iter().map(plain).collect()
    }

    /// The steps of a mask's path, to hold against `fields`: the kind of each, and its name if it has one.
    #[staticmethod]
    fn steps(path: &str) -> PyResult<Vec<(&'static str, String)>> {
        let plain = |step: &Step| match step {
            Step::Name(name) => ("name", name.clone()),
            Step::Index(_) => ("index", String::new()),
            Step::Every => ("every", String::new()),
            Step::Anywhere => ("anywhere", String::new()),
        };
        Ok(Path::parse(path).map_err(|error| invalid(error.message))?.steps().iter().map(plain).collect())
    }

    fn encode<'py>(&self, py: Python<'py>, schema_id: u32, json: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.0.encode(schema_id, json).map_err(invalid)?))
    }

    fn to_json<'py>(&self, py: Python<'py>, framed: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.0.to_json(framed).map_err(invalid)?))
    }
}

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
