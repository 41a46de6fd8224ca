"""Where lineage reads from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tidegate.kafka import Cluster
from tidegate.policies.catalog import Catalog
from tidegate.policies.loader import Paths, as_paths
from tidegate.policies.resources import KINDS, Resource
from tidegate.storage.topics import RESOURCES
from tidegate.store import read_snapshot

if TYPE_CHECKING:
    from tidegate.gdpr.lineage.connectors import ConnectClient
    from tidegate.registry import Registry

_KINDS = [kind for kind in KINDS.values() if issubclass(kind, Resource)]


@dataclass(frozen=True)
class Sources:
    """Any of them may be left out."""

    # Topology and policy files, and folders of them.
    files: Paths = ()
    cluster: Cluster | None = None
    registry: "Registry | None" = None
    connect: Sequence["ConnectClient"] = ()
    # The routes and policies that a server keeps. By default they are read from the cluster, if it has any.
    stored: Sequence[Any] | None = None
    # Leaves out the targets that name another cluster.
    cluster_name: str | None = None

    @property
    def bootstrap_servers(self) -> str:
        return self.cluster.settings.bootstrap_servers if self.cluster else "localhost:9092"

    def catalog(self, topics: Collection[str]) -> Catalog:
        """A file stands in for the stored resource of its name, since the one is often applied from the other."""
        files, stored = as_paths(self.files), self.stored
        if stored is None and self.cluster and RESOURCES.on(self.cluster) in topics:
            stored = read_snapshot(self.cluster).documents()
        catalog = Catalog(files, [])
        from_files = {(each.kind, name) for kind in _KINDS for name, each in catalog.all(kind).items()}
        others = [data for data in stored or () if (data["kind"], data["metadata"]["name"]) not in from_files]
        return Catalog(files, others) if others else catalog
