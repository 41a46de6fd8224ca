"""Following a topic of stored resources."""

import time
from typing import Self

from tidegate.kafka import Cluster, ClusterError
from tidegate.storage import InternalTopic, Table, TopicLost, topics
from tidegate.store.snapshot import Snapshot, Stored
from tidegate.supervised import Supervised

_POLL_SECONDS = 0.2


class Store:
    """Follows the topic on a thread, as a context manager. Its methods raise ClusterError."""

    def __init__(self, cluster: Cluster, topic: InternalTopic = topics.RESOURCES) -> None:
        self._table = Table(cluster, topic, Stored.decode)
        self._thread = Supervised(f"follow {self._table.name}", self._follow, _POLL_SECONDS, quiet=True)
        self._thread.problem = f'"{self._table.name}" has not been read to its end yet'
        # None until the topic has been read to its end.
        self.snapshot: Snapshot | None = None
        # The topic is not the one that it was, so the snapshot can never be brought up to date.
        self.lost = False

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.stop()

    @property
    def problem(self) -> str | None:
        """Why there is no snapshot, or why it may be out of date."""
        return self._thread.problem

    def create(self) -> None:
        self._table.ensure()

    def wait(self, revision: int = 0, seconds: float = 15) -> Snapshot:
        """A snapshot of at least that revision. A commit shows a moment after it returns."""
        snapshot, deadline = self.snapshot or self.latest(), time.monotonic() + seconds
        while snapshot.revision < revision:
            if time.monotonic() > deadline:
                raise ClusterError(f'cannot read "{self._table.name}" to its end: Kafka is slow or down')
            time.sleep(0.005)
            snapshot = self.latest()
        return snapshot

    def latest(self) -> Snapshot:
        """With all that any reader could see before this call."""
        table = self._table
        table.refresh()
        if table.id is None:
            raise ClusterError(f'"{table.name}" does not exist; tidegate serve creates it')
        with table.reading:
            if (
                not self.snapshot
                or self.snapshot.entries is not table.entries
                or self.snapshot.revision != table.position
            ):
                self.snapshot = Snapshot(table.position, table.entries, table.unreadable, table.name)
            return self.snapshot

    def _follow(self) -> None:
        try:
            self.latest()
        except TopicLost:
            self.lost = True
            raise
        self.lost = False
        self._table.remember()


def read_snapshot(cluster: Cluster) -> Snapshot:
    """The resources now, for a command that runs once. Raises ClusterError."""
    return Store(cluster).latest()
