"""Numbered records into the source, and an account of where each went."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import KafkaError, Producer

from chaos import workload

_TICK_SECONDS = 0.02
_AVRO_EVERY = 4


@dataclass
class Sent:
    """A record's number is its key, and its index in `partitions` and `schema_ids`."""

    partitions: bytearray = field(default_factory=bytearray)
    schema_ids: bytearray = field(default_factory=bytearray)
    # For each partition, the number at each offset.
    numbers: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    oversize: set[int] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.partitions)

    def add(self, partition: int, schema_id: int, *, oversize: bool = False) -> None:
        if oversize:
            self.oversize.add(len(self))
        self.numbers[partition].append(len(self))
        self.schema_ids.append(schema_id)
        self.partitions.append(partition)


class Traffic(threading.Thread):
    def __init__(self, config: dict[str, Any], records: int, seconds: float, schema_id: int) -> None:
        """It aims to take `seconds`, and slows down if the faults outlast them, so that each meets records."""
        super().__init__(name="traffic", daemon=True)
        self._records, self._seconds = records, seconds
        self.errors: list[KafkaError] = []
        own = {
            "enable.idempotence": True,
            "message.timeout.ms": 0,
            "message.max.bytes": 8 * workload.MAX_OUTPUT_BYTES,
            "queue.buffering.max.messages": 0,
            "linger.ms": 20,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: self.errors.append(error),
        }
        self._producer = Producer(config | own)
        self.sent = Sent()
        # Faults change these while it runs.
        self.schema_id = schema_id
        self.partitions = workload.PARTITIONS
        self.oversize_wanted = 0
        self.hurry = self.abandoned = False

    def learn_partitions(self, count: int) -> bool:
        return len(self._producer.list_topics(workload.SOURCE, 30).topics[workload.SOURCE].partitions) == count

    def run(self) -> None:
        started_at = last_tick = time.monotonic()
        due = 0.0
        while not self.abandoned and (left := self._records - len(self.sent)):
            time.sleep(_TICK_SECONDS)
            now = time.monotonic()
            horizon = max(started_at + self._seconds - now, self._seconds / 4)
            due += 2000 if self.hurry else left * (now - last_tick) / horizon
            for _ in range(min(left, int(due))):
                self._send(len(self.sent))
            due, last_tick = due % 1, now
            self._producer.poll(0)
        while not self.abandoned and self._producer.flush(0.1):
            pass

    def _send(self, number: int) -> None:
        # One that no rule objects to, so that its size alone is to blame.
        oversize = len(self.sent.oversize) < self.oversize_wanted and number % 17 != 0 and number % 10 != 0
        schema_id = workload.JSON if number % _AVRO_EVERY else self.schema_id
        partition = number // _AVRO_EVERY % self.partitions
        self.sent.add(partition, schema_id, oversize=oversize)
        value = workload.raw_value(number, schema_id, oversize=oversize)
        self._producer.produce(workload.SOURCE, value, b"%d" % number, partition)
