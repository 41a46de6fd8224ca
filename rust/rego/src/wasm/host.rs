//! What a module imports: the built-ins that it lacks, and a way to give up.

use std::collections::HashMap;
use std::ffi::CStr;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use regorus::Value;
use wasmtime::{AsContextMut, Caller, Engine, Instance, Linker, Memory, Store, StoreLimits, Trap, TypedFunc};

use crate::builtins::Builtin;
use crate::{limits, term};

/// By the module's ids, each with its name.
pub type Builtins = HashMap<i32, (Builtin, String)>;

pub struct Host {
    pub limits: StoreLimits,
    pub memory: Option<Memory>,
    pub heap: Option<Arc<Heap>>,
    builtins: Arc<Builtins>,
    /// The time and random values, which stay the same for one evaluation.
    fixed: Vec<(i32, Vec<Value>, Value)>,
    /// Fuel does not count the host's work.
    spent: Duration,
}

#[derive(Clone)]
pub struct Heap {
    pub memory: Memory,
    pub malloc: TypedFunc<i32, i32>,
    pub parse_term: TypedFunc<(i32, i32), i32>,
    dump_term: TypedFunc<i32, i32>,
}

/// An error whose words are safe to show.
#[derive(Debug)]
struct Stop(String);

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Stop {}

pub fn stop(cause: impl Into<String>) -> wasmtime::Error {
    Stop(cause.into()).into()
}

pub fn describe(error: &wasmtime::Error) -> String {
    match (error.downcast_ref::<Stop>(), error.downcast_ref::<Trap>()) {
        (Some(stop), _) => stop.to_string(),
        (_, Some(Trap::OutOfFuel)) => limits::OUT_OF_TIME.into(),
        (_, Some(trap)) => trap.to_string(),
        (None, None) => "the module failed".into(),
    }
}

pub fn text_at(memory: &[u8], address: i32) -> wasmtime::Result<&str> {
    let text =
        memory.get(address as usize..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok()?.to_str().ok());
    text.filter(|_| address != 0).ok_or_else(|| stop("the module gave a value that is not UTF-8 text"))
}

impl Host {
    pub fn new(builtins: Arc<Builtins>) -> Self {
        Self {
            limits: StoreLimits::default(),
            memory: None,
            heap: None,
            builtins,
            fixed: Vec::new(),
            spent: Duration::ZERO,
        }
    }

    pub fn begin(&mut self) {
        self.fixed.clear();
        self.spent = Duration::ZERO;
    }

    fn call(&mut self, id: i32, arguments: Vec<Value>) -> wasmtime::Result<Value> {
        if let Some((.., value)) =
            self.fixed.iter().find(|(known, given, _)| *known == id && *given == arguments)
        {
            return Ok(value.clone());
        }
        let (builtin, name) =
            self.builtins.get(&id).ok_or_else(|| stop("the module called an unknown built-in"))?;
        let value = limits::contained(|| builtin.call(&arguments))
            .map_err(|error| stop(limits::passed(&error).map_or_else(|| error.to_string(), String::from)))?;
        if regorus::unstable::must_cache(name).is_some() {
            self.fixed.push((id, arguments, value.clone()));
        }
        Ok(value)
    }
}

impl Heap {
    pub fn of(instance: &Instance, store: &mut Store<Host>) -> wasmtime::Result<Self> {
        let memory = store.data().memory.or_else(|| instance.get_memory(&mut *store, "memory"));
        Ok(Self {
            memory: memory.ok_or_else(|| stop("it has no memory"))?,
            malloc: instance.get_typed_func(&mut *store, "opa_malloc")?,
            parse_term: instance.get_typed_func(&mut *store, "opa_value_parse")?,
            dump_term: instance.get_typed_func(&mut *store, "opa_value_dump")?,
        })
    }

    /// Returns the address and the length.
    pub fn copy_in(&self, mut store: impl AsContextMut, bytes: &[u8]) -> wasmtime::Result<(i32, i32)> {
        let length = i32::try_from(bytes.len()).map_err(|_| stop(limits::OUT_OF_MEMORY))?;
        let address = self.malloc.call(&mut store, length)?;
        self.memory.write(&mut store, address as usize, bytes)?;
        Ok((address, length))
    }
}

/// Returns the address of the result, or 0 where it is undefined.
fn call_builtin(mut caller: Caller<'_, Host>, id: i32, addresses: &[i32]) -> wasmtime::Result<i32> {
    let heap = caller.data().heap.clone().ok_or_else(|| stop("the module called a built-in too early"))?;
    let (started, mut arguments) = (Instant::now(), Vec::with_capacity(addresses.len()));
    for address in addresses {
        let text = heap.dump_term.call(&mut caller, *address)?;
        let text = text_at(heap.memory.data(&caller), text)?;
        arguments.push(term::parse(text).ok_or_else(|| stop("a built-in's argument cannot be read"))?);
    }
    let host = caller.data_mut();
    let value = host.call(id, arguments)?;
    // One call counts for half at most, so that a pause of the process is not enough.
    host.spent += started.elapsed().min(limits::TIME / 2);
    if host.spent > limits::TIME {
        return Err(stop(limits::OUT_OF_TIME));
    }
    if value == Value::Undefined {
        return Ok(0);
    }
    let mut text = String::new();
    term::write(&value, &mut text);
    let text = heap.copy_in(&mut caller, text.as_bytes())?;
    match heap.parse_term.call(&mut caller, text)? {
        0 => Err(stop("the module cannot parse a built-in's result")),
        address => Ok(address),
    }
}

/// OPA's messages are constants of the module, such as `policy.rego:3:1: var assignment conflict`.
fn abort(caller: Caller<'_, Host>, message: i32) -> wasmtime::Result<()> {
    if message == super::checked::FAILED {
        return Err(stop("a built-in failed"));
    }
    let memory = caller.data().memory.map(|memory| memory.data(&caller)).unwrap_or_default();
    let message = text_at(memory, message)?;
    Err(stop(match message.split_once(": ") {
        Some(("opa_malloc", _)) => limits::OUT_OF_MEMORY.into(),
        Some((place, cause)) if cause.ends_with("conflict") => format!("{}, at {place}", limits::CONFLICT),
        _ => format!("the module stopped: {}", message.chars().take(200).collect::<String>()),
    }))
}

pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    type From<'a> = Caller<'a, Host>;
    let mut linker = Linker::new(engine);
    linker.func_wrap("env", "opa_abort", abort)?;
    linker.func_wrap("env", "opa_println", |_: i32| {})?;
    linker.func_wrap("env", "opa_builtin0", |from: From<'_>, id, _: i32| call_builtin(from, id, &[]))?;
    linker.func_wrap("env", "opa_builtin1", |from: From<'_>, id, _: i32, a| call_builtin(from, id, &[a]))?;
    linker.func_wrap("env", "opa_builtin2", |from: From<'_>, id, _: i32, a, b| {
        call_builtin(from, id, &[a, b])
    })?;
    linker.func_wrap("env", "opa_builtin3", |from: From<'_>, id, _: i32, a, b, c| {
        call_builtin(from, id, &[a, b, c])
    })?;
    linker.func_wrap("env", "opa_builtin4", |from: From<'_>, id, _: i32, a, b, c, d| {
        call_builtin(from, id, &[a, b, c, d])
    })?;
    Ok(linker)
}
