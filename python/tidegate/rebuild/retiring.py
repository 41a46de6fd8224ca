"""Removing a route's group and position."""

from tidegate.errors import TidegateError
from tidegate.kafka import Cluster
from tidegate.kafka.cluster import partitions_of
from tidegate.kafka.settings import route_group
from tidegate.rebuild.timeline import open_history
from tidegate.routes.events import Period, Retired
from tidegate.routes.history import by_name, by_topic_id


class Retirement:
    """Making one only plans it. Raises UsageError or ClusterError."""

    def __init__(self, cluster: Cluster, group: str, name: str) -> None:
        self._cluster = cluster
        self._history, self._route = open_history(cluster, group, name)
        self.consumer_group = route_group(group, name)
        self.done = bool(self._route.events) and isinstance(self._route.events[-1], Retired)
        periods = (each for each in self._route.events if isinstance(each, Period))
        self._destinations = cluster.describe({each.destination for each in periods if each.destination})
        # They stay, and the history stays with them.
        self.destinations = sorted(name for name, topic in self._destinations.items() if topic)

    def carry_out(self) -> None:
        """It can be repeated."""
        cluster, history, route = self._cluster, self._history, self._route
        if route.emptying:
            raise TidegateError(f"a rebuild was cut short; finish it first with `tidegate route rebuild {route.name}`")
        if not cluster.delete_group(self.consumer_group):
            raise TidegateError(
                f'workers still run the route "{route.name}"; remove it from their policies, or stop them'
            )
        if not self.done:
            written = partitions_of({name: topic for name, topic in self._destinations.items() if topic})
            ends = by_topic_id(cluster.offsets(written, "latest", committed_only=False), self._destinations)
            retired = Retired(ends=ends, positions=by_name(history.positions(route)))
            history.append(route, retired, {route.key(): None})
        history.forget_positions(route)
        history.forget_retired(route.group)
