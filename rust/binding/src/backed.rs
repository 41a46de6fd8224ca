//! Text and bytes that belong to a Python object or to a batch, and can be read without the GIL.

use std::convert::Infallible;
use std::ops::Deref;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyString};

pub enum Backed<P, N> {
    Python(P),
    Native(N),
}

pub type Text = Backed<PyBackedStr, Arc<str>>;
pub type Data = Backed<PyBackedBytes, bytes::Bytes>;

impl<P: Deref, N: Deref<Target = P::Target>> Deref for Backed<P, N> {
    type Target = P::Target;

    #[inline]
    fn deref(&self) -> &P::Target {
        match self {
            Self::Python(object) => object,
            Self::Native(native) => native,
        }
    }
}

impl<P: Deref<Target: PartialEq>, N: Deref<Target = P::Target>> PartialEq for Backed<P, N> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(&**self, &**other) || **self == **other
    }
}

impl<'py> IntoPyObject<'py> for &Text {
    type Target = PyString;
    type Output = Bound<'py, PyString>;
    type Error = Infallible;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Infallible> {
        match self {
            Backed::Python(object) => Ok(object.as_py_str().bind(py).clone()),
            Backed::Native(text) => Ok(PyString::new(py, text)),
        }
    }
}

impl<'py> IntoPyObject<'py> for &Data {
    type Target = PyBytes;
    type Output = Bound<'py, PyBytes>;
    type Error = Infallible;

    fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Infallible> {
        match self {
            Backed::Python(object) => object.into_pyobject(py),
            Backed::Native(bytes) => Ok(PyBytes::new(py, bytes)),
        }
    }
}

impl Text {
    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        match self {
            Self::Python(object) => Self::Python(object.clone_ref(py)),
            Self::Native(text) => Self::Native(text.clone()),
        }
    }
}

impl Data {
    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        match self {
            Self::Python(object) => Self::Python(object.clone_ref(py)),
            Self::Native(bytes) => Self::Native(bytes.clone()),
        }
    }
}
