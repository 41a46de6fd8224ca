"""What each route is doing, summed up from the heartbeats of its workers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tidegate.presence.heartbeat import Heartbeat, RouteActivity, Sighting, State

# The first that any worker reports is the route's. One that is still joining does not hold up the others.
_PRECEDENCE: tuple[State, ...] = ("stalled", "paused", "unknown", "running", "starting")


@dataclass(frozen=True)
class RouteState:
    group: str
    name: str
    source: str
    destination: str | None
    quarantine: str
    # The topics that are being read, and the policies that run on them.
    sources: list[str] = field(default_factory=list)
    policies: list[str] = field(default_factory=list)
    # No worker reports "stopped". Readers give it to a route that no worker has.
    state: State | Literal["stopped"] = "unknown"
    # In records a second and in offsets. Each is None unless the workers have measured all of it.
    rate: float | None = None
    lag: int | None = None
    workers: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    leaks: list[Sighting] = field(default_factory=list)
    unlisted: list[Sighting] = field(default_factory=list)
    # Whether the heartbeats had no room for further leaks or unlisted fields.
    more_sightings: bool = False
    # While it blocks every record: why, and what to try.
    blocking: str | None = None
    # The address of the destination's cluster, where that is not the source's.
    destination_cluster: str | None = None


def route_states(workers: Iterable[Heartbeat]) -> list[RouteState]:
    """One for each route that a worker has, by group and name. A route with one source paused counts as paused."""
    shares: dict[tuple[str, str], list[tuple[Heartbeat, RouteActivity]]] = defaultdict(list)
    for worker in workers:
        for route in worker.routes:
            shares[worker.group, route.name].append((worker, route))
    return [_summed(shares[key]) for key in sorted(shares)]


def _summed(shares: Sequence[tuple[Heartbeat, RouteActivity]]) -> RouteState:
    # While a change rolls out, the newest revision says where the route goes.
    leader, newest = max(shares, key=lambda share: share[0].revision or 0)
    routes = [route for _, route in shares]
    state = min((_state(*share) for share in shares), key=_PRECEDENCE.index)
    # The partitions of a worker that has just died belong to nobody, and their lag is in no heartbeat.
    covered = sum(each.measured_partitions for each in routes) == max(each.partitions for each in routes)
    measured = covered and state not in ("starting", "unknown") and any(each.sources for each in routes)
    forwards = any(each.rate and not each.blocking for each in routes)
    return RouteState(
        group=leader.group,
        name=newest.name,
        source=newest.source,
        destination=newest.destination,
        quarantine=newest.quarantine,
        sources=sorted({source for each in routes for source in each.sources}),
        policies=sorted({policy for each in routes for policy in each.policies}),
        state=state,
        rate=round(sum(each.rate for each in routes), 1) if measured else None,
        lag=sum(each.lag for each in routes) if measured and not any(each.partly_paused for each in routes) else None,
        workers=sorted(worker.id for worker, _ in shares),
        problems=list(dict.fromkeys(problem for share in shares for problem in _problems(*share))),
        leaks=_joined(each.leaks for each in routes),
        unlisted=_joined(each.unlisted for each in routes),
        more_sightings=any(each.more_sightings for each in routes),
        blocking=next((each.blocking for each in routes if each.blocking and not forwards), None),
        destination_cluster=newest.destination_cluster,
    )


def _state(worker: Heartbeat, route: RouteActivity) -> State:
    if route.state:
        return route.state
    # An earlier release does not say which route a problem belongs to.
    return "paused" if not route.sources else "unknown" if worker.problems else "running"


def _problems(worker: Heartbeat, route: RouteActivity) -> list[str]:
    """Where a route that does not run gives no cause, the cause is its worker's."""
    if route.problems or _state(worker, route) == "running":
        return route.problems
    return worker.own_problems if route.state else worker.problems


def _joined(shares: Iterable[list[Sighting]]) -> list[Sighting]:
    records = Counter[tuple[str, str, str | None]]()
    for sightings in shares:
        records.update({(each.part, each.path, each.kind): each.records for each in sightings})
    return [
        Sighting(part=part, path=path, kind=kind, records=count)
        for (part, path, kind), count in sorted(records.items())
    ]
