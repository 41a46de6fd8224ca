"""A compacted topic with one writer, whose changes are whole or absent."""

import logging
from collections.abc import Mapping
from typing import Any, Self

from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.failures import Fenced
from tidegate.kafka.writer import Writer
from tidegate.storage.table import Table, encode, versioned
from tidegate.storage.topics import FORMAT_VERSION, InternalTopic

log = logging.getLogger("tidegate")


class OwnedTopic:
    """Making one fences any earlier writer, and settles that one's last transaction."""

    def __init__(self, cluster: Cluster, topic: InternalTopic) -> None:
        self._cluster, self._topic, self.name = cluster, topic, topic.on(cluster)
        topic.ensure(cluster)
        defaults = {"compression.type": "zstd", "retry.backoff.ms": 20}
        self._writer = Writer(cluster.settings, self.name, self.name, defaults=defaults)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def read(self) -> Mapping[str, dict[str, Any]]:
        table = Table(self._cluster, self._topic, versioned)
        table.refresh(settled=True)
        if table.unreadable:
            log.warning(
                'skipped %d records of "%s" that are not in version %d',
                len(table.unreadable),
                self.name,
                FORMAT_VERSION,
            )
        return table.entries

    def commit(self, entries: Mapping[bytes, dict[str, Any] | None]) -> None:
        """None deletes a key. After a failure the outcome is unknown, so make another and read again."""
        try:
            for key, fields in entries.items():
                self._writer.produce(self.name, None if fields is None else encode(fields), key, 0)
            self._writer.commit()
        except Fenced:
            raise ClusterError(f'cannot write to "{self.name}": another server is writing it; run only one') from None
