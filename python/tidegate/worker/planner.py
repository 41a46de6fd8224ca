"""From policies, the cluster's topics and the routes' histories to the assignment of each route."""

import math
import time
from dataclasses import dataclass, field
from functools import lru_cache, partial

import orjson

from tidegate.errors import TidegateError
from tidegate.kafka import Cluster, ClusterError, Topic
from tidegate.kafka.cluster import partitions_of
from tidegate.kafka.failures import Denied
from tidegate.policies import PolicySet
from tidegate.policies.resources import Route
from tidegate.policies.routing import RouteSource, Routing, resolve
from tidegate.registry import SchemaSource
from tidegate.routes.applied import AppliedPolicy, applied
from tidegate.routes.destinations import Destinations, find_destinations
from tidegate.routes.events import Began
from tidegate.routes.history import Histories, KeyChanged, RouteHistory, by_topic_id
from tidegate.routes.neighbours import Neighbours
from tidegate.routes.outputs import OutputTopics, Provisioner
from tidegate.routes.plans import Plans, route_plans
from tidegate.routes.schema_lookup import registers
from tidegate.routes.unenforced import in_schema_files
from tidegate.storage import TopicLost, UnfitTopic, encode
from tidegate.storage.topics import COUNTS, POSITIONS, ROUTES, VIOLATIONS
from tidegate.topic_names import internal_names
from tidegate.vault import Guard, MasterKey
from tidegate.vault.guard import Unguarded
from tidegate.worker.assignment import Layout, RouteAssignment
from tidegate.worker.options import WorkerOptions
from tidegate.worker.status import Trouble

_SETTINGS_SECONDS = 30


@dataclass
class Schedule:
    assignments: dict[str, RouteAssignment] = field(default_factory=dict)
    running: list[RouteSource] = field(default_factory=list)
    # What may be wrong with this worker alone.
    faults: list[Trouble] = field(default_factory=list)
    # What every worker of the group meets alike.
    paused: list[Trouble] = field(default_factory=list)
    missing: list[Trouble] = field(default_factory=list)
    # Why a route leaves a source alone, or has none. It is no problem of the worker's.
    idle: list[Trouble] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    changed_keys: list[Trouble] = field(default_factory=list)
    erasures: int = 0
    # The generation that new keys are saved under, if some route encrypts.
    wrapping_key: int | None = None


class _Paused(TidegateError):
    """A source must wait."""


def _of_routing(policies: PolicySet, routing: Routing) -> Schedule:
    schedule = Schedule()
    by_kind = {"paused": schedule.paused, "missing": schedule.missing, "skipped": schedule.idle}
    for source, (kind, cause) in routing.stopped.items():
        # Such a route is meant for another cluster, so its records wait for a worker that has the options.
        waits = kind == "skipped" and source.destination == source.source
        by_kind["paused" if waits else kind].append(Trouble(cause, source.route_name))
    schedule.warnings += (each.text for each in schedule.idle)
    matched = {source.route_name for source in (*routing.sources, *routing.stopped)}
    schedule.idle += [
        Trouble(f'route "{name}": no topic that this user may describe matches "{route.source}"', name)
        for name, route in policies.routes.items()
        if name not in matched
    ]
    return schedule


def _left_out(policies: PolicySet, source: RouteSource, destination: str) -> list[str]:
    """A target may name the destination's cluster, and --cluster names only the source's."""
    return [
        f'{source}: the policy "{policy.name}" is not applied, since its target "{target.pattern}" is for the cluster '
        f'"{target.cluster}"; if that is the destination\'s, remove cluster from the target'
        for kind in (policies.checks, policies.masking, policies.rego)
        for policy in kind.values()
        for target in policy.spec.targets
        if target.pattern.matches(destination) and policy.name not in source.met.names
    ]


