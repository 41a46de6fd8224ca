"""What every route is doing, from Kafka alone: the workers' heartbeats, the routes' histories and the offsets."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from tidegate.kafka import Cluster, ClusterError, Topic
from tidegate.kafka.cluster import partitions_of
from tidegate.kafka.failures import Denied
from tidegate.kafka.settings import route_group
from tidegate.policies.patterns import Pattern
from tidegate.presence import Heartbeat, RouteState, live_workers, route_states
from tidegate.routes.events import Retired
from tidegate.routes.history import Histories, RouteHistory
from tidegate.storage import TopicLost
from tidegate.topic_names import internal_among, mistaken_prefix

NO_WORKER = "no live worker has the route; start one, or run `tidegate route retire NAME` if it is no longer wanted"


@dataclass(frozen=True)
class Status:
    routes: list[RouteState]
    workers: list[Heartbeat]
    # What could not be read, so that the rest may be incomplete.
    problems: list[str]

    @property
    def is_well(self) -> bool:
        return not self.problems and all(route.state in ("running", "starting") for route in self.routes)


def read_status(cluster: Cluster, group: str | None = None) -> Status:
    """Of one group of workers, or of all. It writes nothing. Raises ClusterError if Kafka cannot be reached."""
    topics, histories, workers, problems = cluster.topics(), Histories(cluster), [], []
    try:
        workers = [each for each in live_workers(cluster) if group in (None, each.group)]
    except Denied as error:
        problems.append(f"which workers are alive is unknown: {error}")
    try:
        histories.refresh()
    except (Denied, TopicLost) as error:
        problems.append(f"routes with no live worker are unknown: {error}")
    if not (workers or problems or histories.all()) and (
        hint := mistaken_prefix(topics, cluster.settings.topic_prefix)
    ):
        problems.append(hint)
    routes = {(each.group, each.name): each for each in route_states(workers)}
    known = {(each.group, each.name): each for each in histories.all() if group in (None, each.group)}
    for key, history in known.items():
        if key not in routes and not (history.events and isinstance(history.events[-1], Retired)):
            routes[key] = _unattended(cluster, history)
    for key, route in routes.items():
        if route.lag is None and key in known:
            try:
                routes[key] = replace(route, lag=_lag(cluster, histories, known[key], _sources(route, topics)))
            except ClusterError as error:
                routes[key] = replace(route, problems=[*route.problems, f"its lag is unknown: {error}"])
    return Status([routes[key] for key in sorted(routes)], workers, problems)


def _unattended(cluster: Cluster, history: RouteHistory) -> RouteState:
    """A route that no heartbeat mentions. Its history knows the topics that it read, and not their prefix."""
    latest = {period.source: period for period in history.periods}.values()
    route = RouteState(
        history.group,
        history.name,
        source=",".join(sorted(each.source for each in latest)),
        destination=",".join(sorted({each.destination for each in latest if each.destination})) or None,
        quarantine=next((each.quarantine for each in latest if each.quarantine), ""),
        destination_cluster=next((each.elsewhere.address for each in latest if each.elsewhere), None),
    )
    try:
        members = cluster.members(route_group(history.group, history.name))
    except ClusterError as error:
        return replace(route, problems=[f"no live worker reports this route: {error}"])
    if members:
        cause = "its consumer group has a member that sends no heartbeat: a worker has just died, or may not send any"
        return replace(route, problems=[cause])
    return replace(route, state="stopped", problems=[NO_WORKER])


def _sources(route: RouteState, topics: Collection[str]) -> list[str]:
    """With those that are paused. A route that no worker has lists its sources, with commas between."""
    if not (source := Pattern.parse(route.source)).wild:
        return list(filter(None, route.source.split(",")))
    written = Pattern.parse("" if route.destination_cluster else route.destination or "")
    internal = internal_among(topics)
    return [
        name
        for name in topics
        if name in route.sources
        or (source.matches(name) and not (name in internal or name == route.quarantine or written.matches(name)))
    ]


def _lag(cluster: Cluster, histories: Histories, history: RouteHistory, sources: Collection[str]) -> int | None:
    """From where the route would go on to its sources' ends. None where it is not certain where that is."""
    described: dict[str, Topic] = {name: topic for name, topic in cluster.describe(sources).items() if topic}
    is_recreated = any(
        (latest := history.latest(name)) and latest.source_id != described[name].id for name in described
    )
    if not (run := history.run) or history.emptying or is_recreated or not sources or len(described) < len(sources):
        return None
    partitions = partitions_of(described)
    offsets = cluster.committed(route_group(history.group, history.name), partitions)
    firsts, ends = cluster.offsets(partitions, "earliest"), cluster.offsets(partitions, "latest", committed_only=False)
    for topic, number in set(partitions) - offsets.keys():
        if not history.latest(topic, number):
            offsets[topic, number] = run.start_offsets.get(described[topic].id, {}).get(number, 0)
            continue
        with suppress(Denied):
            if position := histories.known_positions().get(history.key(topic, number)):
                offsets[topic, number] = position.offset
    if any(at not in offsets or offsets[at] > ends[at] for at in partitions):
        return None
    return sum(ends[at] - max(offsets[at], firsts[at]) for at in partitions)
