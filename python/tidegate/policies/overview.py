"""What each route will do, as far as the files alone can tell."""

from dataclasses import dataclass

from tidegate.policies.policy_set import PolicySet
from tidegate.policies.routing import resolve


@dataclass(frozen=True)
class RouteOverview:
    name: str
    source: str
    destination: str | None
    policies: list[str]
    applied_upstream: list[str]


def overview(policies: PolicySet, *, elsewhere: bool = False) -> tuple[list[RouteOverview], list[str]]:
    """The routes, and the pairs that would be skipped if every source that a route names exactly were there."""
    sources = {route.source.head for route in policies.routes.values() if not route.source.wild}
    routing = resolve(policies, sources, policies.routes if elsewhere else ())
    exact = {pair.route_name: pair.selection for pair in routing.sources if not pair.route.source.wild}
    routes = []
    for name, route in policies.routes.items():
        met = policies.meeting(route)
        applied = exact.get(name, met)
        routes.append(
            RouteOverview(name, route.spec.source, route.spec.destination, applied.names, (met - applied).names)
        )
    return routes, routing.skipped
