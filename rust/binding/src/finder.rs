//! One person's records in a batch.

use std::collections::{BTreeMap, BTreeSet};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tidegate_engine::finder::{self, Findings, Scratch};

use crate::batch::Batch;
use crate::engine::invalid;
use crate::gather::Gathered;
use crate::record::Held;
use crate::schema::Schema;

type LocalSchema<'py> = Option<Bound<'py, Schema>>;

#[pyclass(frozen, module = "tidegate._native")]
pub struct Finder(finder::Finder);

impl Finder {
    fn gather(&self, records: &[Held], lookup: &Bound<'_, PyAny>) -> PyResult<Gathered> {
        let by_origin = lookup.py().detach(|| {
            let (mut by_origin, mut headers) = (BTreeMap::<String, BTreeSet<_>>::new(), Vec::new());
            for held in records {
                let record = held.borrow(&mut headers);
                for id in self.0.schema_ids(&record) {
                    let origin = self.0.origin(&record);
                    match by_origin.get_mut(origin) {
                        Some(ids) => drop(ids.insert(id)),
                        None => drop(by_origin.insert(origin.into(), [id].into())),
                    }
                }
            }
            by_origin
        });
        let mut gathered = Gathered::default();
        for (origin, ids) in by_origin {
            for (part, id) in ids {
                let schema = lookup.call1((&origin, part.to_string(), id.to_string()))?;
                gathered.add(&origin, part, id, Some(schema.cast::<Schema>()?));
            }
        }
        Ok(gathered)
    }
}

#[pymethods]
impl Finder {
    /// `schemas` has the local schemas of each pair of formats. Records with one of `keys` are found too.
    #[new]
    fn new(
        spec: &[u8],
        schemas: Vec<(LocalSchema<'_>, LocalSchema<'_>)>,
        keys: Vec<Vec<u8>>,
    ) -> PyResult<Self> {
        let spec = serde_json::from_slice(spec).map_err(invalid)?;
        let schemas = schemas
            .into_iter()
            .map(|(value, key)| [value, key].map(|schema| schema.map(|schema| schema.get().0.clone())));
        finder::Finder::compile(spec, schemas.collect(), keys).map(Self).map_err(invalid)
    }

    /// The findings as JSON. `lookup` gives the schema of a topic, a part and an id.
    #[pyo3(signature = (batch, lookup=None))]
    fn find<'py>(
        &self,
        batch: &Bound<'py, Batch>,
        lookup: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let records = batch.try_borrow()?.records.clone();
        let schemas = lookup.map(|lookup| self.gather(&records, lookup)).transpose()?.unwrap_or_default();
        let json = batch.py().detach(|| {
            let (mut scratch, mut findings) = (Scratch::default(), Findings::default());
            let mut headers = Vec::new();
            for held in records.iter() {
                let record = held.borrow(&mut headers);
                self.0.examine(&record, schemas.of(self.0.origin(&record)), &mut scratch, &mut findings);
            }
            serde_json::to_vec(&findings)
        });
        Ok(PyBytes::new(batch.py(), &json.map_err(invalid)?))
    }
}
