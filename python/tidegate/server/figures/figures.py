"""Questions to the index."""

import functools
from pathlib import Path
from typing import Any, Self

import orjson
from pydantic.alias_generators import to_snake

from tidegate.errors import UsageError
from tidegate.kafka import Cluster
from tidegate.server.figures import history
from tidegate.server.figures.index import Entry, Index
from tidegate.server.figures.indexer import Created, Indexer
from tidegate.server.figures.results import Bucket, Freshness, History, MaskTotals, RouteTotals, Series, Totals
from tidegate.server.figures.rollups import SECOND, SPANS, Ring, now, ring_for
from tidegate.server.figures.tally import MASKS
from tidegate.storage.topics import COUNTS, VIOLATIONS

FRESH = 5 * SECOND
_BUCKETS = "FROM entries WHERE (kind, name) = (?, ?) AND start >= ?"
_snake = functools.cache(to_snake)


class Figures:
    """Follows Kafka on a thread, between `start` and `stop` or as a context manager.

    `created` gives the time at which each stored policy was created, or None while that is unknown. The name of a
    masking or Rego policy has MASKS before it.
    """

    def __init__(self, cluster: Cluster, path: Path, created: Created) -> None:
        self._index, self._created = Index(path), created
        self._indexer = Indexer(cluster, self._index, created)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._indexer.thread.start()

    def stop(self) -> None:
        """Writes a last checkpoint."""
        self._indexer.thread.stop()
        self._index.close()

    @property
    def complete_until(self) -> int | None:
        """Every count that was committed before this time is in the index. None while it is being rebuilt."""
        return self._indexer.complete.get(COUNTS)

    @property
    def ready(self) -> bool:
        return self.complete_until is not None

    @property
    def problem(self) -> str | None:
        return self._indexer.thread.problem

    def totals(self) -> dict[str, Totals]:
        outdated = self._outdated()
        [[rows]] = self._index.select("SELECT json_group_object(name, json(value)) FROM entries WHERE kind = 'policy'")
        return {name: Totals(**_fields(entry)) for name, entry in orjson.loads(rows).items() if name not in outdated}

    def total(self, policy: str) -> Totals:
        query = "SELECT value FROM entries WHERE (kind, name) = ('policy', ?)"
        rows = [] if policy in self._outdated() else self._index.select(query, policy)
        return Totals(**_fields(orjson.loads(rows[0][0]))) if rows else Totals()

    def series(self, policy: str, span: str) -> Series:
        if span not in SPANS:
            raise UsageError(f"the span must be one of {', '.join(SPANS)}")
        ring, width, bars = SPANS[span]
        first = (now() // width - bars + 1) * width
        evaluated, violations = [0] * bars, [0] * bars
        for bucket in self._buckets(ring, policy, first):
            bar = min((bucket.start - first) // width, bars - 1)
            evaluated[bar] += bucket.evaluated
            violations[bar] += bucket.violations
        return Series(width, [Bucket(first + bar * width, evaluated[bar], violations[bar]) for bar in range(bars)])

    def recent_violations(self, policy: str, length: int, ending_after: int) -> int:
        """All that lie in a window of `length` milliseconds that ends at or after that time.

        A window has the whole of the bucket that it starts in.
        """
        ring = ring_for(length)
        query = f"SELECT coalesce(sum(violations), 0) {_BUCKETS}"
        first = ring.start_of(ending_after - length)
        return 0 if policy in self._outdated() else int(self._index.select(query, ring.kind, policy, first)[0][0])

    def most_violations(self, policy: str, length: int, ending_after: int) -> int:
        """The most that any one of those windows has."""
        ring = ring_for(length)
        buckets = self._buckets(ring, policy, ring.start_of(ending_after - length))
        most = held = oldest = 0
        for bucket in buckets:
            held += bucket.violations
            while buckets[oldest].start < ring.start_of(bucket.start - length):
                held -= buckets[oldest].violations
                oldest += 1
            most = max(most, held)
        return most

    def history(self, policy: str, limit: int = 50, before: int | None = None) -> History:
        return History([], None) if policy in self._outdated() else history.page(self._index, policy, limit, before)

    def routes(self) -> list[RouteTotals]:
        rows = self._index.select("SELECT item, name, value FROM entries WHERE kind = 'route' ORDER BY name, item")
        return [RouteTotals(group, route, **_fields(orjson.loads(value))) for group, route, value in rows]

    def masks(self, policy: str | None = None) -> list[MaskTotals]:
        query = "SELECT name, item, value FROM entries WHERE kind = 'mask' AND name = coalesce(?, name) ORDER BY 1, 2"
        outdated = self._outdated()
        rows = [row for row in self._index.select(query, policy) if MASKS + row[0] not in outdated]
        return [MaskTotals(name, *orjson.loads(item), **_fields(orjson.loads(value))) for name, item, value in rows]

    def freshness(self, doubt: str | None, policy: str | None = None) -> Freshness:
        """`doubt` is why records may be going uncounted. With one, the figures are as old as the last count."""
        totals = self.totals().values() if policy is None else [self.total(policy)]
        last_count = max((each.last_count for each in totals if each.last_count), default=None)
        since_count = None if last_count is None else _seconds_since(last_count)
        complete = self._indexer.complete
        if complete.keys() != {COUNTS, VIOLATIONS}:
            return Freshness(since_count, True, self.problem or "the server is still reading the workers' counts")
        if (behind := _seconds_since(min(complete.values()))) > FRESH / SECOND:
            cause = "the server is behind, or a stopped worker's transaction holds the counts back"
            return Freshness(behind, True, self.problem or cause)
        if not doubt or (since_count is not None and since_count <= FRESH / SECOND):
            return Freshness(behind)
        return Freshness(since_count, True, doubt)

    def _outdated(self) -> set[str]:
        """Policies so new that the index may still hold what was counted for another of the same name."""
        return {policy for policy, _ in (self._created() or {}).items() - self._indexer.created.items()}

    def _buckets(self, ring: Ring, policy: str, first: int) -> list[Bucket]:
        if policy in self._outdated():
            return []
        [[rows]] = self._index.select(f"SELECT json_group_array(json(value)) {_BUCKETS}", ring.kind, policy, first)
        return sorted((Bucket(**entry) for entry in orjson.loads(rows)), key=lambda bucket: bucket.start)


def _fields(entry: Entry) -> dict[str, Any]:
    return {_snake(name): field for name, field in entry.items() if name != "created"}


def _seconds_since(time: int) -> float:
    return max(0, now() - time) / SECOND
