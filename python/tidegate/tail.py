"""A source's records as a route's readers would get them. Nothing is written, and no group is joined."""

import base64
import heapq
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple

import orjson

from tidegate._native import Batch, BatchEvaluator, Record
from tidegate.backtest.trials import plan_pairs
from tidegate.errors import TidegateError, UsageError
from tidegate.gdpr.lineage import Encoding
from tidegate.gdpr.scan.decoding import Undecodable, as_text, decode
from tidegate.jsontext import one_line
from tidegate.kafka import Cluster, Partition
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import spans_of, windows_back
from tidegate.outcome import Outcome
from tidegate.policies import PolicySet
from tidegate.policies.model import suggest
from tidegate.policies.routing import resolve
from tidegate.registry import SchemaSource, schema_lookup, schemas_of
from tidegate.registry.framing import SCHEMA_HEADERS
from tidegate.routes.history import routes_elsewhere
from tidegate.routes.plans import Plans
from tidegate.vault import Guard, MasterKey

_WAIT_SECONDS = 0.2
_GUARD_SECONDS = 2


class Shown(NamedTuple):
    """A key, a value or a header's value."""

    encoding: Literal["json", "text", "base64"]
    text: str


@dataclass(frozen=True)
class Delivered:
    key: Shown | None
    value: Shown | None
    headers: list[tuple[str, Shown | None]]


@dataclass(frozen=True)
class Tailed:
    topic: str
    partition: int
    offset: int
    timestamp: int | None
    outcome: Outcome
    # The violated rules of each policy, and why the record is blocked, if it is.
    violations: dict[str, list[str]]
    reasons: list[str]
    # None if the destination gets nothing.
    delivered: Delivered | None = field(repr=False)


class Tail:
    """Its methods raise TidegateError wherever a worker would pause, since no reader would get anything then."""

    def __init__(self, policies: PolicySet, cluster: Cluster, route: str, schemas: SchemaSource | None = None) -> None:
        if route not in policies.routes:
            hint = suggest(route, policies.routes) if policies.routes else "these policies have none"
            raise UsageError(f'there is no route "{route}"; {hint}')
        self._policies, self._cluster, self._schemas = policies, cluster, schemas
        topics, spec = cluster.topics(), policies.routes[route].spec
        routing = resolve(policies, topics, routes_elsewhere(cluster, policies)).of_route(route)
        self._pairs = [pair for pair in routing.sources if pair.source in topics]
        self._destinations = {pair.source: pair.destination for pair in self._pairs}
        value_schema, key_schema = policies.local_schemas(route)
        self._encoding = Encoding(spec.format, spec.key_format, value_schema, key_schema)
        self._guard = Guard(cluster, MasterKey.if_configured(cluster), read_only=True)
        self._evaluator = BatchEvaluator(0)
        # Why some sources are left out.
        self.warnings = [cause for _, cause in routing.stopped.values()]
        self._refresh_guard()
        self._plans = self._plan(self.warnings)
        if not self._plans:
            raise TidegateError("; ".join(self.warnings) or f'no topic matches the source "{spec.source}" yet')

    def newest(self, count: int) -> Iterator[Tailed]:
        """By their timestamps, the oldest first. Each partition's records stay in their order."""
        newest: list[Record] = []
        with Scanner(self._cluster.settings) as scanner:
            for partition, span in spans_of(self._cluster, self._plans).items():
                own = _backwards(scanner, partition, span, count)
                merged = heapq.merge(newest, own, key=lambda record: record.timestamp or 0, reverse=True)
                newest = list(islice(merged, count))
        return self._judged(reversed(newest))

    def follow(self) -> Iterator[Tailed]:
        """The records that arrive after this call, without end."""
        return self._following({at: span.stop for at, span in spans_of(self._cluster, self._plans).items()})

    def _following(self, starts: dict[Partition, int]) -> Iterator[Tailed]:
        with Scanner(self._cluster.settings, follows=True) as scanner:
            scanner.follow(starts)
            while True:
                yield from self._judged(scanner.read(_WAIT_SECONDS).records())

    def _refresh_guard(self) -> None:
        for problem in self._guard.refresh(encrypts=False):
            raise TidegateError(f"who has been erased is unknown: {problem}")
        self._guarded_at = time.monotonic()

    def _plan(self, problems: list[str]) -> dict[str, Plans]:
        guards = dict.fromkeys(self._destinations, self._guard)
        trials = plan_pairs(self._policies, self._cluster, self._pairs, (), guards, problems)
        return {trial.source: trial.plan for trial in trials.values()}

    def _judged(self, records: Iterable[Record]) -> Iterator[Tailed]:
        for record in records:
            if time.monotonic() - self._guarded_at > _GUARD_SECONDS:
                known = self._guard.position
                self._refresh_guard()
                if self._guard.position != known:
                    self._plans = self._plan([])
            if record.topic in self._plans:
                yield self._judge(record)

    def _judge(self, record: Record) -> Tailed:
        """By the worker's own evaluator, since only that knows what the destination would refuse."""
        batch, written = Batch.of([record]), []

        def produce(topic: str, value: bytes | None, key: bytes | None, *rest: Any) -> None:
            # What is meant for the quarantine is not shown.
            if topic == self._destinations[record.topic]:
                written.append(self._delivered(record.topic, key, value, rest[-1] or []))

        if self._schemas:
            batch.resolve(self._plans, schema_lookup(self._schemas))
        self._evaluator.submit(batch, self._plans)
        self._evaluator.deliver(produce, lambda: None, 0)
        [count], _ = orjson.loads(self._evaluator.drain())
        return Tailed(
            record.topic,
            record.partition,
            record.offset,
            record.timestamp,
            Outcome.BLOCK if count["blocked"] else Outcome.DROP if count["dropped"] else Outcome.FORWARD,
            {name: list(policy["rules"]) for name, policy in count["policies"].items() if policy["violations"]},
            self._evaluator.block_reasons if count["blocked"] else [],
            written[0] if written else None,
        )

    def _delivered(
        self, source: str, key: bytes | None, value: bytes | None, headers: list[tuple[str, bytes | None]]
    ) -> Delivered:
        def shown(part: Literal["key", "value"], data: bytes | None) -> Shown | None:
            if not data:
                return _plain(data)
            try:
                header = dict(headers).get(SCHEMA_HEADERS[part])
                schemas = self._schemas and schemas_of(self._schemas, source, part)
                found, _ = decode(data, part, header, [self._encoding], schemas, _as_written)
            except Undecodable:
                return _plain(data)
            return (
                found if isinstance(found, Shown) else Shown("json" if isinstance(found, int) else "text", str(found))
            )

        return Delivered(shown("key", key), shown("value", value), [(name, _plain(data)) for name, data in headers])


def _backwards(scanner: Scanner, partition: Partition, span: range, count: int) -> list[Record]:
    """At least its newest `count` records, which markers and compaction can spread over more offsets."""
    found: list[Record] = []
    for window in windows_back(span, count):
        found += reversed(list(scanner.records({partition: window})))
        if len(found) >= count:
            break
    return found


def _as_written(text: bytes) -> Shown:
    orjson.loads(text)
    return Shown("json", one_line(text.decode()))


def _plain(data: bytes | None) -> Shown | None:
    try:
        return None if data is None else Shown("text", as_text(data))
    except Undecodable:
        return Shown("base64", base64.b64encode(data or b"").decode())
