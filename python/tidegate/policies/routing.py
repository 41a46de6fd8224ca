"""Routes resolved against real topics: which source goes where, under which policies."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from tidegate.policies.patterns import TOPIC_NAME
from tidegate.policies.policy_set import PolicySet, Selection
from tidegate.policies.resources import Route
from tidegate.topic_names import internal_among


@dataclass(frozen=True)
class RouteSource:
    """One source topic of a route."""

    route: Route = field(compare=False)
    route_name: str
    source: str
    destination: str | None
    selection: Selection = field(default_factory=Selection)
    # Another route writes the source.
    chained: bool = False
    # The policies that target such a source. That route applies them, so they are not in `selection`.
    upstream: Selection = field(default_factory=Selection)
    # The masking policies of all the routes that lead to the source.
    masked_earlier: frozenset[str] = frozenset()
    # The destination is on another cluster, so a topic of its name on this one is not it.
    elsewhere: bool = field(default=False, compare=False)

    @property
    def local_destination(self) -> str | None:
        return None if self.elsewhere else self.destination

    @property
    def met(self) -> Selection:
        """All that a record has been through once it is in the destination."""
        return self.selection | self.upstream

    def __str__(self) -> str:
        arrow = f" -> {self.destination}" if self.destination else ""
        return f'route "{self.route_name}" ({self.source}{arrow})'


@dataclass
class Routing:
    sources: list[RouteSource] = field(default_factory=list)
    # Those that do not run, each with its kind of cause and what to tell the user.
    stopped: dict[RouteSource, tuple[Literal["skipped", "paused", "missing"], str]] = field(default_factory=dict)

    @property
    def skipped(self) -> list[str]:
        """Loops and the like, which will never run."""
        return self._causes("skipped")

    @property
    def paused(self) -> list[str]:
        """Sources that wait for a policy."""
        return self._causes("paused")

    def stop(self, source: RouteSource, kind: Literal["skipped", "paused"], cause: str) -> None:
        self.stopped[source] = kind, f"{source} is {kind}: {cause}"

    def of_route(self, name: str) -> "Routing":
        stopped = {source: cause for source, cause in self.stopped.items() if source.route_name == name}
        return Routing([source for source in self.sources if source.route_name == name], stopped)

    def _causes(self, wanted: str) -> list[str]:
        return [text for kind, text in self.stopped.values() if kind == wanted]


def mirrors(policies: PolicySet) -> frozenset[str]:
    """The routes whose destination has their source's name, which can only mean that it is on another cluster."""
    return frozenset(name for name, route in policies.routes.items() if route.spec.source == route.spec.destination)


def resolve(policies: PolicySet, topics: Collection[str], elsewhere: Collection[str] = ()) -> Routing:
    """It has the sources that exist, and those that an earlier route will create.

    The routes named in `elsewhere` write to another cluster.
    """
    routing = Routing()
    candidates = _without_cycles(_candidates(policies, topics, elsewhere, routing), routing)
    reachable = _reachable(topics, _edges(candidates))
    written = {pair.local_destination for pair in candidates if pair.source in reachable}
    writers = _edges(
        replace(pair, source=pair.local_destination, destination=pair.source)
        for pair in candidates
        if pair.local_destination
    )
    for pair in candidates:
        if pair.source not in reachable:
            continue
        route, at_source = pair.route, policies.targeting(pair.source)
        met = at_source | policies.targeting(pair.destination)
        if absent := [name for name in route.spec.requires if name not in met.names]:
            routing.stop(pair, "paused", f'it requires "{absent[0]}", which targets neither topic')
        elif waiting := policies.waits_for(met):
            routing.stop(pair, "paused", f'the policy "{waiting[0]}" has no good bundle yet')
        elif not met.names and not route.spec.passthrough:
            routing.stop(pair, "paused", "it meets no policy; add one, or set passthrough: true")
        else:
            chained = pair.source in written
            upstream = at_source if chained else Selection()
            before = _reachable([pair.source], writers) if chained else set()
            earlier = frozenset(name for topic in before for name in policies.targeting(topic).masking)
            routing.sources.append(
                replace(pair, selection=met - upstream, chained=chained, upstream=upstream, masked_earlier=earlier)
            )
    for name, route in policies.routes.items():
        if not route.source.wild and route.source.head not in reachable:
            text = f'route "{name}": the source topic "{route.source}" does not exist, or this user may not describe it'
            routing.stopped[RouteSource(route, name, route.source.head, route.spec.destination)] = "missing", text
    return routing


