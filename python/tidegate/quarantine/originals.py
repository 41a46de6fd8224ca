"""The source records that a replay reads, and the later ones that make them stale."""

from collections.abc import Iterable, Sequence

from tidegate._native import Record
from tidegate.kafka import Cluster, Partition
from tidegate.kafka.scanner import Scanner

_MAX_BYTES = 16 * 1024 * 1024
# Reading through a shorter gap is faster than a seek.
_GAP = 5_000


class Originals:
    """Of one source partition."""

    def __init__(self, cluster: Cluster, scanner: Scanner, partition: Partition, offsets: Iterable[int]) -> None:
        self._cluster = cluster
        self._scanner = scanner
        self._partition = partition
        self._offsets = set(offsets)
        self._held = range(self._offset("earliest"), self._offset("latest"))
        self._position = max(self._held.start, min(self._offsets))
        self._latest_of_key: dict[bytes | None, int] = {}
        self._superseded: set[int] = set()

    def _offset(self, at: str) -> int:
        return self._cluster.offsets([self._partition], at)[self._partition]

    def read(self, offsets: Sequence[int]) -> dict[int, Record | None]:
        """As many of the rising offsets as fit in memory, from the first on. None is a record that is gone."""
        spans: list[range] = []
        for offset in filter(self._held.__contains__, offsets):
            near = spans and offset - spans[-1].stop < _GAP
            spans.append(range(spans.pop().start if near else offset, offset + 1))
        found, size = dict[int, Record | None].fromkeys(offsets), 0
        for span in spans:
            for record in self._scanner.records({self._partition: span}):
                if record.offset in found:
                    found[record.offset], size = record, size + len(record.value or b"")
                    if size > _MAX_BYTES:
                        return {each: original for each, original in found.items() if each <= record.offset}
        return found

    def superseded(self) -> set[int]:
        """The offsets whose key has a later record. Each call reads only what is new."""
        end = self._offset("latest")
        for record in self._scanner.records({self._partition: range(self._position, end)}):
            if (key := record.key) in self._latest_of_key:
                self._superseded.add(self._latest_of_key.pop(key))
            if key is not None and record.offset in self._offsets:
                self._latest_of_key[key] = record.offset
        self._position = max(self._position, end)
        return self._superseded
