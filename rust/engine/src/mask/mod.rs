//! Masks: which field gets which replacement.

mod envelope;
mod methods;
mod path;
mod place;
mod trail;
mod walk;

use std::sync::Arc;

use bumpalo::Bump;
use serde_json::Value;

pub(crate) use envelope::is_unavailable;
pub use methods::{Leaves, METHODS, Row};
pub use path::{Path, Step};
pub(crate) use walk::{Effect, Hit, Walked, can_replay, edits, look};

use crate::diagnostic::Diagnostic;
use crate::document::{Document, Replacement, normal_tag};
use crate::parts::Parts;
use crate::record::{Part, Record};
use crate::rule::Condition;
use crate::spec::{MaskSpec, MaskingSpec, Otherwise};
use crate::vault::Keyring;
use methods::Method;

pub struct Mask {
    pub policy: String,
    /// As the policy writes it, for reasons and counts.
    pub label: String,
    pub method_name: &'static str,
    pub row: &'static Row,
    pub part: Part,
    pub selector: Selector,
    /// Its paths start at a change event's row.
    pub from_row: bool,
    method: Box<dyn Method>,
    precedence: usize,
    /// Some of a field's own text may be left.
    reveals: bool,
    required: bool,
    when: Option<Condition>,
    is_direct: bool,
}

pub enum Selector {
    Path(Path),
    /// Every field that the record's schema tags so.
    Tag(String),
    /// Every leaf that no mask meets and none of these paths keeps. If it `blocks`, such a leaf blocks the record too.
    Unlisted {
        keep: Vec<Path>,
        blocks: bool,
    },
}

/// What a mask did to one record. Of several masks that are counted as one, the greatest stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MaskResult {
    /// The record is dropped, or it is a tombstone and the mask is for values.
    Skipped,
    Unmatched,
    Masked,
    Failed,
}

/// What masks need besides the part that they change.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    pub record: &'a Record<'a>,
    pub parts: &'a Parts<'a>,
    pub keyring: Option<&'a Keyring>,
    /// The masks that an earlier route has applied.
    pub passed: &'a [Arc<Mask>],
    pub arena: &'a Bump,
}

/// Why a mask does not load.
#[derive(Debug)]
pub struct Fault {
    /// The names and positions that lead to the faulty value, from the policy's spec.
    pub location: Vec<Value>,
    pub diagnostic: Diagnostic,
}

impl Fault {
    /// The location of a missing hash key.
    pub const KEY: &str = "key";

    fn at(field: &'static str, diagnostic: Diagnostic) -> Self {
        Self { location: vec![field.into()], diagnostic }
    }

    fn within(mut self, list: &str, position: usize) -> Self {
        self.location.splice(..0, [list.into(), position.into()]);
        self
    }
}

/// A policy's masks in its own order, and last the one that stands for `keep`.
pub fn compile(spec: MaskingSpec) -> Result<Vec<Mask>, Vec<Fault>> {
    let (from_row, mut faults) = (spec.envelope.is_some(), Vec::new());
    let mut masks = Vec::new();
    for (position, mask) in spec.masks.iter().enumerate() {
        match Mask::compile(&spec.name, mask, from_row) {
            Ok(mask) => masks.push(mask),
            Err(fault) => faults.push(fault.within("masks", position)),
        }
    }
    if let Some(written) = &spec.keep {
        let mut keep = Vec::new();
        for (position, path) in written.iter().enumerate() {
            match Path::parse(path) {
                Ok(path) => keep.push(path),
                Err(diagnostic) => {
                    faults.push(Fault { location: Vec::new(), diagnostic }.within("keep", position))
                }
            }
        }
        // What is blocked is redacted too, for the quarantine.
        let (method_name, with) = match spec.otherwise {
            Otherwise::Redact => ("redact", "redact"),
            Otherwise::Nullify => ("nullify", "nullify"),
            Otherwise::Remove => ("remove", "remove"),
            Otherwise::Block => ("block", "redact"),
        };
        let whole = MaskSpec { path: Some("$".into()), with: with.into(), ..MaskSpec::default() };
        let selector = Selector::Unlisted { keep, blocks: spec.otherwise == Otherwise::Block };
        match Mask::compile(&spec.name, &whole, from_row) {
            Ok(mask) => {
                masks.push(Mask { label: "keep".into(), method_name, selector, is_direct: false, ..mask })
            }
            Err(fault) => faults.push(fault),
        }
    }
    if faults.is_empty() { Ok(masks) } else { Err(faults) }
}

