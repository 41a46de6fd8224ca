//! Verdicts for the library.

use std::cell::Cell;
use std::mem::take;
use std::ops::ControlFlow;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyType};
use tidegate_engine::plan::{Explain, Plan, Scratch};
use tidegate_engine::verdict::{self, Outcome, Violation};

use crate::batch::Batch;
use crate::engine::Runs;
use crate::gather::gather;
use crate::record::{Held, Record, part_after};

thread_local! {
    /// Kept from call to call, for the shapes that it has learnt.
    static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// What becomes of one record. Its key, value and headers are what is forwarded or quarantined.
#[pyclass(frozen, freelist = 2048, module = "tidegate")]
pub struct Verdict {
    outcome: Outcome,
    #[pyo3(get)]
    key: Py<PyAny>,
    #[pyo3(get)]
    value: Py<PyAny>,
    headers: Option<Py<PyList>>,
    /// Most verdicts are never asked why, so their dict and list are made on demand.
    findings: Option<Box<Findings>>,
}

struct Findings {
    plan: Arc<Plan>,
    violations: Vec<Violation>,
    obstacles: Vec<String>,
}

impl Verdict {
    #[inline]
    fn new(
        py: Python<'_>,
        plan: &Arc<Plan>,
        record: &Held,
        verdict: &mut verdict::Verdict,
        output: &[u8],
    ) -> PyResult<Self> {
        let verdict::Verdict { outcome, key, value, headers, violations, obstacles, .. } = verdict;
        Ok(Self {
            outcome: *outcome,
            key: part_after(py, record.key.as_ref(), key, output)?.unbind(),
            value: part_after(py, record.value.as_ref(), value, output)?.unbind(),
            headers: record.headers_after(py, headers.as_deref())?.map(Bound::unbind),
            findings: (!violations.is_empty() || !obstacles.is_empty()).then(|| {
                Box::new(Findings {
                    plan: plan.clone(),
                    violations: take(violations),
                    obstacles: take(obstacles),
                })
            }),
        })
    }

    fn outcome_name(&self) -> &'static str {
        match self.outcome {
            Outcome::Forward => "FORWARD",
            Outcome::Block => "BLOCK",
            Outcome::Drop => "DROP",
        }
    }
}

#[pymethods]
impl Verdict {
    #[getter]
    fn outcome<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        static MEMBERS: [PyOnceLock<Py<PyAny>>; 3] = [const { PyOnceLock::new() }; 3];
        static OUTCOME: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let [forward, block, drop] = &MEMBERS;
        let member = match self.outcome {
            Outcome::Forward => forward,
            Outcome::Block => block,
            Outcome::Drop => drop,
        };
        let load = || {
            OUTCOME.import(py, "tidegate.outcome", "Outcome")?.getattr(self.outcome_name()).map(Bound::unbind)
        };
        Ok(member.get_or_try_init(py, load)?.bind(py))
    }

    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> Bound<'py, PyList> {
        self.headers.as_ref().map_or_else(|| PyList::empty(py), |headers| headers.bind(py).clone())
    }

    #[getter]
    fn violations<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let violations = PyDict::new(py);
        for (policy, rules) in
            self.findings.iter().flat_map(|findings| findings.plan.violated(&findings.violations))
        {
            violations.set_item(&policy.name, rules)?;
        }
        Ok(violations)
    }

    #[getter]
    fn reasons(&self) -> Vec<&String> {
        let Some(findings) = &self.findings else { return Vec::new() };
        findings
            .violations
            .iter()
            .flat_map(|violation| &violation.reasons)
            .chain(&findings.obstacles)
            .collect()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<Verdict {} {}>", self.outcome_name().to_lowercase(), self.violations(py)?))
    }
}

/// `records` is a `Batch`, or any iterable of `Record`; `plans` maps a topic to its plan.
#[pyfunction]
#[pyo3(signature = (records, plans, lookup=None))]
pub fn evaluate<'py>(
    records: &Bound<'py, PyAny>,
    plans: &Bound<'py, PyAny>,
    lookup: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyList>> {
    if let Ok(batch) = records.cast::<Batch>() {
        return evaluate_held(&batch.borrow().records.iter().collect::<Vec<_>>(), plans, lookup);
    }
    let records =
        records.try_iter()?.map(|record| Ok(record?.cast_into::<Record>()?)).collect::<PyResult<Vec<_>>>()?;
    evaluate_held(&records.iter().map(|record| &record.get().0).collect::<Vec<_>>(), plans, lookup)
}

fn evaluate_held<'py>(
    records: &[&Held],
    plans: &Bound<'py, PyAny>,
    lookup: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyList>> {
    let py = plans.py();
    let runs = Runs::of(records, plans)?;
    let (schemas, _) = gather(records.iter().copied(), &runs, lookup)?;
    let mut scratch = SCRATCH.take().unwrap_or_default();
    let mut verdicts = py.detach(|| {
        let mut verdicts = Vec::with_capacity(records.len());
        runs.for_each(records.iter().copied(), &schemas, &mut scratch, |pending, scratch| {
            pending.judge(Explain::All, scratch, verdicts.push_mut(verdict::Verdict::default()));
            ControlFlow::Continue(())
        });
        verdicts
    });
    runs.save_new_keys(py)?;
    let list = PyList::empty(py);
    for ((plan, record), verdict) in runs.plans().zip(records).zip(&mut verdicts) {
        let verdict = Bound::new(py, Verdict::new(py, plan, record, verdict, &scratch.output)?)?;
        // SAFETY: the object is alive. It holds only bytes and headers, so the collector has no cycle to find in it.
        unsafe { pyo3::ffi::PyObject_GC_UnTrack(verdict.as_ptr().cast()) };
        list.append(verdict)?;
    }
    scratch.shrink();
    SCRATCH.set(Some(scratch));
    Ok(list)
}
