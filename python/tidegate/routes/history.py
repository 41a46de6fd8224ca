"""What each route has done, as the routes topic and the positions topic have it."""

import functools
import hashlib
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from tidegate._native import Record
from tidegate.errors import UsageError
from tidegate.kafka import Cluster, ClusterError, Partition, Topic
from tidegate.kafka.cluster import partitions_of
from tidegate.kafka.failures import Denied
from tidegate.policies import PolicySet
from tidegate.policies.resources import Route
from tidegate.policies.routing import RouteSource, mirrors
from tidegate.routes.applied import effects_of
from tidegate.routes.destinations import Destinations, cluster_at
from tidegate.routes.events import Began, Emptying, Offsets, Period, Retired, RouteEvent
from tidegate.storage import Table, encode, versioned
from tidegate.storage.topics import FORMAT_VERSION, POSITIONS, ROUTES

# From each offset on, what every record has been through.
Stretches = list[tuple[int, frozenset[str]]]

# On a destination cluster, the group of a route that writes there starts with this. No real group does.
_COPY = "+from:"
# What a copy leaves out: the masks' settings, and the fingerprints of their keys.
_NOT_COPIED: Any = {"policies": {"__all__": {"outline": True, "masks": {"__all__": {"key"}}}}}

_adapter = functools.cache(lambda: TypeAdapter[RouteEvent](RouteEvent))


class KeyChanged(UsageError):
    """The hash key at hand is not the one that a route has used."""


class Position(NamedTuple):
    run: str
    source_id: str
    offset: int
    # Of a route to another cluster, in its source's positions: how far the counts reach, which can be past `offset`,
    # and which records between the two are in the quarantine.
    counted: int = 0
    quarantined: tuple[int, ...] = ()
    # The note of the count that waits, on a quiet route.
    waiting: str = ""


@dataclass
class RouteHistory:
    group: str
    name: str
    events: list[RouteEvent] = field(default_factory=list)
    # The record by which the first release knew that the route had started.
    marked: bool = False
    # For each source, the fingerprint of each hash mask's key.
    hash_keys: dict[str, Mapping[str, str]] = field(default_factory=dict)
    # None before the first run, and once it is retired.
    run: Began | None = None
    # Of that run.
    periods: list[Period] = field(default_factory=list)
    emptying: Emptying | None = None
    unreadable: str | None = None

    def key(self, *rest: object) -> str:
        return "/".join(map(str, (self.group, self.name, *rest)))

    def record(self, event: RouteEvent) -> tuple[str, bytes]:
        """No topic's name starts with +, so the key is no source's."""
        return self.key(f"+{event.id}"), encode(event.model_dump(by_alias=True))

    def position_record(self, partition: Partition, position: Position) -> tuple[str, bytes]:
        fields = {"run": position.run, "sourceId": position.source_id, "offset": position.offset}
        if position.counted > position.offset:
            steps = [later - earlier for earlier, later in pairwise((position.offset, *position.quarantined))]
            fields |= {"counted": position.counted, "quarantined": steps}
        if position.waiting:
            fields["waiting"] = position.waiting
        return self.key(*partition), encode(fields)

    def add(self, event: RouteEvent) -> None:
        self.events.append(event)
        # Of two workers that start a route at once, the first counts.
        if isinstance(event, Began) and (event.rebuilt or not self.run):
            self.run, self.periods, self.emptying = event, [], None
        elif isinstance(event, Period) and self.run and event.run == self.run.id:
            self.periods.append(event)
        elif isinstance(event, Emptying):
            self.emptying = event
        elif isinstance(event, Retired):
            self.run, self.periods, self.emptying = None, [], None

    def latest(self, source: str, partition: int | None = None) -> Period | None:
        own = (each for each in reversed(self.periods) if each.source == source)
        return next((each for each in own if partition is None or partition in each.starts), None)

    def read_since(self, source: str) -> int:
        """When it last began to read the source anew, so that its offsets came to mean other records or verdicts."""
        periods = [each for each in self.events if isinstance(each, Period) and each.source == source]
        if not (latest := self.latest(source)):
            return self.run.time if self.run and periods else 0
        alike = [each for each in periods if (each.run, each.source_id) == (latest.run, latest.source_id)]
        anew = alike != periods or (self.run and self.run.rebuilt)
        return alike[0].time if anew else 0

    def check_hash_keys(self, source: RouteSource, current: Mapping[str, str]) -> None:
        """By mask, or where every mask was rewritten, by whether any key is still the same."""
        used = self.hash_keys.get(source.source, {})
        if shared := used.keys() & current.keys():
            differs = any(used[label] != current[label] for label in shared)
        else:
            differs = bool(used and current) and set(used.values()).isdisjoint(current.values())
        if differs:
            raise KeyChanged(
                f"{source}: the hash key is not the one that this route has used, so new hashes would not match old "
                "ones; restore the key, or pass --rekey to `tidegate run` or `tidegate route rebuild`"
            )


