"""What a rule or a policy would do. Nothing is written."""

import threading
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from tidegate._native import Record
from tidegate.backtest import PolicyResult, backtest
from tidegate.enforcer import Enforcer
from tidegate.kafka import Cluster
from tidegate.policies import load
from tidegate.policies.resources import BUILT_IN_RULES
from tidegate.server.actor import POLICY, RULE, Actor
from tidegate.server.options import ServerOptions
from tidegate.server.refusals import Forbidden, Invalid, TooManyAttempts
from tidegate.server.resources import Resources
from tidegate.server.shapes import RecordText
from tidegate.server.state import State
from tidegate.server.submission import read_all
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


class DryRuns:
    def __init__(self, cluster: Cluster, state: State, resources: Resources, options: ServerOptions) -> None:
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
            rules = [] if rule in BUILT_IN_RULES else [self._state.view().visible(actor, RULE, rule).data]
            name, own = rule, []
        else:
            rules = [read_all([_resource(RULE, rule)])[0].data]
            name, own = _SAMPLE, [f"{RULE}/{_SAMPLE}"]
            if rule["type"] == "Rego":
                actor.require_admin("name a bundle's location")
        policy = _resource(
            POLICY, {"rules": [name], "targets": [{"topic": "*"}], "actions": {"block": {"enabled": True}}}
        )
        with reporting_to(actor, own):
            enforcer = Enforcer(load([], stored=[*rules, policy]))
        key, headers = sample.key, [(name, value.encode()) for name, value in sample.headers.items()]
        record = Record(sample.topic, sample.value.encode(), None if key is None else key.encode(), headers)
        [verdict] = enforcer.evaluate([record])
        return RuleTrial(not verdict.violations, verdict.reasons)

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
                policies = compile_for_trial(draft.documents(), self._options)
            registry, watch = self._options.registry, partial(_refuse_past, time.monotonic() + _BACKTEST_SECONDS)
            found = backtest(policies, self._cluster, policy=name, last=last, schemas=registry, progress=watch)
        finally:
            self._backtests.release()
        problems = found.problems + found.warnings
        if problems and not actor.admin:
            problems = [
                "some topics were not read, so the result may be incomplete; an admin who tries this is shown why"
            ]
        return PolicyTrial(found.policies.get(name), {each.source: each.records for each in found.routes}, problems)


def _refuse_past(deadline: float, *_: int) -> None:
    if time.monotonic() > deadline:
        raise Invalid(f"the backtest took over {_BACKTEST_SECONDS} s; read fewer records, or use tidegate backtest")


def _resource(kind: str, spec: dict[str, Any]) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": _SAMPLE}, "spec": spec}
