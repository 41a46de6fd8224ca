//! One instance of a module, with its data loaded.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidegate_engine::rego::Answer;
use wasmtime::{ExternType, Instance, Memory, Module, Store, StoreLimitsBuilder, TypedFunc, format_err};

use super::host::{self, Builtins, Heap, Host};
use super::peek;
use super::shapes::Shapes;
use crate::input::Json;
use crate::limits;

/// Rewinding the heap also empties the module's cache of compiled regexes, so garbage gathers up to this much.
const GARBAGE_BYTES: i32 = 1024 * 1024;
const INPUT_BYTES: i32 = 64 * 1024;
/// Memory never shrinks, so an instance that one record has grown by this much is replaced.
const SWOLLEN_BYTES: usize = 16 * 1024 * 1024;

pub struct Guest {
    store: Store<Host>,
    instance: Instance,
    heap: Heap,
    heap_top: TypedFunc<(), i32>,
    rewind: TypedFunc<i32, ()>,
    parse_json: TypedFunc<(i32, i32), i32>,
    dump_json: TypedFunc<i32, i32>,
    set_input: TypedFunc<(i32, i32), ()>,
    set_entrypoint: TypedFunc<(i32, i32), ()>,
    eval: TypedFunc<i32, i32>,
    result: TypedFunc<i32, i32>,
    context: i32,
    entrypoint: Option<i32>,
    input_buffer: i32,
    json: Json,
    /// `None` once the module has shown another layout.
    shapes: Option<Shapes>,
    input: Option<i32>,
    /// Where the heap ends once the data is loaded.
    base: i32,
    can_peek: bool,
}

impl Guest {
    pub fn new(module: &Module, data: &str, builtins: Arc<Builtins>) -> wasmtime::Result<Self> {
        let mut store = Store::new(module.engine(), Host::new(builtins));
        store.set_fuel(u64::MAX / 2)?;
        let mut linker = host::linker(module.engine())?;
        for import in module.imports() {
            if let ExternType::Memory(wanted) = import.ty() {
                let memory = Memory::new(&mut store, wanted)?;
                linker.define(&store, import.module(), import.name(), memory)?;
                store.data_mut().memory = Some(memory);
            }
        }
        // Parsed JSON takes many times the room of its text.
        store.data_mut().limits =
            StoreLimitsBuilder::new().memory_size(limits::MEMORY_BYTES + data.len() * 40).build();
        store.limiter(|host| &mut host.limits);
        store.set_fuel(limits::WASM_FUEL + data.len() as u64 * 2000)?;
        let instance = linker.instantiate(&mut store, module)?;
        let version =
            instance.get_global(&mut store, "opa_wasm_abi_version").and_then(|it| it.get(&mut store).i32());
        if version != Some(1) {
            return Err(format_err!("its ABI is not version 1"));
        }
        let heap = Heap::of(&instance, &mut store)?;
        store.data_mut().heap = Some(Arc::new(heap.clone()));
        let mut guest = Self {
            heap_top: instance.get_typed_func(&mut store, "opa_heap_ptr_get")?,
            rewind: instance.get_typed_func(&mut store, "opa_heap_ptr_set")?,
            parse_json: instance.get_typed_func(&mut store, "opa_json_parse")?,
            dump_json: instance.get_typed_func(&mut store, "opa_json_dump")?,
            set_input: instance.get_typed_func(&mut store, "opa_eval_ctx_set_input")?,
            set_entrypoint: instance.get_typed_func(&mut store, "opa_eval_ctx_set_entrypoint")?,
            eval: instance.get_typed_func(&mut store, "eval")?,
            result: instance.get_typed_func(&mut store, "opa_eval_ctx_get_result")?,
            context: instance.get_typed_func(&mut store, "opa_eval_ctx_new")?.call(&mut store, ())?,
            input_buffer: heap.malloc.call(&mut store, INPUT_BYTES)?,
            entrypoint: None,
            json: Json::default(),
            shapes: Some(Shapes::default()),
            input: None,
            base: 0,
            can_peek: true,
            heap,
            instance,
            store,
        };
        guest.load(data)?;
        Ok(guest)
    }

    fn load(&mut self, data: &str) -> wasmtime::Result<()> {
        let text = self.heap.copy_in(&mut self.store, data.as_bytes())?;
        let data = self.parse(text)?;
        let set_data =
            self.instance.get_typed_func::<(i32, i32), ()>(&mut self.store, "opa_eval_ctx_set_data")?;
        set_data.call(&mut self.store, (self.context, data))?;
        for (results, expected) in peek::PROBES {
            let text = self.heap.copy_in(&mut self.store, results.as_bytes())?;
            let results = self.heap.parse_term.call(&mut self.store, text)?;
            self.can_peek &= peek::answer(self.heap.memory.data(&self.store), results as usize) == expected;
        }
        self.base = self.heap_top.call(&mut self.store, ())?;
        // This forgets the free blocks below the base, which no evaluation must build on.
        self.rewind.call(&mut self.store, self.base)
    }

