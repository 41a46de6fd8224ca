"""The routes of other installations, as far as this user may see their histories."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from tidegate.kafka import Cluster
from tidegate.kafka.failures import Denied
from tidegate.routes.events import Period
from tidegate.routes.history import Histories, RouteHistory
from tidegate.storage import TopicLost
from tidegate.topic_names import installations


class Neighbours:
    """Its methods raise ClusterError."""

    def __init__(self, cluster: Cluster, own: Histories) -> None:
        self._cluster, self._own = cluster, own
        self._by_prefix: dict[str, Histories] = {}
        self._arriving = Histories(cluster, copies=True)

    def sharing_group(self, topics: Collection[str], group: str, route: str) -> str | None:
        """The prefix of an installation on this cluster that has a route of this name, in a group of this name."""
        settings = self._cluster.settings
        for prefix in installations(topics) - {settings.topic_prefix}:
            if prefix not in self._by_prefix:
                self._by_prefix[prefix] = Histories(Cluster(replace(settings, topic_prefix=prefix, destination=None)))
            if any(
                each.marked and (each.group, each.name) == (group, route) for each in _read(self._by_prefix[prefix])
            ):
                return prefix
        return None

    def arriving(self) -> dict[tuple[str, str | None], str]:
        """The routes that write to this cluster from others, by the ids of their sources and destinations."""
        return {
            (each.source_id, each.destination_id): route.name
            for route in _read(self._arriving)
            for each in route.periods
        }

    def at_destination(self) -> Iterator[tuple[str, Period]]:
        """What they write on the cluster that this installation writes to, each with its route's name."""
        there, own = self._cluster.destination, self._own.group_elsewhere("")
        routes = [each for each in _read(Histories(there, copies=True)) if not each.group.startswith(own)]
        routes += _read(Histories(there)) if self._cluster.elsewhere else []
        return ((route.name, period) for route in routes for period in route.periods)


def _read(histories: Histories) -> list[RouteHistory]:
    with suppress(Denied, TopicLost):
        histories.refresh()
    return histories.all()
