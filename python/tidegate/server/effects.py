"""What a policy really does, as opposed to what is stored: where it runs, and whether the workers have it."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from tidegate._native import meant
from tidegate.errors import PolicyError
from tidegate.kafka import Cluster
from tidegate.policies.catalog import Catalog, files_in
from tidegate.policies.patterns import Pattern
from tidegate.policies.resources import DataQualityPolicy, MaskingPolicy, RegoPolicy, Route
from tidegate.policies.routing import RouteSource, mirrors, resolve
from tidegate.presence import Heartbeat, LiveWorkers, RouteState, heartbeat, route_states
from tidegate.server.actor import ADMIN_KINDS, POLICY, RULE
from tidegate.server.options import ServerOptions
from tidegate.server.state import Draft, State, View
from tidegate.server.validation import uncompiled
from tidegate.supervised import Supervised
from tidegate.textfile import file_state

NO_KAFKA = "the server cannot reach Kafka"
_TOPICS_SECONDS = 1

# No live worker has a route that is stopped.
Condition = heartbeat.State | Literal["stopped"]
Policy = DataQualityPolicy | MaskingPolicy | RegoPolicy


@dataclass(frozen=True)
class Rollout:
    """How many of the live workers that follow the server run a policy, and its rules, as they are stored now."""

    loaded: int
    workers: int
    # How many of the others have tried, and cannot load what is stored.
    failing: int = 0
    # How many of the others run an earlier version.
    outdated: int = 0


@dataclass(frozen=True)
class Meeting:
    """A policy on one source topic of a route."""

    route: str
    source: str
    # None where the route only watches, and so blocks and masks nothing.
    destination: str | None
    state: Condition


@dataclass(frozen=True)
class IdleTarget:
    """One that no route reads or writes."""

    target: str
    exists: bool
    # The topic that was probably meant.
    hint: str | None = None


@dataclass(frozen=True)
class Effect:
    rollout: Rollout
    meetings: list[Meeting] = field(default_factory=list)
    idle: list[IdleTarget] = field(default_factory=list)
    # Why none of the above can be told.
    unknown: str | None = None
    # It changes with the policy, its rules, its routes, and the other checks on those routes.
    basis: str = ""

    @property
    def forwards(self) -> bool:
        """Whether a block or a mask can change what any reader gets."""
        return any(each.destination for each in self.meetings)

    @property
    def doubt(self) -> str | None:
        """Why records may be going uncounted."""
        if self.unknown:
            return self.unknown
        if not self.rollout.loaded + self.rollout.outdated:
            return "no worker is running with this policy"
        if not self.meetings:
            return "no route reads or writes its topics"
        words = {"unknown": "in an unknown state", "stopped": "not running"}
        halted = (each for each in self.meetings if each.state != "running")
        return next((f'the route "{each.route}" is {words.get(each.state, each.state)}' for each in halted), None)


@dataclass(frozen=True)
class TrafficChange:
    text: str
    # The route and the policies whose change can have caused it.
    causes: frozenset[str]


class Outline:
    """Which policy meets which route. Making one compiles nothing, and reads no key, schema or bundle."""

    def __init__(
        self,
        documents: Sequence[dict[str, Any]],
        options: ServerOptions,
        workers: Sequence[Heartbeat],
        topics: Collection[str],
    ) -> None:
        """Raises PolicyError."""
        documents = [each for each in documents if each["kind"] != RULE]
        catalog = Catalog(options.files, documents)
        if unknown := dict(_routes_in_files(workers, catalog.all(Route))):
            catalog = Catalog(options.files, [*documents, *unknown.values()])
        self.topics = topics
        self.policies = uncompiled(catalog, options)
        self.routing = resolve(self.policies, topics, _elsewhere(workers) | mirrors(self.policies))

    def policy(self, kind: str, name: str) -> Policy | None:
        policies = self.policies
        known: Mapping[str, Policy] = (
            policies.checks if kind == POLICY else policies.masking if kind == "MaskingPolicy" else policies.rego
        )
        return known.get(name)

    @cached_property
    def met(self) -> dict[RouteSource, list[str]]:
        """The policies of each source, whether it runs or not."""
        targeting = self.policies.targeting
        stopped = {each: (targeting(each.source) | targeting(each.destination)).names for each in self.routing.stopped}
        return {each: each.selection.names for each in self.routing.sources} | stopped


class Effects:
    """Its answers are for an admin: `Monitoring` authorises them. Start `thread` first."""

    def __init__(self, cluster: Cluster, state: State, live: LiveWorkers, options: ServerOptions) -> None:
        self._cluster, self._state, self._live, self._options = cluster, state, live, options
        # On a thread, so that a page does not wait for a Kafka that is down.
        self.thread = Supervised("topics", self._list_topics, _TOPICS_SECONDS, quiet=True)
        self._topics: frozenset[str] = frozenset()
        self._outlined: tuple[object, Outline] | None = None

    @property
    def problem(self) -> str | None:
        """Why nothing is known of the workers."""
        return self._live.problem or self.thread.problem

    def outline(self) -> Outline:
        """Of what is stored. Raises PolicyError."""
        view, workers = self._state.view(), self._following()
        files = [(file, file_state(file)) for path in self._options.files for file in files_in(path)]
        key = view.resources.revision, files, self._topics, dict(_routes_in_files(workers, ())), _elsewhere(workers)
        if not (outlined := self._outlined) or outlined[0] != key:
            outlined = self._outlined = key, Outline(view.resources.documents(), self._options, workers, self._topics)
        return outlined[1]

    def of(self, kind: str, name: str, draft: Draft | None = None) -> Effect:
        """With a `draft`, the routes and targets are those after its change."""
        view = self._state.view()
        stored = view.get(kind, name)
        revision = _revision(view, kind, name)
        workers = (
            self._following() if stored or draft else [w for w in self._live.workers if f"{kind}/{name}" in w.policies]
        )
        rollout = _rollout(workers, kind, name, revision) if stored or draft else Rollout(len(workers), len(workers))
        if self.problem:
            return Effect(rollout, unknown=NO_KAFKA)
        try:
            outline = self._after(draft) if draft else self.outline()
        except PolicyError:
            return Effect(rollout, unknown="the server cannot read its files or a stored resource")
        states = route_states(workers)
        if not (policy := outline.policy(kind, name)):
            return Effect(rollout, list(_heard_meetings(states, name)))
        meetings = [
            Meeting(each.route_name, each.source, each.destination, _state_of(each, states))
            for each, names in outline.met.items()
            if name in names
        ]
        together = {other for names in outline.met.values() if name in names for other in names}
        keys = [(kind, name), *((POLICY, other) for other in together), *(("Route", each.route) for each in meetings)]
        basis = hashlib.sha256(repr(sorted((key, _revision(view, *key)) for key in keys)).encode()).hexdigest()[:16]
        return Effect(rollout, meetings, list(_idle_targets(policy, meetings, outline.topics)), basis=basis)

    def rollout(self) -> Rollout:
        """Of all that is stored, deletions and routes included."""
        workers, revision = self._following(), self._state.view().resources.revision
        behind = [worker for worker in workers if (worker.revision or 0) < revision]
        return Rollout(len(workers) - len(behind), len(workers), sum(bool(each.load_problems) for each in behind))

    def traffic_changes(self, draft: Draft) -> Iterator[TrafficChange]:
        """The sources that a change would pause or release, since a route runs only where a policy meets it."""
        if not any(kind in (POLICY, *ADMIN_KINDS) for kind, _ in draft.changes):
            return
        try:
            after = self._after(draft)
            before = Outline(draft.resources.documents(), self._options, self._following(), after.topics)
        except PolicyError:
            # The change may be the one that mends an unreadable resource.
            return
        # A policy that only the workers' files have keeps a route running.
        in_files = {key.partition("/")[2] for worker in self._following() for key in worker.from_files}
        unseen = in_files - {name for names in before.met.values() for name in names}
        kept = {each.name for each in route_states(self._following()) if unseen.intersection(each.policies)}
        was, now = ({(each.route_name, each.source): each for each in side.routing.sources} for side in (before, after))
        for side, other, running, text in [(after, before, was, _STOPS), (before, after, now, _STARTS)]:
            for paused, (cause, _) in side.routing.stopped.items():
                source = running.get((paused.route_name, paused.source))
                if source and source.destination and cause == "paused" and source.route_name not in kept:
                    causes = frozenset({source.route_name, *side.met[paused], *other.met[source]})
                    masked = "" if source.met.masking or source.met.rego or source.masked_earlier else ", with no mask"
                    yield TrafficChange(text.format(source=source, masked=masked), causes)

    def _after(self, draft: Draft) -> Outline:
        # Not the thread's list: the topic may have been made a moment ago, for this very change.
        return Outline(draft.documents(), self._options, self._following(), self._list_topics())

    def _following(self) -> list[Heartbeat]:
        return [worker for worker in self._live.workers if worker.follows]

    def _list_topics(self) -> frozenset[str]:
        self._topics = frozenset(self._cluster.topics())
        return self._topics


_STOPS = (
    'this pauses the route "{source.route_name}", because no policy is left for "{source.source}": '
    '"{source.destination}" gets no more records until it has one'
)
_STARTS = (
    'this releases the route "{source.route_name}", which was paused for lack of a policy: '
    'the records of "{source.source}" flow to "{source.destination}"{masked}'
)


def _elsewhere(workers: Sequence[Heartbeat]) -> frozenset[str]:
    return frozenset(route.name for worker in workers for route in worker.routes if route.destination_cluster)


def _routes_in_files(workers: Sequence[Heartbeat], known: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """As resources, as far as heartbeats describe them."""
    for worker in workers:
        for route in worker.routes:
            if f"Route/{route.name}" in worker.from_files and route.name not in known:
                spec = route.model_dump(include={"source", "destination", "quarantine"}, exclude_none=True)
                spec["passthrough"] = bool(route.sources and not route.policies)
                yield route.name, {"apiVersion": "v1", "kind": "Route", "metadata": {"name": route.name}, "spec": spec}


def _revision(view: View, kind: str, name: str) -> int:
    """A policy is only as loaded as its rules are."""
    if not (stored := view.get(kind, name)):
        return 0
    rules = stored.data["spec"]["rules"] if kind == POLICY else ()
    return max([stored.revision, *(_revision(view, RULE, rule) for rule in rules)])


def _rollout(workers: Sequence[Heartbeat], kind: str, name: str, revision: int) -> Rollout:
    behind = [worker for worker in workers if not worker.has_loaded(kind, name, revision)]
    return Rollout(
        loaded=len(workers) - len(behind),
        workers=len(workers),
        failing=sum(bool(worker.load_problems) for worker in behind),
        outdated=sum(f"{kind}/{name}" in worker.policies for worker in behind),
    )


def _state_of(source: RouteSource, states: Sequence[RouteState]) -> Condition:
    """A record counts once, so one group that runs the route is enough."""
    found: list[Condition] = []
    for each in (each for each in states if each.name == source.route_name):
        if source.source not in each.sources:
            found.append("starting" if each.state == "running" else each.state)
        else:
            # Of a prefix, it is another topic that is paused.
            found.append("running" if each.state == "paused" and source.route.source.wild else each.state)
    return "running" if "running" in found else next(iter(found), "stopped")


def _heard_meetings(states: Sequence[RouteState], policy: str) -> Iterator[Meeting]:
    """Of a policy in files that the server lacks. Heartbeats do not say which of a route's sources it meets."""
    for each in states:
        if policy in each.policies:
            yield Meeting(each.name, each.source, each.destination, each.state)


def _idle_targets(policy: Policy, meetings: Sequence[Meeting], topics: Collection[str]) -> Iterator[IdleTarget]:
    ends = {end for each in meetings for end in (each.source, each.destination) if end}
    patterns: list[Pattern] = list(dict.fromkeys(target.pattern for target in policy.spec.targets))
    for pattern in (each for each in patterns if not any(map(each.matches, ends))):
        exists = any(map(pattern.matches, topics))
        yield IdleTarget(str(pattern), exists, None if exists or pattern.wild else meant(pattern.head, list(topics)))
