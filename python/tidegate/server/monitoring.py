"""Figures and workers, as far as an actor may see them."""

from dataclasses import dataclass, replace

from tidegate.kafka import Cluster
from tidegate.policies.patterns import Pattern
from tidegate.presence import Heartbeat, LiveWorkers, RouteActivity
from tidegate.server.actor import POLICY, Actor
from tidegate.server.figures import SPANS, Figures, Freshness, History, MaskTotals, RouteTotals, Series, Totals
from tidegate.server.refusals import Invalid
from tidegate.server.state import State


@dataclass(frozen=True)
class Rollout:
    """How many of the live workers that follow the server run a policy as it is stored now."""

    loaded: int
    workers: int


@dataclass(frozen=True)
class PolicyFigures:
    totals: Totals
    series: Series
    freshness: Freshness
    rollout: Rollout


class Monitoring:
    def __init__(self, cluster: Cluster, state: State, figures: Figures, live: LiveWorkers) -> None:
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
        figures = self._figures
        freshness = figures.freshness(self._live.workers, policy)
        return PolicyFigures(
            figures.total(policy), figures.series(policy, span), freshness, self._rollout(POLICY, policy)
        )

    def violations(self, actor: Actor, policy: str, limit: int = 50, before: int | None = None) -> History:
        self._require(actor, policy)
        history, stored = self._figures.history(policy, limit, before), self._state.view().get(POLICY, policy)
        # The index takes a moment to forget an earlier policy of this name, which may have been another group's.
        since = stored.created_at if stored else 0
        return replace(history, violations=[each for each in history.violations if each.time >= since])

    def freshness(self, actor: Actor) -> Freshness:
        return self._figures.freshness(self._live.workers)

    def rollout(self, actor: Actor, kind: str, name: str) -> Rollout:
        self._require(actor, name, kind)
        return self._rollout(kind, name)

    def workers(self, actor: Actor) -> list[Heartbeat]:
        """Others than admins see their own topics and policies, and only whether a worker has problems."""
        if actor.admin:
            return self._live.workers
        own = set(self._policies(actor))
        return [
            worker.model_copy(
                update={
                    "policies": [key for key in worker.policies if key.removeprefix(f"{POLICY}/") in own],
                    "problems": ["it has a problem, which admins are shown"] if worker.problems else [],
                    "routes": [narrow for route in worker.routes if (narrow := _narrowed(actor, route, own))],
                    "from_files": [],
                    "marks": {},
                }
            )
            for worker in self._live.workers
        ]

    def route_totals(self, actor: Actor) -> list[RouteTotals]:
        actor.require_admin("see the totals of routes")
        return self._figures.routes()

    def mask_totals(self, actor: Actor, policy: str | None = None) -> list[MaskTotals]:
        actor.require_admin("see the totals of masks")
        return self._figures.masks(policy)

    def topics(self, actor: Actor) -> list[str]:
        """The existing topics that the actor's policies may target."""
        return sorted(name for name in self._cluster.topics() if name[0] != "_" and actor.manages(Pattern(name)))

    def _policies(self, actor: Actor) -> list[str]:
        stored = self._state.view().all(POLICY)
        return sorted(
            {name for name, policy in stored.items() if actor.sees(policy.data)} | {*self.file_policies(actor)}
        )

    def _require(self, actor: Actor, name: str, kind: str = POLICY) -> None:
        if kind != POLICY or name not in self.file_policies(actor):
            self._state.view().visible(actor, kind, name)

    def _rollout(self, kind: str, name: str) -> Rollout:
        if not (stored := self._state.view().get(kind, name)):
            count = sum(f"{kind}/{name}" in worker.policies for worker in self._live.workers)
            return Rollout(count, count)
        following = [worker for worker in self._live.workers if worker.follows]
        return Rollout(sum((worker.revision or 0) >= stored.revision for worker in following), len(following))


def manages_route(actor: Actor, source: str, destination: str | None, topic: str) -> bool:
    """Whether it manages either end of a route, for one of the route's source topics."""
    written = destination and Pattern.parse(destination).fill(topic.removeprefix(Pattern.parse(source).head))
    return any(actor.manages(Pattern(end)) for end in (topic, written) if end)


def _narrowed(actor: Actor, route: RouteActivity, own: set[str]) -> RouteActivity | None:
    sources = [topic for topic in route.sources if manages_route(actor, route.source, route.destination, topic)]
    policies = [name for name in route.policies if name in own]
    return route.model_copy(update={"sources": sources, "policies": policies}) if sources else None
