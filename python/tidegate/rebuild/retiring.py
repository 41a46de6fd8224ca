"""Removing a route's group and position."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from tidegate.errors import TidegateError
from tidegate.kafka import Cluster
from tidegate.kafka.cluster import partitions_of
from tidegate.kafka.settings import route_group
from tidegate.rebuild.timeline import open_history
from tidegate.routes.destinations import cluster_at
from tidegate.routes.events import Period, Retired
from tidegate.routes.history import by_name, by_topic_id


class Retirement:
    """Making one only plans it. Raises UsageError or ClusterError."""

    def __init__(self, cluster: Cluster, group: str, name: str) -> None:
        self._cluster = cluster
        self._history, self._route = open_history(cluster, group, name)
        self.consumer_group = route_group(group, name)
        self.done = bool(self._route.events) and isinstance(self._route.events[-1], Retired)
        names: dict[Cluster, set[str]] = defaultdict(set)
        # The other clusters that it wrote to, and whose settings were not given.
        self.unreached: set[str] = set()
        for each in self._route.events:
            if isinstance(each, Period) and each.destination:
                if there := cluster_at(cluster, each.elsewhere):
                    names[there].add(each.destination)
                elif each.elsewhere:
                    self.unreached.add(each.elsewhere.address)
        self._destinations = {
            there: {name: topic for name, topic in there.describe(own).items() if topic} for there, own in names.items()
        }
        # They stay, and the history stays with them.
        self.destinations = sorted({name for topics in self._destinations.values() for name in topics})

    def carry_out(self, *, announce: Callable[[], object] = lambda: None) -> None:
        """It can be repeated. Unless the route is retired already, `announce` is called before the first change."""
        cluster, history, route = self._cluster, self._history, self._route
        if route.emptying:
            raise TidegateError(f"a rebuild was cut short; finish it first with `tidegate route rebuild {route.name}`")
        # Deleting the group would tell too, but only after a retirement was announced.
        if (is_idle := not cluster.members(self.consumer_group)) and not self.done:
            announce()
        if not (is_idle and cluster.delete_group(self.consumer_group)):
            raise TidegateError(
                f'workers still run the route "{route.name}"; remove it from their policies, or stop them'
            )
        if not self.done:
            ends: dict[str, Mapping[int, int]] = {}
            for there, topics in self._destinations.items():
                ends |= by_topic_id(there.offsets(partitions_of(topics), "latest", committed_only=False), topics)
            retired = Retired(ends=ends, positions=by_name(history.positions(route)))
            history.append(route, retired, {route.key(): None})
        history.send_copy(history.of(route.group, route.name))
        history.forget_positions(route)
        history.forget_retired(route.group)