def _decode(record: Record) -> RouteEvent | dict[str, Any]:
    fields = versioned(record)
    return _adapter().validate_python({"order": record.offset} | fields) if "event" in fields else fields


class Histories:
    """Of every route of every group. Its methods raise ClusterError, and threads may share it."""

    def __init__(self, cluster: Cluster, *, copies: bool = False) -> None:
        """With `copies`, of the routes that write to this cluster from others, and not of its own."""

        def wanted(key: str) -> bool:
            return key.startswith(_COPY) if copies else "/" in key and not key.startswith("+")

        self._cluster = cluster
        # A copy that is lost is simply made again.
        self.table = Table(cluster, replace(ROUTES, loss=None) if copies else ROUTES, _decode, wanted)
        self._positions = Table(cluster, POSITIONS, _position, wanted)
        # What the destination cluster keeps.
        self.copies = Histories(cluster.elsewhere, copies=True) if cluster.elsewhere else None
        self._lock = threading.Lock()
        self._folded: object = None
        self._routes: dict[tuple[str, str], RouteHistory] = {}
        self._stretches: dict[tuple[str, int], Stretches] = {}
        # By topic id, the order of the latest event that emptied it.
        self._emptied: dict[str, int] = {}

    def refresh(self, *, settled: bool = False) -> None:
        self.table.refresh(settled=settled)
        self._fold()

    def catch_up(self) -> None:
        """With all that was committed before this call. It is one request if nothing is new."""
        if not self.table.is_current():
            self.table.refresh(settled=True)
        self._fold()

    def put(self, records: Mapping[str, bytes | None]) -> None:
        self.table.put({key: value for key, value in records.items() if "/+" in key}, in_order=True)
        self.table.put({key: value for key, value in records.items() if "/+" not in key})
        self.refresh(settled=True)

    def append(self, route: RouteHistory, event: RouteEvent, also: Mapping[str, bytes | None] = {}) -> None:
        self.put({**dict([route.record(event)]), **also})

    def of(self, group: str, name: str) -> RouteHistory:
        route = self._routes.get((group, name)) or RouteHistory(group, name)
        if route.unreadable:
            raise ClusterError(
                f'the record for {route.unreadable!r} in "{self.table.name}" is not in version {FORMAT_VERSION}'
            )
        return route

    def all(self) -> list[RouteHistory]:
        return list(self._routes.values())

    def named(self, name: str) -> list[RouteHistory]:
        return [route for route in self.all() if route.name == name]

    def elsewhere(self, policies: PolicySet, group: str | None = None) -> frozenset[str]:
        """The routes that write to another cluster. Of one that has not yet written, the settings at hand tell."""
        routes = (route for route in self.all() if group in (None, route.group))
        latest = [(route.name, each.elsewhere) for route in routes for each in route.periods[-1:] if each.destination]
        assumed = frozenset(policies.routes) if self.copies else mirrors(policies)
        at_home = {name for name, there in latest if not there} - mirrors(policies)
        return assumed.union(name for name, there in latest if there) - at_home

    @property
    def _origin(self) -> str:
        """What tells this installation from others that write to the same cluster."""
        return hashlib.sha256((self.table.id or "").encode()).hexdigest()[:12]

    def group_elsewhere(self, group: str) -> str:
        return f"{_COPY}{self._origin}:{group}"

    def transactional_id_elsewhere(self, transactional_id: str) -> str:
        """It starts as it does here, so that an ACL on the group's prefix covers it."""
        return f"{transactional_id}@{self._origin}"

    def copy_of(self, route: RouteHistory) -> RouteHistory:
        """With the keys that the route has on the destination cluster, and no events."""
        return RouteHistory(self.group_elsewhere(route.group), route.name)

    def send_copy(self, route: RouteHistory) -> None:
        """Gives the destination cluster the events that it lacks. Any number of workers may, at any time."""
        if not (copies := self._copies_for(route)):
            return
        copies.catch_up()
        copy = copies.of(self.group_elsewhere(route.group), route.name)
        known = {event.order for event in copy.events}
        events = [
            each
            for each in route.events
            if each.order not in known and (not isinstance(each, Period) or self._is_given(each))
        ]
        copies.table.put(
            {
                copy.key(f"+{each.id}"): encode(
                    each.model_dump(by_alias=True, exclude=_NOT_COPIED) | {"order": each.order}
                )
                for each in events
            },
            in_order=True,
        )

    def _is_given(self, period: Period) -> bool:
        """Whether it writes to another cluster, and that is the one at hand."""
        return bool(period.elsewhere and cluster_at(self._cluster, period.elsewhere))

    def _copies_for(self, route: RouteHistory) -> "Histories | None":
        return self.copies if any(isinstance(each, Period) and self._is_given(each) for each in route.events) else None

    def positions(self, route: RouteHistory) -> dict[Partition, Position]:
        """Where the route's latest transactions left each partition."""
        table = Table(self._cluster, POSITIONS, _position, lambda key: key.startswith(route.key("")))
        table.refresh(settled=True)
        found = _by_partition(table.whole(), route)
        if self.copies and route.periods and self._is_given(route.periods[-1]):
            # After a crash, the source's can be one transaction behind.
            found |= self.copies.positions(self.copy_of(route))
        return found

    def final_positions(self, route: RouteHistory) -> dict[Partition, Position]:
        """On this cluster alone, once every transaction that has written one has ended."""
        self._positions.settle()
        return _by_partition(self._positions.whole(), route)

    def known_positions(self) -> Mapping[str, Position]:
        """Of all routes, by key. It reads only what is new and waits for no transaction, so it may be out of date."""
        self._positions.refresh()
        return self._positions.entries

    def start_offsets(self, route: Route) -> Offsets:
        """Where `start` is today. Topics and partitions that come later are read from their beginning."""
        if (start := route.spec.start) == "earliest":
            return {}
        described = self._cluster.describe([name for name in self._cluster.topics() if route.source.matches(name)])
        sources = {name: topic for name, topic in described.items() if topic}
        offsets = self._cluster.offsets(partitions := partitions_of(sources), "latest")
        if isinstance(start, datetime):
            found = self._cluster.offsets(partitions, max(0, int(start.timestamp() * 1000)))
            offsets |= {partition: offset for partition, offset in found.items() if offset >= 0}
        return by_topic_id(offsets, sources)

    def forget_positions(self, route: RouteHistory) -> None:
        self._positions.put({route.key(*partition): None for partition in self.positions(route)})
        if copies := self._copies_for(route):
            copies.forget_positions(self.copy_of(route))

    def emptied_after(self, topic_id: str, period: Period) -> bool:
        """Whether a rebuild has emptied that topic since the period began."""
        return self._emptied.get(topic_id, -1) > period.order

    def obstacle(
        self, route: RouteHistory, source: RouteSource, topic: Topic | None, destinations: Destinations
    ) -> str | None:
        """Why going on would lose or repeat records. `topic` is the source, as described."""
        if not (latest := route.latest(source.source)):
            return None
        rebuild = f"`tidegate route rebuild {route.name}`"
        if topic and topic.id != latest.source_id:
            return "the source was deleted and made again; --accept-data-loss reads the new topic from its start"
        if self.emptied_after(latest.source_id, latest):
            return f"its source was rebuilt; run {rebuild} too, or pass --accept-data-loss to copy those records again"
        was, now = latest.elsewhere, destinations.elsewhere
        if source.destination and was and (not self.copies or (now and now.cluster != was.cluster)):
            return (
                f"it writes to the cluster at {was.address}, so pass that as --destination-bootstrap-servers; "
                f"to move the destination, run {rebuild}"
            )
        if not source.destination or source.destination not in destinations.topics:
            return None
        if not latest.destination:
            what = "it has only watched so far"
        elif now and not was:
            what = "its destination was on the source's cluster"
        elif source.destination != latest.destination:
            what = f'its destination was "{latest.destination}"'
        elif not (topic := destinations.topics[source.destination]):
            what = "the destination was deleted"
        elif topic.id != latest.destination_id:
            what = "the destination was deleted and made again"
        elif was and now and was.positions_id != now.positions_id:
            return (
                f'"{self._positions.name}" was deleted on the destination cluster, so its latest records may repeat; '
                f"run {rebuild}, or pass --accept-data-loss to go on"
            )
        elif (used := latest.destination_registry) != (given := destinations.registry) and not {*used} & {*given}:
            whose = (
                f"the registry at {','.join(used)}, so pass that as" if used else "the source's registry, so leave out"
            )
            return (
                f"its destination has the schema ids of {whose} --destination-schema-registry; "
                f"to change the registry, run {rebuild}, or pass --accept-data-loss if only its address is new"
            )
        else:
            return None
        return (
            f'{what}, so "{source.destination}" lacks the earlier records; '
            f"run {rebuild}, or pass --accept-data-loss to go on without them"
        )

    def written_under(self, topic_id: str, partition: int) -> Stretches:
        """What the routes that write a partition did to its records. Where several write, what they all did."""
        with self._lock:
            if (topic_id, partition) not in self._stretches:
                self._stretches[topic_id, partition] = _stretches(self._routes.values(), topic_id, partition)
            return self._stretches[topic_id, partition]

    def forget_retired(self, group: str) -> None:
        """A retired route's history stays while one of its destinations does, or may on another cluster."""
        for route in self.all():
            if route.group == group and route.events and isinstance(route.events[-1], Retired):
                periods = [each for each in route.events if isinstance(each, Period)]
                if any(each.elsewhere for each in periods):
                    continue
                names = {each.destination for each in periods if each.destination}
                found = self._cluster.describe(names)
                left = {topic.id for topic in found.values() if topic}
                # A route from before the history may have written topics that it does not name.
                if periods and found.keys() == names and left.isdisjoint(each.destination_id for each in periods):
                    self.put(dict.fromkeys(key for key in self.table.entries if key.startswith(route.key(""))))

    def _fold(self) -> None:
        with self._lock:
            if (entries := self.table.entries) is self._folded:
                return
            routes: dict[tuple[str, str], RouteHistory] = {}
            emptied: dict[str, int] = {}
            # Copies can arrive in any order.
            for key in (*sorted(entries, key=lambda key: getattr(entries[key], "order", 0)), *self.table.unreadable):
                group, name, *rest = key.split("/", 2)
                route = routes.setdefault((group, name), RouteHistory(group, name))
                if (entry := entries.get(key)) is None:
                    route.unreadable = key
                elif not isinstance(entry, dict):
                    route.add(entry)
                elif rest:
                    route.hash_keys[rest[0]] = entry.get("hashKeys", {})
                else:
                    route.marked = True
                if isinstance(entry, Emptying) and entry.deleting:
                    emptied |= dict.fromkeys(entry.destinations.values(), entry.order)
            self._routes, self._emptied, self._stretches, self._folded = routes, emptied, {}, entries


