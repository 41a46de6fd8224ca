//! A registry's `ruleSet`, sorted into the conditions that are enforced and the rules that are not.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::Contract;
use super::condition::Condition;
use crate::limits::MAX_SCHEMA_RULES;

/// Confluent's own limit, which other registries lack.
const MAX_NAME_CHARACTERS: usize = 64;

/// What is absent has the default that the registry would give it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SchemaRule {
    name: Option<String>,
    pub doc: Option<String>,
    kind: Option<String>,
    mode: Option<String>,
    #[serde(rename = "type")]
    executor: Option<String>,
    pub tags: Option<Vec<String>>,
    params: Option<HashMap<String, Value>>,
    expr: Option<String>,
    on_success: Option<String>,
    on_failure: Option<String>,
    disabled: Option<bool>,
}

pub fn read(rule_set: &Value, constants: &[(String, i32)]) -> Result<Contract, String> {
    let unreadable = |cause: &dyn std::fmt::Display| format!("the schema's ruleSet cannot be read: {cause}");
    let mut contract = Contract::default();
    if rule_set.is_null() {
        return Ok(contract);
    }
    let is_off = rule_set.get("enableAt").is_some_and(|place| place == "NONE");
    for (list, rules) in rule_set.as_object().ok_or_else(|| unreadable(&"it is no object"))? {
        let Some(phase) = list.strip_suffix("Rules") else { continue };
        let rules = Option::<Vec<SchemaRule>>::deserialize(rules).map_err(|error| unreadable(&error))?;
        for rule in rules.unwrap_or_default() {
            if contract.conditions.len() + contract.unenforced.len() == MAX_SCHEMA_RULES {
                return Err(unreadable(&format_args!("it has more than {MAX_SCHEMA_RULES} rules")));
            }
            let cause = match phase {
                _ if is_off => Some("its ruleSet has enableAt NONE".into()),
                "domain" => rule.obstacle(!contract.conditions.is_empty()),
                _ => Some(format!("it is among the {}, with the type {}", plain(list), rule.executor())),
            };
            match cause {
                Some(cause) => contract
                    .unenforced
                    .push(format!("the schema's rule \"{}\" is not enforced: {cause}", rule.name())),
                None => contract.conditions.push(Condition::compile(&rule, constants)),
            }
        }
    }
    Ok(contract)
}

/// A word of the schema's, fit for a log or a label.
fn plain(word: &str) -> String {
    word.chars().filter(|character| !character.is_control()).take(MAX_NAME_CHARACTERS).collect()
}

/// Of `ERROR,NONE`, the first is the action of a writer.
fn on_write(action: Option<&str>) -> Option<&str> {
    action?.split(',').next().filter(|action| !action.is_empty())
}

impl SchemaRule {
    pub fn name(&self) -> String {
        plain(self.name.as_deref().unwrap_or("unnamed"))
    }

    pub fn executor(&self) -> String {
        plain(&self.executor.as_deref().unwrap_or("(none)").to_uppercase())
    }

    pub fn rejects_on_failure(&self) -> bool {
        on_write(self.on_failure.as_deref()) != Some("NONE")
    }

    pub fn rejects_on_success(&self) -> bool {
        matches!(on_write(self.on_success.as_deref()), Some("ERROR" | "DLQ"))
    }

    /// Its guard, if it has one, and its expression.
    pub fn expressions(&self) -> (Option<&str>, &str) {
        let whole = self.expr.as_deref().unwrap_or("");
        let setting =
            self.params.as_ref().and_then(|params| params.get("cel.ignore.guard.separator")?.as_str());
        match whole.split_once(';').filter(|_| !setting.is_some_and(|it| it.eq_ignore_ascii_case("true"))) {
            Some((guard, expression)) => (Some(guard).filter(|guard| !guard.trim().is_empty()), expression),
            None => (None, whole),
        }
    }

    /// Why a domain rule is not enforced.
    fn obstacle(&self, follows_a_condition: bool) -> Option<String> {
        let (executor, mode) = (self.executor(), plain(self.mode.as_deref().unwrap_or("WRITEREAD")));
        let is_for_writers = matches!(&*mode, "WRITE" | "WRITEREAD");
        Some(match self.kind.as_deref().unwrap_or("TRANSFORM") {
            _ if self.disabled == Some(true) => "it is disabled".into(),
            "TRANSFORM" if follows_a_condition && is_for_writers => format!(
                "it is a TRANSFORM of the type {executor}, and the conditions before it see what it has changed"
            ),
            kind if kind != "CONDITION" => format!("it is a {} of the type {executor}", plain(kind)),
            _ if !matches!(&*executor, "CEL" | "CEL_FIELD") => format!("it has the type {executor}"),
            _ if !is_for_writers => format!("it has the mode {mode}"),
            _ if !self.rejects_on_failure() && !self.rejects_on_success() => "its onFailure is NONE".into(),
            _ => return None,
        })
    }
}
