"""The latest value of each key of a compacted topic."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from typing import Any, Generic, TypeVar

import orjson

from tidegate._native import Batch, Record
from tidegate.kafka import Cluster, ClusterError, Partition, Topic
from tidegate.kafka.cluster import partitions_of
from tidegate.kafka.failures import Denied
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import settled_ends
from tidegate.kafka.writer import Writer
from tidegate.storage.topics import FORMAT_VERSION, REMEMBERED, ROUTES, InternalTopic

T = TypeVar("T")

# No group has such a name, so these keys of the routes topic are no route's.
_IDS = "+topics/"
# A leader that was frozen gives an old end for a moment after it wakes.
_STALE_SECONDS = 10
# The key of a record that only marks a place.
_MARK = "+mark"
_NO_REPORTS = {"delivery.report.only.error": True}


class TopicLost(ClusterError):
    """An internal topic is gone, another one, or shorter than it was. No retry will mend it."""


def versioned(record: Record) -> dict[str, Any]:
    """A record's fields, less its version. Raises ValueError unless that is the one this release reads."""
    fields = orjson.loads(record.value or b"")
    if not isinstance(fields, dict) or fields.pop("version", None) != FORMAT_VERSION:
        raise ValueError("another version")
    return fields


def encode(fields: Mapping[str, Any]) -> bytes:
    return orjson.dumps({"version": FORMAT_VERSION, **fields}, option=orjson.OPT_NON_STR_KEYS)


