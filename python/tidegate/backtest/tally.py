"""Counting one topic's batches under each trial that reads it, with the worker's own evaluator."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from tidegate._native import Batch, BatchEvaluator, Record, evaluate
from tidegate.backtest.results import MaskResult, PolicyResult, RouteResult, RuleResult, Sample, Sighting
from tidegate.backtest.trials import Trial
from tidegate.policies import PolicySet
from tidegate.registry import SchemaSource, schema_lookup

_Counts = list[dict[str, Any]]


def blank_result(policies: PolicySet, name: str) -> PolicyResult:
    spec = policies.checks[name].spec
    return PolicyResult(spec.actions.block.enabled, {rule: RuleResult() for rule in spec.rules})


class TopicTally:
    """A batch is evaluated on the evaluators' threads while the next one is read, and counted after that."""

    def __init__(
        self, policies: PolicySet, trials: Sequence[Trial], schemas: SchemaSource | None, samples: int, simulated: bool
    ) -> None:
        self._policies, self._lookup = policies, schema_lookup(schemas) if schemas else None
        # The offsets of a simulated topic are made up.
        self._samples = 0 if simulated else samples
        self._evaluators: dict[Trial, BatchEvaluator] = {}
        self._pending: Batch | None = None
        self._next_offsets = Counter[int]()
        self._written: list[Record] = []
        self.results = {
            trial: RouteResult(
                trial.route,
                trial.source,
                trial.destination,
                simulated,
                policies={name: blank_result(policies, name) for name in sorted(trial.selection.checks)},
            )
            for trial in trials
        }
        # For each policy, the records that it evaluated and that violated it, on any route.
        self.distinct: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, batch: Batch, downstream: Mapping[str, "TopicTally"]) -> None:
        """`downstream` has the tallies of the simulated topics."""
        self._count(downstream)
        self._evaluators = self._evaluators or {trial: BatchEvaluator(0, watch="everything") for trial in self.results}
        for trial, evaluator in self._evaluators.items():
            plans = {trial.source: trial.plan}
            if self._lookup:
                batch.resolve(plans, self._lookup)
            evaluator.submit(batch, plans)
        self._pending = batch

    def finish(self, downstream: Mapping[str, "TopicTally"]) -> None:
        self._count(downstream)
        for trial, evaluator in self._evaluators.items():
            _add_sightings(self.results[trial], orjson.loads(evaluator.sightings()))
        self._evaluators = {}

    def _count(self, downstream: Mapping[str, "TopicTally"]) -> None:
        if self._pending is None:
            return
        batch, self._pending = self._pending, None
        of_all_routes: _Counts = []
        for trial, evaluator in self._evaluators.items():
            if reader := downstream.get(trial.destination or ""):
                evaluator.deliver(reader._receive, lambda: None, 0)
                written, reader._written = reader._written, []
                reader.add(Batch.of(written), downstream)
                reader.finish(downstream)
            counts, _ = orjson.loads(evaluator.drain())
            _add_counts(self._policies, self.results[trial], counts)
            self._take_samples(trial, batch)
            of_all_routes += counts
        self._add_distinct(of_all_routes)

    def _receive(self, topic: str, value: Any, key: Any, partition: int, *rest: Any) -> None:
        """In place of `Producer.produce`. What is meant for a quarantine goes nowhere."""
        if topic == next(iter(self.results)).source:
            partition = max(0, partition)
            self._written.append(
                Record(topic, value, key, rest[-1], partition, self._next_offsets[partition], rest[-2])
            )
            self._next_offsets[partition] += 1

    def _take_samples(self, trial: Trial, batch: Batch) -> None:
        """The counts have no offsets by rule, so the few batches that add a sample are evaluated again."""
        policies = self.results[trial].policies
        if all(len(r.samples) >= min(r.failed, self._samples) for p in policies.values() for r in p.rules.values()):
            return
        verdicts = evaluate(batch, {trial.source: trial.plan}, self._lookup)
        for record, verdict in zip(batch.records(), verdicts, strict=True):
            for policy, rules in verdict.violations.items():
                counted = policies[policy].rules
                for samples in (counted[rule].samples for rule in rules if rule in counted):
                    if len(samples) < self._samples:
                        samples.append(Sample(trial.source, record.partition, record.offset))

    def _add_distinct(self, counts: _Counts) -> None:
        offsets: dict[tuple[str, str, int], set[int]] = defaultdict(set)
        for count in counts:
            for name, policy in count["policies"].items():
                for field, runs in [("evaluated", "evaluatedOffsets"), ("violations", "violatedOffsets")]:
                    if len(self.results) == 1:
                        self.distinct[name][field] += policy[field]
                        continue
                    for distance, length in policy[runs]:
                        first = count["firstOffset"] + distance
                        offsets[name, field, count["partition"]].update(range(first, first + length))
        for (name, field, _), found in offsets.items():
            self.distinct[name][field] += len(found)


def _add_counts(policies: PolicySet, result: RouteResult, counts: _Counts) -> None:
    for count in counts:
        result.records += count["records"]
        result.forwarded += count["forwarded"]
        result.blocked += count["blocked"]
        result.dropped += count["dropped"]
        result.tombstones += count["tombstones"]
        for name, policy in count["policies"].items():
            # In a chain, some records meet a policy that the others have been through already.
            total_of_policy = result.policies.setdefault(name, blank_result(policies, name))
            total_of_policy.add(policy["evaluated"], policy["violations"], policy["rules"])
        seen = Counter[tuple[str, ...]]()
        for mask in count["masks"]:
            named = (mask["policy"], mask["path"], mask["in"], mask["with"])
            alike = [each for each in result.masks if (each.policy, each.path, each.part, each.method) == named]
            if len(alike) == seen[named]:
                alike.append(MaskResult(*named))
                result.masks.append(alike[-1])
            total = alike[seen[named]]
            seen[named] += 1
            total.masked += mask["masked"]
            total.unmatched += mask["unmatched"]
            total.failed += mask["failed"]


def _add_sightings(result: RouteResult, sightings: list[dict[str, Any]]) -> None:
    for new in (Sighting(**each) for each in sightings):
        known = result.suspected_leaks if new.kind else result.unlisted_fields
        if same := [each for each in known if (each.part, each.path, each.kind) == (new.part, new.path, new.kind)]:
            same[0].records += new.records
        else:
            known.append(new)
