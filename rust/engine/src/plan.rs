//! The policies of one topic, and the order in which a record passes through them.

use std::sync::Arc;

use bumpalo::Bump;

use crate::document::framing::{self, SchemaId};
use crate::document::{Document, Edit, Replacement, Schemas, Unfit};
use crate::engine::Policy;
use crate::marks;
use crate::mask::{self, Mask, MaskResult};
use crate::parts::{Encoding, Needs, Parts, Spares, undecodable};
use crate::record::{Part, Record};
use crate::rule::Subject;
use crate::spec::{LocalSchemas, OutletSpec, PlanSpec};
use crate::verdict::{Change, Counted, Outcome, Verdict, Violation};

pub struct Plan {
    /// In name order.
    pub policies: Vec<Arc<Policy>>,
    /// By part, then by precedence, then by policy name.
    pub masks: Vec<Arc<Mask>>,
    pub outlet: Option<OutletSpec>,
    /// Of values, then of keys.
    encodings: [Encoding; 2],
    keep_marks: bool,
    needs: Needs,
    slots: usize,
}

/// Memory that is reused from one record to the next.
#[derive(Default)]
pub struct Scratch {
    arena: Bump,
    spares: Spares,
    /// What each of the plan's masks did to the latest record.
    pub mask_results: Vec<MaskResult>,
}

/// Whose violations are put into words.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Explain {
    All,
    BlockedAndReported,
    Blocked,
}

impl Plan {
    pub(crate) fn new(
        policies: Vec<Arc<Policy>>,
        mut masks: Vec<Arc<Mask>>,
        spec: PlanSpec,
        [value_schema, key_schema]: LocalSchemas,
    ) -> Self {
        masks.sort_by_key(|mask| (mask.part as u8, mask.method.precedence()));
        let rules = || policies.iter().flat_map(|policy| &policy.rules);
        Self {
            needs: Needs::of(|part| {
                rules().any(|rule| rule.reads(part)) || masks.iter().any(|mask| mask.part == part)
            }),
            slots: rules().map(|rule| rule.slots()).max().unwrap_or(0),
            policies,
            masks,
            outlet: spec.outlet,
            encodings: [
                Encoding { format: spec.format, local_schema: value_schema },
                Encoding { format: spec.key_format, local_schema: key_schema },
            ],
            keep_marks: spec.keep_marks,
        }
    }

    /// The schema ids of a record's value and key, each with whether `evaluate` needs that schema.
    #[inline]
    pub fn schema_ids(&self, record: &Record<'_>) -> [Option<(Part, SchemaId, bool)>; 2] {
        let [value, key] = &self.encodings;
        [(value, Part::Value, self.needs.value), (key, Part::Key, self.needs.key)]
            .map(|(encoding, part, needed)| Some((part, encoding.schema_id(record, part)?, needed)))
    }

    pub fn evaluate(
        &self,
        record: &Record<'_>,
        schemas: &Schemas,
        explain: Explain,
        scratch: &mut Scratch,
    ) -> Verdict {
        let Scratch { arena, spares, mask_results } = scratch;
        arena.reset();
        let parts = Parts::decode(record, self.needs, &self.encodings, schemas, arena, spares);
        let mut verdict = Verdict::default();
        if record.value.is_some() {
            self.check(record, &parts, explain, arena, &mut verdict);
        }
        self.mask(record, &parts, arena, mask_results, &mut verdict);
        if record.headers_unreadable {
            verdict.block("the headers cannot be read: a name is not UTF-8".into());
        }
        if !verdict.violations.is_empty() || record.headers.iter().any(|header| header.name == marks::HEADER)
        {
            self.mark(record, &mut verdict);
        }
        parts.recycle(spares);
        verdict
    }

