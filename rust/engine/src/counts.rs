//! The counts and violation events of one transaction.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::limits::MAX_COUNTED_SCHEMA_RULES;
use crate::mask::MaskResult;
use crate::plan::Plan;
use crate::record::{Part, Record};
use crate::rego::Decision;
use crate::verdict::{Counted, Outcome, Verdict};

/// A count is closed at this many runs of offsets, so that it stays far below a topic's size limit.
const MAX_RUNS: usize = 10_000;
const MAX_MESSAGE_CHARACTERS: usize = 2_000;
const OTHER_CONDITIONS: &str = "(other schema rules)";

#[derive(Default)]
pub struct Counts {
    tallies: Vec<Tally>,
    /// The open tally of each source partition, by plan. A plan stays alive in its tally, so its address is its identity.
    open: HashMap<(usize, i32), usize>,
    latest: Option<((usize, i32), usize)>,
    events: Vec<Event>,
    /// How many more events may be written. The rest are only counted.
    event_allowance: f64,
    /// The schemas' conditions that have counts of their own. Whoever registers a schema can make up more.
    conditions: HashSet<String>,
}

#[derive(Debug, Serialize)]
pub struct Event {
    topic: String,
    partition: i32,
    offset: i64,
    policy: String,
    rules: Vec<String>,
    message: String,
    blocked: bool,
}

/// The counts of a range of offsets of one source partition.
#[derive(Debug, Serialize, Default)]
#[serde(rename_all = "camelCase")]
pub struct Count {
    topic: String,
    partition: i32,
    first_offset: i64,
    last_offset: i64,
    records: u64,
    forwarded: u64,
    blocked: u64,
    dropped: u64,
    tombstones: u64,
    policies: BTreeMap<String, PolicyCount>,
    masks: Vec<MaskCount>,
}

#[derive(Debug, Serialize, Default)]
#[serde(rename_all = "camelCase")]
struct PolicyCount {
    evaluated: u64,
    violations: u64,
    events_omitted: u64,
    rules: BTreeMap<String, u64>,
    evaluated_offsets: Runs,
    violated_offsets: Runs,
    rule_offsets: BTreeMap<String, Runs>,
}

#[derive(Debug, Serialize)]
struct MaskCount {
    policy: String,
    path: String,
    #[serde(rename = "in")]
    part: String,
    with: &'static str,
    masked: u64,
    unmatched: u64,
    failed: u64,
}

/// Offsets as pairs of a distance from the count's first offset and a length.
#[derive(Debug, Serialize, Default)]
struct Runs(Vec<[i64; 2]>);

impl Runs {
    /// Returns how many runs that added.
    #[inline]
    fn add(&mut self, distance: i64) -> usize {
        if let Some([start, length]) = self.0.last_mut()
            && *start + *length == distance
        {
            *length += 1;
            return 0;
        }
        self.0.push([distance, 1]);
        1
    }
}

struct Tally {
    plan: Arc<Plan>,
    count: Count,
    /// In the plan's order until the counts is drained.
    policies: Vec<PolicyCount>,
    runs: usize,
}

impl Tally {
    fn new(plan: &Arc<Plan>, record: &Record<'_>) -> Self {
        let count = |policy: &str, path: &str, part: Part, with| MaskCount {
            policy: policy.into(),
            path: path.into(),
            part: part.to_string(),
            with,
            masked: 0,
            unmatched: 0,
            failed: 0,
        };
        let fixed =
            plan.masks.iter().map(|mask| count(&mask.policy, &mask.label, mask.part, mask.method_name));
        let decided =
            plan.deciders().map(|policy| count(&policy.name, Decision::LABEL, Part::Value, Decision::LABEL));
        let masks = fixed.chain(decided);
        Self {
            plan: plan.clone(),
            count: Count {
                topic: record.topic.into(),
                partition: record.partition,
                first_offset: record.offset,
                masks: masks.collect(),
                ..Count::default()
            },
            policies: plan.policies.iter().map(|_| PolicyCount::default()).collect(),
            runs: 0,
        }
    }
}

/// Those that come too late for a count of their own share one.
fn counted_as<'c>(conditions: &'c [String], known: &mut HashSet<String>) -> Vec<&'c str> {
    let mut has_count = |name: &&String| {
        known.contains(*name) || (known.len() < MAX_COUNTED_SCHEMA_RULES && known.insert((*name).clone()))
    };
    let mut names: Vec<_> = conditions.iter().filter(&mut has_count).map(String::as_str).collect();
    names.extend((names.len() < conditions.len()).then_some(OTHER_CONDITIONS));
    names
}

