//! The worker's record path. A thread evaluates one batch while Python produces the last and consumes the next.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};

use pyo3::exceptions::{PyBufferError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tidegate_engine::counts::Counts;
use tidegate_engine::outputs::{Refusal, Target};
use tidegate_engine::plan::{Explain, Scratch};
use tidegate_engine::verdict::{Outcome, Verdict};
use tidegate_engine::watch::Watch;

use crate::batch::{Batch, Records, by_partition};
use crate::engine::{Runs, invalid};
use crate::gather::Gathered;
use crate::rdkafka::{BatchProducer, Outgoing};
use crate::record::{Held, part_after, prefetch};

/// To confluent-kafka these two mean "the time is now" and "choose by the key".
const NOW: i64 = 0;
const ANY_PARTITION: i32 = -1;
const QUICK_RUN: usize = 8;
const QUICK_MICROS: u128 = 20;
/// An output that outgrows its buffer is copied, and what it leaves unused is held with it.
const OUTPUT_MARGIN: f64 = 1.1;
const STACK_BYTES: usize = 16 * 1024 * 1024;

/// It goes to the thread and back, so that Python's objects are released where the GIL is held.
struct Job {
    records: Arc<Records>,
    size: usize,
    runs: Runs,
    schemas: Arc<Gathered>,
    refusal: Option<Refusal>,
    foresees_timestamps: bool,
    /// Of the first records: all of them, unless time ran out.
    verdicts: Vec<(Target, Verdict)>,
    /// What the masks wrote.
    output: Vec<u8>,
    took: Duration,
}

/// What the engine's thread keeps from one `drain` to the next.
#[derive(Default)]
struct Progress {
    counts: Counts,
    scratch: Scratch,
    /// A batch was cut short, so the later ones must not pass it.
    out_of_time: bool,
}

#[pyclass(module = "tidegate._native")]
pub struct BatchEvaluator {
    progress: Arc<Mutex<Progress>>,
    jobs: Sender<Job>,
    done: Mutex<Receiver<Job>>,
    in_flight: usize,
    /// What the masks wrote for each byte of the latest delivered batch.
    output_share: f64,
    /// Whether to block the records whose timestamps the destination would refuse, going by this host's clock.
    #[pyo3(get, set)]
    foresees_timestamps: bool,
    /// For each partition, the first offset that was delivered with no verdict because time ran out. `drain` clears it.
    #[pyo3(get)]
    unfinished: HashMap<(String, i32), i64>,
    /// What a record of the latest delivered batch cost.
    #[pyo3(get)]
    seconds_per_record: f64,
    /// How many delivered records their destination could not take. `drain` clears it.
    #[pyo3(get)]
    refused: usize,
    /// Why the latest delivered record that was blocked was.
    #[pyo3(get)]
    block_reasons: Vec<String>,
}

fn stopped<E>(_: E) -> PyErr {
    PyRuntimeError::new_err("the engine's thread has stopped")
}

#[pymethods]
impl BatchEvaluator {
    /// `event_rate` is the most violation events a second. A batch is cut short once it has taken `seconds`.
    /// The leak `watch` looks at "nothing", a "sample" or "everything".
    #[new]
    #[pyo3(signature = (event_rate, seconds=None, watch="nothing"))]
    fn new(event_rate: u32, seconds: Option<f64>, watch: &str) -> PyResult<Self> {
        let allowed = seconds.map_or(Ok(Duration::MAX), Duration::try_from_secs_f64).map_err(invalid)?;
        let mut progress = Progress::default();
        progress.scratch.watch = Watch::new(serde_json::from_value(watch.into()).map_err(invalid)?);
        let progress = Arc::new(Mutex::new(progress));
        let ((jobs, waiting), (finished, done)) = (channel::<Job>(), channel());
        let shared = progress.clone();
        std::thread::Builder::new().name("tidegate-engine".into()).stack_size(STACK_BYTES).spawn(
            move || {
                let mut refilled = None;
                for mut job in waiting {
                    let mut progress = shared.lock().unwrap_or_else(PoisonError::into_inner);
                    if !progress.out_of_time {
                        let (now, Progress { counts, scratch, .. }) = (Instant::now(), &mut *progress);
                        let elapsed = refilled.replace(now).map(|earlier| now - earlier);
                        counts.allow_events(event_rate, elapsed);
                        scratch.watch.let_pass(elapsed.unwrap_or_default());
                        job.evaluate(counts, scratch, allowed);
                        progress.out_of_time = job.verdicts.len() < job.records.len();
                    }
                    drop(progress);
                    let _ = finished.send(job);
                }
            },
        )?;
        Ok(Self {
            progress,
            jobs,
            done: Mutex::new(done),
            in_flight: 0,
            output_share: 1.0,
            foresees_timestamps: false,
            unfinished: HashMap::new(),
            seconds_per_record: 0.0,
            refused: 0,
            block_reasons: Vec::new(),
        })
    }

    /// `refusal` is the broker's answer to these very records: its reason, whether that was their size, and
    /// whether the quarantine gave it.
    #[pyo3(signature = (batch, plans, refusal=None))]
    fn submit(
        &mut self,
        batch: &Batch,
        plans: &Bound<'_, PyAny>,
        refusal: Option<(String, bool, bool)>,
    ) -> PyResult<()> {
        let refusal =
            refusal.map(|(reason, too_large, by_quarantine)| Refusal { reason, too_large, by_quarantine });
        let runs = Runs::of(&batch.records, plans)?;
        self.jobs
            .send(Job {
                records: batch.records.clone(),
                size: batch.size,
                runs,
                schemas: batch.schemas.clone(),
                refusal,
                foresees_timestamps: self.foresees_timestamps,
                verdicts: Vec::with_capacity(batch.records.len()),
                output: Vec::with_capacity((batch.size as f64 * self.output_share * OUTPUT_MARGIN) as usize),
                took: Duration::ZERO,
            })
            .map_err(stopped)?;
        self.in_flight += 1;
        Ok(())
    }

    /// Produces the submitted batches in order, but for the latest `keep`. `wait` is called while the queue is full.
    /// If there is a `quarantine`, it gets the blocked records, each with its origin before the arguments of `produce`.
    #[pyo3(signature = (produce, wait, keep, quarantine=None))]
    fn deliver(
        &mut self,
        produce: &Bound<'_, PyAny>,
        wait: &Bound<'_, PyAny>,
        keep: usize,
        quarantine: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        while self.in_flight > keep {
            let job = self.receive(produce.py())?;
            self.note(&job);
            job.produce(produce, wait, quarantine)?;
        }
        Ok(())
    }

    /// The counts and events since the last call, as a JSON array of two lists. It discards undelivered batches.
    fn drain<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        while self.in_flight > 0 {
            self.receive(py)?;
        }
        let mut progress = self.progress.lock().map_err(stopped)?;
        (progress.out_of_time, self.refused) = (false, 0);
        self.unfinished.clear();
        let drained = progress.counts.drain();
        Ok(PyBytes::new(py, &serde_json::to_vec(&drained).map_err(invalid)?))
    }

    /// What the leak watch has seen since the last call, as JSON. Call it after `drain`.
    fn sightings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let seen = self.progress.lock().map_err(stopped)?.scratch.watch.drain();
        Ok(PyBytes::new(py, &serde_json::to_vec(&seen).map_err(invalid)?))
    }
}

