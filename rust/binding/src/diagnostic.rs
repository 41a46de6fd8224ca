//! The engine's judgement of a misspelt name, so that Python's hints are the same as its own.

use pyo3::prelude::*;
use tidegate_engine::diagnostic;

#[pyfunction]
pub fn meant(written: &str, known: Vec<String>) -> Option<String> {
    diagnostic::meant(written, known.iter().map(String::as_str)).map(String::from)
}
