//! The policies of one topic, and the order in which a record passes through them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bumpalo::Bump;

use crate::contract::Breach;
use crate::document::framing::SchemaId;
use crate::document::{Document, Schemas};
use crate::engine::Policy;
use crate::marks;
use crate::mask::{self, Mask, MaskResult, Surroundings};
use crate::masking::{self, Sinks};
use crate::parts::{Decoded, Encoding, Needs, Parts, Spares};
use crate::record::{Part, Record};
use crate::rego::RegoPolicy;
use crate::rule::{Failure, Rule, Subject};
use crate::shape::{Fit, Fitted, Shapes};
use crate::spec::{LocalSchemas, OutputTopics, PlanSpec};
use crate::vault::{Keyring, Standing, Suppression};
use crate::verdict::{Counted, Outcome, Verdict, Violation};
use crate::watch::Watch;

const KEPT_BYTES: usize = 4 * 1024 * 1024;

pub struct Plan {
    /// No other plan of this process has it.
    pub(crate) id: u64,
    /// In name order.
    pub policies: Vec<Arc<Policy>>,
    /// By part, then by precedence, then by policy name.
    pub masks: Vec<Arc<Mask>>,
    /// Those that an earlier route has applied.
    passed: Vec<Arc<Mask>>,
    /// In name order.
    pub rego: Vec<Arc<RegoPolicy>>,
    pub outputs: Option<OutputTopics>,
    keyring: Option<Arc<Keyring>>,
    suppression: Option<Arc<Suppression>>,
    /// Of values, then of keys.
    pub(crate) encodings: [Encoding; 2],
    /// The topic is another route's destination.
    pub keep_marks: bool,
    needs: Needs,
    slots: usize,
    replays_masks: bool,
}

/// Memory that is reused from one record to the next.
#[derive(Default)]
pub struct Scratch {
    arena: Bump,
    spares: Spares,
    /// What each of the plan's masks did to the latest record, then the masks of each of its `deciders`.
    pub mask_results: Vec<MaskResult>,
    pub watch: Watch,
    pub shapes: Shapes,
    /// The keys and values that masks have changed. Verdicts point into it, and the caller empties it.
    pub output: Vec<u8>,
}

impl Scratch {
    /// After a panic, which may have left anything half done.
    #[cold]
    pub(crate) fn renew(&mut self) {
        let Self { watch, output, .. } = std::mem::take(self);
        *self = Self { watch, output, ..Self::default() };
    }

    /// Gives back the memory that one large record took.
    pub fn shrink(&mut self) {
        if self.arena.allocated_bytes() > KEPT_BYTES {
            self.arena = Bump::new();
        }
        self.output.clear();
        self.output.shrink_to(KEPT_BYTES);
    }
}

/// A record's value, where it was decoded ahead of the rest.
#[derive(Default)]
pub(crate) struct Early<'a> {
    value: Option<Decoded<'a>>,
    fitted: Option<Fitted>,
}

