//! Writers' schemas.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tidegate_engine::document::{WriterSchema, outline};
use tidegate_engine::mask::{Path, Step};

use crate::engine::invalid;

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
