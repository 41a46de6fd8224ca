"""Which offsets of which topics each route wrote under which masks, as the histories have it."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from tidegate.routes.applied import AppliedPolicy
from tidegate.routes.events import Period, Retired
from tidegate.routes.history import RouteHistory

# The end of a range that is still being written, or that nothing is known to have ended.
OPEN = sys.maxsize
# For each partition, ranges of offsets. Other writers' records can lie among them.
Ranges = dict[int, list[range]]


@dataclass(eq=False)
class Write:
    """All the periods in which one route did the same to the records of one source."""

    id: str
    route: str
    source: str
    # None where it is not known.
    source_id: str | None
    destination: str
    destination_id: str | None
    quarantine: str | None
    quarantine_id: str | None = None
    formats: tuple[str, str] = ("auto", "auto")
    # Those that mask. None where they are not known.
    policies: tuple[AppliedPolicy, ...] | None = None
    # The lowest offset at which it began to read each partition of the source.
    starts: dict[int, int] = field(default_factory=dict)
    written: Ranges = field(default_factory=dict)
    blocked: Ranges = field(default_factory=dict)

    def may_have_read(self, earlier: "Write") -> bool:
        """Whether records that another route wrote to the source can have come this way."""
        if None in (self.source_id, earlier.destination_id) or earlier.destination != self.source:
            return True
        return self.source_id == earlier.destination_id and any(
            span.stop > self.starts.get(number, OPEN) for number, spans in earlier.written.items() for span in spans
        )


def writes_of(
    history: RouteHistory, partitions: Mapping[str, int], destination_of: Callable[[Period], str]
) -> list[Write]:
    """`partitions` are those that each topic has now, which may be more than it had then.

    `destination_of` gives a destination on another cluster a name that no topic of this one has.
    """
    writes: dict[str, Write] = {}
    for period, number, end in _periods(history):
        masking = None
        if period.policies is not None:
            masking = tuple(each for each in period.policies if each.kind != "DataQualityPolicy")
            masking = masking if all(each.outline for each in masking) else None
        source, to = (period.source, period.source_id), (destination_of(period), period.destination_id)
        what = (*source, *to, period.quarantine, period.quarantine_id, period.formats, masking)
        write = writes.setdefault(repr(what), Write(period.id, history.name, *what))
        write.starts[number] = min(period.starts[number], write.starts.get(number, OPEN))
        written_to, blocked_to = _ends(period, end)
        for each in (
            range(partitions.get(write.destination, len(period.destination_offsets))) if period.by_key else [number]
        ):
            _add(write.written, each, period.destination_offsets, written_to)
        for each in range(partitions.get(write.quarantine or "", len(period.quarantine_offsets))):
            _add(write.blocked, each, period.quarantine_offsets, blocked_to)
    return list(writes.values())


def _periods(history: RouteHistory) -> Iterator[tuple[Period, int, Period | Retired | None]]:
    """Each with one partition of its source, and the event that ended it there."""
    running: dict[tuple[str, int], list[Period]] = defaultdict(list)
    for event in history.events:
        # An unknown period is dated back, so what it overlaps may still be the earlier one's.
        if isinstance(event, Retired) or (isinstance(event, Period) and event.policies is not None):
            ended = list(running) if isinstance(event, Retired) else [(event.source, each) for each in event.starts]
            for source, number in ended:
                yield from ((period, number, event) for period in running.pop((source, number), ()))
        if isinstance(event, Period) and event.destination:
            for number in event.starts:
                running[event.source, number].append(event)
    yield from ((period, number, None) for (_, number), periods in running.items() for period in periods)


def _ends(period: Period, end: Period | Retired | None) -> tuple[Mapping[int, int] | None, Mapping[int, int] | None]:
    """Where its destination and its quarantine stood when it ended, if that is known."""
    if isinstance(end, Period):
        return (
            end.destination_offsets if end.destination_id == period.destination_id else None,
            end.quarantine_offsets if end.quarantine_id == period.quarantine_id else None,
        )
    return end.ends.get(period.destination_id or "") if end else None, None


def _add(ranges: Ranges, number: int, starts: Mapping[int, int], ends: Mapping[int, int] | None) -> None:
    span = range(starts.get(number, 0), OPEN if ends is None else ends.get(number, 0))
    if span and span not in ranges.get(number, ()):
        ranges.setdefault(number, []).append(span)


def overlap(ranges: Ranges, offsets: Mapping[int, range]) -> bool:
    return any(
        max(span.start, offsets[number].start) < min(span.stop, offsets[number].stop)
        for number in ranges.keys() & offsets.keys()
        for span in ranges[number]
    )
