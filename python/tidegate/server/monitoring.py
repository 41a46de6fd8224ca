"""Figures and workers, as far as an actor may see them."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from tidegate.errors import PolicyError
from tidegate.kafka import Cluster
from tidegate.policies.patterns import Pattern
from tidegate.policies.resources import RouteSpec
from tidegate.presence import Heartbeat, LiveWorkers, RouteActivity, RouteState, route_states
from tidegate.rebuild.timeline import Moment, timeline
from tidegate.routes.history import Histories
from tidegate.server.actor import POLICY, RULE, Actor
from tidegate.server.effects import NO_KAFKA, Effect, Effects, Rollout
from tidegate.server.figures import SPANS, Figures, Freshness, History, MaskTotals, RouteTotals, Series, Totals
from tidegate.server.refusals import Invalid, NotFound
from tidegate.server.state import Draft, State
from tidegate.topic_names import ordinary

_HIDDEN = "it has a problem, which admins are shown"
_SHOWN_OF_ROUTES = {
    "name",
    "source",
    "destination",
    "quarantine",
    "rate",
    "lag",
    "state",
    "partly_paused",
    "partitions",
    "measured_partitions",
}


@dataclass(frozen=True)
class PolicyFigures:
    totals: Totals
    series: Series
    freshness: Freshness
    rollout: Rollout
    effect: Effect


class Monitoring:
    def __init__(self, cluster: Cluster, state: State, figures: Figures, live: LiveWorkers, effects: Effects) -> None:
        self._effects = effects
        self._cluster = cluster
        self._state = state
        self._figures = figures
        self._live = live

    def file_policies(self, actor: Actor) -> list[str]:
        """The data quality policies that only live workers' files define. Only admins see them."""
        keys = {key for worker in self._live.workers for key in worker.from_files if actor.admin}
        return sorted(key.removeprefix(f"{POLICY}/") for key in keys if key.startswith(f"{POLICY}/"))

    def totals(self, actor: Actor) -> dict[str, Totals]:
        """Of every policy that the actor sees."""
        totals = self._figures.totals()
        return {name: totals.get(name) or Totals() for name in self._policies(actor)}

    def figures(self, actor: Actor, policy: str, span: str = "1h") -> PolicyFigures:
        self._require(actor, policy)
        if span not in SPANS:
            raise Invalid(f"the span is one of: {', '.join(SPANS)}")
        figures, effect = self._figures, self.effect(actor, POLICY, policy)
        freshness = self._freshness(effect.doubt, policy)
        return PolicyFigures(figures.total(policy), figures.series(policy, span), freshness, effect.rollout, effect)

    def violations(self, actor: Actor, policy: str, limit: int = 50, before: int | None = None) -> History:
        self._require(actor, policy)
        history, stored = self._figures.history(policy, limit, before), self._state.view().get(POLICY, policy)
        # The index takes a moment to forget an earlier policy of this name, which may have been another group's.
        since = stored.created_at if stored else 0
        return replace(history, violations=[each for each in history.violations if each.time >= since])

    def freshness(self, actor: Actor) -> Freshness:
        """Of the figures as a whole. Each policy's effect says whether its own routes run."""
        return self._freshness(None if self._live.workers else "no worker is running")

    def effect(self, actor: Actor, kind: str, name: str, draft: Draft | None = None) -> Effect:
        """What a policy really does, or would do after a `draft` that the actor has been allowed."""
        if not draft:
            self._require(actor, name, kind)
        effect = self._effects.of(kind, name, draft)
        idle = [
            replace(each, hint=each.hint if each.hint and actor.manages(Pattern(each.hint)) else None)
            for each in effect.idle
        ]
        return replace(effect, idle=idle)

    def effects(self, actor: Actor, kind: str, names: Iterable[str]) -> dict[str, Effect]:
        """A policy that has gone since it was listed is left out."""
        found = {}
        for name in names:
            with suppress(NotFound):
                found[name] = self.effect(actor, kind, name)
        return found

    def rollout(self, actor: Actor, kind: str, name: str) -> Rollout:
        return self.effect(actor, kind, name).rollout

    def whole_rollout(self, actor: Actor) -> Rollout:
        """How many workers run all that is stored. Anyone may know."""
        return self._effects.rollout()

    def other_users(self, actor: Actor) -> Counter[str] | None:
        """For each rule, how many policies use it beside the stored ones that the actor sees. None if unknown."""
        seen = {name for name, policy in self._state.view().all(POLICY).items() if actor.sees(policy.data)}
        shown = {name for name, rule in self._state.view().all(RULE).items() if actor.sees(rule.data)}
        with suppress(PolicyError):
            others = (each for name, each in self._effects.outline().policies.checks.items() if name not in seen)
            return Counter(rule for each in others for rule in each.spec.rules if rule in shown)
        return None

    def blindness(self, actor: Actor) -> str | None:
        """Why no worker can be seen, whether or not any runs."""
        return self._effects.problem if actor.admin else self._effects.problem and NO_KAFKA

    def workers(self, actor: Actor) -> list[Heartbeat]:
        """Others than admins see their own topics and policies, and only whether those have problems."""
        if actor.admin:
            return self._live.workers
        own = set(self._policies(actor))
        return [_narrowed(actor, worker, own) for worker in self._live.workers]

    def routes(self, actor: Actor) -> list[RouteState]:
        """Those that a live worker has, and then those that are only stored, which have no group and no workers."""
        states = [] if self._effects.problem else route_states(self.workers(actor))
        heard = {route.name for worker in self._live.workers for route in worker.routes if not self._effects.problem}
        for name, stored in self._state.view().all("Route").items():
            spec = RouteSpec.model_validate(stored.data["spec"])
            if name not in heard and _touches(actor, spec.source, spec.destination):
                route = RouteState("", name, spec.source, spec.destination, spec.quarantine)
                states.append(route if self._effects.problem else replace(route, state="stopped"))
        return states

    def route_history(self, actor: Actor, name: str) -> dict[str, list[Moment]]:
        """For each group of workers that has run the route."""
        actor.require_admin("see a route's history")
        (histories := Histories(self._cluster)).refresh()
        groups = sorted(each.group for each in histories.named(name) if each.events)
        return {group: timeline(self._cluster, group, name) for group in groups}

    def route_totals(self, actor: Actor) -> list[RouteTotals]:
        actor.require_admin("see the totals of routes")
        return self._figures.routes()

    def mask_totals(self, actor: Actor, policy: str | None = None) -> list[MaskTotals]:
        actor.require_admin("see the totals of masks")
        return self._figures.masks(policy)

    def topics(self, actor: Actor) -> list[str]:
        """The existing topics that the actor's policies may target."""
        topics = ordinary(self._cluster.topics(), self._cluster.settings.topic_prefix)
        return [name for name in topics if actor.manages(Pattern(name))]

    def _policies(self, actor: Actor) -> list[str]:
        stored = self._state.view().all(POLICY)
        return sorted(
            {name for name, policy in stored.items() if actor.sees(policy.data)} | {*self.file_policies(actor)}
        )

    def _require(self, actor: Actor, name: str, kind: str = POLICY) -> None:
        if not (actor.admin and any(f"{kind}/{name}" in worker.from_files for worker in self._live.workers)):
            self._state.view().visible(actor, kind, name)

    def _freshness(self, doubt: str | None, policy: str | None = None) -> Freshness:
        freshness = self._figures.freshness(doubt, policy)
        return replace(freshness, stale=True, reason=NO_KAFKA) if self._effects.problem else freshness


