//! Modules from `opa build -t wasm`, run by wasmtime. They need only the exports of ABI 1.0.

mod cache;
mod checked;
mod guest;
mod host;
mod peek;
mod reads;
mod shapes;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use tidegate_engine::rego::{Answer, Entrypoint, Input};
use wasmtime::{Config, Engine, Module};

use crate::input::Reads;
use crate::pool::Pool;
use crate::{LoadError, builtins, limits};
use guest::Guest;

static ENGINE: LazyLock<wasmtime::Result<Engine>> = LazyLock::new(|| {
    let mut config = Config::new();
    config.consume_fuel(true).enable_incremental_compilation(Arc::new(cache::FunctionCache::default()))?;
    Engine::new(&config)
});

pub struct Program {
    module: Module,
    bytes: Vec<u8>,
    data: Arc<str>,
    builtins: Arc<host::Builtins>,
    entrypoints: BTreeMap<String, i32>,
    reads: Reads,
    idle: Pool<Guest>,
}

pub struct WasmEntrypoint {
    program: Arc<Program>,
    id: i32,
}

fn unusable(error: &wasmtime::Error) -> LoadError {
    LoadError::new(format!("policy.wasm is not a usable OPA module: {error:#}"))
}

impl Program {
    pub fn compile(bytes: &[u8], data: Arc<str>) -> Result<Self, LoadError> {
        let engine = ENGINE.as_ref().map_err(unusable)?;
        limits::with_stack(|| {
            let module = Module::from_binary(engine, bytes).map_err(|error| unusable(&error))?;
            let mut guest = Guest::new(&module, &data, Arc::default()).map_err(|error| unusable(&error))?;
            let mut table = |name| guest.table(name).map_err(|error| unusable(&error));
            let (needed, entrypoints) = (table("builtins")?, table("entrypoints")?);
            let found = needed.into_iter().map(|(name, id)| Ok((id, (builtins::find(&name)?, name))));
            let builtins =
                Arc::new(found.collect::<Result<HashMap<_, _>, String>>().map_err(LoadError::new)?);
            let reads =
                reads::of_module(bytes, |address| guest.constant(address)).unwrap_or_else(Reads::everything);
            let guest = Guest::new(&module, &data, builtins.clone()).map_err(|error| unusable(&error))?;
            Ok(Self {
                module,
                bytes: bytes.into(),
                data,
                builtins,
                entrypoints,
                reads,
                idle: Pool::of(guest),
            })
        })
    }

    pub fn entrypoints(&self) -> impl Iterator<Item = &str> {
        self.entrypoints.keys().map(String::as_str)
    }

    pub fn entrypoint(self: &Arc<Self>, name: &str) -> Option<WasmEntrypoint> {
        Some(WasmEntrypoint { program: self.clone(), id: *self.entrypoints.get(name)? })
    }

    fn evaluate(&self, id: i32, input: Input<'_>) -> wasmtime::Result<Answer> {
        let mut guest = match self.idle.take() {
            Some(guest) => guest,
            None => Box::new(Guest::new(&self.module, &self.data, self.builtins.clone())?),
        };
        // After a trap its heap cannot be trusted, so it is not given back.
        let answer = guest.evaluate(id, |json| self.reads.write_json(input, json))?;
        if !guest.is_swollen() {
            self.idle.give_back(guest);
        }
        Ok(answer)
    }
}

impl WasmEntrypoint {
    /// The same entrypoint, but that it stops where a built-in of the module fails.
    pub fn checked(self) -> Result<Self, LoadError> {
        let bytes = checked::copy(&self.program.bytes).ok_or_else(|| {
            LoadError::new(
                "policy.wasm lacks the names of its functions, so a built-in's error would go unseen",
            )
        })?;
        Ok(Self { program: Program::compile(&bytes, self.program.data.clone())?.into(), ..self })
    }
}

impl Entrypoint for WasmEntrypoint {
    fn may_read(&self, member: &str) -> bool {
        self.program.reads.member(member).is_some()
    }

    fn ask(&self, input: Input<'_>) -> Result<Answer, String> {
        limits::with_stack(|| self.program.evaluate(self.id, input)).map_err(|error| host::describe(&error))
    }
}
