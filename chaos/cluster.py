"""Three real Kafka nodes, each a broker and a controller, with every topic on all three."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicPartition, admin

from chaos import workload
from chaos.waiting import wait_until
from tests.support.broker import Broker, free_ports
from tidegate.kafka import Cluster as Administrator
from tidegate.kafka import ClusterError, KafkaSettings
from tidegate.kafka.failures import client_log

NODES = (1, 2, 3)
SESSION_SECONDS = 5


class Cluster:
    def __init__(self, folder: Path, name: str = "broker") -> None:
        free = iter(free_ports(3 * len(NODES)))
        ports = {node: [next(free) for _ in range(3)] for node in NODES}
        settings = {
            "controller.quorum.voters": ",".join(f"{node}@127.0.0.1:{ports[node][2]}" for node in NODES),
            "default.replication.factor": 3,
            "min.insync.replicas": 2,
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": 2,
            "auto.create.topics.enable": "false",
            # Or a restarted broker would lead nothing, and its next death would be no fault.
            "leader.imbalance.check.interval.seconds": 5,
            "group.consumer.min.session.timeout.ms": SESSION_SECONDS * 1000,
            "group.consumer.session.timeout.ms": SESSION_SECONDS * 1000,
        }
        self.brokers: dict[int, Broker] = {}
        for node in NODES:
            (home := folder / f"{name}-{node}").mkdir()
            overrides = settings | {"node.id": node}
            self.brokers[node] = Broker(home, ports=ports[node], overrides=overrides)
        self.address = ",".join(broker.address for broker in self.brokers.values())
        self.config: dict[str, Any] = {
            "bootstrap.servers": self.address,
            "logger": client_log,
            "reconnect.backoff.max.ms": 500,
        }

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for broker in self.brokers.values():
                broker.launch()
                stack.callback(broker.kill)
            for broker in self.brokers.values():
                broker.await_answer()
            self._admin = admin.AdminClient(self.config)
            self.await_health()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def create(self, topic: str, partitions: int, max_bytes: int) -> None:
        new = admin.NewTopic(topic, partitions, len(NODES), config={"max.message.bytes": str(max_bytes)})

        def created() -> bool:
            # With a broker down there are too few for it, and an unanswered request may still take effect.
            self._admin.create_topics([new], request_timeout=5)[topic].exception()
            return self.partitions(topic) == partitions

        wait_until(f"{topic} exists", created)

    def delete(self, topic: str) -> None:
        def deleted() -> bool:
            error = self._admin.delete_topics([topic], request_timeout=5)[topic].exception()
            return isinstance(error, KafkaException) and error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART

        wait_until(f"{topic} is deleted", deleted)
        wait_until(f"{topic} is gone", lambda: (topics := self.topics()) and topic not in topics)

    def delete_group(self, group: str) -> None:
        """Once its members' sessions have timed out."""

        def deleted() -> bool:
            with suppress(ClusterError):
                return administrator.delete_group(group)
            return False

        administrator = Administrator(KafkaSettings.from_options(self.address))
        wait_until(f"the group {group} is deleted", deleted)

    def grow(self, topic: str, partitions: int) -> None:
        def grown() -> bool:
            # A request that a dying controller did not answer may still have taken effect.
            request = [admin.NewPartitions(topic, partitions)]
            self._admin.create_partitions(request, request_timeout=5)[topic].exception()
            return self.partitions(topic) == partitions

        wait_until(f"{topic} has {partitions} partitions", grown)

    def partitions(self, topic: str) -> int:
        found = self.topics().get(topic)
        return len(found.partitions) if found else 0

    def leader(self, topic: str, partition: int) -> int:
        def known() -> int:
            found = self.topics().get(topic)
            return max(0, found.partitions[partition].leader) if found else 0

        return wait_until(f"{topic} has a leader", known)

    def coordinator(self, topic: str, name: str) -> int:
        """Kafka gives a group or transactional id to the leader of the partition that its Java hash picks."""
        code = 0
        for character in name:
            code = (code * 31 + ord(character) + 2**31) % 2**32 - 2**31
        return self.leader(topic, abs(code) % wait_until(f"{topic} exists", lambda: self.partitions(topic)))

    def committed_end(self, topic: str) -> int:
        """Where the first partition's oldest open transaction begins, or -1 if Kafka does not say."""
        request = {TopicPartition(topic, 0): admin.OffsetSpec.latest()}
        [answer] = self._admin.list_offsets(
            request, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=2
        ).values()
        return -1 if answer.exception() else int(answer.result().offset)

    def await_health(self) -> None:
        def healthy() -> bool:
            try:
                metadata = self._admin.list_topics(timeout=2)
            except KafkaException:
                return False
            partitions = [each for topic in metadata.topics.values() for each in topic.partitions.values()]
            return len(metadata.brokers) == len(NODES) and all(len(each.isrs) == len(NODES) for each in partitions)

        wait_until("every replica is in sync", healthy)

    def topics(self) -> dict[str, Any]:
        try:
            return self._admin.list_topics(timeout=2).topics
        except KafkaException:
            return {}


class Clusters(NamedTuple):
    """They are one and the same, unless the routes write to a second."""

    source: Cluster
    destination: Cluster

    def of(self, topic: str) -> Cluster:
        return self.destination if topic in (workload.DESTINATION, workload.SIDE_DESTINATION) else self.source