    fn check<'a>(
        &'a self,
        record: &Record<'a>,
        parts: &'a Parts<'a>,
        explain: Explain,
        arena: &'a Bump,
        verdict: &mut Verdict,
    ) {
        let mut subject = Subject::new(record, parts, self.slots, arena);
        verdict.counted = Counted::ByAll;
        for (position, policy) in self.policies.iter().enumerate() {
            let mut violation = Violation { policy: position, rules: Vec::new(), reasons: Vec::new() };
            for (position, rule) in policy.rules.iter().enumerate() {
                let Err(failure) = rule.check(&mut subject) else { continue };
                violation.rules.push(position);
                if policy.block
                    || explain == Explain::All
                    || (policy.report && explain == Explain::BlockedAndReported)
                {
                    violation.reasons.push(format!(
                        "policy \"{}\", rule \"{}\": {}",
                        policy.name,
                        rule.name,
                        rule.explain(failure, parts)
                    ));
                }
            }
            if violation.rules.is_empty() {
                continue;
            }
            if policy.block {
                (verdict.outcome, verdict.counted, verdict.violations) =
                    (Outcome::Block, Counted::ByBlocker(position), vec![violation]);
                return;
            }
            verdict.violations.push(violation);
        }
    }

    /// Blocked records are masked too, so that the quarantine shows no more than the destination would.
    fn mask<'a>(
        &'a self,
        record: &Record<'a>,
        parts: &'a Parts<'a>,
        arena: &'a Bump,
        results: &mut Vec<MaskResult>,
        verdict: &mut Verdict,
    ) {
        results.clear();
        results.resize(self.masks.len(), MaskResult::Skipped);
        let mut later_results = results.as_mut_slice();
        for masks in self.masks.chunk_by(|one, next| one.part == next.part) {
            let Some((results, first)) = later_results.split_off_mut(..masks.len()).zip(masks.first()) else {
                continue;
            };
            let part = first.part;
            if part == Part::Value && record.value.is_none() {
                continue;
            }
            let masked = match parts.get(part) {
                Ok(document) => apply(masks, document, record, arena, results, verdict),
                Err(cause) => {
                    results.fill(MaskResult::Failed);
                    Err(first.reason(undecodable(part, cause)))
                }
            };
            if let Err(reason) = masked {
                verdict.block(reason);
                match part {
                    Part::Value => verdict.value = Change::Null,
                    Part::Key => verdict.key = Change::Null,
                    Part::Headers => verdict.headers = Some(Vec::new()),
                }
            }
        }
    }

    fn mark(&self, record: &Record<'_>, verdict: &mut Verdict) {
        let mut marks = marks::Marks::new();
        if verdict.outcome == Outcome::Forward {
            if self.keep_marks {
                marks = marks::incoming(record);
            }
            let marked = self.violated(&verdict.violations).filter(|(policy, _)| policy.mark);
            marks.extend(
                marked.map(|(policy, rules)| {
                    (policy.name.clone(), rules.into_iter().map(String::from).collect())
                }),
            );
        }
        marks::replace(verdict, record, &marks);
    }

    /// Each violated policy, with the names of the rules that failed.
    pub fn violated<'a>(
        &'a self,
        violations: &'a [Violation],
    ) -> impl Iterator<Item = (&'a Policy, Vec<&'a str>)> {
        violations.iter().filter_map(|violation| {
            let policy = self.policies.get(violation.policy)?;
            let rules = violation.rules.iter().filter_map(|position| policy.rules.get(*position));
            Some((&**policy, rules.map(|rule| rule.name.as_str()).collect()))
        })
    }
}

fn apply<'a>(
    masks: &'a [Arc<Mask>],
    document: &'a Document<'a>,
    record: &Record<'_>,
    arena: &'a Bump,
    results: &mut [MaskResult],
    verdict: &mut Verdict,
) -> Result<(), String> {
    let edits = mask::edits(masks, document, arena, results);
    if let Some((mask, _)) = masks.iter().zip(&*results).find(|(_, result)| **result == MaskResult::Failed) {
        return Err(mask.reason(mask.absence(document)));
    }
    let Some(first) = masks.first().filter(|_| !edits.is_empty()) else { return Ok(()) };
    let change = match first.part {
        Part::Value => &mut verdict.value,
        Part::Key => &mut verdict.key,
        Part::Headers => {
            mask_headers(&edits, record, verdict);
            return Ok(());
        }
    };
    let rewritten = document.rewrite(&edits).map_err(|unfit| match unfit {
        Unfit::Field { mask, field } => {
            results.iter_mut().skip(mask).take(1).for_each(|result| *result = MaskResult::Failed);
            let mask = masks.get(mask).unwrap_or(first);
            mask.reason(format_args!("{field} cannot hold the result of {}", mask.method_name))
        }
        Unfit::Rejected(why) => {
            results
                .iter_mut()
                .filter(|result| **result == MaskResult::Masked)
                .for_each(|result| *result = MaskResult::Failed);
            format!("the schema of the {} cannot hold the result of its masks: {why}", first.part)
        }
    })?;
    *change = rewritten.map_or(Change::Null, Change::To);
    Ok(())
}

fn mask_headers(edits: &[Edit<'_>], record: &Record<'_>, verdict: &mut Verdict) {
    let mut edits = edits.iter().peekable();
    let mut positions = 0..;
    verdict.headers_mut(record).retain_mut(|header| {
        let position = positions.next();
        let Some(edit) = edits.next_if(|edit| Some(edit.field.node().detail) == position) else {
            return true;
        };
        // A mask on every header must leave the record readable.
        if framing::HEADERS.contains(&header.name.as_str()) {
            return true;
        }
        header.value = (!matches!(edit.replacement, Replacement::Null)).then(|| edit.bare_bytes());
        !matches!(edit.replacement, Replacement::Remove)
    });
}
