"""Finding routes' destinations, on their sources' cluster or on another."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tidegate.kafka import Cluster, ClusterError, Topic
from tidegate.registry import SchemaSource, destination_registry
from tidegate.routes.events import Elsewhere
from tidegate.storage.topics import POSITIONS, ROUTES


@dataclass(frozen=True)
class Destinations:
    # As `Cluster.describe` gives them.
    topics: Mapping[str, Topic | None] = field(default_factory=dict)
    elsewhere: Elsewhere | None = None
    # The URLs of their registry, where that is not the sources'.
    registry: tuple[str, ...] = ()


def find_destinations(cluster: Cluster, names: Collection[str], schemas: SchemaSource | None) -> Destinations:
    """On another cluster it also makes the two internal topics that a route needs there. Raises ClusterError."""
    registry = destination_registry(schemas)
    if not (other := cluster.elsewhere) or not names:
        return Destinations(cluster.describe(names), registry=registry)
    wanted = [*names, ROUTES.on(other), POSITIONS.on(other)]
    found = other.describe(wanted)
    for topic in (each for each in (ROUTES, POSITIONS) if not found.get(each.on(other))):
        topic.ensure(other)
        found = other.describe(wanted)
    if not (positions := found.get(POSITIONS.on(other))):
        raise ClusterError(f'"{POSITIONS.on(other)}" is not on the destination cluster yet')
    # The clusters' ids alone would not tell, since those made from one example file share theirs.
    if other.id == cluster.id and positions in cluster.describe([POSITIONS.on(cluster)]).values():
        raise ClusterError("the destination cluster is the source's own; leave out --destination-bootstrap-servers")
    address = other.settings.bootstrap_servers
    return Destinations(found, Elsewhere(cluster=other.id, address=address, positions_id=positions.id), registry)


def cluster_at(cluster: Cluster, elsewhere: Elsewhere | None) -> Cluster | None:
    """The cluster that a recorded destination is on. None if its settings were not given."""
    if not elsewhere:
        return cluster
    return cluster.elsewhere if cluster.elsewhere and cluster.elsewhere.id == elsewhere.cluster else None
