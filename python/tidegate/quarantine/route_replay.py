"""The replay of one source of one route. Records and their states go out in one transaction."""

import random
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

import orjson

from tidegate._native import Batch, BatchEvaluator, Record
from tidegate.errors import TidegateError
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.failures import Denied, RecordRefused
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.settings import route_group
from tidegate.kafka.writer import Writer
from tidegate.policies.routing import RouteSource
from tidegate.quarantine.entries import REASONS, Origin, State
from tidegate.quarantine.originals import Originals
from tidegate.quarantine.states import FINAL, ReplayStates, record_of
from tidegate.registry import SchemaSource
from tidegate.routes.history import Histories
from tidegate.routes.outputs import OutputTopics, producer_settings
from tidegate.routes.plans import Plans
from tidegate.routes.schema_lookup import SchemaLookup, registers
from tidegate.vault import Guard

REPLAYED = "tidegate.replayed"
Result = State | Literal["already", "refused"]
Report = Callable[[Origin, Result, list[str]], None]

_MAX_RECORDS = 1000
_MAX_FAILURES = 6
# No worker can have this id, so a replay fences none.
_WORKER_ID = "+replay"
_TIMEOUTS = {"transaction.timeout.ms": 30_000}


class _Overtaken(Exception):
    """A key was updated while its older record was being replayed."""


class _Decision(NamedTuple):
    state: State
    reasons: Sequence[str] = ()
    # The arguments of `produce`, if the destination gets anything.
    output: tuple[Any, ...] | None = None


