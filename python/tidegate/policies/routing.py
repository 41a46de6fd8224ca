"""Routes resolved against real topics: which source goes where, under which policies."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from tidegate.policies.patterns import TOPIC_NAME
from tidegate.policies.policy_set import PolicySet, Selection
from tidegate.policies.resources import Route

_INTERNAL_PREFIXES = ("_tidegate.", "__")


@dataclass(frozen=True)
class Pair:
    """One source topic of a route."""

    route: Route = field(compare=False)
    route_name: str
    source: str
    destination: str | None
    selection: Selection = field(default_factory=Selection)
    # Another route writes the source, and has applied the policies that target it.
    chained: bool = False

    def __str__(self) -> str:
        arrow = f" -> {self.destination}" if self.destination else ""
        return f'route "{self.route_name}" ({self.source}{arrow})'


@dataclass
class Routing:
    pairs: list[Pair] = field(default_factory=list)
    # Loops and the like, which will never run.
    skipped: list[str] = field(default_factory=list)
    # Sources that wait for a policy.
    paused: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


def resolve(policies: PolicySet, topics: Collection[str]) -> Routing:
    """Pairs come out for sources that exist, and for those that an earlier pair will create."""
    routing = Routing()
    candidates = _without_cycles(_candidates(policies, topics, routing), routing)
    reachable = _reachable(topics, _edges(candidates))
    written = {pair.destination for pair in candidates if pair.source in reachable}
    for pair in candidates:
        if pair.source not in reachable:
            continue
        route, at_source = pair.route, policies.targeting(pair.source)
        met = at_source | policies.targeting(pair.destination)
        if absent := [name for name in route.spec.requires if name not in met.names]:
            routing.paused.append(f'{pair} is paused: it requires "{absent[0]}", which targets neither topic')
        elif waiting := policies.waits_for(met):
            routing.paused.append(f'{pair} is paused: the policy "{waiting[0]}" has no good bundle yet')
        elif not met.names and not route.spec.passthrough:
            routing.paused.append(f"{pair} is paused: it meets no policy; add one, or set passthrough: true")
        else:
            chained = pair.source in written
            selection = met - at_source if chained else met
            routing.pairs.append(Pair(route, route.name, pair.source, pair.destination, selection, chained))
    routing.missing = [
        f'route "{name}": the source topic "{route.source}" does not exist, or this user may not describe it'
        for name, route in policies.routes.items()
        if not route.source.wild and route.source.head not in reachable
    ]
    return routing


def _candidates(policies: PolicySet, topics: Collection[str], routing: Routing) -> list[Pair]:
    """Destinations are followed before they exist, so that creating them changes no decision."""
    routes = list(policies.routes.values())
    quarantines = {route.spec.quarantine for route in routes} | {"tidegate.quarantine"}
    found: dict[Pair, str | None] = {}
    queue: deque[tuple[Pair, ...]] = deque()

    def follow(source: str, upstream: tuple[Pair, ...]) -> None:
        hidden = source in quarantines or source.startswith(_INTERNAL_PREFIXES)
        for route in routes:
            if route.source.matches(source) and not (hidden and route.source.wild):
                pair = Pair(route, route.name, source, route.destination_of(source))
                if pair not in found or (not found[pair] and _spirals(pair, upstream)):
                    found[pair] = _fault(pair, quarantines, upstream)
                    queue.append((*upstream, pair))

    # Depth first, so that a topic is reached through its writer before it is taken as a start.
    for topic in sorted(topics, key=lambda topic: (len(topic), topic)):
        follow(topic, ())
        while queue:
            chain = queue.pop()
            if (destination := chain[-1].destination) and not found[chain[-1]]:
                follow(destination, chain)
    routing.skipped += [f"{pair} is skipped: {fault}" for pair, fault in found.items() if fault]
    order = list(policies.routes)
    pairs = (pair for pair, fault in found.items() if not fault)
    return sorted(pairs, key=lambda pair: (order.index(pair.route_name), pair.source))


def _spirals(pair: Pair, upstream: tuple[Pair, ...]) -> bool:
    """Prefix routes that feed each other can make a longer name on every turn, and never close a cycle."""
    for position, earlier in enumerate(upstream):
        turn = (*upstream[position:], pair)
        if all(step.route.destination and step.route.destination.wild for step in turn):
            destination = pair.destination or ""
            if earlier.route.source.matches(destination) and len(destination) > len(earlier.source):
                return True
    return False


def _fault(pair: Pair, quarantines: Collection[str], upstream: tuple[Pair, ...]) -> str | None:
    destination = pair.destination
    if destination is None:
        return None
    if not TOPIC_NAME.fullmatch(destination):
        return "the destination is not a legal topic name"
    if destination.startswith("_"):
        return "the destination starts with _"
    if destination in quarantines:
        return "the destination is a quarantine"
    if pair.route.source.matches(destination):
        return "the destination matches the route's own source"
    if pair.source == pair.route.spec.quarantine:
        return "the source is the route's own quarantine"
    if _spirals(pair, upstream):
        return "the destination closes a cycle of prefixes, which would create topics without end"
    return None


def _without_cycles(pairs: Iterable[Pair], routing: Routing) -> list[Pair]:
    kept = []
    edges: dict[str, list[str]] = defaultdict(list)
    for pair in pairs:
        if pair.destination and pair.source in _reachable([pair.destination], edges):
            routing.skipped.append(f"{pair} is skipped: the destination closes a cycle")
            continue
        kept.append(pair)
        if pair.destination:
            edges[pair.source].append(pair.destination)
    return kept


def _edges(pairs: Iterable[Pair]) -> dict[str, list[str]]:
    edges = defaultdict(list)
    for pair in pairs:
        if pair.destination:
            edges[pair.source].append(pair.destination)
    return edges


def _reachable(starts: Iterable[str], edges: dict[str, list[str]]) -> set[str]:
    reached = set(starts)
    pending = list(reached)
    while pending:
        found = set(edges.get(pending.pop(), ())) - reached
        reached |= found
        pending += found
    return reached
