//! Policies compiled once, from which a plan is drawn for each topic.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;

use crate::diagnostic::Diagnostic;
use crate::mask::{self, Mask};
use crate::plan::Plan;
use crate::rego::RegoPolicy;
use crate::rule::Rule;
use crate::schema::Resolver;
use crate::spec::{EngineSpec, LocalSchemas, PlanSpec, RegoSpec};

pub struct Policy {
    pub name: String,
    pub rules: Vec<Arc<Rule>>,
    pub report: bool,
    pub mark: bool,
    pub block: bool,
}

pub struct Engine {
    policies: BTreeMap<String, Arc<Policy>>,
    masking: BTreeMap<String, Vec<Arc<Mask>>>,
    rego: BTreeMap<String, Arc<RegoPolicy>>,
}

#[derive(Debug, Serialize)]
pub struct LoadError {
    pub origin: Origin,
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Origin {
    Rule {
        name: String,
    },
    /// A policy's entry in its list of rules.
    Policy {
        name: String,
        position: usize,
    },
    Mask {
        name: String,
        location: Vec<serde_json::Value>,
    },
}

impl Engine {
    pub fn compile(spec: EngineSpec, rego: RegoSpec, resolver: &Resolver) -> Result<Self, Vec<LoadError>> {
        let mut errors = Vec::new();
        let mut rules = HashMap::new();
        for rule in spec.rules {
            let name = rule.name.clone();
            let compiled = Rule::compile(rule, rego.rules.get(&name), resolver).map_err(|diagnostic| {
                errors.push(LoadError { origin: Origin::Rule { name: name.clone() }, diagnostic })
            });
            rules.insert(name, compiled.ok().map(Arc::new));
        }
        let mut policies = BTreeMap::new();
        for policy in spec.policies {
            let mut attached = Vec::new();
            for (position, rule) in policy.rules.iter().enumerate() {
                match rules.get(rule) {
                    Some(compiled) => attached.extend(compiled.clone()),
                    None => errors.push(LoadError {
                        origin: Origin::Policy { name: policy.name.clone(), position },
                        diagnostic: Diagnostic::new(format!("there is no rule \"{rule}\""))
                            .suggest(rule, rules.keys().map(String::as_str)),
                    }),
                }
            }
            let compiled = Policy {
                name: policy.name.clone(),
                rules: attached,
                report: policy.report,
                mark: policy.mark,
                block: policy.block,
            };
            policies.insert(policy.name, Arc::new(compiled));
        }
        let mut masking = BTreeMap::new();
        for policy in spec.masking {
            let name = policy.name.clone();
            match mask::compile(policy) {
                Ok(masks) => _ = masking.insert(name, masks.into_iter().map(Arc::new).collect()),
                Err(faults) => {
                    errors.extend(faults.into_iter().map(|mask::Fault { location, diagnostic }| LoadError {
                        origin: Origin::Mask { name: name.clone(), location },
                        diagnostic,
                    }))
                }
            }
        }
        if errors.is_empty() { Ok(Self { policies, masking, rego: rego.policies }) } else { Err(errors) }
    }

    /// Fails on a name that it does not know, because leaving a policy out would fail open.
    pub fn plan(&self, spec: PlanSpec, local_schemas: LocalSchemas) -> Result<Plan, String> {
        fn pick<T: Clone>(known: &BTreeMap<String, T>, names: &[String]) -> Result<Vec<T>, String> {
            let mut names: Vec<&String> = names.iter().collect();
            names.sort();
            names
                .into_iter()
                .map(|name| known.get(name).cloned().ok_or_else(|| format!("there is no policy \"{name}\"")))
                .collect()
        }
        let (mut masks, mut passed) = (Vec::new(), pick(&self.masking, &spec.upstream)?.concat());
        for (position, mask) in
            pick(&self.masking, &spec.masking)?.into_iter().flat_map(|own| own.into_iter().enumerate())
        {
            let is_skipped = spec.skipped_masks.contains(&(mask.policy.clone(), position));
            (if is_skipped { &mut passed } else { &mut masks }).push(mask);
        }
        Ok(Plan::new(
            pick(&self.policies, &spec.policies)?,
            masks,
            passed,
            pick(&self.rego, &spec.rego)?,
            spec,
            local_schemas,
        ))
    }
}
