//! What one call of `Consumer.consume` returned.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use tidegate_engine::document::Schemas;

use crate::engine::{Runs, invalid};
use crate::gather::gather;
use crate::message::Reader;
use crate::rdkafka::Loan;
use crate::record::{Held, Record};

#[derive(Default)]
pub struct Records {
    held: Vec<Held>,
    /// The messages whose bytes the records point into. A record that leaves must then be copied.
    loan: Option<Loan>,
}

impl Deref for Records {
    type Target = [Held];

    fn deref(&self) -> &[Held] {
        &self.held
    }
}

#[pyclass(module = "tidegate._native")]
pub struct Batch {
    pub records: Arc<Records>,
    pub schemas: Arc<Schemas>,
    /// The messages that are errors or events, not records.
    #[pyo3(get)]
    pub events: Py<PyList>,
    /// The bytes of the keys, values and headers.
    #[pyo3(get)]
    pub size: usize,
    /// The consumer gave as many as it was asked for, so more are likely to be waiting.
    #[pyo3(get)]
    pub full: bool,
}

/// The records of each stretch that shares a topic and a partition.
pub fn by_partition(records: &[Held]) -> impl Iterator<Item = &[Held]> {
    records.chunk_by(|one, next| one.partition == next.partition && one.topic == next.topic)
}

impl Batch {
    pub fn holding(held: Vec<Held>, loan: Option<Loan>, events: Bound<'_, PyList>) -> Self {
        Self {
            size: held.iter().map(Held::size).sum(),
            records: Records { held, loan }.into(),
            schemas: Arc::default(),
            events: events.unbind(),
            full: false,
        }
    }

    fn take_out(&self, py: Python<'_>, held: &Held) -> Held {
        if self.records.loan.is_some() { held.copy(py) } else { held.clone_ref(py) }
    }

    fn edit<T>(&mut self, change: impl FnOnce(&mut Vec<Held>) -> T) -> PyResult<T> {
        let records =
            Arc::get_mut(&mut self.records).ok_or_else(|| invalid("the batch is being evaluated"))?;
        let result = change(&mut records.held);
        self.size = records.iter().map(Held::size).sum();
        Ok(result)
    }
}

#[pymethods]
impl Batch {
    #[new]
    pub fn new(messages: &Bound<'_, PyList>) -> PyResult<Self> {
        let py = messages.py();
        let events = PyList::empty(py);
        let mut records = Vec::with_capacity(messages.len());
        let mut reader = None;
        for message in messages {
            match reader.get_or_insert_with(|| Reader::for_class_of(&message)).hold(&message)? {
                Some(record) => records.push(record),
                None => events.append(message)?,
            }
        }
        Ok(Self::holding(records, None, events))
    }

    #[staticmethod]
    fn of(py: Python<'_>, records: Vec<Py<Record>>) -> Self {
        Self::holding(
            records.iter().map(|record| record.get().0.clone_ref(py)).collect(),
            None,
            PyList::empty(py),
        )
    }

    /// A Python object for each record, which the record path does without.
    #[pyo3(name = "records")]
    fn as_records(&self, py: Python<'_>) -> Vec<Record> {
        self.records.iter().map(|held| Record(self.take_out(py, held))).collect()
    }

    /// Keeps the records of these partitions that lie before these offsets.
    fn keep_before(&mut self, ends: HashMap<(String, i32), i64>) -> PyResult<()> {
        self.edit(|records| {
            records.retain(|held| {
                ends.get(&(held.topic.to_string(), held.partition)).is_some_and(|end| held.offset < *end)
            });
        })
    }

    /// Takes out the records of one partition that have these offsets.
    fn leave_out(&mut self, topic: &str, partition: i32, offsets: HashSet<i64>) -> PyResult<()> {
        self.edit(|records| {
            records.retain(|held| {
                held.partition != partition || &*held.topic != topic || !offsets.contains(&held.offset)
            });
        })
    }

    fn __len__(&self) -> usize {
        self.records.len()
    }

    /// Has `lookup` give the schemas that its records name.
    fn resolve(&mut self, plans: &Bound<'_, PyAny>, lookup: &Bound<'_, PyAny>) -> PyResult<()> {
        self.schemas = Arc::new(gather(self.records.iter(), &Runs::of(&self.records, plans)?, Some(lookup))?);
        Ok(())
    }

    /// The offset after the last record of each topic and partition.
    fn next_offsets<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let offsets = PyDict::new(py);
        for last in by_partition(&self.records).filter_map(<[Held]>::last) {
            offsets.set_item((&last.topic, last.partition), last.offset + 1)?;
        }
        Ok(offsets)
    }

    /// Takes the later half of the records away, as a batch of their own.
    fn split_off(&mut self, py: Python<'_>) -> PyResult<Self> {
        let later = self.edit(|records| records.split_off(records.len() / 2))?;
        let later = later.iter().map(|held| self.take_out(py, held)).collect();
        Ok(Self { schemas: self.schemas.clone(), ..Self::holding(later, None, PyList::empty(py)) })
    }
}
