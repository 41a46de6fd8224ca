//! What one call of `Consumer.consume` returned.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use tidegate_engine::document::framing::SchemaId;
use tidegate_engine::new_ids::NewIds;
use tidegate_engine::outputs::Target;
use tidegate_engine::plan::{Explain, Scratch};
use tidegate_engine::record::Part;

use crate::engine::{Runs, invalid};
use crate::gather::{Gathered, Named, gather};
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
    pub schemas: Arc<Gathered>,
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

/// A topic, a part, a schema id, whether the plan reads that part, the destination, and whether the part's schema's
/// conditions hold there.
type Routed = (String, String, String, bool, String, bool);

pub fn part_named(name: &str) -> PyResult<Part> {
    serde_json::from_value(name.into()).map_err(invalid)
}

fn id_in(part: &str, id: &str) -> PyResult<(Part, SchemaId)> {
    Ok((part_named(part)?, id.parse().map_err(invalid)?))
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

    /// Has `lookup` give the schemas that its records name. Gives the ids of the topics that have a destination.
    fn resolve(&mut self, plans: &Bound<'_, PyAny>, lookup: &Bound<'_, PyAny>) -> PyResult<Vec<Routed>> {
        let runs = Runs::of(&self.records, plans)?;
        let (gathered, named) = gather(self.records.iter(), &runs, Some(lookup))?;
        self.schemas = Arc::new(gathered);
        let routed = named.into_iter().filter_map(|Named { topic, plan, part, id, needed }| {
            let destination = plan.outputs.as_ref()?.destination.clone();
            let upheld = part == Part::Value && plan.upholds_schema_rules();
            Some((topic.into(), part.to_string(), id.to_string(), needed, destination, upheld))
        });
        Ok(routed.collect())
    }

    /// Whether the destination would get a key or value with this id. It is a trial, and counts nothing.
    fn forwards(&self, plans: &Bound<'_, PyAny>, topic: &str, part: &str, schema_id: &str) -> PyResult<bool> {
        let (runs, (part, id)) = (Runs::of(&self.records, plans)?, id_in(part, schema_id)?);
        let (records, schemas) = (&self.records, self.schemas.of(topic));
        Ok(plans.py().detach(|| {
            let (mut scratch, mut headers) = (Scratch::default(), Vec::new());
            runs.plans().zip(records.iter()).filter(|(_, held)| &*held.topic == topic).any(|(plan, held)| {
                let record = held.borrow(&mut headers);
                let has_id = plan.schema_ids(&record).iter().flatten().any(|it| (it.0, it.1) == (part, id));
                plan.outputs.as_ref().filter(|_| has_id).is_some_and(|outputs| {
                    scratch.output.clear();
                    let mut verdict = plan.evaluate(&record, schemas, Explain::Blocked, &mut scratch);
                    let target = outputs.dispatch(&record, None, None, &scratch.output, &mut verdict);
                    matches!(target, Target::Destination { .. }) && verdict.keeps(&record, part)
                })
            })
        }))
    }

    /// Gives a topic's forwarded records new `ids`, by part and old id. Those that are `unknown` are blocked, for the
    /// cause given. If `only` these ids may pass, so is every other. It must come after `resolve`.
    fn renumber(
        &mut self,
        topic: String,
        ids: HashMap<(String, String), String>,
        unknown: HashMap<(String, String), String>,
        only: bool,
    ) -> PyResult<()> {
        let mut new_ids = NewIds { ids: BTreeMap::new(), only };
        for ((part, old), new) in ids {
            let (old, new) = (id_in(&part, &old)?, new.parse().map_err(invalid)?);
            if let (SchemaId::Number(_), SchemaId::Guid(_)) = (old.1, new) {
                return Err(invalid("a GUID cannot take the place of a number"));
            }
            new_ids.ids.insert(old, Ok(new));
        }
        for ((part, old), cause) in unknown {
            new_ids.ids.insert(id_in(&part, &old)?, Err(cause));
        }
        Arc::make_mut(&mut self.schemas).new_ids.insert(topic, new_ids);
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
