//! Policies compiled once, from which a plan is drawn for each topic.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;

use crate::diagnostic::Diagnostic;
use crate::mask::Mask;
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
        position: usize,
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
            let mut masks = Vec::new();
            for (position, mask) in policy.masks.into_iter().enumerate() {
                match Mask::compile(&policy.name, mask) {
                    Ok(mask) => masks.push(Arc::new(mask)),
                    Err(diagnostic) => errors.push(LoadError {
                        origin: Origin::Mask { name: policy.name.clone(), position },
                        diagnostic,
                    }),
                }
            }
            masking.insert(policy.name, masks);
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
        let masks =
            pick(&self.masking, &spec.masking)?.into_iter().flat_map(|masks| masks.into_iter().enumerate());
        let masks =
            masks.filter(|(position, mask)| !spec.skipped_masks.contains(&(mask.policy.clone(), *position)));
        Ok(Plan::new(
            pick(&self.policies, &spec.policies)?,
            masks.map(|(_, mask)| mask).collect(),
            pick(&self.rego, &spec.rego)?,
            spec,
            local_schemas,
        ))
    }
}