impl Counts {
    /// Adds what `rate` events a second come to in the time since the last call, up to one second's worth.
    pub fn allow_events(&mut self, rate: u32, elapsed: Option<Duration>) {
        let seconds = elapsed.map_or(1.0, |elapsed| elapsed.as_secs_f64());
        self.event_allowance = (self.event_allowance + f64::from(rate) * seconds).min(rate.into());
    }

    pub fn takes_events(&self) -> bool {
        self.event_allowance >= 1.0
    }

    /// `plan` must serve a single topic.
    pub fn add(
        &mut self,
        plan: &Arc<Plan>,
        record: &Record<'_>,
        verdict: &Verdict,
        mask_results: &[MaskResult],
    ) {
        let key = (Arc::as_ptr(plan).addr(), record.partition);
        let latest = self.latest.filter(|(latest, _)| *latest == key).map(|(_, position)| position);
        let has_room =
            |position: &usize| self.tallies.get(*position).is_some_and(|tally| tally.runs < MAX_RUNS);
        let position =
            latest.or_else(|| self.open.get(&key).copied()).filter(has_room).unwrap_or_else(|| {
                // Back under an earlier plan, a partition starts a new count, so that no two overlap.
                let topic_of = |position: usize| self.tallies.get(position).map(|tally| &*tally.count.topic);
                self.open
                    .retain(|open, position| open.1 != key.1 || topic_of(*position) != Some(record.topic));
                self.open.insert(key, self.tallies.len());
                self.tallies.push(Tally::new(plan, record));
                self.tallies.len() - 1
            });
        self.latest = Some((key, position));
        let Some(Tally { count, policies, runs, .. }) = self.tallies.get_mut(position) else { return };

        count.last_offset = record.offset;
        count.records += 1;
        count.tombstones += u64::from(record.value.is_none());
        *match verdict.outcome {
            Outcome::Forward => &mut count.forwarded,
            Outcome::Block => &mut count.blocked,
            Outcome::Drop => &mut count.dropped,
        } += 1;
        for (mask, result) in count.masks.iter_mut().zip(mask_results) {
            mask.masked += u64::from(*result == MaskResult::Masked);
            mask.unmatched += u64::from(*result == MaskResult::Unmatched);
            mask.failed += u64::from(*result == MaskResult::Failed);
        }
        let distance = record.offset - count.first_offset;
        for (position, policy) in policies.iter_mut().enumerate() {
            if verdict.counted == Counted::ByAll || verdict.counted == Counted::ByBlocker(position) {
                policy.evaluated += 1;
                *runs += policy.evaluated_offsets.add(distance);
            }
        }
        for (violation, (policy, rules)) in verdict.violations.iter().zip(plan.violated(&verdict.violations))
        {
            let Some(counts) = policies.get_mut(violation.policy) else { continue };
            counts.violations += 1;
            *runs += counts.violated_offsets.add(distance);
            let own = rules.iter().take(violation.rules.len()).copied();
            for rule in own.chain(counted_as(&violation.conditions, &mut self.conditions)) {
                *counts.rules.entry(rule.into()).or_default() += 1;
                *runs += counts.rule_offsets.entry(rule.into()).or_default().add(distance);
            }
            if !policy.report {
                continue;
            }
            if self.event_allowance < 1.0 {
                counts.events_omitted += 1;
                continue;
            }
            self.event_allowance -= 1.0;
            self.events.push(Event {
                topic: record.topic.into(),
                partition: record.partition,
                offset: record.offset,
                policy: policy.name.clone(),
                rules: rules.into_iter().map(String::from).collect(),
                message: violation.reasons.join("; ").chars().take(MAX_MESSAGE_CHARACTERS).collect(),
                blocked: verdict.outcome == Outcome::Block,
            });
        }
    }

    /// Everything since the last call.
    pub fn drain(&mut self) -> (Vec<Count>, Vec<Event>) {
        self.open.clear();
        self.latest = None;
        let counts = self.tallies.drain(..).map(|tally| Count {
            policies: tally
                .plan
                .policies
                .iter()
                .map(|policy| policy.name.clone())
                .zip(tally.policies)
                .collect(),
            ..tally.count
        });
        (counts.collect(), std::mem::take(&mut self.events))
    }
}