def manages_route(actor: Actor, source: str, destination: str | None, topic: str) -> bool:
    """Whether it manages either end of a route, for one of the route's source topics."""
    written = destination and Pattern.parse(destination).fill(topic.removeprefix(Pattern.parse(source).head))
    return any(actor.manages(Pattern(end)) for end in (topic, written) if end)


def _touches(actor: Actor, source: str, destination: str | None) -> bool:
    """Whether a route could read or write a topic that it manages."""
    ends = [Pattern.parse(end) for end in (source, destination) if end]
    return actor.admin or any(end.overlaps(each) for grants in actor.groups.values() for each in grants for end in ends)


def _narrowed(actor: Actor, worker: Heartbeat, own: set[str]) -> Heartbeat:
    """It names what is kept, so that a field which heartbeats gain is hidden until it is listed here."""
    routes = [narrow for route in worker.routes if (narrow := _narrowed_route(actor, route, own))]
    # An earlier release does not say whose a problem is.
    troubled = worker.own_problems or worker.load_problems or any(not each.state for each in worker.routes)
    return Heartbeat(
        **worker.model_dump(include={"group", "id", "time", "client", "follows", "revision"}),
        policies=[key for key in worker.policies if key.removeprefix(f"{POLICY}/") in own],
        problems=_hidden(worker.problems if troubled or any(each.problems for each in routes) else []),
        load_problems=_hidden(worker.load_problems),
        own_problems=_hidden(worker.own_problems),
        routes=routes,
    )


def _narrowed_route(actor: Actor, route: RouteActivity, own: set[str]) -> RouteActivity | None:
    sources = [topic for topic in route.sources if manages_route(actor, route.source, route.destination, topic)]
    # A route that is paused names no source.
    if not sources and (route.sources or not _touches(actor, route.source, route.destination)):
        return None
    return RouteActivity(
        **route.model_dump(include=_SHOWN_OF_ROUTES),
        sources=sources,
        policies=[name for name in route.policies if name in own],
        problems=_hidden(route.problems),
    )


def _hidden(problems: list[str]) -> list[str]:
    return [_HIDDEN] if problems else []
