"""What a rule or a policy would do. Nothing is written, but for an audit entry before a topic is read."""

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from tidegate._native import Record, Schema
from tidegate.backtest import PolicyResult, backtest
from tidegate.enforcer import Enforcer
from tidegate.errors import UsageError
from tidegate.kafka import Cluster
from tidegate.policies import PolicySet, load
from tidegate.policies.catalog import Catalog
from tidegate.policies.patterns import Pattern
from tidegate.policies.resources import BUILT_IN_RULES, DataQualityPolicy, DataQualityRule
from tidegate.samples import SampleEncoding
from tidegate.server.actor import POLICY, RULE, Actor
from tidegate.server.effects import Effect
from tidegate.server.monitoring import Monitoring
from tidegate.server.options import ServerOptions
from tidegate.server.refusals import Forbidden, Invalid, TooManyAttempts
from tidegate.server.resources import Resources
from tidegate.server.shapes import RecordText
from tidegate.server.state import State, now_ms
from tidegate.server.submission import read_all
from tidegate.server.trail import Trail
from tidegate.server.validation import compile_for_trial, reporting_to

MAX_BACKTEST_RECORDS = 1_000_000
_BACKTEST_SECONDS = 60
_SAMPLE = "sample"


@dataclass(frozen=True)
class RuleTrial:
    passed: bool
    reasons: list[str]


@dataclass(frozen=True)
class PolicyTrial:
    # None if no topic that exists meets the policy.
    result: PolicyResult | None
    # The source topics that were read, with how many records of each.
    topics: dict[str, int]
    problems: list[str]
    # By route, the records that the policy did not get to evaluate, as in `Totals`.
    left_out: dict[str, int]
    # Where the workers would run it. Topics that no route reads are tried all the same, if it meets no other.
    effect: Effect