impl BatchEvaluator {
    fn note(&mut self, job: &Job) {
        let judged = job.verdicts.len();
        if judged > 0 {
            self.seconds_per_record = job.took.as_secs_f64() / judged as f64;
            // A few short records that grow must not size a full batch.
            self.output_share = (job.output.len() as f64 / job.size.max(1) as f64).min(2.0);
        }
        let mut blocked = None;
        for (target, verdict) in &job.verdicts {
            if let Target::Quarantine { refused, .. } = target {
                self.refused += usize::from(*refused);
                blocked = Some(verdict);
            }
        }
        // A route that only watches has no quarantine.
        let last = job.verdicts.last().map(|(_, verdict)| verdict).filter(|it| it.outcome == Outcome::Block);
        if let Some(verdict) = last.or(blocked) {
            self.block_reasons = verdict.block_reasons().cloned().collect();
        }
        for first in by_partition(job.records.get(judged..).unwrap_or_default()).filter_map(<[Held]>::first) {
            self.unfinished.entry((first.topic.to_string(), first.partition)).or_insert(first.offset);
        }
    }

    fn receive(&mut self, py: Python<'_>) -> PyResult<Job> {
        self.in_flight -= 1;
        let done = self.done.get_mut().map_err(stopped)?;
        py.detach(move || done.recv()).map_err(stopped)
    }
}

