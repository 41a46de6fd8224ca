"""Reading quarantine topics, in bounded memory."""

import heapq
import itertools
import logging
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from tidegate.errors import TidegateError
from tidegate.kafka import Cluster
from tidegate.kafka.scanner import Scanner, Spans
from tidegate.kafka.settings import Partition
from tidegate.kafka.spans import spans_of, windows_back
from tidegate.policies import PolicySet
from tidegate.quarantine.contents import Contents
from tidegate.quarantine.entries import OWN_HEADERS, Entry, EntryId, Filter
from tidegate.quarantine.states import ReplayStates

log = logging.getLogger("tidegate")

DEFAULT_QUARANTINE = "tidegate.quarantine"
# The replays are read once for this many entries.
_ENTRIES_IN_MEMORY = 50_000
_EVERYTHING = Filter()


class NoSuchEntry(TidegateError):
    """The quarantine has no entry with that id."""


def quarantines_of(policies: PolicySet) -> list[str]:
    return sorted({route.spec.quarantine for route in policies.routes.values()})


class Quarantine:
    """One or more quarantine topics. One that does not exist yet is empty."""

    def __init__(self, cluster: Cluster, topics: Collection[str] = (DEFAULT_QUARANTINE,)) -> None:
        self.cluster = cluster
        self.topics = topics

    def entries(self, wanted: Filter = _EVERYTHING) -> Iterator[Entry]:
        """In order within each partition."""
        found = filter(wanted, self.claims(wanted.since))
        while some := list(itertools.islice(found, _ENTRIES_IN_MEMORY)):
            yield from self._with_states(some)

    def claims(self, since: datetime | None = None) -> Iterator[Entry]:
        """The entries alone, each with the state `waiting`."""
        spans = self._spans(since)
        with Scanner(self.cluster.settings) as scanner:
            yield from _read(scanner, spans)

    def newest(self, wanted: Filter = _EVERYTHING, limit: int = 100, before: Iterable[EntryId] = ()) -> list[Entry]:
        """Newest first. Each partition is read backwards, from its end or from below its entry in `before`."""
        spans = dict(self._spans(wanted.since))
        for each in before:
            if span := spans.get(each[:2]):
                spans[each[:2]] = range(span.start, min(span.stop, each.offset))
        with Scanner(self.cluster.settings) as scanner:

            def backwards(partition: Partition) -> Iterator[Entry]:
                for window in windows_back(spans[partition], 2 * limit + 2):
                    yield from reversed(deque(filter(wanted, _read(scanner, {partition: window})), limit))

            # Merging keeps each partition's order whatever the clocks say, so that no entry falls between two pages.
            merged = heapq.merge(*map(backwards, spans), key=lambda each: (each.time, each.id), reverse=True)
            newest = list(itertools.islice(merged, limit))
        return self._with_states(newest)

    def show(self, entry_id: EntryId) -> Contents:
        [contents] = self.show_all([entry_id])
        return contents

    def show_all(self, ids: Iterable[EntryId]) -> list[Contents]:
        """Raises NoSuchEntry if one is not there."""
        held, found = self._spans(None), []
        with Scanner(self.cluster.settings) as scanner:
            for each in ids:
                if each.topic not in self.topics:
                    raise NoSuchEntry(f'"{each.topic}" is not among the quarantines: {", ".join(self.topics)}')
                spans = {each[:2]: range(each.offset, each.offset + 1)} if each.offset in held.get(each[:2], ()) else {}
                if not (records := list(scanner.records(spans))):
                    raise NoSuchEntry(f"there is no entry {each}; it may have expired")
                if not (entry := Entry.of(record := records[0], record.headers)):
                    raise NoSuchEntry(f"the record at {each} lacks the headers of a quarantine entry")
                kept = [header for header in record.headers if header[0] not in OWN_HEADERS]
                found.append(Contents(entry, record.key, record.value, kept))
        entries = self._with_states([contents.entry for contents in found])
        return [replace(contents, entry=entry) for contents, entry in zip(found, entries, strict=True)]

    def _spans(self, since: datetime | None) -> Spans:
        return spans_of(self.cluster, self.cluster.topics().keys() & self.topics, since=since)

    def _with_states(self, entries: list[Entry]) -> list[Entry]:
        states = ReplayStates(self.cluster, {entry.origin for entry in entries}).read()
        return [replace(entry, state=states[entry.origin]) if entry.origin in states else entry for entry in entries]


def _read(scanner: Scanner, spans: Spans) -> Iterator[Entry]:
    foreign = 0
    for record in scanner.records(spans):
        if entry := Entry.of(record, record.headers):
            yield entry
        else:
            foreign += 1
    if foreign:
        log.warning("left out, for lack of a quarantine entry's headers: %d of the quarantine's records", foreign)