impl Mask {
    fn compile(policy: &str, spec: &MaskSpec, has_envelope: bool) -> Result<Self, Fault> {
        let (label, selector) = match (&spec.path, &spec.tag) {
            (Some(path), None) => (
                path.clone(),
                Selector::Path(Path::parse_for(path, spec.part).map_err(|it| Fault::at("path", it))?),
            ),
            (None, Some(tag)) => (format!("tag:{tag}"), Selector::Tag(normal_tag(tag))),
            _ => return Err(Fault::of("tag", "give path or tag")),
        };
        let known = METHODS.iter().enumerate().find(|(_, row)| row.name == spec.with);
        let (precedence, row) = known.ok_or_else(|| Fault::of("with", &spec.with))?;
        if let Some(unknown) =
            spec.options.keys().find(|name| !METHODS.iter().any(|row| row.options.contains(&&***name)))
        {
            return Err(Fault::of("options", format!("unknown field `{unknown}`")));
        }
        let method = (row.build)(spec, has_envelope)?;
        let when = spec.when.as_ref().map(|when| Condition::compile(when, has_envelope));
        let mask = Self {
            is_direct: false,
            policy: policy.into(),
            label,
            method_name: row.name,
            row,
            part: spec.part,
            selector,
            from_row: has_envelope && spec.part == Part::Value,
            reveals: row.leaves == Leaves::Part || method.keeps_some(),
            method,
            precedence,
            required: spec.required,
            when: when.transpose().map_err(|diagnostic| Fault::at("when", diagnostic))?,
        };
        Ok(Self { is_direct: mask.can_go_direct(), ..mask })
    }

    /// The order in which masks apply.
    pub fn rank(&self) -> (Part, usize, &str) {
        (self.part, self.precedence, &self.policy)
    }

    pub fn reads(&self, part: Part) -> bool {
        self.part == part
            || self.method.reads(part)
            || self.when.as_ref().is_some_and(|when| when.reads(part))
    }

    /// A result to hold against a schema. `None` if it always has the field's own type.
    pub fn typical(&self) -> Option<Replacement<'_>> {
        self.method.typical()
    }

    /// Whether its `when` is false.
    #[inline]
    fn is_off(&self, surroundings: Surroundings<'_>) -> bool {
        self.when.as_ref().is_some_and(|when| is_false(when, surroundings))
    }

    fn absence(&self, document: &Document<'_>) -> &'static str {
        match &self.selector {
            Selector::Tag(tag) if document.find_tagged(tag, &mut Vec::new()) => {
                "the tag is required, and no field has it"
            }
            Selector::Tag(_) => "it has no schema to say which fields have the tag",
            _ => "the path is required, and absent",
        }
    }

    pub fn reason(&self, cause: impl std::fmt::Display) -> String {
        format!("policy \"{}\", mask \"{}\" on the {}: {cause}", self.policy, self.label, self.part)
    }
}

fn is_false(when: &Condition, Surroundings { record, parts, arena, .. }: Surroundings<'_>) -> bool {
    let mut answer = None;
    if let Some(value) = parts.get(Part::Value).ok().filter(|_| when.reads_row()) {
        envelope::row(value, arena, |_, row| answer = Some(when.is_false(record, parts, Some(row), arena)));
    }
    answer.unwrap_or_else(|| when.is_false(record, parts, None, arena))
}