    /// The module would take what it cannot parse as undefined, and so keep the record.
    fn parse(&mut self, text: (i32, i32)) -> wasmtime::Result<i32> {
        match self.parse_json.call(&mut self.store, text)? {
            0 => Err(host::stop("the module cannot parse the JSON that it was given")),
            value => Ok(value),
        }
    }

    fn dump(&mut self, value: i32) -> wasmtime::Result<&str> {
        let text = self.dump_json.call(&mut self.store, value)?;
        host::text_at(self.heap.memory.data(&self.store), text)
    }

    /// The names and ids that the export `builtins` or `entrypoints` gives.
    pub fn table(&mut self, export: &str) -> wasmtime::Result<BTreeMap<String, i32>> {
        let table = self.instance.get_typed_func(&mut self.store, export)?.call(&mut self.store, ())?;
        Ok(serde_json::from_str(self.dump(table)?)?)
    }

    /// The string constant at an address, if that is one.
    pub fn constant(&mut self, address: i32) -> Option<String> {
        serde_json::from_str(self.dump(address).ok()?).ok()
    }

    /// The module's value for `self.json`.
    fn input(&mut self) -> wasmtime::Result<i32> {
        if self.json.text.len() > INPUT_BYTES as usize {
            let text = self.heap.copy_in(&mut self.store, &std::mem::take(&mut self.json).text)?;
            return self.parse(text);
        }
        self.heap.memory.write(&mut self.store, self.input_buffer as usize, &self.json.text)?;
        let is_new_shape = match self.shapes.as_mut().map(|shapes| shapes.find(&self.json)) {
            Some(Ok(shape)) => {
                shape.fill(self.heap.memory.data_mut(&mut self.store), &self.json, self.input_buffer);
                return Ok(shape.root);
            }
            Some(Err(worth_learning)) => worth_learning,
            None => false,
        };
        let parsed = self.parse((self.input_buffer, self.json.text.len() as i32))?;
        if is_new_shape && !self.learn_shape(parsed)? {
            self.shapes = None;
        }
        Ok(parsed)
    }

    /// False unless the shape, once filled, prints as the parsed input does.
    fn learn_shape(&mut self, parsed: i32) -> wasmtime::Result<bool> {
        let numbered = self.heap.copy_in(&mut self.store, &Shapes::numbered(&self.json))?;
        let (root, leaves) = (self.parse(numbered)?, self.json.leaves.len());
        let memory = self.heap.memory.data_mut(&mut self.store);
        let Some(shape) = self.shapes.as_mut().and_then(|shapes| shapes.learn(memory, root, leaves)) else {
            return Ok(false);
        };
        shape.fill(memory, &self.json, self.input_buffer);
        let filled = self.dump(root)?.to_owned();
        Ok(filled == self.dump(parsed)?)
    }

    pub fn is_swollen(&self) -> bool {
        self.heap.memory.data_size(&self.store) > self.base as usize + SWOLLEN_BYTES
    }

    pub fn evaluate(&mut self, entrypoint: i32, write: impl FnOnce(&mut Json)) -> wasmtime::Result<Answer> {
        let store = &mut self.store;
        store.set_fuel(limits::WASM_FUEL)?;
        store.data_mut().begin();
        if self.heap_top.call(&mut *store, ())? - self.base > GARBAGE_BYTES {
            self.rewind.call(&mut *store, self.base)?;
            self.shapes.iter_mut().for_each(Shapes::clear);
        }
        if self.entrypoint.replace(entrypoint) != Some(entrypoint) {
            self.set_entrypoint.call(&mut *store, (self.context, entrypoint))?;
        }
        self.json.text.clear();
        self.json.leaves.clear();
        write(&mut self.json);
        let input = self.input()?;
        if self.input.replace(input) != Some(input) {
            self.set_input.call(&mut self.store, (self.context, input))?;
        }
        self.eval.call(&mut self.store, self.context)?;
        let results = self.result.call(&mut self.store, self.context)?;
        if self.can_peek
            && let Some(answer) = peek::answer(self.heap.memory.data(&self.store), results as usize)
        {
            return Ok(answer);
        }
        let results = self.dump(results)?;
        match results.strip_prefix(r#"[{"result":"#).and_then(|rest| rest.strip_suffix("}]")) {
            Some("true") => Ok(Answer::Bool(true)),
            Some("false") => Ok(Answer::Bool(false)),
            Some(json) => Ok(Answer::Json(json.into())),
            None if results == "[]" => Ok(Answer::Undefined),
            None => Err(host::stop("the module's result is malformed")),
        }
    }
}
