"""Reading what the workers write: as it is committed, and again from the start once they have stopped."""

import threading
import time
from collections.abc import Collection, Iterator
from typing import Any, cast

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from chaos import workload
from chaos.checker import COUNTS, POSITIONS, VIOLATIONS, Checker, Findings, Headers
from chaos.cluster import Cluster, Clusters
from chaos.waiting import Stalled

_TOPICS = (workload.DESTINATION, workload.QUARANTINE, COUNTS, VIOLATIONS)
_ON_A_SECOND_CLUSTER = {workload.DESTINATION, workload.SIDE_DESTINATION, POSITIONS, "_tidegate.routes.v1"}
_SIDE_KEY = f"{workload.GROUP}.{workload.SIDE_ROUTE}".encode()
_SILENCE_SECONDS = 60


class LiveReader(threading.Thread):
    def __init__(self, clusters: Clusters, checker: Checker) -> None:
        super().__init__(name="reader", daemon=True)
        self._clusters = clusters
        self._checker = checker
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def run(self) -> None:
        try:
            turns = [self._read(*each) for each in _by_cluster(self._clusters).items()]
            for _ in zip(*turns, strict=False):
                pass
        except Exception as error:
            self._checker.findings.add("unreadable", repr(error))

    def _read(self, cluster: Cluster, topics: Collection[str]) -> Iterator[None]:
        """It gives way after each batch, so that one thread can read two clusters."""
        assigned: set[tuple[str, int]] = set()
        looked_at = 0.0
        with _consumer(cluster, {"isolation.level": "read_committed"}) as consumer:
            while not self._stopping.is_set():
                if time.monotonic() - looked_at > 2:
                    if new := _partitions(cluster, topics) - assigned:
                        consumer.incremental_assign([TopicPartition(*each, OFFSET_BEGINNING) for each in new])
                    assigned, looked_at = assigned | new, time.monotonic()
                for message in consumer.consume(5000, 0.05):
                    if error := message.error():
                        raise KafkaException(error)
                    _give(message, self._checker)
                yield


def read_again(clusters: Clusters, checker: Checker) -> int:
    """Returns how many records the destination and the quarantine hold."""
    records = 0
    for cluster, topics in _by_cluster(clusters).items():
        for message in read_to_end(cluster, topics, "read_committed"):
            _give(message, checker)
            records += message.topic() in (workload.DESTINATION, workload.QUARANTINE)
    return records


def read_aborted_too(clusters: Clusters, findings: Findings) -> int:
    """A reader can see these as well, so they too must be masked. Returns the same count as `read_again`."""
    records, topics = 0, _by_cluster(clusters)
    if clusters.destination is not clusters.source:
        topics[clusters.destination] = [name for name in clusters.destination.topics() if not name.startswith("__")]
        for name in set(topics[clusters.destination]) - _ON_A_SECOND_CLUSTER:
            findings.add("a topic that the second cluster must not have", name)
    for cluster, names in topics.items():
        for message in read_to_end(cluster, names, "read_uncommitted"):
            if workload.PRIVATE in (message.value() or b""):
                findings.add("unmasked, read uncommitted", f"{message.key()!r} in {message.topic()}")
            records += message.topic() in (workload.DESTINATION, workload.QUARANTINE)
    return records


def _by_cluster(clusters: Clusters) -> dict[Cluster, list[str]]:
    return {cluster: [topic for topic in _TOPICS if clusters.of(topic) is cluster] for cluster in clusters}


def read_to_end(cluster: Cluster, topics: Collection[str], isolation: str) -> Iterator[Message]:
    unfinished, heard_at = _partitions(cluster, topics), time.monotonic()
    with _consumer(cluster, {"isolation.level": isolation, "enable.partition.eof": True}) as consumer:
        consumer.assign([TopicPartition(*each, OFFSET_BEGINNING) for each in unfinished])
        while unfinished:
            if messages := consumer.consume(5000, 0.05):
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > _SILENCE_SECONDS:
                raise Stalled(f"cannot read {sorted(unfinished)} to the end")
            for message in messages:
                if (error := message.error()) is None:
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard((message.topic() or "", message.partition() or 0))
                else:
                    raise KafkaException(error)


def _consumer(cluster: Cluster, settings: dict[str, Any]) -> Consumer:
    # A committed record that a new leader lacks would move the offset, which must not go unseen.
    fixed = {"group.id": "checker", "enable.auto.commit": False, "auto.offset.reset": "error"}
    return Consumer(cluster.config | fixed | {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100} | settings)


def _partitions(cluster: Cluster, topics: Collection[str]) -> set[tuple[str, int]]:
    return {(topic, number) for topic in topics for number in range(cluster.partitions(topic))}


def _give(message: Message, checker: Checker) -> None:
    if message.topic() == COUNTS and message.key() == _SIDE_KEY:
        return
    headers = cast(Headers, message.headers() or [])
    checker.take(message.topic() or "", message.partition() or 0, message.key(), message.value(), headers)
