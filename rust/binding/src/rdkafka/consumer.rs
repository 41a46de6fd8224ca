//! A consumer's records, taken from a queue of their own.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::api::{Api, Handle, Message, NO_ENTRY};
use super::{Client, kafka_error, kafka_exception};
use crate::backed::Backed;
use crate::batch::Batch;
use crate::engine::invalid;
use crate::record::{Held, HeldHeader, prefetch, prefetch_at};

/// Enough that handing a batch to another thread costs little for each record.
const MAX_RECORDS: usize = 2000;
const MAX_BYTES: usize = 2 * 1024 * 1024;
const FIRST_RECORDS: usize = 16;
/// About what librdkafka reads of a message, with its private part.
const MESSAGE_BYTES: usize = 192;

/// Takes a consumer's records in batches of bounded size.
#[pyclass(module = "tidegate._native")]
pub struct BatchConsumer {
    consumer: Py<PyAny>,
    /// The consumer's own queue keeps the rebalances, whose callbacks only its `consume` can run.
    queue: Option<Queue>,
    /// How many to ask for next, going by the size of the last. Not `&mut`, since a callback calls `divert`.
    wanted: AtomicUsize,
    lent: Mutex<Option<Py<Batch>>>,
}

/// Messages that librdkafka gets back when this is dropped. Their consumer cannot close before that.
pub struct Loan(&'static Api, Vec<*mut Message>);

// SAFETY: librdkafka's messages may be read and destroyed on any thread.
unsafe impl Send for Loan {}
// SAFETY: as above.
unsafe impl Sync for Loan {}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: each is destroyed once.
        self.1.iter().for_each(|each| unsafe { (self.0.message_destroy)(*each) });
    }
}

type Taken = (Vec<Held>, Option<Loan>, Vec<Event>);

struct Queue {
    client: Client,
    handle: Handle,
}

/// In place of confluent-kafka's callback, which aborts the process when it is not called from one of its own methods.
/// A partition's queue calls it when the topic is deleted. Errors that matter, fatal ones too, come as messages.
extern "C" fn ignore_error(_: Handle, _: c_int, _: *const c_char, _: *mut c_void) {}

/// The end of a partition, or an error.
struct Event {
    code: i32,
    text: String,
    topic: Arc<str>,
    partition: i32,
    offset: i64,
}

#[pymethods]
impl BatchConsumer {
    #[new]
    fn new(consumer: &Bound<'_, PyAny>) -> PyResult<Self> {
        let queue = Client::of(consumer, "Consumer")?.map(|client| {
            let (api, handle) = (client.api, client.handle()?);
            // SAFETY: the client is open. The callback is one pointer, which only the consuming thread reads.
            unsafe {
                (api.conf_set_error_cb)((api.conf)(handle), ignore_error);
                PyResult::Ok(Queue { handle: (api.queue_new)(handle), client })
            }
        });
        Ok(Self {
            consumer: consumer.clone().unbind(),
            queue: queue.transpose()?,
            wanted: FIRST_RECORDS.into(),
            lent: Mutex::default(),
        })
    }

    /// Sends a partition's records to the fast queue. librdkafka undoes this whenever it stops the partition's fetch.
    fn divert(&self, topic: &str, partition: i32) -> PyResult<()> {
        let Some(Queue { client, handle }) = &self.queue else { return Ok(()) };
        let name = CString::new(topic)?;
        // SAFETY: the client is open, and the partition's queue is released once.
        unsafe {
            let fetched = (client.api.queue_get_partition)(client.handle()?, name.as_ptr(), partition);
            if fetched.is_null() {
                return Err(invalid(format!("partition {partition} of \"{topic}\" has no queue")));
            }
            (client.api.queue_forward)(fetched, *handle);
            (client.api.queue_destroy)(fetched);
        }
        Ok(())
    }

    /// Gathers for `seconds`. With `first`, it returns as soon as there is one message.
    /// With `lend`, no byte is copied, and the batch is emptied by the next call or by `close`.
    #[pyo3(signature = (seconds, *, most=MAX_RECORDS, first=false, lend=false))]
    fn consume(
        &self,
        py: Python<'_>,
        seconds: f64,
        most: usize,
        first: bool,
        lend: bool,
    ) -> PyResult<Py<Batch>> {
        self.replace_lent(py, None)?;
        let usual = self.wanted.load(Ordering::Relaxed);
        let wanted = if first { 1 } else { usual.min(most).max(1) };
        let own_wait = if self.queue.is_some() { 0.0 } else { seconds };
        let own =
            self.consumer.bind(py).call_method1("consume", (wanted, own_wait))?.cast_into::<PyList>()?;
        let mut batch = match &self.queue {
            Some(queue) if own.is_empty() => queue.consume(py, wanted, seconds, lend)?,
            _ => Batch::new(&own)?,
        };
        let count = batch.records.len();
        batch.full = count + batch.events.bind(py).len() == wanted;
        if count > 0 {
            let fitting = MAX_BYTES * count / (batch.size + 1);
            self.wanted.store(fitting.min(4 * usual).clamp(1, MAX_RECORDS), Ordering::Relaxed);
        }
        let batch = Py::new(py, batch)?;
        self.replace_lent(py, lend.then(|| batch.clone_ref(py)))?;
        Ok(batch)
    }

    /// Must come before the consumer's `close`, which waits for what the queue holds. Drain any evaluator first.
    fn close(&mut self, py: Python<'_>) -> PyResult<()> {
        self.queue = None;
        self.replace_lent(py, None)
    }
}

