//! Rego bundles, from source or as Wasm, behind the engine's `Entrypoint`.

#![forbid(unsafe_code)]

mod builtins;
mod input;
mod limits;
mod pool;
mod source;
mod strict;
mod term;
mod wasm;

use std::sync::Arc;

use serde::Serialize;
use tidegate_engine::diagnostic::Diagnostic;
use tidegate_engine::rego::Entrypoint;

pub use source::SourceFile;
use strict::Strict;

pub enum Bundle {
    Source(Arc<source::Sources>),
    Wasm(Vec<Arc<wasm::Program>>),
}

#[derive(Debug, Serialize)]
pub struct LoadError {
    pub message: String,
    pub hint: Option<String>,
    /// A file of the bundle and a line of it.
    pub place: Option<(String, u32)>,
}

impl LoadError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, place: None }
    }

    fn suggest<'n>(self, written: &str, known: impl IntoIterator<Item = &'n str>) -> Self {
        Self { hint: Diagnostic::new("").suggest(written, known).hint, ..self }
    }

    fn no_entrypoint<'n>(name: &str, known: impl IntoIterator<Item = &'n str>, what: &str) -> Self {
        Self::new(format!("the entrypoint \"{name}\" names no {what}")).suggest(name, known)
    }
}

impl Bundle {
    /// `data` is a JSON object.
    pub fn from_source(files: Vec<SourceFile>, data: &str) -> Result<Self, LoadError> {
        limits::with_stack(|| source::Sources::parse(files, data)).map(|sources| Self::Source(sources.into()))
    }

    pub fn from_wasm(modules: &[impl AsRef<[u8]>], data: &str) -> Result<Self, LoadError> {
        let data: Arc<str> = data.into();
        let compile = |module: &[u8]| wasm::Program::compile(module, data.clone()).map(Arc::new);
        modules.iter().map(|module| compile(module.as_ref())).collect::<Result<_, _>>().map(Self::Wasm)
    }

    /// `name` is written `kafka/filter` or `data.kafka.filter`.
    pub fn entrypoint(&self, name: &str) -> Result<Box<dyn Entrypoint>, LoadError> {
        self.find(name, false)
    }

    /// For masks, which a built-in's error must not silently leave out.
    pub fn strict_entrypoint(&self, name: &str) -> Result<Box<dyn Entrypoint>, LoadError> {
        Ok(Box::new(Strict(self.find(name, true)?)))
    }

    fn find(&self, name: &str, strict: bool) -> Result<Box<dyn Entrypoint>, LoadError> {
        let name = match name.contains('/') {
            true => name.trim_matches('/').into(),
            false => name.strip_prefix("data.").unwrap_or(name).replace('.', "/"),
        };
        match self {
            Self::Source(sources) => Ok(Box::new(limits::with_stack(|| sources.entrypoint(&name, strict))?)),
            Self::Wasm(programs) => match programs.iter().find_map(|program| program.entrypoint(&name)) {
                Some(entrypoint) => Ok(Box::new(if strict { entrypoint.checked()? } else { entrypoint })),
                None => {
                    let known: Vec<_> = programs.iter().flat_map(|program| program.entrypoints()).collect();
                    let what = format!("entrypoint of the Wasm bundle, which has: {}", known.join(", "));
                    Err(LoadError::no_entrypoint(&name, known, &what))
                }
            },
        }
    }
}
