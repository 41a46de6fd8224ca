"""librdkafka's mock cluster as the demo's broker. It is no evidence about transactions."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping

from confluent_kafka import Producer

from tidegate.kafka import Cluster, ClusterError, KafkaSettings, NewTopic, Partition, Topic
from tidegate.kafka.cluster import TopicConfig
from tidegate.kafka.failures import client_log
from tidegate.policies.hash_keys import KMS_VARIABLE
from tidegate.storage.topics import ERASURES, KEYS


class EmbeddedCluster(Cluster):
    """The mock has no admin API: it creates any topic that it is asked about, always with four partitions."""

    def __init__(self) -> None:
        # A real KMS key is not for a demo.
        os.environ.pop(KMS_VARIABLE, None)
        # The broker lives as long as this client.
        self.host = Producer({"test.mock.num.brokers": 1, "logger": client_log})
        [broker] = self.host.list_topics(timeout=10).brokers.values()
        # With the classic protocol, the mock makes a first member wait three seconds.
        super().__init__(
            KafkaSettings({"bootstrap.servers": f"{broker.host}:{broker.port}", "consumer.group.protocol": "consumer"})
        )
        # Where each partition ended, and when.
        self._ends: dict[Partition, deque[tuple[float, int]]] = defaultdict(lambda: deque(maxlen=100))

    def topics(self) -> dict[str, Topic]:
        """The vault insists on one partition, so it is shown only the first. No topic is ever made again."""
        single = (ERASURES.on(self), KEYS.on(self))
        return {
            name: Topic(1 if name in single else each.partitions, 1, name) for name, each in super().topics().items()
        }

    def start_describing(self, names: Collection[str]) -> Callable[[], dict[str, Topic | None]]:
        topics = self.topics()
        return lambda: {name: topics.get(name) for name in names}

    def create_topics(self, topics: Mapping[str, NewTopic]) -> dict[str, ClusterError]:
        for name in topics:
            self.host.list_topics(name, timeout=10)
        return {}

    def read_configs(self, names: Collection[str]) -> tuple[dict[str, TopicConfig], dict[str, ClusterError]]:
        return {name: TopicConfig({}) for name in names}, {}

    def members(self, group: str) -> list[str]:
        """The mock describes no group. The demo's only worker is its own, and has stopped before anything asks."""
        return []

    def offsets(
        self, partitions: Collection[Partition], at: str | int, *, committed_only: bool = True
    ) -> dict[Partition, int]:
        """The mock finds no offset by time. An end that was seen before that time stands in, and may be too early."""
        if isinstance(at, str):
            return super().offsets(partitions, at, committed_only=committed_only)
        for partition, end in super().offsets(partitions, "latest").items():
            self._ends[partition].append((time.time() * 1000, end))
        return {
            partition: max([first, *(end for seen, end in self._ends[partition].copy() if seen < at)])
            for partition, first in super().offsets(partitions, "earliest").items()
        }
