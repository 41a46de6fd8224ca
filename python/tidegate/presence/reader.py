"""Reading the heartbeats."""

import time
from collections import Counter
from collections.abc import Iterable

from tidegate._native import Record
from tidegate.kafka import Cluster
from tidegate.kafka.settings import route_group
from tidegate.presence.heartbeat import Heartbeat, usual_client_id
from tidegate.storage import Table
from tidegate.storage.topics import WORKERS
from tidegate.supervised import Supervised

LIVE_SECONDS = 10
_REFRESH_SECONDS = 0.5


def live_workers(cluster: Cluster) -> list[Heartbeat]:
    """Those heard within LIVE_SECONDS that have not said farewell, by group and id. Raises ClusterError."""
    return _read(Table(cluster, WORKERS, _decode))


def unheard_members(cluster: Cluster, group: str, route: str, heard: Iterable[Heartbeat]) -> list[str]:
    """The client.id of each member of a route's consumer group that none of the heartbeats accounts for."""
    known = Counter(each.client or usual_client_id(each.id) for each in heard if each.group == group)
    return sorted((Counter(cluster.members(route_group(group, route))) - known).elements())


def _decode(record: Record) -> tuple[int, Heartbeat]:
    return record.timestamp or 0, Heartbeat.model_validate_json(record.value or b"")


def _read(table: Table[tuple[int, Heartbeat]]) -> list[Heartbeat]:
    since = int((time.time() - LIVE_SECONDS) * 1000)
    table.refresh(since=since)
    workers = (heartbeat for heard, heartbeat in table.entries.values() if heard >= since)
    return sorted(workers, key=lambda worker: (worker.group, worker.id))


class LiveWorkers(Supervised):
    """Keeps `workers` current on a thread, for a reader that cannot wait for Kafka. With a `problem` it is empty."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__("live workers", self._refresh, _REFRESH_SECONDS, quiet=True)
        self._table = Table(cluster, WORKERS, _decode)
        self.workers: list[Heartbeat] = []
        self.problem = "the workers' heartbeats have not been read yet"

    def _refresh(self) -> None:
        workers = []
        try:
            workers = _read(self._table)
        finally:
            self.workers = workers
