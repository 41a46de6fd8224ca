"""The one reader of assigned partitions. Nothing is written, and no group is joined."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from typing import Self

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from tidegate._native import Batch, BatchConsumer, Record
from tidegate.kafka.failures import ClusterError, failing_as, failure
from tidegate.kafka.settings import KafkaSettings, Partition

# The offsets to read of each partition.
Spans = Mapping[Partition, range]
# Takes the offsets that are done, and their total.
Progress = Callable[[int, int], object]

_CONSUME_SECONDS = 0.01
_STALL_SECONDS = 30


class Scanner:
    """For one scan at a time. Unless `committed`, it also gives open and aborted transactions.

    Its methods raise ClusterError. After one, close it and make another.
    """

    def __init__(self, settings: KafkaSettings, *, committed: bool = True, follows: bool = False) -> None:
        """One that `follows` mostly waits, and so asks the brokers less often."""
        # A partition's end is only reported by a fetch that comes back empty.
        defaults = settings.fetching() | {"fetch.wait.max.ms": 100 if follows else 10}
        fixed = {
            # The client insists on one.
            "group.id": "tidegate.",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "allow.auto.create.topics": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed" if committed else "read_uncommitted",
        }
        self._consumer = settings.create(Consumer, "consumer", defaults, fixed)
        self._batches = BatchConsumer(self._consumer)
        self._closed = False
        # The next offset of each partition that is being read.
        self.positions: dict[Partition, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._batches.close()
        with suppress(KafkaException):
            self._consumer.close()

    def follow(self, starts: Mapping[Partition, int]) -> None:
        """Has `read` go on from these offsets. One that the topic no longer holds stands for its beginning."""
        self.positions = dict(starts)
        self._divert()
        with failing_as("read from Kafka"):
            self._consumer.assign([TopicPartition(*partition, offset) for partition, offset in starts.items()])

    def read(self, seconds: float = _CONSUME_SECONDS) -> Batch:
        """What arrives in that time, in order within a partition. `positions` also moves past markers and gaps."""
        with failing_as("read from Kafka"):
            batch = self._batches.consume(seconds)
        reached = batch.next_offsets()
        for event in batch.events:
            error, partition = event.error(), (event.topic() or "", event.partition() or 0)
            if error.code() == KafkaError._PARTITION_EOF:
                reached[partition] = max(reached.get(partition, 0), event.offset())
            # The client looks for its group's coordinator, though a scan needs none.
            elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise failure(error, f'read "{partition[0]}"', "Read on that topic")
        if not reached:
            self._divert()
        self.positions |= {partition: reached[partition] for partition in reached.keys() & self.positions.keys()}
        return batch

    def batches(self, spans: Spans, progress: Progress | None = None) -> Generator[Batch, None, None]:
        """It ends by position, as markers and compaction leave gaps."""
        stops = {partition: span.stop for partition, span in spans.items() if span}
        left = total = sum(map(len, spans.values()))
        self.follow({partition: spans[partition].start for partition in stops})
        moved_at = time.monotonic()
        try:
            while self.positions:
                batch = self.read()
                if ended := [partition for partition, at in self.positions.items() if at >= stops[partition]]:
                    self._consumer.incremental_unassign([TopicPartition(*partition) for partition in ended])
                    self.positions = {each: at for each, at in self.positions.items() if each not in ended}
                if len(self.positions) < len(stops) and batch.next_offsets().keys() - self.positions.keys():
                    batch.keep_before(stops)
                if len(batch):
                    yield batch
                before, left = left, sum(stops[partition] - at for partition, at in self.positions.items())
                if left != before:
                    if progress:
                        progress(total - left, total)
                    moved_at = time.monotonic()
                elif time.monotonic() - moved_at > _STALL_SECONDS:
                    raise ClusterError(f'cannot read "{next(iter(self.positions))[0]}": Kafka did not answer in time')
        finally:
            # An abandoned scan can outlive its scanner.
            if self.positions and not self._closed:
                self.follow({})

    def records(self, spans: Spans, progress: Progress | None = None) -> Iterator[Record]:
        for batch in self.batches(spans, progress):
            yield from batch.records()

    def _divert(self) -> None:
        for partition in self.positions:
            self._batches.divert(*partition)