class Table(Generic[T]):
    """A copy that `refresh` brings up to date. Its methods raise ClusterError, and threads may share it.

    Where the topic has a `loss`, it raises TopicLost rather than take another topic of that name for the one it knew.
    Otherwise it starts afresh. Each read has a consumer of its own, so that none can stay dead.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: InternalTopic,
        decode: Callable[[Record], T],
        wanted: Callable[[str], bool] = lambda _: True,
    ) -> None:
        """`decode` raises ValueError for a record that it cannot read. Only the `wanted` keys are kept."""
        self.topic, self.name = topic, topic.on(cluster)
        self._cluster, self._decode, self._wanted = cluster, decode, wanted
        self._writing = threading.Lock()
        # While it is held, `entries`, `unreadable` and `position` are of one moment.
        self.reading = threading.Lock()
        self._writer: Writer | None = None
        self._ends: dict[Partition, int] = {}
        self._truncated = False
        self._ids = Table(cluster, ROUTES, versioned, lambda key: key.startswith(_IDS)) if topic in REMEMBERED else None
        self._remembered = False
        # None while the topic does not exist.
        self.id: str | None = None
        # In the order of their records. Each refresh replaces these two, and never changes them.
        self.entries: Mapping[str, T] = {}
        self.unreadable: frozenset[str] = frozenset()
        # It has never been read, or there are records that the last refresh failed to read.
        self.behind = True

    @property
    def position(self) -> int:
        """The offset up to which the first partition has been read."""
        return self._ends.get((self.name, 0), 0)

    def ensure(self) -> None:
        """Creates the topic unless it was lost, and checks that it is fit."""
        with suppress(Denied):
            self._identify()
        self.topic.ensure(self._cluster)
        self._identify()
        self.remember()

    def remember(self) -> None:
        """Notes the topic's id in Kafka, where this user may, so that later processes notice its loss too."""
        if not self._ids or not self.id or self._remembered:
            return
        with suppress(ClusterError):
            with suppress(Denied):
                if self._recorded_id() != self.id:
                    self._ids.ensure()
                    self._ids.put({_IDS + self.name: encode({"id": self.id})})
            self._remembered = True

    def is_lost(self) -> bool:
        try:
            self._identify()
        except TopicLost:
            return True
        return False

    def accept_loss(self) -> None:
        """Lets later processes take the topic as they find it."""
        if self._ids:
            self._ids.put({_IDS + self.name: None})

    def refresh(self, *, settled: bool = False, since: int | None = None) -> bool:
        """Reads what is new, and says whether there was any. It never sees part of a lone writer's transaction.

        An open transaction hides all that was committed after it began. If `settled`, it is waited for.
        The first read leaves out the records from before the time `since`.
        """
        known = self._ends
        if not (found := self._identify()):
            self.behind = False
            return self._ends is not known
        partitions = partitions_of({self.name: found})
        # Not by the clock, which also runs while this process is frozen.
        for waited in count(0, 0.2):
            ends = settled_ends(self._cluster, partitions) if settled else self._cluster.offsets(partitions, "latest")
            if not self._ends or all(ends[partition] >= end for partition, end in known.items()):
                break
            self._truncated = waited >= _STALE_SECONDS
            self._identify()
            time.sleep(0.2)
        with self.reading:
            starts = self._ends
            if since is not None and not starts:
                starts = {
                    at: ends[at] if first < 0 else first for at, first in self._cluster.offsets(ends, since).items()
                }
            spans = {partition: range(starts.get(partition, 0), end) for partition, end in ends.items()}
            if any(spans.values()):
                self.behind = True
                with Scanner(self._cluster.settings) as scanner:
                    self.absorb(scanner.batches(spans))
                self._ends = {partition: max(span.start, span.stop) for partition, span in spans.items()}
            self.behind = False
        return self._ends is not known

    def rewind(self, offset: int) -> None:
        """Has the next refresh read the first partition again from there."""
        with self.reading:
            self._ends = self._ends | {(self.name, 0): min(offset, self.position)}

    def settle(self) -> None:
        """Waits for the outcome of every record that a broker has acknowledged so far, and reads those that count.

        It finds the end by writing there, since a leader that has been replaced unawares would give an old one.
        """
        if not (found := self._identify()):
            raise ClusterError(f'"{self.name}" was deleted')
        with Writer(self._cluster.settings, self.name) as writer:
            for number in range(found.partitions):
                writer.produce(self.name, None, _MARK, number)
            marks = writer.commit()
        deadline = time.monotonic() + _STALE_SECONDS
        self.refresh(settled=True)
        while any(self._ends.get(partition, 0) < mark for partition, mark in marks.items()):
            if time.monotonic() > deadline:
                raise ClusterError(f'cannot read "{self.name}" to its end')
            time.sleep(0.2)
            self.refresh(settled=True)

    def is_current(self) -> bool:
        """One request, where `refresh` takes several. It does not notice a lost topic."""
        ends = self._ends
        return bool(ends) and self._cluster.offsets(ends, "latest", committed_only=False) == ends

    def absorb(self, batches: Iterable[Batch]) -> None:
        entries, unreadable = dict(self.entries), set(self.unreadable)
        # Batch by batch, since a record keeps its whole batch in memory.
        for batch in batches:
            latest: dict[str, Record] = {}
            for record in batch.records():
                if self._wanted(key := (record.key or b"").decode(errors="replace")):
                    latest.pop(key, None)
                    latest[key] = record
            unreadable.difference_update(latest)
            for key, record in latest.items():
                entries.pop(key, None)
                try:
                    if record.value is not None:
                        entries[key] = self._decode(record)
                except (ValueError, TypeError, LookupError):
                    unreadable.add(key)
        self.entries, self.unreadable = entries, frozenset(unreadable)

    def whole(self) -> Mapping[str, T]:
        """The entries, unless one cannot be read: it may have been the one that matters."""
        for key in sorted(self.unreadable):
            raise ClusterError(f'the record for {key!r} in "{self.name}" is not in version {FORMAT_VERSION}')
        return self.entries

    def put(self, entries: Mapping[str, bytes | str | None], *, in_order: bool = False) -> None:
        """Outside any transaction. None deletes a key. Keys that are put `in_order` share the first partition."""
        if not entries:
            return
        with self._writing:
            writer = self._writer or Writer(self._cluster.settings, self.name, fixed=_NO_REPORTS)
            self._writer = None
            try:
                for key, value in entries.items():
                    writer.produce(self.name, value, key, 0 if in_order or self.topic.strict else -1)
                writer.commit()
            except ClusterError:
                writer.close()
                raise
            self._writer = writer
        self._identify()

    def _identify(self) -> Topic | None:
        """Looks the topic up, and holds it against the one that was known."""
        name = self.name
        if name not in (described := self._cluster.describe([name])):
            raise Denied(f'"{name}" does not exist, or this user may not read it')
        found = described[name]
        expected, actual = self.id or self._recorded_id(), found.id if found else None
        if self._truncated or expected not in (None, actual):
            if self.topic.loss:
                raise self._lost("is shorter than it was" if self._truncated else "was deleted")
            self._ends, self._truncated, self.entries, self.unreadable = {}, False, {}, frozenset()
        self.id = actual
        return found

    def _recorded_id(self) -> str | None:
        if not self._ids:
            return None
        with suppress(Denied):
            self._ids.refresh()
        recorded: str | None = self._ids.entries.get(_IDS + self.name, {}).get("id")
        return recorded

    def _lost(self, how: str) -> TopicLost:
        step = (
            f"restore it if you can, run `tidegate accept-loss {self.name} --yes`, and restart"
            if self._ids
            else "restart the workers once with --accept-data-loss"
        )
        return TopicLost(f'"{self.name}" {how}, so {self.topic.loss}; to go on, {step}')
