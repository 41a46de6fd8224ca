//! The worker's loop over one batch: evaluate without the GIL, then hand each record to the producer.

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use tidegate_engine::ledger::Ledger;
use tidegate_engine::outlet::{Refusal, Target};
use tidegate_engine::plan::{Explain, Scratch};

use crate::batch::Batch;
use crate::engine::{invalid, runs_by_plan};
use crate::record::part_after;

/// To confluent-kafka these two mean "the time is now" and "choose by the key".
const NOW: i64 = 0;
const ANY_PARTITION: i32 = -1;

#[pyclass(module = "tidegate._native")]
#[derive(Default)]
pub struct Relay {
    ledger: Ledger,
}

#[pymethods]
impl Relay {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    #[getter]
    fn event_allowance(&self) -> u64 {
        self.ledger.event_allowance
    }

    #[setter]
    fn set_event_allowance(&mut self, allowance: u64) {
        self.ledger.event_allowance = allowance;
    }

    /// `refusal` is the broker's answer to these very records: its reason, whether that was their size, and whether the quarantine gave it.
    #[pyo3(signature = (batch, plans, produce, wait, refusal=None))]
    fn send(
        &mut self,
        batch: &Batch,
        plans: &Bound<'_, PyAny>,
        produce: &Bound<'_, PyAny>,
        wait: &Bound<'_, PyAny>,
        refusal: Option<(String, bool, bool)>,
    ) -> PyResult<()> {
        let py = plans.py();
        let refusal =
            refusal.map(|(reason, too_large, by_quarantine)| Refusal { reason, too_large, by_quarantine });
        let records: Vec<_> = batch.records.iter().collect();
        let runs = runs_by_plan(&records, plans)?;
        let ledger = &mut self.ledger;
        let verdicts = py.detach(|| {
            let (mut scratch, mut headers) = (Scratch::default(), Vec::new());
            let mut verdicts = Vec::with_capacity(records.len());
            for (plan, run) in &runs {
                for held in *run {
                    let record = held.borrow(&mut headers);
                    let explain = if ledger.event_allowance > 0 {
                        Explain::BlockedAndReported
                    } else {
                        Explain::Blocked
                    };
                    let mut verdict = plan.evaluate(&record, explain, &mut scratch);
                    let target = plan.outlet.as_ref().map_or(Target::Nowhere, |outlet| {
                        outlet.dispatch(&record, refusal.as_ref(), &mut verdict)
                    });
                    ledger.add(plan, &record, &verdict, &scratch.mask_results);
                    verdicts.push((target, verdict));
                }
            }
            verdicts
        });

        let mut verdicts = verdicts.into_iter();
        for (plan, run) in &runs {
            let verdicts = run.iter().zip(verdicts.by_ref());
            let Some(outlet) = &plan.outlet else {
                verdicts.for_each(drop);
                continue;
            };
            let (destination, quarantine) =
                (PyString::new(py, &outlet.destination), PyString::new(py, &outlet.quarantine));
            for (record, (target, verdict)) in verdicts {
                let (topic, partition, timestamp) = match target {
                    Target::Nowhere => continue,
                    Target::Quarantine { partition } => (&quarantine, partition, NOW),
                    // The epoch itself cannot be sent, so it becomes the next millisecond, not today.
                    Target::Destination { partition } => (
                        &destination,
                        partition.unwrap_or(ANY_PARTITION),
                        if record.timestamp == NOW { 1 } else { record.timestamp },
                    ),
                };
                let value = part_after(py, record.value.as_ref(), &verdict.value)?;
                let key = part_after(py, record.key.as_ref(), &verdict.key)?;
                let headers = record.headers_after(py, verdict.headers.as_deref())?;
                // By position, which is much faster than by keyword. The two Nones are the callbacks.
                while let Err(error) =
                    produce.call1((topic, &value, &key, partition, py.None(), py.None(), timestamp, &headers))
                {
                    if !error.is_instance_of::<PyBufferError>(py) {
                        return Err(error);
                    }
                    wait.call0()?;
                }
            }
        }
        Ok(())
    }

    /// The counts and the events since the last call, as a JSON array of two lists.
    fn drain<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &serde_json::to_vec(&self.ledger.drain()).map_err(invalid)?))
    }
}