class DryRuns:
    def __init__(
        self,
        cluster: Cluster,
        state: State,
        resources: Resources,
        monitoring: Monitoring,
        options: ServerOptions,
        trail: Trail,
    ) -> None:
        self._trail = trail
        self._monitoring = monitoring
        self._cluster = cluster
        self._state = state
        self._resources = resources
        self._options = options
        self._backtests = threading.Semaphore(2)

    def try_rule(self, actor: Actor, rule: str | dict[str, Any], sample: RecordText) -> RuleTrial:
        """`rule` is the name of a stored or built-in rule, or the spec of a draft."""
        if not actor.admin and not any(actor.groups.values()):
            raise Forbidden("only admins and groups that manage data quality may try rules")
        if isinstance(rule, str):
            view = self._state.view()
            is_built_in = rule in BUILT_IN_RULES and not view.get(RULE, rule)
            rules = [] if is_built_in else [view.visible(actor, RULE, rule).data]
            name, own = rule, []
        else:
            rules = [read_all([_resource(RULE, rule)])[0].data]
            name, own = _SAMPLE, [f"{RULE}/{_SAMPLE}"]
            if rule["type"] == "Rego":
                actor.require_admin("name a bundle's location")
        policy = _resource(
            POLICY, {"rules": [name], "targets": [{"topic": "*"}], "actions": {"block": {"enabled": True}}}
        )
        record, encoding = self.sample(actor, sample)
        with reporting_to(actor, own):
            enforcer = Enforcer(load([], stored=[*rules, policy]), schemas=encoding.schemas)
        [verdict] = enforcer.evaluate([record])
        return RuleTrial(not verdict.violations, verdict.reasons)

    def sample(self, actor: Actor, sample: RecordText) -> tuple[Record, SampleEncoding]:
        """As a producer would write it."""
        encoding = SampleEncoding(self._latest_schema(actor, sample.topic) if sample.framed else None)
        try:
            value = encoding.encode(sample.value.encode(), f'"{sample.topic}-value"')
        except UsageError as error:
            raise Invalid(str(error), field="value") from None
        key = None if sample.key is None else sample.key.encode()
        place = sample.partition, sample.offset, now_ms() if sample.timestamp is None else sample.timestamp
        return Record(sample.topic, value, key, sample.headers, *place), encoding

    def _latest_schema(self, actor: Actor, topic: str) -> Schema:
        if not (registry := self._options.registry):
            raise Invalid("this server has no schema registry; start it with --schema-registry", field="framed")
        if not actor.manages(Pattern(topic)):
            raise Forbidden(f'none of your groups manages "{topic}", so its schema is not yours to see', field="topic")
        if not (schema := registry.latest(f"{topic}-value")):
            raise Invalid(f'the registry has no subject "{topic}-value"', field="topic")
        return schema

    def policies_on(self, actor: Actor, topic: str, changes: Sequence[Any] = ()) -> PolicySet:
        """Those that a topic's records meet, as they would be after `changes`. Its hashes are not the workers'."""
        actor.require_admin("try masks")
        self._resources.stage(draft := self._state.draft(actor.name), actor, list(changes))
        with reporting_to(actor):
            return compile_for_trial(Catalog(self._options.files, draft.documents()), [Pattern(topic)], self._options)

    def allow_sample(self, actor: Actor, topic: str, last: int, changes: Sequence[Any] = ()) -> None:
        """Comes before masks are tried on a topic's `last` records, as they are or as they would be after `changes`."""
        actor.require_admin("try masks")
        self._trail.enter_once(actor.name, "sample", f"Topic/{topic}", {"last": last, **_described(changes)})

    def effect(self, actor: Actor, policy: dict[str, Any]) -> Effect:
        """Where a policy would run, if it were applied."""
        [staged] = self._resources.stage(draft := self._state.draft(actor.name), actor, [policy])
        return self._monitoring.effect(actor, staged.kind, staged.name, draft)

    def backtest(self, actor: Actor, policy: str | list[Any], last: int = 10_000) -> PolicyTrial:
        """`policy` is a stored one's name, or resources as for `apply`: one policy, and any new rules that it uses.

        It reads the `last` offsets of each topic. The other policies run too, since one that blocks changes the counts.
        """
        if not 0 < last <= MAX_BACKTEST_RECORDS:
            raise Invalid(f"a backtest here reads 1 to {MAX_BACKTEST_RECORDS:,} records a topic")
        draft = self._state.draft(actor.name)
        if isinstance(policy, str):
            draft.visible(actor, POLICY, name := policy)
        else:
            names = [each.name for each in self._resources.stage(draft, actor, policy) if each.kind == POLICY]
            if len(names) != 1:
                raise Invalid(f"a backtest takes one {POLICY}")
            [name] = names
        if not self._backtests.acquire(timeout=10):
            raise TooManyAttempts("other backtests are running; try again when they are done")
        try:
            with reporting_to(actor):
                catalog = Catalog(self._options.files, draft.documents())
                targets = [each.pattern for each in catalog.all(DataQualityPolicy)[name].spec.targets]
                policies = compile_for_trial(catalog, targets, self._options)
            # With the revision, a backtest after a change to a stored rule is no repeat.
            details = {"topics": list(map(str, targets)), "last": last, "revision": draft.resources.revision}
            details |= {} if isinstance(policy, str) else _described(policy)
            self._trail.enter_once(actor.name, "backtest", f"{POLICY}/{name}", details)
            registry, watch = self._options.registry, partial(_refuse_past, time.monotonic() + _BACKTEST_SECONDS)
            found = backtest(policies, self._cluster, policy=name, last=last, schemas=registry, progress=watch)
        finally:
            self._backtests.release()
        problems = found.problems + found.warnings
        if problems and not actor.admin:
            problems = [
                "some topics were not read, so the result may be incomplete; an admin who tries this is shown why"
            ]
        if not registry and _needs_registry(policies, name):
            problems.append(
                "this server has no --schema-registry, so every record fails the rules on Avro and schema ids"
            )
        left_out = Counter[str]()
        for each in (each for each in found.routes if name in each.policies):
            left_out[each.route or each.source] += each.records - each.tombstones - each.policies[name].evaluated
        topics = {each.source: each.records for each in found.routes}
        effect = self._monitoring.effect(actor, POLICY, name, draft)
        return PolicyTrial(found.policies.get(name), topics, problems, dict(+left_out), effect)


def _described(draft: Sequence[Any]) -> dict[str, Any]:
    """Without its text, since a rule can have a person's identifier in it."""
    if not (resources := {f"{each.kind}/{each.name}": each.data for each in read_all(list(draft))}):
        return {}
    digest = hashlib.sha256(orjson.dumps(resources, option=orjson.OPT_SORT_KEYS)).hexdigest()
    return {"draft": sorted(resources), "digest": digest}


def _needs_registry(policies: PolicySet, name: str) -> bool:
    types = BUILT_IN_RULES | {name: rule.spec.type for name, rule in policies.catalog.all(DataQualityRule).items()}
    return any(types[rule] in BUILT_IN_RULES.values() for rule in policies.checks[name].spec.rules)


def _refuse_past(deadline: float, *_: int) -> None:
    if time.monotonic() > deadline:
        raise Invalid(f"the backtest took over {_BACKTEST_SECONDS} s; read fewer records, or use tidegate backtest")


def _resource(kind: str, spec: dict[str, Any]) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": _SAMPLE}, "spec": spec}
