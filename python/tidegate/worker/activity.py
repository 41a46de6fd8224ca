"""A worker's account of its routes, for its heartbeats."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping

from tidegate.kafka import KafkaSettings
from tidegate.metrics import Metrics, Name
from tidegate.policies import PolicySet
from tidegate.policies.routing import RouteSource
from tidegate.presence import RouteActivity, Sighting
from tidegate.presence.heartbeat import State
from tidegate.worker.blocks import BlockWatch
from tidegate.worker.planner import Schedule
from tidegate.worker.runner import RouteRunner
from tidegate.worker.status import Trouble

_RATE_BEATS = 5
# A heartbeat that outgrew its topic would hide the worker. The routes share the last two of these.
_MAX_SOURCES, _MAX_PROBLEMS, _MAX_SIGHTINGS = 1000, 50, 200
_MAX_PROBLEM_BYTES, _MAX_PATH_BYTES = 2000, 200


class RouteAccounts:
    def __init__(self, metrics: Metrics, blocks: BlockWatch, destination: KafkaSettings | None = None) -> None:
        self._metrics, self._blocks = metrics, blocks
        self._destination_cluster = destination.bootstrap_servers if destination else None
        self._totals: deque[tuple[float, Counter[str]]] = deque(maxlen=_RATE_BEATS + 1)

    def of_routes(
        self, policies: PolicySet, schedule: Schedule, runners: Mapping[str, RouteRunner], *, reachable: bool
    ) -> list[RouteActivity]:
        rates, leaks, unlisted = self._rates(), self._seen("suspected_leaks_total"), self._seen("unlisted_fields_total")
        running: dict[str, list[RouteSource]] = defaultdict(list)
        for source in schedule.running:
            running[source.route_name].append(source)
        held = _by_route([*schedule.faults, *schedule.paused, *schedule.missing])
        for name, each in runners.items():
            held[name] += each.gaps.values()
        problems = _by_route(schedule.idle)
        for name in policies.routes:
            problems[name][:0] = [*held[name], *(runners[name].faults if name in runners else ())]
        most_problems, blocking = _share(_MAX_PROBLEMS, problems.values()), dict(self._blocks.accounts)
        most_sightings = _share(_MAX_SIGHTINGS, [*leaks.values(), *unlisted.values()])
        accounts = []
        for name, route in policies.routes.items():
            runner, assignment = runners.get(name), schedule.assignments.get(name)
            lags = runner.lags if runner else {}
            accounts.append(
                RouteActivity(
                    name=name,
                    source=route.spec.source,
                    destination=route.spec.destination,
                    quarantine=route.spec.quarantine,
                    sources=[each.source for each in running[name]][:_MAX_SOURCES],
                    policies=sorted({policy for each in running[name] for policy in each.selection.names}),
                    rate=rates.get(name, 0),
                    lag=sum(lags.values()),
                    state=_state(runner, held=bool(held[name])) if reachable else "unknown",
                    partly_paused=bool(runner and held[name]),
                    partitions=sum(each.source_partitions for each in assignment.layouts.values()) if assignment else 0,
                    measured_partitions=len(lags),
                    problems=told(problems[name][:most_problems]),
                    blocking=_cut(blocking.get(name, ""), _MAX_PROBLEM_BYTES) or None,
                    leaks=leaks[name][:most_sightings],
                    unlisted=unlisted[name][:most_sightings],
                    more_sightings=max(len(leaks[name]), len(unlisted[name])) > most_sightings,
                    destination_cluster=self._destination_cluster if route.destination else None,
                )
            )
        return accounts

    def _rates(self) -> dict[str, float]:
        now, totals = time.monotonic(), Counter[str]()
        for (route, _), count in self._metrics.read("records_total").items():
            totals[route] += count
        self._totals.append((now, totals))
        then, earlier = self._totals[0]
        return {route: round((total - earlier[route]) / max(1, now - then), 1) for route, total in totals.items()}

    def _seen(self, metric: Name) -> dict[str, list[Sighting]]:
        """By route, the commonest first."""
        seen = defaultdict(list)
        for (route, part, path, *kind), records in Counter(self._metrics.read(metric)).most_common():
            path = _cut(path, _MAX_PATH_BYTES)
            seen[route].append(Sighting(part=part, path=path, kind=kind[0] if kind else None, records=records))
        return seen


def in_force(policies: PolicySet) -> list[str]:
    """As Kind/name, but for those that still wait for a bundle."""
    waiting = policies.waiting
    checks = [policy for name, policy in policies.checks.items() if name not in waiting.checks]
    rego = [policy for name, policy in policies.rego.items() if name not in waiting.rego]
    return [f"{policy.kind}/{policy.name}" for policy in (*checks, *policies.masking.values(), *rego)]


def told(problems: list[str]) -> list[str]:
    """As much of them as a heartbeat holds."""
    return [_cut(problem, _MAX_PROBLEM_BYTES) for problem in problems[:_MAX_PROBLEMS]]


def _state(runner: RouteRunner | None, *, held: bool) -> State:
    if runner and runner.stall:
        return "stalled"
    if not runner or held or runner.faults:
        return "paused"
    return "running" if runner.joined else "starting"


def _by_route(troubles: Iterable[Trouble]) -> dict[str | None, list[str]]:
    by_route = defaultdict(list)
    for trouble in troubles:
        by_route[trouble.route].append(trouble.text)
    return by_route


def _share(total: int, lists: Iterable[object]) -> int:
    return max(1, total // max(1, sum(map(bool, lists))))


def _cut(text: str, size: int) -> str:
    return text.encode(errors="replace")[:size].decode(errors="ignore")