/// What the Rego policies made of one record.
#[derive(Default)]
struct Sifted {
    dropped: bool,
    masks: Vec<Arc<Mask>>,
    /// The parts that a policy failed on.
    unchecked: Option<Needs>,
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
        passed: Vec<Arc<Mask>>,
        rego: Vec<Arc<RegoPolicy>>,
        spec: PlanSpec,
        [value_schema, key_schema]: LocalSchemas,
    ) -> Self {
        masks.extend(rego.iter().flat_map(|policy| policy.masks.iter().cloned()));
        masks.sort_by(|one, other| one.rank().cmp(&other.rank()));
        let rules = || policies.iter().flat_map(|policy| &policy.rules);
        static PLANS: AtomicU64 = AtomicU64::new(1);
        Self {
            id: PLANS.fetch_add(1, Ordering::Relaxed),
            replays_masks: mask::can_replay(masking::of_part(&masks, Part::Value), &passed),
            needs: Needs::of(|part| {
                rules().any(|rule| rule.reads(part))
                    || masks.iter().any(|mask| mask.reads(part))
                    || spec.suppression.iter().any(|suppression| suppression.reads(part))
                    || rego.iter().any(|policy| policy.reads(part))
            }),
            slots: rules().map(|rule| rule.slots()).max().unwrap_or(0),
            policies,
            masks,
            passed,
            rego,
            outputs: spec.outputs,
            keyring: spec.keyring,
            suppression: spec.suppression,
            encodings: [
                Encoding { format: spec.format, local_schema: value_schema },
                Encoding { format: spec.key_format, local_schema: key_schema },
            ],
            keep_marks: spec.keep_marks,
        }
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.policies.iter().flat_map(|policy| &policy.rules).map(|rule| &**rule)
    }

    /// The Rego policies that choose masks for each record.
    pub fn deciders(&self) -> impl Iterator<Item = &RegoPolicy> {
        self.rego.iter().map(|policy| &**policy).filter(|policy| policy.decision.is_some())
    }

    /// The schema ids of a record's value and key, each with whether `evaluate` needs that schema.
    #[inline]
    pub fn schema_ids(&self, record: &Record<'_>) -> [Option<(Part, SchemaId, bool)>; 2] {
        let [value, key] = &self.encodings;
        [
            value.schema_id(record, Part::Value).map(|id| (Part::Value, id, self.needs.value)),
            key.schema_id(record, Part::Key).map(|id| (Part::Key, id, self.needs.key)),
        ]
    }

    #[inline(never)]
    pub(crate) fn decode<'a>(
        &'a self,
        record: &Record<'a>,
        schemas: &'a Schemas,
        arena: &'a Bump,
        Scratch { shapes, spares, .. }: &mut Scratch,
        early: &mut Early<'a>,
    ) {
        if self.needs.value
            && let Ok(Some(source)) = self.encodings[0].source(record, Part::Value, schemas)
        {
            early.fitted = shapes.decode(self, &source, arena, &mut spares.value, &mut early.value);
        }
    }

    #[inline(never)]
    pub(crate) fn judge(
        &self,
        record: &Record<'_>,
        early: &mut Early<'_>,
        schemas: &Schemas,
        explain: Explain,
        scratch: &mut Scratch,
        verdict: &mut Verdict,
    ) {
        let Scratch { arena, spares, mask_results, watch, shapes, output } = scratch;
        arena.reset();
        watch.next_record();
        let mut parts = Parts::default();
        parts.value = early.value.take();
        let mut fit = early.fitted.and_then(|fitted| shapes.fit(fitted, parts.get(Part::Value).ok()?.root()));
        parts.fill(record, self.needs, &self.encodings, schemas, arena, spares);
        let mut sifted = Sifted::default();
        let standing = self.suppression.as_ref().map(|suppression| suppression.judge(record, &parts, arena));
        if let Some(standing) = standing.filter(|standing| !matches!(standing, Standing::Clear)) {
            self.suppress(standing, self.surroundings(record, &parts, arena), output, verdict);
            mask_results.clear();
            return parts.recycle(spares);
        }
        if record.value.is_some() {
            self.check(record, &parts, fit.as_ref(), explain, arena, verdict);
            self.sift(record, &parts, &mut sifted, verdict);
        }
        if record.headers_unreadable {
            verdict.block("the headers cannot be read: a name is not UTF-8".into());
        }
        mask_results.clear();
        mask_results.resize(self.masks.len(), MaskResult::Skipped);
        let (surroundings, mut decided) = (self.surroundings(record, &parts, arena), None);
        if sifted.dropped {
            self.drop_record(surroundings, output, verdict);
        } else if sifted.masks.is_empty() {
            let mut sinks = Sinks { output, watch, fit: fit.as_mut().filter(|_| self.replays_masks) };
            masking::apply(&self.masks, surroundings, mask_results, &mut sinks, verdict);
        } else {
            let mut sinks = Sinks { output, watch, fit: None };
            decided =
                Some(self.mask_as_decided(sifted.masks, surroundings, mask_results, &mut sinks, verdict));
        }
        if verdict.outcome == Outcome::Forward && watch.samples(|| record.size()) {
            parts.fill(record, Needs::of(|_| true), &self.encodings, schemas, arena, spares);
            masking::look(
                decided.as_ref().unwrap_or(&self.masks),
                self.surroundings(record, &parts, arena),
                watch,
            );
        }
        if let Some(failed) = sifted.unchecked {
            Part::ALL.into_iter().filter(|part| failed.has(*part)).for_each(|part| verdict.leave_out(part));
        }
        if !verdict.violations.is_empty() || record.headers.iter().any(|header| header.name == marks::HEADER)
        {
            self.mark(record, verdict);
        }
        parts.recycle(spares);
    }

    fn surroundings<'a>(
        &'a self,
        record: &'a Record<'a>,
        parts: &'a Parts<'a>,
        arena: &'a Bump,
    ) -> Surroundings<'a> {
        Surroundings { record, parts, keyring: self.keyring.as_deref(), passed: &self.passed, arena }
    }

    /// A drop leaves no tombstone here: that would write the identifier again, or delete what someone else shares.
    #[inline(never)]
    fn suppress(
        &self,
        standing: Standing,
        surroundings: Surroundings<'_>,
        output: &mut Vec<u8>,
        verdict: &mut Verdict,
    ) {
        match standing {
            Standing::Deletion => {
                self.drop_record(surroundings, output, verdict);
                if verdict.key.length(surroundings.record.key).is_some() {
                    verdict.outcome = Outcome::Forward;
                    return;
                }
            }
            Standing::Unknown(reason) => verdict.block(reason),
            Standing::Erased | Standing::Clear => verdict.outcome = Outcome::Drop,
        }
        Part::ALL.into_iter().for_each(|part| verdict.leave_out(part));
    }

    fn check<'a>(
        &'a self,
        record: &Record<'a>,
        parts: &'a Parts<'a>,
        fit: Option<&Fit<'_>>,
        explain: Explain,
        arena: &'a Bump,
        verdict: &mut Verdict,
    ) {
        let fitted = fit.zip(parts.get(Part::Value).ok().map(Document::root));
        let (mut subject, mut paths, bytes) = (None, 0, record.value.map_or(0, <[u8]>::len));
        verdict.counted = Counted::ByAll;
        for (position, policy) in self.policies.iter().enumerate() {
            let mut violation = Violation { policy: position, ..Violation::default() };
            for (position, rule) in policy.rules.iter().enumerate() {
                let checked = match fitted
                    .and_then(|(fit, root)| rule.quick_answer(fit, root, bytes, &mut paths))
                {
                    Some(true) => continue,
                    Some(false) => Err(Failure::Rejected),
                    None => rule
                        .check(subject.get_or_insert_with(|| Subject::new(record, parts, self.slots, arena))),
                };
                let Err(failure) = checked else { continue };
                violation.rules.push(position);
                let is_explained = policy.block
                    || explain == Explain::All
                    || (policy.report && explain == Explain::BlockedAndReported);
                let reason = |name: &str, failure| {
                    ["policy \"", &policy.name, "\", rule \"", name, "\": ", &rule.explain(failure, parts)]
                        .concat()
                };
                let Failure::Breaches(breaches) = failure else {
                    violation.reasons.extend(is_explained.then(|| reason(&rule.name, failure)));
                    continue;
                };
                for Breach { name, why } in breaches {
                    let name = [&rule.name, "/", &name].concat();
                    violation.reasons.extend(is_explained.then(|| reason(&name, Failure::Other(why))));
                    violation.conditions.push(name);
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

    /// Blocked records are filtered and masked too, so that the quarantine shows no more than the destination would.
    fn sift(&self, record: &Record<'_>, parts: &Parts<'_>, sifted: &mut Sifted, verdict: &mut Verdict) {
        for policy in &self.rego {
            match policy.drops(record, parts, &mut sifted.masks) {
                Ok(dropped) => sifted.dropped |= dropped,
                Err(reason) => {
                    verdict.block(reason);
                    let earlier = sifted.unchecked.unwrap_or_default();
                    sifted.unchecked = Some(Needs::of(|part| {
                        part == Part::Value || earlier.has(part) || policy.reads(part)
                    }));
                }
            }
        }
    }

    #[inline(never)]
    fn drop_record(&self, surroundings: Surroundings<'_>, output: &mut Vec<u8>, verdict: &mut Verdict) {
        if verdict.outcome == Outcome::Block {
            return Part::ALL.into_iter().for_each(|part| verdict.leave_out(part));
        }
        // A tombstone must carry the key that the earlier value went out with. If that cannot be made, none went out.
        let of_key = masking::of_part(&self.masks, Part::Key);
        let uncounted = surroundings.arena.alloc_slice_fill_copy(of_key.len(), MaskResult::Skipped);
        let mut sinks = Sinks { output, watch: &mut Watch::default(), fit: None };
        masking::apply(of_key, surroundings, uncounted, &mut sinks, verdict);
        verdict.obstacles.clear();
        verdict.drop_record(surroundings.record);
    }

    /// Gives the masks that it applied.
    #[inline(never)]
    fn mask_as_decided(
        &self,
        decided: Vec<Arc<Mask>>,
        surroundings: Surroundings<'_>,
        results: &mut Vec<MaskResult>,
        Sinks { output, watch, .. }: &mut Sinks<'_, '_>,
        verdict: &mut Verdict,
    ) -> Vec<Arc<Mask>> {
        results.resize(self.masks.len() + self.deciders().count(), MaskResult::Skipped);
        let decided = decided.into_iter().map(|mask| {
            let decider = self.deciders().take_while(|policy| policy.name != mask.policy).count();
            (mask, self.masks.len() + decider)
        });
        let mut all: Vec<_> = self.masks.iter().cloned().zip(0..).chain(decided).collect();
        all.sort_by(|(one, _), (other, _)| one.rank().cmp(&other.rank()));
        let (masks, slots): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        let each = surroundings.arena.alloc_slice_fill_copy(masks.len(), MaskResult::Skipped);
        masking::apply(&masks, surroundings, each, &mut Sinks { output, watch, fit: None }, verdict);
        for (slot, result) in slots.into_iter().zip(each) {
            results.iter_mut().skip(slot).take(1).for_each(|total| *total = (*total).max(*result));
        }
        masks
    }

    #[inline(never)]
    fn mark(&self, record: &Record<'_>, verdict: &mut Verdict) {
        let is_forwarded = verdict.outcome == Outcome::Forward;
        let kept =
            if is_forwarded && self.keep_marks { marks::incoming(record) } else { marks::Marks::new() };
        let own = self.violated(&verdict.violations).filter(|(policy, _)| is_forwarded && policy.mark);
        let header = marks::header(&kept, own.map(|(policy, rules)| (policy.name.as_str(), rules)));
        marks::replace(verdict, record, header);
    }

    /// Each violated policy, with the names of the rules that failed, and then of the schema's conditions that did.
    pub fn violated<'a>(
        &'a self,
        violations: &'a [Violation],
    ) -> impl Iterator<Item = (&'a Policy, Vec<&'a str>)> {
        violations.iter().filter_map(|violation| {
            let policy = self.policies.get(violation.policy)?;
            let rules = violation.rules.iter().filter_map(|position| policy.rules.get(*position));
            let names = rules.map(|rule| &rule.name).chain(&violation.conditions);
            Some((&**policy, names.map(String::as_str).collect()))
        })
    }
}
