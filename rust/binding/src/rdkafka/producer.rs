//! Records handed straight to a producer.

use std::ffi::CString;
use std::iter::Peekable;
use std::ptr::null;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use tidegate_engine::verdict::{Change, Verdict};

use super::api::{Argument, COPY_PAYLOAD, Handle, QUEUE_FULL};
use super::{Client, kafka_exception};
use crate::record::Held;

pub struct Outgoing<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub timestamp: i64,
    pub record: &'a Held,
    pub verdict: &'a Verdict,
}

/// Its records get no delivery report. So it is only for transactions, which refuse to commit after a failed one.
#[pyclass(frozen, module = "tidegate._native")]
pub struct BatchProducer {
    client: Client,
    /// The outputs that queued records point into.
    lent: Mutex<Vec<Vec<u8>>>,
}

impl Drop for BatchProducer {
    fn drop(&mut self) {
        self.release();
        // SAFETY: the object is alive.
        if unsafe { pyo3::ffi::Py_REFCNT(self.client.object.as_ptr()) } > 1 {
            // The producer lives on, and may still send them. Otherwise it is destroyed first, being the first field.
            std::mem::forget(std::mem::take(&mut *self.lent()));
        }
    }
}

#[pymethods]
impl BatchProducer {
    /// `None` for an untested confluent-kafka.
    #[staticmethod]
    fn of(producer: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        Ok(Client::of(producer, "Producer")?.map(|client| Self { client, lent: Mutex::default() }))
    }

    /// The memory that masked values take until they are released.
    #[getter]
    fn lent_bytes(&self) -> usize {
        self.lent().iter().map(Vec::capacity).sum()
    }

    /// Frees the masked values, if the producer has no record left to send.
    fn release(&self) {
        // SAFETY: the client is open.
        if self.client.handle().map_or(true, |handle| unsafe { (self.client.api.outq_len)(handle) } == 0) {
            self.lent().clear();
        }
    }
}

fn span(bytes: Option<&[u8]>) -> (*const u8, usize) {
    bytes.map_or((null(), 0), |bytes| (bytes.as_ptr(), bytes.len()))
}

impl BatchProducer {
    fn lent(&self) -> MutexGuard<'_, Vec<Vec<u8>>> {
        self.lent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The verdicts point into `output`. `wait` is called while the producer's queue is full.
    pub fn send<'a>(
        &self,
        records: impl Iterator<Item = Outgoing<'a>> + Send,
        output: Vec<u8>,
        wait: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (py, mut records) = (wait.py(), records.peekable());
        self.release();
        let mut send_all = || loop {
            let client = self.client.handle()?;
            match py.detach(|| self.enqueue(client, &mut records, &output)) {
                0 => return Ok(()),
                QUEUE_FULL => drop(wait.call0()?),
                code => return Err(kafka_exception(py, code, &self.client.describe(code))),
            }
        };
        let sent = send_all();
        self.lent().extend(Some(output).filter(|output| !output.is_empty()));
        sent
    }

    /// Up to the first record that is not taken, whose error code it gives.
    fn enqueue<'a>(
        &self,
        client: Handle,
        records: &mut Peekable<impl Iterator<Item = Outgoing<'a>>>,
        output: &[u8],
    ) -> i32 {
        let (api, mut code) = (self.client.api, 0);
        while let (0, Some(name)) = (code, records.peek().map(|first| first.topic)) {
            let terminated = CString::new(name).unwrap_or_default();
            // SAFETY: the client is open, and the topic is released once.
            unsafe {
                let topic = (api.topic_new)(client, terminated.as_ptr(), Handle::NULL);
                if topic.is_null() {
                    return (api.last_error)();
                }
                while let Some(record) = records.peek().filter(|record| record.topic == name) {
                    code = self.produce(client, topic, record, output);
                    if code != 0 {
                        break;
                    }
                    records.next();
                }
                (api.topic_destroy)(topic);
            }
        }
        code
    }

    fn produce(&self, client: Handle, topic: Handle, outgoing: &Outgoing<'_>, output: &[u8]) -> i32 {
        let Outgoing { record, verdict, .. } = outgoing;
        let api = self.client.api;
        let (value, value_length) = span(verdict.value.of(record.value.as_deref(), output));
        let (key, key_length) = span(verdict.key.of(record.key.as_deref(), output));
        let headers = match &verdict.headers {
            Some(changed) => self.headers(changed.iter().map(|each| (&*each.name, each.value.as_deref()))),
            None => self.headers(record.headers.iter().map(|(name, value)| (&**name, value.as_deref()))),
        };
        let arguments = [
            Argument::Topic(topic),
            Argument::Partition(outgoing.partition),
            Argument::Flags(if matches!(verdict.value, Change::To(_)) { 0 } else { COPY_PAYLOAD }),
            Argument::Value(value, value_length),
            Argument::Key(key, key_length),
            Argument::Timestamp(outgoing.timestamp),
            Argument::Headers(headers),
        ];
        // SAFETY: the key is copied during the call, and so is a value that `lent` does not keep. The headers
        // stay ours only if it fails.
        unsafe {
            let error = (api.produceva)(client, arguments.as_ptr(), arguments.len());
            if error.is_null() {
                return 0;
            }
            let code = (api.error_code)(error);
            (api.error_destroy)(error);
            if !headers.is_null() {
                (api.headers_destroy)(headers);
            }
            code
        }
    }

    fn headers<'h>(&self, headers: impl ExactSizeIterator<Item = (&'h str, Option<&'h [u8]>)>) -> Handle {
        if headers.len() == 0 {
            return Handle::NULL;
        }
        // SAFETY: each name and value is copied during the call.
        unsafe {
            let list = (self.client.api.headers_new)(headers.len());
            for (name, value) in headers {
                let (value, length) = span(value);
                (self.client.api.header_add)(
                    list,
                    name.as_ptr(),
                    name.len().cast_signed(),
                    value,
                    length.cast_signed(),
                );
            }
            list
        }
    }
}