def routes_elsewhere(cluster: Cluster, policies: PolicySet) -> frozenset[str]:
    """For a command that only reads, and so goes on where this user may not see the histories."""
    histories = Histories(cluster)
    with suppress(Denied):
        histories.refresh()
    return histories.elsewhere(policies)


def by_topic_id(offsets: Mapping[Partition, int], topics: Mapping[str, Topic | None]) -> Offsets:
    found: dict[str, dict[int, int]] = defaultdict(dict)
    for (name, number), offset in offsets.items():
        if topic := topics.get(name):
            found[topic.id][number] = offset
    return found


def by_name(positions: Mapping[Partition, Position]) -> Offsets:
    found: dict[str, dict[int, int]] = defaultdict(dict)
    for (name, number), position in positions.items():
        found[name][number] = position.offset
    return found


def _stretches(routes: Iterable[RouteHistory], topic_id: str, partition: int) -> Stretches:
    """A writer is one source partition of one route. It counts until it is known to have ended."""
    steps: list[tuple[int, int, str, frozenset[str] | None]] = []
    for route in routes:
        writers: set[str] = set()
        for event in route.events:
            if isinstance(event, Period) and event.destination_id == topic_id:
                # A partition that the period does not list was added later.
                offset, effects = event.destination_offsets.get(partition, 0), effects_of(event.policies or ())
                for number in event.starts:
                    writer, writes = route.key(event.source, number), event.by_key or number == partition
                    if writes or writer in writers:
                        writers.add(writer)
                        steps.append((offset, event.order, writer, effects if writes else None))
            elif isinstance(event, Retired) and topic_id in event.ends:
                steps += ((event.ends[topic_id].get(partition, 0), event.order, writer, None) for writer in writers)
            elif isinstance(event, Emptying) and event.deleting and topic_id in event.destinations.values():
                steps = [step for step in steps if step[2] not in writers]
    current: dict[str, frozenset[str] | None] = {}
    found = {0: frozenset[str]()}
    for offset, _, writer, done in sorted(steps, key=lambda step: step[:2]):
        current[writer] = done
        writing = {each for each in current.values() if each is not None}
        found[offset] = frozenset.intersection(*writing) if writing else frozenset()
    return list(found.items())


def _position(record: Record) -> Position:
    fields = versioned(record)
    offset, *quarantined = accumulate(map(int, (fields["offset"], *fields.get("quarantined", ()))))
    counted, waiting = int(fields.get("counted", 0)), fields.get("waiting", "")
    return Position(fields["run"], fields["sourceId"], offset, counted, tuple(quarantined), waiting)


def _by_partition(positions: Mapping[str, Position], route: RouteHistory) -> dict[Partition, Position]:
    own = ((key.split("/"), position) for key, position in positions.items() if key.startswith(route.key("")))
    return {(key[2], int(key[3])): position for key, position in own}
