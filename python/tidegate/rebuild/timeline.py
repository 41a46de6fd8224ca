"""When each set of policies came into force on a route, what changed, and over which offsets."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from tidegate.errors import UsageError
from tidegate.kafka import Cluster
from tidegate.kafka.failures import Denied
from tidegate.policies.model import suggest
from tidegate.routes.applied import AppliedPolicy, changes
from tidegate.routes.events import Began, Emptying, Period, Retired
from tidegate.routes.history import Histories, RouteHistory


@dataclass
class Stretch:
    partition: int
    first: int
    # The offset after its last record, or None if that is unknown.
    end: int | None = None


@dataclass
class Moment:
    # In milliseconds since the epoch.
    time: int
    event: Literal["started", "adopted", "policies", "emptying", "rebuilt", "retired"]
    changes: list[str]
    source: str | None = None
    source_id: str | None = None
    destination: str | None = None
    destination_id: str | None = None
    # None where they are unknown.
    policies: tuple[AppliedPolicy, ...] | None = None
    offsets: list[Stretch] = field(default_factory=list)
    # The address of the destination's cluster, where that is not the source's.
    destination_cluster: str | None = None


def open_history(cluster: Cluster, group: str, name: str) -> tuple[Histories, RouteHistory]:
    """Raises UsageError for a route that has never run."""
    history = Histories(cluster)
    history.refresh(settled=True)
    if not (route := history.of(group, name)).events and not route.marked:
        groups = sorted(each.group for each in history.named(name))
        names = [each.name for each in history.all() if each.group == group]
        hint = f"it has run in {', '.join(groups)}, so pass --group" if groups else names and suggest(name, names)
        raise UsageError(f'the route "{name}" has no history in the group "{group}"' + (f"; {hint}" if hint else ""))
    return history, route


def timeline(cluster: Cluster, group: str, name: str) -> list[Moment]:
    """Oldest first. A destination cluster knows the routes that write to it too."""
    try:
        return _timeline(*open_history(cluster, group, name))
    except UsageError:
        (copies := Histories(cluster, copies=True)).refresh()
        if not (routes := [each for each in copies.named(name) if each.group.endswith(f":{group}")]):
            raise
        return [moment for route in routes for moment in _timeline(copies, copies.of(route.group, name))]


def _timeline(history: Histories, route: RouteHistory) -> list[Moment]:
    """Workers record each partition on their own, and their periods are joined here."""
    moments: list[Moment] = []
    runs: set[str] = set()
    latest: dict[str, Moment] = {}
    reading: dict[tuple[str, int], tuple[Moment, Stretch]] = {}
    for event in route.events:
        if isinstance(event, Period):
            for number, first in sorted(event.starts.items()):
                before, stretch = reading.get((event.source, number), (None, None))
                if stretch and before and before.source_id == event.source_id:
                    if _alike(before, event) and not event.moved:
                        continue
                    stretch.end = event.moved.get(number, first)
                if not (moment := latest.get(event.source)) or moment is before or not _alike(moment, event):
                    moments.append(moment := _moment(event, latest.get(event.source)))
                    latest[event.source] = moment
                moment.offsets.append(stretch := Stretch(number, first))
                reading[event.source, number] = moment, stretch
        elif isinstance(event, Began) and (event.rebuilt or not runs):
            runs.add(event.id)
            told = "its earlier records were written under unknown masks" if event.adopted else f"start: {event.start}"
            moments.append(
                Moment(event.time, "rebuilt" if event.rebuilt else "adopted" if event.adopted else "started", [told])
            )
        elif isinstance(event, Emptying | Retired):
            for (source, number), (_, stretch) in reading.items():
                stretch.end = event.positions.get(source, {}).get(number)
            emptied = (
                [f'a rebuild of "{topic}" began' for topic in event.destinations]
                if isinstance(event, Emptying)
                else None
            )
            moments.append(Moment(event.time, "retired" if emptied is None else "emptying", emptied or []))
            runs, reading, latest = runs if emptied is not None else set(), {}, {}
    with suppress(Denied):
        for partition, position in history.positions(route).items():
            if partition in reading and reading[partition][0].source_id == position.source_id:
                reading[partition][1].end = position.offset
    return moments


def _alike(moment: Moment, period: Period) -> bool:
    ends = (moment.source_id, moment.destination_id) == (period.source_id, period.destination_id)
    return ends and moment.policies == period.policies


def _moment(period: Period, before: Moment | None) -> Moment:
    told = []
    if before and before.source_id != period.source_id:
        told.append("the source was made again")
    address = period.elsewhere.address if period.elsewhere else None
    if before and before.destination_id != period.destination_id:
        same = (before.destination, before.destination_cluster) == (period.destination, address)
        told.append("the destination was made again" if same else "the destination changed")
    if period.policies is None:
        told.append("the route has no record of how it passed these offsets")
    elif not before or before.policies is not None:
        told += changes(before.policies or () if before else (), period.policies)
    if period.moved and not told:
        told.append("the group's offsets were reset")
    where = period.source, period.source_id, period.destination, period.destination_id
    return Moment(period.time, "policies", told, *where, period.policies, destination_cluster=address)
