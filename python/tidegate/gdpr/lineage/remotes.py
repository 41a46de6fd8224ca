"""Routes' destinations on other clusters. Lineage names each `<topic>@<cluster>`, which no topic's own name can be."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from tidegate.gdpr.lineage.model import Remote, TopicInfo
from tidegate.kafka import Cluster, ClusterError, Topic
from tidegate.policies.routing import RouteSource
from tidegate.routes.destinations import cluster_at
from tidegate.routes.events import Elsewhere, Period
from tidegate.routes.history import RouteHistory
from tidegate.storage.topics import POSITIONS

# In place of a cluster that no history names.
_UNRECORDED = "elsewhere"


def is_remote(name: str) -> bool:
    return "@" in name


def first_server(bootstrap_servers: str) -> str:
    return bootstrap_servers.split(",")[0].strip().rpartition("://")[2]


def locate(cluster: Cluster, topic: TopicInfo) -> tuple[Cluster, str]:
    """The cluster that a topic of the lineage is on, and its name there. Raises ClusterError if that is not at hand."""
    if not (remote := topic.remote):
        return cluster, topic.name
    if remote.unseen or not cluster.elsewhere:
        raise ClusterError(remote.unseen or "its cluster's settings were not given")
    return cluster.elsewhere, remote.topic


@dataclass
class _Site:
    """A cluster that routes have written to."""

    latest: Elsewhere
    topics: set[str] = field(default_factory=set)
    # Its addresses and its topics' ids. Clusters made from one example file share their own id, but none of these.
    marks: set[str] = field(default_factory=set)


class Remotes:
    """It asks the destination cluster only where a history proves that routes have written to that very cluster."""

    def __init__(self, cluster: Cluster | None = None, histories: Iterable[RouteHistory] = ()) -> None:
        self._other = cluster.elsewhere if cluster else None
        self._sites: dict[str, _Site] = {}
        # The label of each period's cluster, and of each route's latest in each group. The source's is empty.
        self._of_period: dict[str, str] = {}
        self._of_route: dict[str, dict[str, str]] = {}
        periods = [(event, each) for each in histories for event in each.events if isinstance(event, Period)]
        for period, history in sorted(periods, key=lambda each: each[0].order):
            if period.destination:
                self._of_period[period.id] = label = self._add(period, period.elsewhere) if period.elsewhere else ""
                self._of_route.setdefault(history.name, {})[history.group] = label
        # What the destination cluster has said of its topics, the labels that it has proved to be, or why it is silent.
        self._described: dict[str, Topic | None] = {}
        self._reached: list[str] = []
        self._failure = ""
        try:
            if cluster and self._other and self._sites:
                self._recognise(cluster, self._other)
        except ClusterError as error:
            self._failure = str(error)

    def _add(self, period: Period, there: Elsewhere) -> str:
        """A cluster keeps its first address as its label, so that a request's steps keep their names."""
        server = first_server(there.address)
        marks = {server, there.positions_id, period.destination_id or server}
        same = (
            name for name, each in self._sites.items() if each.latest.cluster == there.cluster and marks & each.marks
        )
        label = next(same, f"{server}/{there.cluster}" if server in self._sites else server)
        site = self._sites.setdefault(label, _Site(there))
        site.latest = there
        site.topics.add(period.destination or "")
        site.marks |= marks
        return label

    def _recognise(self, cluster: Cluster, other: Cluster) -> None:
        # A server may have learnt the id of an earlier cluster at that address.
        other.topics()
        alike = {label: site for label, site in self._sites.items() if cluster_at(cluster, site.latest)}
        if alike:
            self._described = other.describe({POSITIONS.on(other)}.union(*(site.topics for site in alike.values())))
        ids = {topic.id for topic in self._described.values() if topic}
        self._reached = [label for label, site in alike.items() if ids & site.marks]

    @property
    def reach(self) -> tuple[str, ...]:
        """While this stays the same, so does what lineage can see of other clusters."""
        return (*self._reached, self._failure) if self._other else ()

    def written_by(self, period: Period) -> str:
        return _name(period.destination or "", self._of_period.get(period.id, ""))

    def leaving(self, routes: Collection[str], mirrors: Collection[str]) -> set[str]:
        """The routes that write to another cluster. Of one that has never written, the settings at hand tell."""
        assumed = set(routes if self._other else ()) - self._of_route.keys()
        return assumed.union(mirrors, (route for route, labels in self._of_route.items() if all(labels.values())))

    def written_today(self, pair: RouteSource) -> str | None:
        if not (pair.destination and pair.elsewhere):
            return pair.destination
        recorded = list(filter(None, self._of_route.get(pair.route_name, {}).values()))
        return _name(pair.destination, next(iter(recorded or self._reached), _UNRECORDED))

    def at_hand(self, names: Iterable[str]) -> tuple[Cluster, dict[str, str]] | None:
        """The destination cluster, and what lineage calls each of these that would be on it, by its name there."""
        found = {topic: name for name in names for topic, _, label in [name.partition("@")] if label in self._reached}
        return (self._other, found) if self._other and found else None

    def describe(self, names: Collection[str]) -> dict[str, Topic | None]:
        """None is a topic that does not exist, and one that cannot be asked about is left out. Raises ClusterError."""
        if not (there := self.at_hand(names)):
            return {}
        self._described |= there[0].describe(there[1].keys() - self._described.keys())
        return {name: self._described[topic] for topic, name in there[1].items() if topic in self._described}

    def remote(self, name: str) -> Remote:
        """Call `describe` first."""
        topic, _, label = name.partition("@")
        if not (site := self._sites.get(label)):
            return Remote(topic, label, unseen="no route has recorded a write to it, so its cluster is not known")
        address, unseen, failed = site.latest.address, "", bool(self._failure)
        if failed:
            unseen = self._failure
        elif not self._other:
            unseen = f"its cluster's settings were not given; pass --destination-bootstrap-servers {address}"
        elif label not in self._reached:
            given = self._other.settings.bootstrap_servers
            unseen = (
                f"the route wrote to a cluster at {address}, and the one at {given} is another, or hides its topics"
            )
        elif topic not in self._described:
            unseen, failed = "this user may not describe it on its cluster", True
        return Remote(topic, label, site.latest.cluster, address, unseen, failed)


def _name(topic: str, label: str) -> str:
    return f"{topic}@{label}" if label else topic
