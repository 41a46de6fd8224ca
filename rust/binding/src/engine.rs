//! Compiled policies.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use tidegate_engine::plan::Scratch;
use tidegate_engine::record::Part;
use tidegate_engine::schema::Resolver;
use tidegate_engine::spec::{PlanSpec, RegoSpec};
use tidegate_engine::stages::{self, GROUP, Pending};
use tidegate_engine::{engine, plan};

use crate::gather::Gathered;
use crate::record::Held;
use crate::rego::{RegoPolicy, RegoRule};
use crate::schema::Schema;
use crate::vault::{Keyring, Suppression};

pyo3::create_exception!(
    tidegate._native,
    CompileError,
    PyException,
    "Its argument lists the faults, as JSON."
);

#[pyclass(frozen, module = "tidegate._native")]
pub struct Engine(engine::Engine);

#[pyclass(frozen, module = "tidegate._native")]
pub struct Plan(Arc<plan::Plan>, Option<Py<Keyring>>);

pub fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (spec, read_schema, rego_rules=None, rego_policies=None))]
    fn new(
        py: Python<'_>,
        spec: &[u8],
        read_schema: Py<PyAny>,
        rego_rules: Option<HashMap<String, Py<RegoRule>>>,
        rego_policies: Option<Vec<Py<RegoPolicy>>>,
    ) -> PyResult<Self> {
        let policies = rego_policies.iter().flatten().map(|policy| policy.get().0.clone());
        let rego = RegoSpec {
            rules: rego_rules
                .into_iter()
                .flatten()
                .map(|(name, rule)| (name, rule.get().0.clone()))
                .collect(),
            policies: policies.map(|policy| (policy.name.clone(), policy)).collect(),
        };
        let spec = serde_json::from_slice(spec).map_err(invalid)?;
        let resolver: Resolver = Arc::new(move |uri| {
            let read = |py: Python<'_>| read_schema.call1(py, (uri,))?.extract::<String>(py);
            let text = Python::attach(|py| read(py).map_err(|error| error.value(py).to_string()))?;
            serde_json::from_str(&text).map_err(|error| error.to_string())
        });
        let compiled = py.detach(|| engine::Engine::compile(spec, rego, &resolver));
        compiled
            .map(Self)
            .map_err(|errors| serde_json::to_string(&errors).map_or_else(invalid, CompileError::new_err))
    }

    #[pyo3(signature = (spec, value_schema=None, key_schema=None, keyring=None, suppression=None))]
    fn plan(
        &self,
        spec: &[u8],
        value_schema: Option<&Schema>,
        key_schema: Option<&Schema>,
        keyring: Option<Py<Keyring>>,
        suppression: Option<&Suppression>,
    ) -> PyResult<Plan> {
        let local_schemas = [value_schema, key_schema].map(|schema| schema.map(|schema| schema.0.clone()));
        let spec = PlanSpec {
            keyring: keyring.as_ref().map(|keyring| keyring.get().keys.clone()),
            suppression: suppression.map(|suppression| suppression.0.clone()),
            ..serde_json::from_slice(spec).map_err(invalid)?
        };
        Ok(Plan(Arc::new(self.0.plan(spec, local_schemas).map_err(invalid)?), keyring))
    }
}

#[pymethods]
impl Plan {
    /// Whether its topic is another route's destination.
    #[getter]
    fn chained(&self) -> bool {
        self.0.keep_marks
    }

    /// What its rules and masks ask of the keys' or values' schema, and that schema cannot give.
    fn advise(&self, schema: &Schema, of_keys: bool) -> Vec<String> {
        let part = if of_keys { Part::Key } else { Part::Value };
        schema.0.outline().map(|outline| self.0.advise(part, outline)).unwrap_or_default()
    }

    /// What the keys' or values' schema asks of its records, and the plan does not enforce.
    fn unenforced(&self, schema: &Schema, of_keys: bool) -> Vec<String> {
        self.0.unenforced(if of_keys { Part::Key } else { Part::Value }, &schema.0)
    }
}

/// The plan of each stretch of records, with the stretch's length.
pub struct Runs(Vec<(Py<Plan>, usize)>);

impl Runs {
    /// `plans` maps a topic to its plan, or to a function. That takes a partition and an offset, and gives a plan and the
    /// offset before which it holds.
    pub fn of<H: Borrow<Held>>(records: &[H], plans: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut runs = Vec::new();
        for mut run in records.chunk_by(|one, next| one.borrow().topic == next.borrow().topic) {
            while let Some(first) = run.first().map(H::borrow) {
                let (plan, length) = match plans.get_item(&first.topic)?.cast_into::<Plan>() {
                    Ok(plan) => (plan.unbind(), run.len()),
                    Err(other) => {
                        let (plan, end): (Py<Plan>, i64) =
                            other.into_inner().call1((first.partition, first.offset))?.extract()?;
                        let alike = |held: &&Held| held.partition == first.partition && held.offset < end;
                        (plan, run.iter().map(H::borrow).take_while(alike).count().max(1))
                    }
                };
                runs.push((plan, length));
                run = run.get(length..).unwrap_or_default();
            }
        }
        Ok(Self(runs))
    }

    /// Hands `each` the records in order, ready to be judged.
    #[inline]
    pub fn for_each<'h>(
        &'h self,
        records: impl Iterator<Item = &'h Held> + Clone,
        gathered: &'h Gathered,
        scratch: &mut Scratch,
        mut each: impl FnMut(&mut Pending<'_>, &mut Scratch) -> ControlFlow<()>,
    ) {
        let (mut ahead, mut stretches) = (records.clone().skip(GROUP), self.stretches());
        let (mut left, mut current) = (0, None);
        let planned = records.map_while(|held| {
            if left == 0 {
                let (plan, length) = stretches.next()?;
                (left, current) = (length, Some((plan, gathered.of(&held.topic))));
            }
            left -= 1;
            current.map(|(plan, schemas)| (plan, schemas, held))
        });
        stages::for_each(
            planned,
            |held, headers| held.borrow(headers),
            scratch,
            |pending, scratch| {
                ahead.next().into_iter().for_each(Held::prefetch);
                each(pending, scratch)
            },
        );
    }

    /// Each lies within one topic.
    pub fn stretches(&self) -> impl Iterator<Item = (&Arc<plan::Plan>, usize)> {
        self.0.iter().map(|(plan, length)| (&plan.get().0, *length))
    }

    /// One plan for each record.
    pub fn plans(&self) -> impl Iterator<Item = &Arc<plan::Plan>> {
        self.0.iter().flat_map(|(plan, length)| std::iter::repeat_n(&plan.get().0, *length))
    }

    /// Must come between evaluating records and letting them go.
    pub fn save_new_keys(&self, py: Python<'_>) -> PyResult<()> {
        let mut keyrings = self.0.iter().filter_map(|(plan, _)| plan.get().1.as_ref());
        keyrings.try_for_each(|keyring| Keyring::save_new_keys(keyring.bind(py)))
    }
}