impl BatchConsumer {
    fn replace_lent(&self, py: Python<'_>, next: Option<Py<Batch>>) -> PyResult<()> {
        let earlier = std::mem::replace(&mut *self.lent.lock().unwrap_or_else(PoisonError::into_inner), next);
        if let Some(batch) = earlier {
            batch.try_borrow_mut(py)?.records = Arc::default();
        }
        Ok(())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.client.handle().is_ok() {
            // SAFETY: the client is open, and the queue is released once.
            unsafe { (self.client.api.queue_destroy)(self.handle) }
        }
    }
}

/// # Safety
/// `start` is null, or has `length` bytes that outlive the result.
unsafe fn bytes_at<'a>(start: *const u8, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, length) })
}

impl Queue {
    fn consume(&self, py: Python<'_>, most: usize, seconds: f64, lend: bool) -> PyResult<Batch> {
        self.client.handle()?;
        let wait = Duration::try_from_secs_f64(seconds).map_err(invalid)?.as_millis().try_into()?;
        let (records, loan, events) = py
            .detach(|| self.take(most, wait, lend))
            .map_err(|code| kafka_exception(py, code, &self.client.describe(code)))?;
        let messages = events.iter().map(|event| event.as_message(py)).collect::<PyResult<Vec<_>>>()?;
        Ok(Batch::holding(records, loan, PyList::new(py, messages)?))
    }

    /// Unless they are lent, the bytes are copied, so that a batch can outlive its consumer.
    fn take(&self, most: usize, wait: i32, lend: bool) -> Result<Taken, i32> {
        let api = self.client.api;
        let mut messages: Vec<*mut Message> = vec![null_mut(); most];
        // SAFETY: the queue is open, and the list has room. Each message is valid while the loan is, and a lent
        // record stays with its loan.
        unsafe {
            let count = (api.consume_batch_queue)(self.handle, wait, messages.as_mut_ptr(), most);
            messages.truncate(count.try_into().map_err(|_| (api.last_error)())?);
            let size = || messages.iter().map(|&each| (*each).payload_length + (*each).key_length).sum();
            let mut buffer = BytesMut::with_capacity(if lend { 0 } else { size() });
            let mut copy = |bytes: &'static [u8]| {
                if lend {
                    return Backed::Native(Bytes::from_static(bytes));
                }
                buffer.extend_from_slice(bytes);
                Backed::Native(buffer.split().freeze())
            };
            let (mut records, mut events) = (Vec::with_capacity(messages.len()), Vec::new());
            let (mut topic, mut named) = (Arc::<str>::from(""), 0);
            let (mut ahead, mut further) = (messages.iter().skip(4), messages.iter().skip(12));
            for message in messages.iter().map(|&each| &*each) {
                further.next().into_iter().for_each(|later| prefetch_at(later.cast(), MESSAGE_BYTES));
                if let Some(&later) = ahead.next() {
                    // A lent value is not read here, but the headers just after it are.
                    let value = bytes_at((*later).payload, (*later).payload_length).unwrap_or_default();
                    prefetch(if lend { value.last_chunk::<1>().map_or(value, |last| last) } else { value });
                }
                if message.topic.address() != named {
                    named = message.topic.address();
                    let name = (named != 0).then(|| CStr::from_ptr((api.topic_name)(message.topic)));
                    topic = name.unwrap_or_default().to_string_lossy().into();
                }
                let (topic, partition, offset) = (topic.clone(), message.partition, message.offset);
                let value = bytes_at(message.payload, message.payload_length);
                if message.error != 0 {
                    let text = value.map(String::from_utf8_lossy).map(String::from);
                    let text = text.unwrap_or_else(|| self.client.describe(message.error));
                    events.push(Event { code: message.error, text, topic, partition, offset });
                    continue;
                }
                let headers = self.headers(message, &mut copy);
                records.push(Held {
                    topic: Backed::Native(topic),
                    partition,
                    offset,
                    timestamp: (api.message_timestamp)(message, null_mut()),
                    key: bytes_at(message.key, message.key_length).map(&mut copy),
                    value: value.map(&mut copy),
                    headers_unreadable: headers.is_none(),
                    headers: headers.unwrap_or_default(),
                });
            }
            Ok((records, Some(Loan(api, messages)).filter(|_| lend), events))
        }
    }

    /// `None` where they are malformed, or a name is not UTF-8.
    fn headers(
        &self,
        message: &Message,
        copy: &mut impl FnMut(&'static [u8]) -> crate::backed::Data,
    ) -> Option<Vec<HeldHeader>> {
        let (api, mut list, mut headers) = (self.client.api, Handle::NULL, Vec::new());
        let (mut name, mut value, mut length) = (null(), null(), 0);
        // SAFETY: the list, its names and its values live as long as the message.
        unsafe {
            match (api.message_headers)(message, &mut list) {
                0 => {}
                NO_ENTRY => return Some(headers),
                _ => return None,
            }
            while (api.header_get_all)(list, headers.len(), &mut name, &mut value, &mut length) == 0 {
                let name = Backed::Native(CStr::from_ptr(name).to_str().ok()?.into());
                headers.push((name, bytes_at(value, length).map(&mut *copy)));
            }
        }
        Some(headers)
    }
}

impl Event {
    fn as_message<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let fields = PyDict::new(py);
        fields.set_item("error", kafka_error(py, self.code, &self.text)?)?;
        fields.set_item("topic", &*self.topic)?;
        fields.set_item("partition", self.partition)?;
        fields.set_item("offset", self.offset)?;
        py.import("confluent_kafka")?.call_method("Message", (), Some(&fields))
    }
}
