"""Holding a quarantine's entries against the worker's own counts, so that a forged one repeats no record."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from tidegate._native import Record
from tidegate.kafka import Cluster
from tidegate.kafka.scanner import Spans
from tidegate.kafka.settings import route_group
from tidegate.kafka.spans import newest_first, settled_spans, spans_of
from tidegate.quarantine.entries import Entry, Origin
from tidegate.quarantine.reader import Quarantine
from tidegate.storage import versioned
from tidegate.storage.topics import COUNTS

# Longer than any transaction of a worker.
_TRANSACTION_MS = 300_000

# A route, and one partition of one of its sources.
_Lane = tuple[str, str, int]


class _Count(NamedTuple):
    lane: _Lane
    first: int
    last: int
    records: int
    blocked: int
    time: int
    # The only offsets that it speaks of, if it adds to an earlier count of the same records.
    again: frozenset[int]


def doubts(
    quarantine: Quarantine, group: str, entries: Collection[Entry], is_outdated: Callable[[Entry], bool]
) -> dict[Origin, str]:
    """Why each record that must not be replayed must not. No count speaks of an outdated entry."""
    cluster, origins = quarantine.cluster, {entry.origin for entry in entries}
    covering, counts = {}, COUNTS.on(cluster)
    if origins and counts in cluster.topics():
        covering = _covering_counts(cluster, group, origins, spans_of(cluster, [counts]))
        # Another worker's open transaction may have hidden the newest counts.
        if unseen := [origin for origin in origins if not covering.get(origin)]:
            covering |= _covering_counts(cluster, group, unseen, settled_spans(cluster, counts))
    mixed = {count for count in covering.values() if count and 0 < count.blocked < count.records}
    confirmed = _confirmed(quarantine, mixed, entries, is_outdated)
    uncounted = origins - covering.keys()
    committed = {route: cluster.committed(route_group(group, route)) for route in {each.route for each in uncounted}}

    # The counts of these have expired, so all that can be told is whether the worker got that far.
    found = {
        each: f'the group "{route_group(group, each.route)}" has not passed this record; check --group'
        for each in uncounted
        if committed[each.route].get((each.topic, each.partition), 0) <= each.offset
    }
    for origin, count in covering.items():
        if not count or not count.blocked:
            found[origin] = "the worker's counts say that it did not block this record"
        elif count in mixed and origin not in confirmed:
            found[origin] = "the quarantine names more records around this one than the worker blocked"
    return found


def _covering_counts(
    cluster: Cluster, group: str, origins: Iterable[Origin], spans: Spans
) -> dict[Origin, _Count | None]:
    """The latest count of each record; None where the counts pass it by, and nothing where they have expired."""
    left: dict[_Lane, list[int]] = defaultdict(list)
    for origin in sorted(origins):
        left[origin[:3]].append(origin.offset)
    found: dict[Origin, _Count | None] = {}
    keys = {route_group(group, route).encode() for route, _, _ in left}
    for count in filter(None, map(_count, newest_first(cluster, spans, keys))):
        offsets = left.get(count.lane, [])
        if count.again:
            found |= {Origin(*count.lane, offset): count for offset in count.again.intersection(offsets)}
            offsets[:] = [offset for offset in offsets if offset not in count.again]
        while offsets and offsets[-1] >= count.first and not count.again:
            offset = offsets.pop()
            found[Origin(*count.lane, offset)] = count if offset <= count.last else None
        if not any(left.values()):
            break
    return found


def _count(record: Record) -> _Count | None:
    try:
        count = versioned(record)
        numbers = (int(count[name]) for name in ("firstOffset", "lastOffset", "records", "blocked", "time"))
        lane = (str(count["route"]), str(count["topic"]), int(count["partition"]))
        return None if count["watchOnly"] else _Count._make((lane, *numbers, frozenset(count.get("again", ()))))
    except (ValueError, LookupError, TypeError):
        return None


def _confirmed(
    quarantine: Quarantine, counts: Collection[_Count], entries: Iterable[Entry], is_outdated: Callable[[Entry], bool]
) -> set[Origin]:
    """A count says how many of its records were blocked, not which. So it confirms no more entries than that."""
    if not counts:
        return set()
    since = datetime.fromtimestamp(max(0, min(count.time for count in counts) - _TRANSACTION_MS) / 1000, UTC)
    first_named: dict[_Lane, dict[int, int]] = {count.lane: {} for count in counts}
    for claims in (quarantine.claims(since), entries):
        for entry in claims:
            if (times := first_named.get(entry.origin[:3])) is not None and not is_outdated(entry):
                times[entry.offset] = min(entry.time, times.get(entry.offset, entry.time))
    in_order = {lane: sorted(times) for lane, times in first_named.items()}
    confirmed: set[Origin] = set()
    for count in counts:
        offsets, times = in_order[count.lane], first_named[count.lane]
        named = offsets[bisect_left(offsets, count.first) : bisect_right(offsets, count.last)]
        if len(named) > count.blocked:
            # The worker's own entries are older than the count that it committed with them.
            named = [offset for offset in named if times[offset] <= count.time]
            named = named if len(named) == count.blocked else []
        confirmed.update(Origin(*count.lane, offset) for offset in named)
    return confirmed