def _candidates(
    policies: PolicySet, topics: Collection[str], elsewhere: Collection[str], routing: Routing
) -> list[RouteSource]:
    """Destinations are followed before they exist, so that creating them changes no decision."""
    routes = list(policies.routes.values())
    quarantines = {route.spec.quarantine for route in routes} | {"tidegate.quarantine"}
    internal = internal_among(topics)
    found: dict[RouteSource, str | None] = {}
    queue: deque[tuple[RouteSource, ...]] = deque()

    def follow(source: str, upstream: tuple[RouteSource, ...]) -> None:
        hidden = source in quarantines or source in internal
        for route in routes:
            if route.source.matches(source) and not (hidden and route.source.wild):
                leaves = bool(route.destination) and route.name in elsewhere
                pair = RouteSource(route, route.name, source, route.destination_of(source), elsewhere=leaves)
                if pair not in found or (not found[pair] and _spirals(pair, upstream)):
                    found[pair] = _fault(pair, quarantines, upstream)
                    queue.append((*upstream, pair))

    # Depth first, so that a topic is reached through its writer before it is taken as a start.
    for topic in sorted(topics, key=lambda topic: (len(topic), topic)):
        follow(topic, ())
        while queue:
            chain = queue.pop()
            if (destination := chain[-1].local_destination) and not found[chain[-1]]:
                follow(destination, chain)
    for pair, fault in found.items():
        if fault:
            routing.stop(pair, "skipped", fault)
    order = list(policies.routes)
    pairs = (pair for pair, fault in found.items() if not fault)
    return sorted(pairs, key=lambda pair: (order.index(pair.route_name), pair.source))


def _spirals(pair: RouteSource, upstream: tuple[RouteSource, ...]) -> bool:
    """Prefix routes that feed each other can make a longer name on every turn, and never close a cycle."""
    for position, earlier in enumerate(upstream):
        turn = (*upstream[position:], pair)
        if all(not step.elsewhere and step.route.destination and step.route.destination.wild for step in turn):
            destination = pair.destination or ""
            if earlier.route.source.matches(destination) and len(destination) > len(earlier.source):
                return True
    return False


def _fault(pair: RouteSource, quarantines: Collection[str], upstream: tuple[RouteSource, ...]) -> str | None:
    destination = pair.destination
    if destination is None:
        return None
    if not TOPIC_NAME.fullmatch(destination):
        return "the destination is not a legal topic name"
    if destination.startswith("_"):
        return "the destination starts with _"
    if destination in quarantines:
        return "the destination is a quarantine"
    if not pair.elsewhere and pair.route.source.matches(destination):
        hint = "; to write it on another cluster, pass --destination-bootstrap-servers" * (destination == pair.source)
        return f"the destination matches the route's own source{hint}"
    if pair.source == pair.route.spec.quarantine:
        return "the source is the route's own quarantine"
    if _spirals(pair, upstream):
        return "the destination closes a cycle of prefixes, which would create topics without end"
    return None


def _without_cycles(pairs: Iterable[RouteSource], routing: Routing) -> list[RouteSource]:
    kept = []
    edges: dict[str, list[str]] = defaultdict(list)
    for pair in pairs:
        if pair.local_destination and pair.source in _reachable([pair.local_destination], edges):
            routing.stop(pair, "skipped", "the destination closes a cycle")
            continue
        kept.append(pair)
        if pair.local_destination:
            edges[pair.source].append(pair.local_destination)
    return kept


def _edges(pairs: Iterable[RouteSource]) -> dict[str, list[str]]:
    edges = defaultdict(list)
    for pair in pairs:
        if pair.local_destination:
            edges[pair.source].append(pair.local_destination)
    return edges


def _reachable(starts: Iterable[str], edges: dict[str, list[str]]) -> set[str]:
    reached = set(starts)
    pending = list(reached)
    while pending:
        found = set(edges.get(pending.pop(), ())) - reached
        reached |= found
        pending += found
    return reached
