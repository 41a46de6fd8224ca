//! Rego as the engine sees it. The evaluators live in their own crate, behind `Entrypoint`.

mod decision;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde::Deserialize;

pub use decision::Decision;

use crate::document::Document;
use crate::mask::{Leaves, Mask};
use crate::parts::{Parts, undecodable};
use crate::record::{Part, Record};

const KEPT_DECISIONS: usize = 1024;
const KEPT_DECISION_BYTES: usize = 4096;

/// A rule of a bundle, ready to be asked.
pub trait Entrypoint: Send + Sync {
    /// False only where it is certain that this member of the input is never read.
    fn may_read(&self, member: &str) -> bool;
    /// An error never holds the input's contents.
    fn ask(&self, input: Input<'_>) -> Result<Answer, String>;
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Document(&'a Document<'a>),
    Text(&'a str),
    Object(&'a [(&'a str, Input<'a>)]),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Undefined,
    Bool(bool),
    Json(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InputShape {
    Value,
    Record,
}

/// An entrypoint, and what it is shown of each record.
pub struct Question {
    pub name: String,
    entrypoint: Box<dyn Entrypoint>,
    shape: InputShape,
    /// In the order of `PARTS`.
    parts_read: [bool; 3],
}

const PARTS: [(Part, &str); 3] = [(Part::Value, "value"), (Part::Key, "key"), (Part::Headers, "headers")];

impl Question {
    pub fn new(name: &str, entrypoint: Box<dyn Entrypoint>, shape: InputShape) -> Self {
        let parts_read = PARTS.map(|(part, member)| match shape {
            InputShape::Value => part == Part::Value,
            InputShape::Record => entrypoint.may_read(member),
        });
        Self { name: name.into(), entrypoint, shape, parts_read }
    }

    pub fn reads(&self, part: Part) -> bool {
        PARTS.iter().zip(self.parts_read).any(|((known, _), read)| read && *known == part)
    }

    pub(crate) fn ask(&self, topic: &str, parts: &Parts<'_>) -> Result<Answer, String> {
        let input = |part| parts.get(part).map(Input::Document).map_err(|cause| undecodable(part, cause));
        if self.shape == InputShape::Value {
            return self.entrypoint.ask(input(Part::Value)?);
        }
        let mut members = Vec::with_capacity(4);
        members.push(("topic", Input::Text(topic)));
        for (part, member) in PARTS.into_iter().filter(|(part, _)| self.reads(*part)) {
            members.push((member, input(part)?));
        }
        self.entrypoint.ask(Input::Object(&members))
    }

    /// `None` where the rule is undefined.
    pub(crate) fn test(&self, topic: &str, parts: &Parts<'_>) -> Result<Option<bool>, String> {
        match self.ask(topic, parts)? {
            Answer::Undefined => Ok(None),
            Answer::Bool(holds) => Ok(Some(holds)),
            Answer::Json(_) => Err("the result is neither a boolean nor undefined".into()),
        }
    }
}

pub struct RegoPolicy {
    pub name: String,
    pub(crate) filter: Option<Question>,
    pub(crate) decision: Option<Question>,
    pub(crate) masks: Vec<Arc<Mask>>,
    hash_key: Option<Vec<u8>>,
    /// Most policies have a handful of answers, so each is compiled once.
    decided: Mutex<HashMap<String, Arc<Decision>>>,
}

impl RegoPolicy {
    /// Asks `masking` now. An error is about its answer.
    pub fn new(
        name: &str,
        filter: Option<Question>,
        masking: Option<&dyn Entrypoint>,
        decision: Option<Question>,
        hash_key: Option<Vec<u8>>,
    ) -> Result<Self, String> {
        let masks = match masking.map(|masking| masking.ask(Input::Object(&[]))).transpose()? {
            None => Vec::new(),
            Some(Answer::Json(json)) => decision::fixed_masks(name, &json, hash_key.as_deref())?,
            Some(Answer::Undefined) => return Err("it is undefined with the input {}".into()),
            Some(Answer::Bool(_)) => return Err(decision::NOT_MASKS.into()),
        };
        Ok(Self { name: name.into(), filter, decision, masks, hash_key, decided: Mutex::default() })
    }

    pub fn reads(&self, part: Part) -> bool {
        (part == Part::Value && self.decision.is_some())
            || self.filter.iter().chain(&self.decision).any(|question| question.reads(part))
    }

    /// Whether its masks can hash.
    pub fn may_hash(&self) -> bool {
        self.hash_key.is_some()
            && (self.decision.is_some() || self.masks.iter().any(|mask| mask.row.leaves == Leaves::Pseudonym))
    }

    /// Whether to drop the record. If not, the masks that were decided for it go into `masks`.
    pub(crate) fn drops(
        &self,
        record: &Record<'_>,
        parts: &Parts<'_>,
        masks: &mut Vec<Arc<Mask>>,
    ) -> Result<bool, String> {
        let blame = |question: &Question, cause| {
            format!("policy \"{}\", entrypoint \"{}\": {cause}", self.name, question.name)
        };
        if let Some(filter) = &self.filter
            && filter.test(record.topic, parts).map_err(|cause| blame(filter, cause))? == Some(true)
        {
            return Ok(true);
        }
        let Some(question) = &self.decision else { return Ok(false) };
        let decision = question.ask(record.topic, parts).and_then(|answer| self.decide(answer));
        let decision = decision.map_err(|cause| blame(question, cause))?;
        masks.extend(decision.masks.iter().cloned());
        Ok(decision.drop)
    }

    fn decide(&self, answer: Answer) -> Result<Arc<Decision>, String> {
        let json = match answer {
            Answer::Json(json) => json,
            // One absent field makes a whole object undefined, and its masks with it.
            Answer::Undefined => return Err("the decision is undefined; give it a default".into()),
            Answer::Bool(_) => return Err(decision::NOT_A_DECISION.into()),
        };
        let mut decided = self.decided.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = decided.get(&json) {
            return Ok(known.clone());
        }
        let decision = Arc::new(Decision::parse(&self.name, &json, self.hash_key.as_deref())?);
        if decided.len() == KEPT_DECISIONS {
            decided.clear();
        }
        if json.len() <= KEPT_DECISION_BYTES {
            decided.insert(json, decision.clone());
        }
        Ok(decision)
    }
}
