"""Reading the workers' two topics, and knowing how far behind that is."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

from pydantic import ValidationError

from tidegate._native import Record
from tidegate.kafka import Cluster, ClusterError, Partition
from tidegate.kafka.cluster import partitions_of
from tidegate.kafka.scanner import Scanner
from tidegate.server.figures.records import Count, ViolationEvent
from tidegate.server.figures.rollups import SECOND, now
from tidegate.storage.topics import COUNTS, VIOLATIONS, InternalTopic

log = logging.getLogger("tidegate.server")

Model = TypeVar("Model", Count, ViolationEvent)

_BATCH_SECONDS = 0.4
_DEAD_SECONDS = 30


class CountsConsumer(Scanner):
    def __init__(self, cluster: Cluster, positions: Mapping[InternalTopic, Mapping[int, int]]) -> None:
        """`positions` has the next offset of each partition of each topic, as far as it is known."""
        COUNTS.ensure(cluster)
        VIOLATIONS.ensure(cluster)
        super().__init__(cluster.settings, follows=True)
        self._cluster = cluster
        known = {topic.on(cluster): offsets for topic, offsets in positions.items()}
        partitions = partitions_of({name: topic for name, topic in cluster.topics().items() if name in known})
        self.follow({(topic, number): known[topic].get(number, 0) for topic, number in partitions})
        for (topic, number), first in cluster.offsets(partitions, "earliest").items():
            if topic == COUNTS.on(cluster) and known[topic].get(number, first) < first:
                log.warning('some of "%s" expired unread, so the totals may be too low', topic)
        # For each topic, a time before which nothing is left to read.
        self.complete: dict[InternalTopic, int] = {}
        # A time, and the topic's ends just after it.
        self._goals: dict[InternalTopic, tuple[int, dict[Partition, int]]] = {}
        self._moved_at = time.monotonic()

    def positions_in(self, topic: InternalTopic) -> dict[int, int]:
        return {number: offset for (name, number), offset in self.positions.items() if name == topic.on(self._cluster)}

    def take(self) -> tuple[Iterator[Count], Iterator[ViolationEvent]]:
        """Each is parsed as it is used: a whole batch of live objects would set off full garbage collections."""
        for topic in {COUNTS, VIOLATIONS} - self._goals.keys():
            if (asked := now()) - self.complete.get(topic, 0) >= _BATCH_SECONDS * SECOND:
                # Counts behind a dead worker's open transaction are late, so the end to reach is the uncommitted one.
                partitions = [(topic.on(self._cluster), number) for number in self.positions_in(topic)]
                self._goals[topic] = asked, self._cluster.offsets(partitions, "latest", committed_only=False)
        before, records = dict(self.positions), self.read(_BATCH_SECONDS).records()
        for topic, (asked, ends) in list(self._goals.items()):
            if all(self.positions[partition] >= end for partition, end in ends.items()):
                self.complete[topic] = asked
                del self._goals[topic]
        self._check_alive(moved=self.positions != before)
        counts = _parsed(Count, records, COUNTS.on(self._cluster))
        return counts, _parsed(ViolationEvent, records, VIOLATIONS.on(self._cluster))

    def end_of(self, topic: str, partition: int) -> int | None:
        with suppress(ClusterError):
            if (found := self._cluster.describe([topic]).get(topic)) and partition < found.partitions:
                return self._cluster.offsets([(topic, partition)], "latest", committed_only=False)[topic, partition]
        return None

    def _check_alive(self, *, moved: bool) -> None:
        """librdkafka does not always fetch again after an outage. The error has the consumer replaced."""
        if moved or not self._goals:
            self._moved_at = time.monotonic()
        elif time.monotonic() - self._moved_at > _DEAD_SECONDS:
            self._moved_at = time.monotonic()
            if any(end > self.positions[at] for at, end in self._cluster.offsets(self.positions, "latest").items()):
                raise ClusterError(f'cannot read "{COUNTS.on(self._cluster)}": Kafka did not answer in time')


def _parsed(model: type[Model], records: list[Record], topic: str) -> Iterator[Model]:
    skipped = []
    for record in (each for each in records if each.topic == topic):
        try:
            yield model.model_validate_json(record.value or b"")
        except ValidationError:
            skipped.append(f'offset {record.offset} of "{topic}"')
    if skipped:
        log.warning("skipped %d records that are not in version 1, the first at %s", len(skipped), skipped[0])
