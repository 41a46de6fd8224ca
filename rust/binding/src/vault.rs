//! People's keys, and the list of the erased.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::{PyKeyError, PyPermissionError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use tidegate_engine::mask::Path;
use tidegate_engine::vault::{self, Identifier, NewFile, Storage, Stored, Undecryptable};

use crate::batch::Batch;
use crate::engine::invalid;
use crate::record::Held;

const PAGE_BYTES: usize = 4096;

/// It is read and not mapped, since mapped pages would count as the process's memory.
struct IndexFile(File);

impl Storage for IndexFile {
    fn read(&self, at: usize, into: &mut [u8]) -> io::Result<()> {
        let count = self.0.read_at(into, at as u64)?;
        let rest = into.split_at_mut(count).1;
        if count == 0 || rest.is_empty() {
            rest.fill(0);
            return Ok(());
        }
        self.read(at + count, rest)
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> io::Result<()> {
        // One large write gets one large folio in Linux's cache, and each later write to that costs four times as much.
        let mut pages = bytes.chunks(PAGE_BYTES).zip((at..).step_by(PAGE_BYTES));
        pages.try_for_each(|(page, at)| self.0.write_all_at(page, at as u64))
    }
}

fn files_in(folder: PathBuf) -> NewFile {
    Box::new(move || Ok(Box::new(IndexFile(tempfile::tempfile_in(&folder)?))))
}

fn stored(records: &[Held]) -> impl Iterator<Item = Stored<'_>> {
    records.iter().map(|record| Stored {
        offset: record.offset,
        name: record.key.as_deref().unwrap_or_default(),
        value: record.value.as_deref(),
    })
}

#[pyclass(frozen, module = "tidegate._native")]
pub struct Wrapping(vault::Wrapping);

#[pymethods]
impl Wrapping {
    #[new]
    #[pyo3(signature = (digest_key, keys, *, keyspace=None, oldest=0, oldest_end=None))]
    fn new(
        digest_key: [u8; 32],
        keys: BTreeMap<u32, [u8; 32]>,
        keyspace: Option<String>,
        oldest: u32,
        oldest_end: Option<i64>,
    ) -> Self {
        Self(vault::Wrapping { digest_key, keys, keyspace, oldest, oldest_end })
    }

    #[getter]
    fn newest(&self) -> u32 {
        self.0.newest().unwrap_or_default()
    }

    fn key_for(&self, generation: u32, keyspace: &str) -> PyResult<[u8; 32]> {
        self.0.key_for(generation, keyspace).ok_or_else(|| PyKeyError::new_err(generation))
    }
}

#[pyclass(frozen, module = "tidegate._native")]
pub struct Keyring {
    pub keys: Arc<vault::Keyring>,
    /// Is given the keyring while it has unsaved keys or a fault, before anything that it encrypted leaves.
    save: Option<Py<PyAny>>,
}

#[pymethods]
impl Keyring {
    /// With nothing to `save` them, new keys are used once and forgotten. A large index goes to the `folder`.
    #[new]
    #[pyo3(signature = (digest_key, save=None, folder=None))]
    fn new(digest_key: [u8; 32], save: Option<Py<PyAny>>, folder: Option<PathBuf>) -> Self {
        Self { keys: vault::Keyring::new(&digest_key, folder.map(files_in), save.is_none()).into(), save }
    }

    #[getter]
    fn fault(&self) -> Option<&str> {
        self.keys.fault()
    }

    fn absorb(&self, py: Python<'_>, batch: &Batch, wrapping: &Wrapping) -> PyResult<Vec<(u32, i64)>> {
        let records = &batch.records;
        py.detach(|| self.keys.absorb(stored(records), &wrapping.0)).map_err(invalid)
    }

    fn unsaved(&self, py: Python<'_>, wrapping: &Wrapping) -> PyResult<Vec<(String, String)>> {
        py.detach(|| self.keys.unsaved(&wrapping.0)).map_err(invalid)
    }

    fn mark_saved(&self, py: Python<'_>, count: usize) {
        py.detach(|| self.keys.mark_saved(count));
    }

    /// Raises PermissionError for an erased key, KeyError for an unknown one, and else ValueError.
    fn decrypt<'py>(&self, py: Python<'py>, text: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
        self.keys.decrypt(text).map(|plain| PyBytes::new(py, &plain)).map_err(|cause| match cause {
            Undecryptable::Erased => PyPermissionError::new_err(()),
            Undecryptable::UnknownKey => PyKeyError::new_err(()),
            Undecryptable::Malformed => invalid("it is not what an encrypt mask wrote"),
        })
    }
}

impl Keyring {
    pub fn save_new_keys(keyring: &Bound<'_, Self>) -> PyResult<()> {
        let Self { keys, save } = keyring.get();
        if let Some(save) = save.as_ref().filter(|_| keys.has_unsaved() || keys.fault().is_some()) {
            save.call1(keyring.py(), (keyring,))?;
        }
        Ok(())
    }
}

#[pyclass(module = "tidegate._native")]
pub struct Census(vault::Census);

#[pymethods]
impl Census {
    #[new]
    fn new(folder: Option<PathBuf>) -> Self {
        Self(vault::Census::new(folder.map(files_in)))
    }

    fn absorb(&mut self, batch: &Batch) -> PyResult<()> {
        self.0.absorb(stored(&batch.records)).map_err(invalid)
    }

    fn counts(&self) -> BTreeMap<&(u32, String), &u64> {
        self.0.counts().collect()
    }

    /// A key goes to the keyspace that `known` has for its person, or that its record shows, or else to `assumed`.
    fn rewrap(
        &self,
        batch: &Batch,
        wrapping: &Wrapping,
        known: &Bound<'_, PyDict>,
        assumed: &str,
    ) -> PyResult<Vec<(String, Option<String>)>> {
        let keyspace_of = |person: &[u8; 16], shown: &str| match known.get_item(person) {
            Ok(Some(keyspace)) => keyspace.to_string(),
            _ => (if shown.is_empty() { assumed } else { shown }).to_owned(),
        };
        self.0.rewrap(stored(&batch.records), &wrapping.0, keyspace_of).map_err(invalid)
    }

    /// How many of these records hold a key, for each generation.
    #[staticmethod]
    fn wrapped(batch: &Batch) -> BTreeMap<u32, u64> {
        let mut counts = BTreeMap::new();
        let keys = stored(&batch.records).filter(|record| record.value.is_some());
        for generation in keys.filter_map(|record| vault::generation_of(record.name)) {
            *counts.entry(generation).or_default() += 1;
        }
        counts
    }
}

#[pyclass(frozen, module = "tidegate._native")]
pub struct Erased(Arc<vault::Erased>);

#[pyclass(frozen, module = "tidegate._native")]
pub struct Suppression(pub Arc<vault::Suppression>);

#[pymethods]
impl Erased {
    #[new]
    fn new(digest_key: [u8; 32], people: Vec<[u8; 16]>) -> Self {
        Self(Arc::new(vault::Erased::new(&digest_key, people)))
    }

    /// For a topic whose records name people at these places, each a part, a path and a scope.
    fn at(&self, places: Vec<(String, String, String)>) -> PyResult<Suppression> {
        let identifier = |(part, path, scope): (String, String, String)| {
            let part = serde_json::from_value(part.into()).map_err(invalid)?;
            Ok(Identifier { part, path: Path::parse(&path).map_err(|error| invalid(error.message))?, scope })
        };
        let identifiers = places.into_iter().map(identifier).collect::<PyResult<_>>()?;
        Ok(Suppression(Arc::new(vault::Suppression { erased: self.0.clone(), identifiers })))
    }
}
