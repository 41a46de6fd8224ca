//! The few functions and types of librdkafka's public C interface that records pass through.

use std::ffi::{c_char, c_int, c_void};
use std::path::PathBuf;

use libloading::Library;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

pub const NO_ENTRY: c_int = -156;
pub const QUEUE_FULL: c_int = -184;
pub const COPY_PAYLOAD: c_int = 2;

/// A client, topic, queue, error or list of headers.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(*mut c_void);

// SAFETY: librdkafka's objects may be used from any thread.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> usize {
        self.0.addr()
    }
}

/// `rd_kafka_message_t`. With an error, the payload is its text.
#[repr(C)]
pub struct Message {
    pub error: c_int,
    pub topic: Handle,
    pub partition: i32,
    pub payload: *const u8,
    pub payload_length: usize,
    pub key: *const u8,
    pub key_length: usize,
    pub offset: i64,
    private: *mut c_void,
}

/// `rd_kafka_vu_t`: a tag, then a union of 64 bytes.
#[repr(C)]
#[expect(dead_code, reason = "librdkafka reads the fields, and the unused variants fix the others' tags")]
pub enum Argument {
    End([u64; 8]),
    TopicName,
    Topic(Handle),
    Partition(i32),
    Value(*const u8, usize),
    Key(*const u8, usize),
    Opaque,
    Flags(c_int),
    Timestamp(i64),
    Header,
    Headers(Handle),
}

macro_rules! functions {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            fn load(module: PathBuf) -> Result<Self, libloading::Error> {
                // SAFETY: Python has already loaded it, so nothing is initialised. The types are those of rdkafka.h.
                unsafe {
                    let library = Library::new(module)?;
                    Ok(Self {
                        $($name: *library.get(concat!("rd_kafka_", stringify!($name), "\0").as_bytes())?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    conf: fn(Handle) -> Handle;
    conf_set_error_cb: fn(Handle, extern "C" fn(Handle, c_int, *const c_char, *mut c_void));
    consume_batch_queue: fn(Handle, c_int, *mut *mut Message, usize) -> isize;
    err2str: fn(c_int) -> *const c_char;
    error_code: fn(Handle) -> c_int;
    error_destroy: fn(Handle);
    header_add: fn(Handle, *const u8, isize, *const u8, isize) -> c_int;
    header_get_all: fn(Handle, usize, *mut *const c_char, *mut *const u8, *mut usize) -> c_int;
    headers_destroy: fn(Handle);
    headers_new: fn(usize) -> Handle;
    last_error: fn() -> c_int;
    message_destroy: fn(*mut Message);
    message_headers: fn(*const Message, *mut Handle) -> c_int;
    message_timestamp: fn(*const Message, *mut c_int) -> i64;
    outq_len: fn(Handle) -> c_int;
    produceva: fn(Handle, *const Argument, usize) -> Handle;
    queue_destroy: fn(Handle);
    queue_forward: fn(Handle, Handle);
    queue_get_partition: fn(Handle, *const c_char, i32) -> Handle;
    queue_new: fn(Handle) -> Handle;
    topic_destroy: fn(Handle);
    topic_name: fn(Handle) -> *const c_char;
    topic_new: fn(Handle, *const c_char, Handle) -> Handle;
}

impl Api {
    /// Looked up through confluent-kafka's own module, so that it is the copy that made the clients.
    pub fn of(module: &Bound<'_, PyModule>) -> PyResult<&'static Self> {
        static API: PyOnceLock<Api> = PyOnceLock::new();
        API.get_or_try_init(module.py(), || {
            Self::load(module.getattr("__file__")?.extract()?).map_err(|error| {
                PyRuntimeError::new_err(format!("confluent-kafka's librdkafka cannot be called: {error}"))
            })
        })
    }
}