class Planner:
    def __init__(
        self,
        cluster: Cluster,
        options: WorkerOptions,
        history: Histories,
        schemas: SchemaSource | None,
        master: MasterKey | None,
    ) -> None:
        self._cluster, self._options, self._history, self._schemas = cluster, options, history, schemas
        self._provisioner = Provisioner(cluster)
        self._guard = Guard(cluster, master)
        self._resolve = lru_cache(1)(resolve)
        # The sources and quarantines, with their ids.
        self._described: dict[str, Topic | None] = {}
        self._destinations = Destinations()
        # The routes whose consumer groups another installation uses, each with that one's prefix.
        self._taken: dict[str, str] = {}
        self._neighbours = Neighbours(cluster, history)
        self._arriving: dict[tuple[str, str | None], str] = {}
        self._plans: dict[object, tuple[Plans, tuple[AppliedPolicy, ...]]] = {}
        # Why no route may run, for each internal topic that is missing, unfit or lost.
        self._unusable = {
            topic: f'"{topic.on(cluster)}" is not there yet' for topic in (COUNTS, VIOLATIONS, ROUTES, POSITIONS)
        }
        self._checked_at = -math.inf
        self._records_positions = True
        self._settled_keys: set[object] = set()

    def refresh(self) -> None:
        """Raises ClusterError when Kafka cannot be reached."""
        self._provisioner.refresh()

    def schedule(self, policies: PolicySet, *, reachable: bool) -> Schedule:
        """Without Kafka it uses what it last knew, so that new policies are in place when Kafka returns."""
        # Until all are there, they cannot be told from a user's by their names.
        own = internal_names(self._cluster.settings.topic_prefix)
        sources = {name for name in own if any(str(route.source) == name for route in policies.routes.values())}
        elsewhere = frozenset(policies.routes if self._cluster.elsewhere else ())
        routing = self._resolve(policies, frozenset(self._provisioner.topics.keys() - (own - sources)), elsewhere)
        if only := self._options.only_route:
            routing = routing.of_route(only)
        schedule = _of_routing(policies, routing)
        try:
            if reachable:
                self._prepare(policies, routing, schedule)
        except ClusterError as error:
            schedule.faults.append(Trouble(str(error)))
        if self._unusable:
            schedule.faults += map(Trouble, self._unusable.values())
            return schedule
        if reachable:
            encrypts = any(each.destination and policies.encrypts(each.met) for each in routing.sources)
            schedule.faults += map(Trouble, self._guard.refresh(encrypts=encrypts))
            schedule.wrapping_key = self._guard.generation if encrypts else None
        if not self._records_positions:
            schedule.warnings.append(
                "routes will pause if their offsets are lost, "
                f'since this user may not create or write "{POSITIONS.on(self._cluster)}"'
            )
        schedule.erasures = self._guard.position
        earlier, self._plans = self._plans, {}
        for source in routing.sources:
            try:
                if self._described.get(source.source):
                    self._assign(policies, source, schedule, earlier)
            except _Paused as cause:
                schedule.paused.append(Trouble(f"{source} is paused: {cause}", source.route_name))
            except KeyChanged as error:
                schedule.changed_keys.append(Trouble(str(error), source.route_name))
            except (Unguarded, ClusterError) as cause:
                schedule.faults.append(Trouble(f"{source} is paused: {cause}", source.route_name))
        schedule.faults += schedule.changed_keys
        return schedule

    def _prepare(self, policies: PolicySet, routing: Routing, schedule: Schedule) -> None:
        self._provide_internal_topics()
        if self._unusable:
            return
        try:
            self._history.refresh()
        except TopicLost as error:
            self._unusable[ROUTES] = str(error)
            return
        self._history.forget_retired(self._options.group)
        ends = {each.source for each in routing.sources}
        ends.update(each.route.spec.quarantine for each in routing.sources if each.destination)
        self._described = self._cluster.describe(ends)
        self._begin(
            [route for name, route in policies.routes.items() if self._options.only_route in (None, name)], schedule
        )
        self._arriving = self._neighbours.arriving() if self._cluster.elsewhere else {}
        # Last, so that routes which only watch run while another cluster is down.
        written = {each.destination for each in routing.sources if each.destination}
        self._destinations = find_destinations(self._cluster, written, self._schemas)
        self._provisioner.provide([each for each in routing.sources if self._may_run(each)])
        if created := [name for name in ends & self._provisioner.topics.keys() if not self._described.get(name)]:
            self._described |= self._cluster.describe(created)
        if not all(map(self._destinations.topics.get, written & self._provisioner.destinations.topics.keys())):
            self._destinations = find_destinations(self._cluster, written, self._schemas)

    def _provide_internal_topics(self) -> None:
        if due := time.monotonic() - self._checked_at > _SETTINGS_SECONDS:
            self._checked_at = time.monotonic()
        for topic in (COUNTS, VIOLATIONS, ROUTES, POSITIONS):
            absent = topic.on(self._cluster) not in self._provisioner.topics
            if due or topic in self._unusable or (absent and (topic is not POSITIONS or self._records_positions)):
                try:
                    self._history.table.ensure() if topic is ROUTES else topic.ensure(self._cluster)
                    self._unusable.pop(topic, None)
                    self._records_positions |= topic is POSITIONS
                except ClusterError as error:
                    # The first release had no such topic, so a worker's permissions may not cover it yet.
                    if topic is POSITIONS and isinstance(error, Denied):
                        self._records_positions = False
                        self._unusable.pop(topic, None)
                    elif absent or topic in self._unusable or isinstance(error, UnfitTopic | TopicLost):
                        self._unusable[topic] = str(error)

    def _begin(self, routes: list[Route], schedule: Schedule) -> None:
        records: dict[str, bytes | None] = {}
        taken = {}
        for route in routes:
            history, start = self._history.of(self._options.group, route.name), str(route.spec.start)
            if history.run and history.run.start != start:
                schedule.warnings.append(
                    f'route "{route.name}" began with start: {history.run.start}, and editing that has no effect '
                    f"until `tidegate route rebuild {route.name}`"
                )
            elif history.run or history.emptying:
                continue
            elif prefix := self._neighbours.sharing_group(self._provisioner.topics, self._options.group, route.name):
                taken[route.name] = prefix
            elif began := self._beginning(route, history):
                records |= dict([history.record(began), (history.key(), encode({}))])
        self._taken = taken
        if records:
            self._history.put(records)

    def _beginning(self, route: Route, history: RouteHistory) -> Began | None:
        """None for a route from before the history that has written records, and no longer knows which."""
        start, adopted = str(route.spec.start), history.marked and not history.events
        if adopted:
            sources = {name: topic for name, topic in self._described.items() if topic and route.source.matches(name)}
            if committed := self._cluster.committed(self._options.group_of(route.name), partitions_of(sources)):
                return Began(start=start, start_offsets=by_topic_id(committed, sources), adopted=True)
            destinations = self._cluster.describe(set(filter(None, map(route.destination_of, sources))))
            written = partitions_of({name: topic for name, topic in destinations.items() if topic})
            if any(self._cluster.offsets(written, "latest").values()) and not self._options.accept_data_loss:
                return None
        return Began(start=start, start_offsets=self._history.start_offsets(route), adopted=adopted)

    def _may_run(self, source: RouteSource) -> bool:
        try:
            self._check_history(source, [])
        except _Paused:
            return False
        return True

    def _check_history(self, source: RouteSource, warnings: list[str]) -> Began:
        history, rebuild = (
            self._history.of(self._options.group, source.route_name),
            f"`tidegate route rebuild {source.route_name}`",
        )
        if history.emptying:
            raise _Paused(f"it is being rebuilt; if that was cut short, run {rebuild} again")
        if prefix := self._taken.get(source.route_name):
            raise _Paused(
                f"the installation with --topic-prefix {prefix} has a route of this name, and the two would share a "
                "consumer group; give each installation its own --group"
            )
        if not history.run and history.marked:
            raise _Paused(
                "its group's offsets are gone, and it has no recorded position; "
                f"run {rebuild}, or pass --accept-data-loss to start it afresh, which can repeat records"
            )
        if not history.run:
            raise _Paused("its history has not begun yet")
        if obstacle := self._history.obstacle(history, source, self._described.get(source.source), self._destinations):
            if not self._options.accept_data_loss:
                raise _Paused(obstacle)
            warnings.append(f"{source} goes on, as --accept-data-loss allows: {obstacle}")
        return history.run

    def _assign(
        self,
        policies: PolicySet,
        source: RouteSource,
        schedule: Schedule,
        earlier: dict[object, tuple[Plans, tuple[AppliedPolicy, ...]]],
    ) -> None:
        run, outputs, name = self._check_history(source, schedule.warnings), None, source.source
        if source.elsewhere and not self._records_positions:
            raise ClusterError(f'a route to another cluster needs Read and Write on "{POSITIONS.on(self._cluster)}"')
        if source.destination:
            outputs = self._provisioner.outputs(source, source.destination)
            if obstacle := outputs.obstacle(policies, source):
                raise _Paused(obstacle)
            self._settle_hash_keys(policies, source)
            schedule.warnings += self._doubles(source, source.destination)
            schedule.warnings += _left_out(policies, source, source.destination) if source.elsewhere else []
        layout, encrypts = self._layout(source, outputs, schedule), bool(outputs) and policies.encrypts(source.met)
        for_engine = outputs.for_engine(self._cluster.destination.settings, source) if outputs else None
        guarded = self._guard.suppression(name, policies), encrypts and self._guard.keyring()
        key = (policies, source, layout.source_id, orjson.dumps(for_engine), guarded)
        plans, in_force = self._plans[key] = earlier.get(key) or (
            route_plans(
                policies, source, for_engine, self._guard, partial(self._history.written_under, layout.source_id)
            ),
            applied(policies, source.met, source.upstream),
        )
        schedule.warnings += in_schema_files(policies, source.route_name, plans)
        blank = RouteAssignment(run.id, schedule.erasures, self._records_positions)
        assignment = schedule.assignments.setdefault(source.route_name, blank)
        assignment.plans[name], assignment.layouts[name], assignment.policies[name] = plans, layout, in_force
        assignment.guarding |= self._guard.topic_ids(encrypts=encrypts)
        if outputs:
            assignment.max_batch_bytes = min(outputs.max_batch_bytes, assignment.max_batch_bytes or 2**31)
        if source.destination and registers(source, self._schemas, self._provisioner.topics):
            assignment.subjects[name] = source.destination
        schedule.running.append(source)

    def _doubles(self, source: RouteSource, destination: str) -> list[str]:
        """Each group has its own offsets, so each copies the whole source."""
        topic = self._destinations.topics.get(destination)
        return [
            f'{source}: the group "{other.group}" also writes "{destination}" with this route, so records are copied '
            f"twice; run with --group {other.group}, or retire the route in one of the groups"
            for other in self._history.named(source.route_name)
            if other.group != self._options.group
            and (latest := other.latest(source.source))
            and topic
            and latest.destination_id == topic.id
        ]

    def _settle_hash_keys(self, policies: PolicySet, source: RouteSource) -> None:
        history = self._history.of(self._options.group, source.route_name)
        if (keys := policies.key_fingerprints(source.selection)) and keys != history.hash_keys.get(source.source):
            if not self._options.rekey:
                history.check_hash_keys(source, keys)
            # Once, or two workers with different masks would take turns for ever.
            if (settled := (history.key(source.source), *sorted(keys.items()))) not in self._settled_keys:
                self._history.put({history.key(source.source): encode({"hashKeys": keys})})
                self._settled_keys.add(settled)

    def _layout(self, source: RouteSource, outputs: OutputTopics | None, schedule: Schedule) -> Layout:
        topic, spec = self._described[source.source] or Topic(0, 0), source.route.spec
        if not outputs or not source.destination:
            return Layout(topic.id, topic.partitions, topic.partitions)
        if not (destination := self._destinations.topics.get(source.destination)):
            raise _Paused(f'"{source.destination}" is not there yet')
        if returning := self._arriving.get((destination.id, topic.id)):
            raise _Paused(f'the route "{returning}" of the other cluster copies the other way, so records would circle')
        available, by_key = outputs.destination.partitions, spec.partitioning == "key"
        if (open_partitions := topic.partitions if by_key else min(topic.partitions, available)) < topic.partitions:
            cause = self._provisioner.destinations.errors.get(source.destination, "it is being grown")
            wait = f"the partitions from {available} on wait until the destination has {topic.partitions} too"
            schedule.paused.append(Trouble(f"{source}: {wait}; {cause}", source.route_name))
        return Layout(
            topic.id,
            topic.partitions,
            open_partitions,
            source.destination,
            destination.id,
            available,
            spec.quarantine,
            outputs.quarantine.partitions,
            by_key,
            (spec.format, spec.key_format),
            quarantine.id if (quarantine := self._described.get(spec.quarantine)) else None,
            self._destinations.elsewhere,
            self._destinations.registry,
        )
