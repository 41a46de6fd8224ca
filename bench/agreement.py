"""Checks a contender's output against the library's verdicts, and so against every other contender's."""

import functools
import time

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from bench.workload import TOPIC
from tidegate import Record

_STALL_SECONDS = 60


class Disagreement(Exception):
    pass


@functools.lru_cache(maxsize=2)
def _expected(workload, enforces):
    if not enforces:
        return [(value, None) for value in workload.values]
    verdicts = workload.enforcer().evaluate(Record(TOPIC, value) for value in workload.values)
    return [(verdict.value, verdict.headers or None) for verdict in verdicts]


class Agreement:
    """Record n has the key n, and belongs in `partitions[n % len(partitions)]`, once and in order."""

    def __init__(self, workload, enforces, partitions):
        self._expected = _expected(workload, enforces)
        self._next_numbers = {partition: number for number, partition in enumerate(partitions)}

    def check(self, message):
        """Returns the record's number."""
        if message.error():
            raise KafkaException(message.error())
        partition = (message.topic(), message.partition())
        number = self._next_numbers[partition]
        self._next_numbers[partition] += len(self._next_numbers)
        value, headers = self._expected[number % len(self._expected)]
        if message.key() != b"%d" % number:
            raise Disagreement(f"{partition}: record {number} is missing, or another is repeated")
        # A JSON library may write the same number another way.
        if message.value() != value and orjson.loads(message.value()) != orjson.loads(value):
            raise Disagreement(f"{partition}: record {number} has another value")
        if message.headers() != headers:
            raise Disagreement(f"{partition}: record {number} has other marks")
        return number


def committed_reader(kafka, partitions):
    settings = {"group.id": "reader", "enable.auto.commit": False, "isolation.level": "read_committed"}
    consumer = Consumer(kafka.config | settings | {"fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 100})
    consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in partitions])
    return consumer


def verify(kafka, workload, enforces, partitions, records):
    """Reads at least that many records."""
    agreement = Agreement(workload, enforces, partitions)
    with committed_reader(kafka, partitions) as consumer:
        progressed = time.monotonic()
        while records > 0:
            if messages := consumer.consume(2000, 0.1):
                progressed = time.monotonic()
            elif time.monotonic() - progressed > _STALL_SECONDS:
                raise Disagreement(f"{records:,} records are missing")
            for message in messages:
                agreement.check(message)
            records -= len(messages)
