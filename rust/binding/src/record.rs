//! Records as the binding holds them. Bytes that came from Python stay in its objects.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};
use tidegate_engine::record;
use tidegate_engine::verdict::{Change, OwnedHeader};

use crate::backed::{Data, Text};

pub type HeldHeader = (Text, Option<Data>);

/// A record that can be read without the GIL.
#[derive(PartialEq)]
pub struct Held {
    pub topic: Text,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Data>,
    pub value: Option<Data>,
    pub headers: Vec<HeldHeader>,
    pub headers_unreadable: bool,
}

impl Held {
    /// `headers` is scratch space that the result borrows.
    #[inline]
    pub fn borrow<'h: 'r, 'r>(&'h self, headers: &'r mut Vec<record::Header<'h>>) -> record::Record<'r> {
        headers.clear();
        headers.extend(
            self.headers.iter().map(|(name, value)| record::Header { name, value: value.as_deref() }),
        );
        record::Record {
            topic: &self.topic,
            partition: self.partition,
            offset: self.offset,
            timestamp: self.timestamp,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers,
            headers_unreadable: self.headers_unreadable,
        }
    }

    /// The bytes are shared, not copied.
    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        self.with_bytes(py, |data| data.clone_ref(py))
    }

    /// With bytes of its own in place of librdkafka's.
    pub fn copy(&self, py: Python<'_>) -> Self {
        self.with_bytes(py, |data| Data::Native(data.to_vec().into()))
    }

    fn with_bytes(&self, py: Python<'_>, take: impl Fn(&Data) -> Data) -> Self {
        let take = |data: &Option<Data>| data.as_ref().map(&take);
        Self {
            topic: self.topic.clone_ref(py),
            key: take(&self.key),
            value: take(&self.value),
            headers: self.headers.iter().map(|(name, value)| (name.clone_ref(py), take(value))).collect(),
            ..*self
        }
    }

    /// The bytes of the key, the value and the headers.
    pub fn size(&self) -> usize {
        let length = |data: &Option<Data>| data.as_deref().map_or(0, <[u8]>::len);
        let headers = self.headers.iter().map(|(name, value)| name.len() + length(value));
        length(&self.key) + length(&self.value) + headers.sum::<usize>()
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch(self.value.as_deref().unwrap_or_default());
    }

    /// The outgoing headers, or `None` where there are none.
    #[inline]
    pub fn headers_after<'py>(
        &self,
        py: Python<'py>,
        changed: Option<&[OwnedHeader]>,
    ) -> PyResult<Option<Bound<'py, PyList>>> {
        match changed {
            None if self.headers.is_empty() => Ok(None),
            None => {
                PyList::new(py, self.headers.iter().map(|(name, value)| (name, value.as_ref()))).map(Some)
            }
            Some(headers) => {
                PyList::new(py, headers.iter().map(|header| (&header.name, header.value.as_deref())))
                    .map(Some)
            }
        }
    }
}

/// Asks the processor for the start of bytes that another core wrote, or that have left the cache.
#[inline]
pub fn prefetch(bytes: &[u8]) {
    prefetch_at(bytes.as_ptr(), bytes.len().min(2048));
}

#[inline]
pub fn prefetch_at(start: *const u8, length: usize) {
    #[cfg(target_arch = "x86_64")]
    for distance in (0..length).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: SSE is part of x86-64, and a prefetch reads nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(distance).cast()) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (start, length);
}

/// An untouched part is the very object that came in.
#[inline]
pub fn part_after<'py>(
    py: Python<'py>,
    original: Option<&Data>,
    change: &Change,
    output: &[u8],
) -> PyResult<Bound<'py, PyAny>> {
    match change {
        Change::Same => Ok(original.into_pyobject(py)?),
        Change::Null => Ok(py.None().into_bound(py)),
        Change::To(range) => {
            Ok(output.get(range.clone()).map(|bytes| PyBytes::new(py, bytes)).into_pyobject(py)?)
        }
    }
}

/// Text is taken as UTF-8, as confluent-kafka takes it.
pub fn hold_bytes(object: &Bound<'_, PyAny>) -> PyResult<Option<Data>> {
    if object.is_none() {
        Ok(None)
    } else if let Ok(bytes) = object.extract() {
        Ok(Some(Data::Python(bytes)))
    } else if let Ok(text) = object.cast::<PyString>() {
        Ok(Some(Data::Python(text.encode_utf8()?.into())))
    } else {
        Err(PyTypeError::new_err(format!("expected bytes, str or None, not {}", object.get_type().name()?)))
    }
}

pub fn hold_headers(headers: &Bound<'_, PyAny>) -> PyResult<Vec<HeldHeader>> {
    if headers.is_none() {
        return Ok(Vec::new());
    }
    let pairs =
        headers.cast::<PyDict>().map_or_else(|_| headers.clone(), |mapping| mapping.items().into_any());
    pairs
        .try_iter()?
        .map(|pair| {
            let (name, value): (PyBackedStr, Bound<'_, PyAny>) = pair?.extract()?;
            Ok((Text::Python(name), hold_bytes(&value)?))
        })
        .collect()
}

/// A Kafka record to evaluate. A value of `None` is a tombstone; the timestamp is in milliseconds.
#[pyclass(frozen, eq, module = "tidegate")]
#[derive(PartialEq)]
pub struct Record(pub Held);

#[pymethods]
impl Record {
    #[new]
    #[pyo3(signature = (topic, value, key=None, headers=None, partition=0, offset=0, timestamp=None))]
    fn new(
        topic: PyBackedStr,
        value: &Bound<'_, PyAny>,
        key: Option<&Bound<'_, PyAny>>,
        headers: Option<&Bound<'_, PyAny>>,
        partition: i32,
        offset: i64,
        timestamp: Option<i64>,
    ) -> PyResult<Self> {
        Ok(Self(Held {
            topic: Text::Python(topic),
            partition,
            offset,
            timestamp: timestamp.unwrap_or(-1),
            key: key.map(hold_bytes).transpose()?.flatten(),
            value: hold_bytes(value)?,
            headers: headers.map(hold_headers).transpose()?.unwrap_or_default(),
            headers_unreadable: false,
        }))
    }

    #[getter]
    fn topic(&self) -> &Text {
        &self.0.topic
    }

    #[getter]
    fn value(&self) -> Option<&Data> {
        self.0.value.as_ref()
    }

    #[getter]
    fn key(&self) -> Option<&Data> {
        self.0.key.as_ref()
    }

    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        Ok(self.0.headers_after(py, None)?.unwrap_or_else(|| PyList::empty(py)))
    }

    /// A header's name is not UTF-8, so `headers` is empty.
    #[getter]
    fn headers_unreadable(&self) -> bool {
        self.0.headers_unreadable
    }

    #[getter]
    fn partition(&self) -> i32 {
        self.0.partition
    }

    #[getter]
    fn offset(&self) -> i64 {
        self.0.offset
    }

    #[getter]
    fn timestamp(&self) -> Option<i64> {
        Some(self.0.timestamp).filter(|timestamp| *timestamp >= 0)
    }

    /// No contents, so that logging a record leaks nothing.
    fn __repr__(&self) -> String {
        format!("<Record {}[{}]@{}>", &*self.0.topic, self.0.partition, self.0.offset)
    }
}
