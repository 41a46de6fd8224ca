"""A worker's account of its routes, for its heartbeats."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from tidegate.metrics import Metrics
from tidegate.policies import PolicySet
from tidegate.policies.routing import RouteSource
from tidegate.presence import RouteActivity

_RATE_BEATS = 5
# A heartbeat that outgrew its topic would hide the worker.
_MAX_SOURCES = 1000


class RouteRates:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._totals: deque[tuple[float, Counter[str]]] = deque(maxlen=_RATE_BEATS + 1)

    def of_routes(self, policies: PolicySet, running: Sequence[RouteSource]) -> list[RouteActivity]:
        now, totals = time.monotonic(), Counter[str]()
        for (route, _), count in self._metrics.read("records_total").items():
            totals[route] += count
        self._totals.append((now, totals))
        (then, earlier), lags = self._totals[0], self._metrics.read("lag_records")
        by_route: dict[str, list[RouteSource]] = defaultdict(list)
        for source in running:
            by_route[source.route_name].append(source)
        return [
            RouteActivity(
                name=name,
                source=route.spec.source,
                destination=route.spec.destination,
                quarantine=route.spec.quarantine,
                sources=[each.source for each in by_route[name]][:_MAX_SOURCES],
                policies=sorted({policy for each in by_route[name] for policy in each.selection.names}),
                rate=round((totals[name] - earlier[name]) / max(1, now - then), 1),
                lag=lags.get((name,), 0),
            )
            for name, route in policies.routes.items()
        ]


def in_force(policies: PolicySet) -> list[str]:
    """As Kind/name, but for those that still wait for a bundle."""
    waiting = policies.waiting
    checks = [policy for name, policy in policies.checks.items() if name not in waiting.checks]
    rego = [policy for name, policy in policies.rego.items() if name not in waiting.rego]
    return [f"{policy.kind}/{policy.name}" for policy in (*checks, *policies.masking.values(), *rego)]
