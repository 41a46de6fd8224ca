//! What Python must know of masks, so that it keeps no copy of it.

use pyo3::prelude::*;
use tidegate_engine::detect;
use tidegate_engine::mask::METHODS;

use crate::engine::invalid;

/// The table of methods as JSON, in order of precedence.
#[pyfunction]
pub fn mask_methods() -> PyResult<String> {
    serde_json::to_string(&METHODS).map_err(invalid)
}

/// The personal data in text that a field of this name holds: each finding's kind, its text, and whether it is sure.
#[pyfunction]
pub fn find_personal<'t>(text: &'t str, name: &str) -> Vec<(&'static str, &'t str, bool)> {
    let mut found = Vec::new();
    detect::find(text, name, |finding| {
        found.extend(text.get(finding.span).map(|it| (finding.kind.name(), it, finding.sure)))
    });
    found
}
