//! Bundles, and the rules and policies that are made from them.

use std::sync::Arc;

use bumpalo::Bump;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde::Deserialize;
use tidegate_engine::document::{Document, Format};
use tidegate_engine::record::Part;
use tidegate_engine::rego::{self, Answer, Input, InputShape, Question};
use tidegate_rego::LoadError;

use crate::engine::{CompileError, invalid};

#[pyclass(frozen, module = "tidegate._native")]
pub struct Bundle(tidegate_rego::Bundle);

#[pyclass(frozen, module = "tidegate._native")]
pub struct RegoRule(pub Arc<Question>);

#[pyclass(frozen, module = "tidegate._native")]
pub struct RegoPolicy(pub Arc<rego::RegoPolicy>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicySpec {
    name: String,
    input: InputShape,
    filtering: Option<String>,
    masking: Option<String>,
    decision: Option<String>,
    hash_key: Option<Vec<u8>>,
}

fn refused(error: LoadError) -> PyErr {
    serde_json::to_string(&[error]).map_or_else(invalid, CompileError::new_err)
}

impl Bundle {
    fn question(&self, name: &str, shape: InputShape) -> Result<Question, LoadError> {
        Ok(Question::new(name, self.0.entrypoint(name)?, shape))
    }

    fn compile_policy(&self, spec: PolicySpec) -> Result<rego::RegoPolicy, LoadError> {
        let filter = spec.filtering.map(|name| self.question(&name, spec.input)).transpose()?;
        let decision = |name: String| Ok(Question::new(&name, self.0.strict_entrypoint(&name)?, spec.input));
        let decision = spec.decision.map(decision).transpose()?;
        let masking = spec.masking.as_deref().map(|name| self.0.strict_entrypoint(name)).transpose()?;
        rego::RegoPolicy::new(&spec.name, filter, masking.as_deref(), decision, spec.hash_key).map_err(
            |cause| {
                LoadError::new(format!(
                    "the entrypoint \"{}\" gives no masks: {cause}",
                    spec.masking.unwrap_or_default()
                ))
            },
        )
    }
}

#[pymethods]
impl Bundle {
    /// `files` is a JSON list of names and texts, and `data` a JSON object.
    #[staticmethod]
    fn from_source(py: Python<'_>, files: &[u8], data: &str) -> PyResult<Self> {
        let files = serde_json::from_slice(files).map_err(invalid)?;
        py.detach(|| tidegate_rego::Bundle::from_source(files, data)).map(Self).map_err(refused)
    }

    #[staticmethod]
    fn from_wasm(py: Python<'_>, modules: Vec<PyBackedBytes>, data: &str) -> PyResult<Self> {
        py.detach(|| tidegate_rego::Bundle::from_wasm(&modules, data)).map(Self).map_err(refused)
    }

    fn rule(&self, py: Python<'_>, entrypoint: &str, whole_record: bool) -> PyResult<RegoRule> {
        let shape = if whole_record { InputShape::Record } else { InputShape::Value };
        py.detach(|| self.question(entrypoint, shape)).map(|rule| RegoRule(rule.into())).map_err(refused)
    }

    fn policy(&self, py: Python<'_>, spec: &[u8]) -> PyResult<RegoPolicy> {
        let spec = serde_json::from_slice(spec).map_err(invalid)?;
        py.detach(|| self.compile_policy(spec)).map(|policy| RegoPolicy(policy.into())).map_err(refused)
    }

    /// An entrypoint's answer to each JSON value, as JSON, or `None` where it is undefined.
    #[pyo3(signature = (entrypoint, values, strict = false))]
    fn ask(
        &self,
        py: Python<'_>,
        entrypoint: &str,
        values: Vec<PyBackedBytes>,
        strict: bool,
    ) -> PyResult<Vec<Option<String>>> {
        py.detach(|| {
            let entrypoint =
                if strict { self.0.strict_entrypoint(entrypoint) } else { self.0.entrypoint(entrypoint) };
            let entrypoint = entrypoint.map_err(refused)?;
            let ask = |value: &PyBackedBytes| {
                let arena = Bump::new();
                let document = Document::without_schema(Part::Value, value, Format::Json, &arena, Vec::new())
                    .map_err(invalid)?;
                Ok(match entrypoint.ask(Input::Document(&document)).map_err(invalid)? {
                    Answer::Undefined => None,
                    Answer::Bool(flag) => Some(flag.to_string()),
                    Answer::Json(json) => Some(json),
                })
            };
            values.iter().map(ask).collect()
        })
    }
}

#[pymethods]
impl RegoPolicy {
    #[getter]
    fn may_hash(&self) -> bool {
        self.0.may_hash()
    }
}
