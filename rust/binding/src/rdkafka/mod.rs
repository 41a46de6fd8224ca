//! Whole batches in and out of the librdkafka that confluent-kafka has loaded, with no Python object for a record.
//!
//! The clients stay Python's, with their settings, groups and transactions.

mod api;
mod consumer;
mod producer;

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::PyRuntimeError;
use pyo3::ffi::PyObject;
use pyo3::prelude::*;

use api::{Api, Handle};
pub use consumer::{BatchConsumer, Loan};
pub use producer::{BatchProducer, Outgoing};

/// The releases of confluent-kafka whose private layout the tests have run on.
const KNOWN_LAYOUTS: [&str; 2] = ["2.15.", "2.16."];

/// How their client objects begin.
#[repr(C)]
struct ClientObject {
    base: PyObject,
    handle: Handle,
}

/// A `Consumer` or `Producer` of confluent-kafka. Only one thread may use and close it.
struct Client {
    api: &'static Api,
    object: Py<PyAny>,
}

impl Client {
    /// `None` where its handle cannot be reached safely, so that its Python methods must do.
    fn of(object: &Bound<'_, PyAny>, class: &str) -> PyResult<Option<Self>> {
        static WARNED: AtomicBool = AtomicBool::new(false);
        let module = object.py().import("confluent_kafka.cimpl")?;
        let version: String = module.call_method0("version")?.extract()?;
        if !KNOWN_LAYOUTS.iter().any(|known| version.starts_with(known)) {
            if !WARNED.swap(true, Ordering::Relaxed) {
                let warning = format!(
                    "confluent-kafka {version} is untested, so records take the slower path through Python; {}x is tested",
                    KNOWN_LAYOUTS.join("x or ")
                );
                let log = object.py().import("logging")?.call_method1("getLogger", ("tidegate",))?;
                log.call_method1("warning", ("%s", warning))?;
            }
            return Ok(None);
        }
        if !object.get_type().is_subclass(&module.getattr(class)?)? {
            return Err(PyRuntimeError::new_err(format!("expected a {class} of confluent-kafka")));
        }
        Ok(Some(Self { api: Api::of(&module)?, object: object.clone().unbind() }))
    }

    fn handle(&self) -> PyResult<Handle> {
        // SAFETY: `of` checked the object's class and version, and this holds a reference to it.
        let handle = unsafe { (*self.object.as_ptr().cast::<ClientObject>()).handle };
        if handle.is_null() { Err(PyRuntimeError::new_err("the Kafka client is closed")) } else { Ok(handle) }
    }

    fn describe(&self, code: i32) -> String {
        // SAFETY: it gives a C string for any code.
        unsafe { CStr::from_ptr((self.api.err2str)(code)) }.to_string_lossy().into()
    }
}

fn kafka_error<'py>(py: Python<'py>, code: i32, text: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("confluent_kafka")?.call_method1("KafkaError", (code, text))
}

fn kafka_exception(py: Python<'_>, code: i32, text: &str) -> PyErr {
    kafka_error(py, code, text)
        .and_then(|error| py.import("confluent_kafka")?.call_method1("KafkaException", (error,)))
        .map_or_else(|failure| failure, PyErr::from_value)
}