impl Job {
    fn evaluate(&mut self, counts: &mut Counts, scratch: &mut Scratch, allowed: Duration) {
        let started = Instant::now();
        let now = UNIX_EPOCH.elapsed().ok().filter(|_| self.foresees_timestamps);
        let now = now.and_then(|now| now.as_millis().try_into().ok());
        std::mem::swap(&mut scratch.output, &mut self.output);
        let mut unclocked = 0;
        self.runs.for_each(self.records.iter(), &self.schemas, scratch, |pending, scratch| {
            let explain = if counts.takes_events() { Explain::BlockedAndReported } else { Explain::Blocked };
            let (target, verdict) = self.verdicts.push_mut((Target::Nowhere, Verdict::default()));
            pending.judge(explain, scratch, verdict);
            let (plan, record) = (pending.plan, &pending.record);
            if let Some(outputs) = &plan.outputs {
                let new_ids = self.schemas.new_ids.get(record.topic);
                let renumbering = new_ids.map(|new_ids| new_ids.look_up(plan, record, verdict));
                *target = outputs.dispatch(record, self.refusal.as_ref(), now, &scratch.output, verdict);
                if let (Some(renumbering), Target::Destination { .. }) = (renumbering, target) {
                    renumbering.apply(record, &mut scratch.output, verdict);
                }
            }
            counts.add(plan, record, verdict, &scratch.mask_results);
            unclocked += 1;
            // The clock costs a fiftieth of a quick record, so a run of those shares one look.
            if unclocked >= QUICK_RUN
                || self.verdicts.len() < QUICK_RUN
                || self.took.as_micros() > QUICK_MICROS * self.verdicts.len() as u128
            {
                (self.took, unclocked) = (started.elapsed(), 0);
            }
            if self.took > allowed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        self.took = started.elapsed();
        std::mem::swap(&mut scratch.output, &mut self.output);
        scratch.shrink();
    }

    fn outgoing(&self) -> impl Iterator<Item = Outgoing<'_>> + Send {
        let planned = self.runs.plans().zip(self.records.iter()).zip(&self.verdicts);
        let mut ahead = self.records.iter().skip(8);
        planned.filter_map(move |((plan, record), (target, verdict))| {
            // librdkafka copies the key, which this thread has not yet read.
            prefetch(ahead.next().and_then(|later| later.key.as_deref()).unwrap_or_default());
            let outputs = plan.outputs.as_ref()?;
            let (topic, partition, timestamp) = match *target {
                Target::Nowhere => return None,
                Target::Quarantine { partition, .. } => (&outputs.quarantine, partition, NOW),
                Target::Destination { partition } => {
                    // The epoch itself cannot be sent, so it becomes the next millisecond, not today.
                    let timestamp = if record.timestamp == NOW { 1 } else { record.timestamp };
                    (&outputs.destination, partition.unwrap_or(ANY_PARTITION), timestamp)
                }
            };
            Some(Outgoing { topic, partition, timestamp, record, verdict })
        })
    }

    fn produce(
        mut self,
        produce: &Bound<'_, PyAny>,
        wait: &Bound<'_, PyAny>,
        quarantine: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let py = produce.py();
        self.runs.save_new_keys(py)?;
        let output = std::mem::take(&mut self.output);
        let parts = |Outgoing { record, verdict, .. }: &Outgoing<'_>, output: &[u8]| {
            PyResult::Ok((
                part_after(py, record.value.as_ref(), &verdict.value, output)?,
                part_after(py, record.key.as_ref(), &verdict.key, output)?,
                record.headers_after(py, verdict.headers.as_deref())?,
            ))
        };
        let apart = quarantine.is_some();
        let is_apart = move |each: &Outgoing<'_>| apart && each.verdict.outcome == Outcome::Block;
        if let Some(quarantine) = quarantine {
            for each in self.outgoing().filter(is_apart) {
                let (value, key, headers) = parts(&each, &output)?;
                let origin = (&each.record.topic, each.record.partition, each.record.offset);
                quarantine.call1((
                    origin,
                    each.topic,
                    value,
                    key,
                    each.partition,
                    each.timestamp,
                    headers,
                ))?;
            }
        }
        let outgoing = self.outgoing().filter(move |each| !is_apart(each));
        if let Ok(producer) = produce.cast::<BatchProducer>() {
            return producer.get().send(outgoing, output, wait);
        }
        for each in outgoing {
            let (value, key, headers) = parts(&each, &output)?;
            let Outgoing { topic, partition, timestamp, .. } = each;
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
        Ok(())
    }
}