class SourceReplay:
    """Every replay of a route has one transactional id. The latest fences the others, then reads the states."""

    def __init__(
        self,
        cluster: Cluster,
        history: Histories,
        group: str,
        source: RouteSource,
        plans: Plans,
        outputs: OutputTopics,
        guard: Guard,
        schemas: SchemaSource | None,
    ) -> None:
        self._cluster, self._group, self._route = cluster, group, source.route_name
        own = f"{route_group(group, source.route_name)}/{_WORKER_ID}"
        self._transactional_id = history.transactional_id_elsewhere(own) if cluster.elsewhere else own
        self._plans, self._outputs, self._guard = {source.source: plans}, outputs, guard
        registering = schemas and registers(source, schemas, cluster.topics())
        self._subjects = {source.source: source.destination or ""} if registering else {}
        self._evaluator = BatchEvaluator(0)
        self._schemas = SchemaLookup(schemas, source.route_name) if schemas else None
        self._left: dict[Origin, None] = {}
        self._size = _MAX_RECORDS
        self._in_flight: list[Origin] = []
        self._refused: dict[Origin, str] = {}
        # The source's cluster has the states too, for those who have no way to the other.
        self._copies = ReplayStates(cluster, ()).table if cluster.elsewhere else None

    def run(self, origins: Collection[Origin], report: Report) -> None:
        self._left, failures = dict.fromkeys(sorted(origins)), 0
        states = ReplayStates(self._cluster, origins, elsewhere=bool(self._cluster.elsewhere))
        for table in filter(None, [states.table, self._copies]):
            table.ensure()
        while before := len(self._left):
            try:
                self._attempt(states, report)
            except _Overtaken:
                continue
            except ClusterError as error:
                if isinstance(error, RecordRefused) and self._in_flight:
                    # A broker refuses whole batches, so halve them until a single record is to blame.
                    self._size = len(self._in_flight) // 2 or _MAX_RECORDS
                    if len(self._in_flight) == 1:
                        self._refused[self._in_flight[0]] = f"the destination refused the record: {error.name}"
                    continue
                failures = 1 if len(self._left) < before else failures + 1
                if failures == _MAX_FAILURES or isinstance(error, Denied):
                    raise ClusterError(
                        f'cannot replay on the route "{self._route}": {error}; it is safe to run again'
                    ) from None
                # At random, so that of two replays that fence each other one gets ahead.
                time.sleep(random.uniform(0, 0.25 * 2**failures))

    def _attempt(self, states: ReplayStates, report: Report) -> None:
        settings, self._in_flight = self._cluster.destination.settings, []
        arguments = producer_settings(settings, self._outputs.max_batch_bytes)
        arguments["defaults"] |= _TIMEOUTS
        arguments["elsewhere"] = bool(self._cluster.elsewhere)
        with Writer(settings, states.table.name, self._transactional_id, **arguments) as writer:
            found = states.read(self._group, settled=True)
            self._copy(final := {at: state for at, state in found.items() if state in FINAL and at in self._left})
            for origin in final:
                del self._left[origin]
                report(origin, "already", [])
            with Scanner(self._cluster.settings) as scanner:
                for _, origins in groupby(list(self._left), key=lambda origin: origin.partition):
                    self._replay_partition(writer, scanner, states, list(origins), report)

    def _copy(self, states: Mapping[Origin, State]) -> None:
        if self._copies:
            records = (record_of(origin, self._group, state) for origin, state in states.items())
            self._copies.put({key: value for value, key in records})

    def _replay_partition(
        self, writer: Writer, scanner: Scanner, states: ReplayStates, origins: list[Origin], report: Report
    ) -> None:
        first, done, compacted = origins[0], 0, self._outputs.destination_config.compacted
        originals = Originals(self._cluster, scanner, first[1:3], (origin.offset for origin in origins))
        superseded: Callable[[], set[int]] = originals.superseded if compacted else set

        def check() -> None:
            # Once more, since a key's next record may have reached the destination just ahead of this one.
            if not superseded().isdisjoint(origin.offset for origin in self._in_flight):
                raise _Overtaken
            # An erasure waits for workers, but not for a replay.
            erasures = self._guard.position
            if (problems := self._guard.refresh(encrypts=False)) or self._guard.position != erasures:
                raise TidegateError(
                    f"{next(iter(problems), 'a person was erased during the replay')}; it is safe to run again"
                )

        while done < len(origins):
            stale, decisions = superseded(), {}
            # Before the transaction, which must not stay open while the registry is asked.
            for offset, original in originals.read([each.offset for each in origins[done : done + self._size]]).items():
                origin = first._replace(offset=offset)
                decisions[origin] = self._decide(origin, original, superseded=offset in stale)
            self._in_flight = [origin for origin, decision in decisions.items() if decision.output]
            for origin, decision in decisions.items():
                if decision.output:
                    writer.produce(*decision.output)
                writer.produce(states.table.name, *record_of(origin, states.stored_group(self._group), decision.state))
            writer.commit(check)
            self._copy({origin: decision.state for origin, decision in decisions.items()})
            done += len(decisions)
            for origin, decision in decisions.items():
                del self._left[origin]
                report(origin, decision.state, list(decision.reasons))

    def _decide(self, origin: Origin, original: Record | None, *, superseded: bool) -> _Decision:
        if original is None:
            return _Decision("expired", ["the source no longer holds the original"])
        if superseded:
            return _Decision("superseded", ["the destination is compacted, and the key has a later record"])
        if origin in self._refused:
            return _Decision("blocked", [self._refused[origin]])
        # A batch of its own, because the states need the outcome of each record.
        batch, outputs = Batch.of([original]), list[tuple[Any, ...]]()
        if self._schemas:
            self._schemas.resolve(batch, self._plans, self._subjects, lambda: None)
        self._evaluator.submit(batch, self._plans)
        self._evaluator.deliver(lambda *arguments: outputs.append(arguments), lambda: None, 0)
        counts, _ = orjson.loads(self._evaluator.drain())
        if not outputs:
            return _Decision("dropped")
        topic, value, key, partition, _, _, timestamp, headers = outputs[0]
        if counts[0]["blocked"]:
            return _Decision("blocked", orjson.loads(dict(headers)[REASONS]))
        mark = (REPLAYED, f"{origin.topic}:{origin.partition}:{origin.offset}".encode())
        headers = [mark, *(header for header in headers or () if header[0] != REPLAYED)]
        return _Decision(
            "forwarded" if counts[0]["forwarded"] else "dropped", (), (topic, value, key, partition, timestamp, headers)
        )
