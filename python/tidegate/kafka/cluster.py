"""What Tidegate asks of a cluster, other than to consume and produce records."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from confluent_kafka import (
    OFFSET_INVALID,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
    admin,
)
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from tidegate.kafka.failures import (
    ClusterError,
    LoginFailed,
    TopicRefused,
    describe,
    error_of,
    failing_as,
    failure,
    timed_out,
)
from tidegate.kafka.negotiation import NewTopic as NewTopic
from tidegate.kafka.negotiation import concessions, negotiate
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.settings import KafkaSettings, Partition
from tidegate.kafka.writer import Writer

log = logging.getLogger("tidegate")

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

_METADATA_SECONDS = 3
_REQUEST_SECONDS = 10
_APPEARANCE_SECONDS = 10
# A client that has had no answer for this long is replaced, since librdkafka does not always come back by itself.
_DEAD_SECONDS = 8


def _patiently(method: Method) -> Method:
    """Kafka refuses a question while a leader or a coordinator changes, and a new topic has no leader for a moment."""
    passing = retry_if_exception(lambda error: type(error) is ClusterError)
    return cast(Method, retry(retry=passing, wait=wait_fixed(0.1), stop=stop_after_delay(5), reraise=True)(method))


@dataclass(frozen=True)
class Topic:
    partitions: int
    replicas: int
    # Another when the topic is made again. Only `Cluster.describe` gives it.
    id: str = ""


@dataclass(frozen=True)
class TopicConfig:
    values: Mapping[str, str]
    # The settings that the topic has of its own, not from the broker.
    overridden: frozenset[str] = frozenset()
    # False where the broker tells no topic's settings, and Kafka's defaults stand in.
    known: bool = True

    @property
    def compacted(self) -> bool:
        return "compact" in self.values.get("cleanup.policy", "")

    @property
    def max_bytes(self) -> int:
        return int(self.values.get("max.message.bytes", 1_048_588))


class Cluster:
    """Methods that take many topics return an error for each that failed, and go on with the rest.

    The others raise ClusterError. Threads may share one.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self.brokers = 1
        # The cluster that routes write to, where that is another one.
        self.elsewhere = Cluster(settings.destination) if settings.destination else None
        # What follows a topic's name in the log.
        self.where = ""
        if self.elsewhere:
            self.elsewhere.where = f" at {self.elsewhere.settings.bootstrap_servers}"
        self._id: str | None = None
        self._connection_errors: list[KafkaError] = []
        self._last_cause = "no broker answered"
        self._silent_since: float | None = None
        self._client: admin.AdminClient | None = None
        # A wrong setting is reported now. Having no token yet is like Kafka being down.
        with suppress(LoginFailed):
            _ = self._admin
        self._group_lock = threading.Lock()
        self._group_reader: tuple[str, Consumer] | None = None

    @property
    def destination(self) -> "Cluster":
        """The cluster that routes write to."""
        return self.elsewhere or self

    @property
    def id(self) -> str:
        """Kafka's own id of the cluster, as of the last call of `topics`."""
        if self._id is None:
            self.topics()
        return self._id or self.settings.bootstrap_servers

    @property
    def _admin(self) -> admin.AdminClient:
        if (client := self._client) is None:
            # The callback must not hold the client that holds it.
            defaults, fixed = {"reconnect.backoff.max.ms": 1000}, {"error_cb": self._connection_errors.append}
            client = self._client = self.settings.create(admin.AdminClient, "admin", defaults, fixed)
        return client

    @contextmanager
    def _asking(self, action: str = "", needs: str = "") -> Iterator[admin.AdminClient]:
        client, asked_at = self._admin, time.monotonic()
        try:
            yield client
        except KafkaException as exception:
            error = error_of(exception)
            if error.code() == KafkaError.NOT_COORDINATOR:
                # The client would go on asking the same broker.
                self._client = None
            # librdkafka's own codes are negative, and the brokers' are not.
            if error.code() >= 0:
                raise failure(error, action, needs) from None
            self._silent_since, cause = self._silent_since or asked_at, self._cause(client)
            if time.monotonic() - self._silent_since > _DEAD_SECONDS and client is self._client:
                self._client = self._silent_since = None
            if self.settings.login and (problem := self.settings.login.problem):
                cause = f"{cause}; {problem}"
            if action:
                raise failure(error, action) from None
            raise ClusterError(f"cannot reach Kafka at {self.settings.bootstrap_servers}: {cause}") from None
        self._cause(client)
        self._silent_since, self._last_cause = None, "no broker answered"

    def _cause(self, client: admin.AdminClient) -> str:
        client.poll(0)
        for error in self._connection_errors:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                self._last_cause = describe(error)
        self._connection_errors.clear()
        return self._last_cause

    def topics(self) -> dict[str, Topic]:
        """Kafka hides a topic from a user who may not describe it."""
        with self._asking() as client:
            metadata = client.list_topics(timeout=_METADATA_SECONDS)
        self.brokers, self._id = len(metadata.brokers), metadata.cluster_id or ""
        return {
            name: Topic(len(topic.partitions), len(topic.partitions[0].replicas))
            for name, topic in metadata.topics.items()
            if 0 in topic.partitions
        }

    @_patiently
    def describe(self, names: Collection[str]) -> dict[str, Topic | None]:
        """With their ids. None is a topic that does not exist, and one that this user may not describe is left out."""
        return self.start_describing(names)()

    def start_describing(self, names: Collection[str]) -> Callable[[], dict[str, Topic | None]]:
        """Sends the question now. The result waits for the answer."""
        wanted, sender = TopicCollection(list(names)), self._admin
        futures = sender.describe_topics(wanted, request_timeout=_METADATA_SECONDS) if names else {}

        def answer(_kept_alive: object = sender) -> dict[str, Topic | None]:
            found: dict[str, Topic | None] = {}
            with self._asking():
                for name, future in futures.items():
                    try:
                        topic = _result(future)
                        found[name] = Topic(
                            len(topic.partitions), len(topic.partitions[0].replicas), str(topic.topic_id)
                        )
                    except KafkaException as exception:
                        if (code := error_of(exception).code()) == KafkaError.UNKNOWN_TOPIC_OR_PART:
                            found[name] = None
                        elif code != KafkaError.TOPIC_AUTHORIZATION_FAILED:
                            raise
            return found

        return answer

    def await_partitions(self, partitions: Mapping[str, int]) -> None:
        """Brokers learn of a new topic or partition a moment after the controller."""
        deadline = time.monotonic() + _APPEARANCE_SECONDS
        while partitions and time.monotonic() < deadline:
            topics = self.topics()
            if all(name in topics and topics[name].partitions >= count for name, count in partitions.items()):
                return
            time.sleep(0.05)

    def read_configs(self, names: Collection[str]) -> tuple[dict[str, TopicConfig], dict[str, ClusterError]]:
        client, resources = self._admin, [admin.ConfigResource(admin.ResourceType.TOPIC, name) for name in names]
        futures = client.describe_configs(resources, request_timeout=_REQUEST_SECONDS) if names else {}
        by_name = {resource.name: future for resource, future in futures.items()}
        results, errors = _gather(by_name, "read the settings of", "DescribeConfigs")
        own = admin.ConfigSource.DYNAMIC_TOPIC_CONFIG.value
        configs = {
            name: TopicConfig(
                {setting: entry.value for setting, entry in entries.items()},
                frozenset(setting for setting, entry in entries.items() if entry.source == own),
            )
            for name, entries in results.items()
        }
        return configs, errors

    def configs(self, names: Collection[str]) -> tuple[dict[str, TopicConfig], dict[str, str]]:
        configs, errors = self.read_configs(names)
        return configs, _in_words(errors)

    def configure(self, topic: str, name: str, value: str) -> None:
        entry = admin.ConfigEntry(name, value, incremental_operation=admin.AlterConfigOpType.SET)
        resource = admin.ConfigResource(admin.ResourceType.TOPIC, topic, incremental_configs=[entry])
        with self._asking(f'set {name} of "{topic}"', "AlterConfigs on that topic") as client:
            _result(client.incremental_alter_configs([resource], request_timeout=_REQUEST_SECONDS)[resource])

    def create_topics(self, topics: Mapping[str, NewTopic]) -> dict[str, ClusterError]:
        """Returns once the brokers know of them. It gives up what a broker refuses and a topic can do without."""
        errors = self._create(topics)
        for name in [name for name, error in errors.items() if isinstance(error, TopicRefused)]:
            try:
                self._create_as_allowed(name, topics[name])
                del errors[name]
            except ClusterError as error:
                errors[name] = error
        self.await_partitions(dict.fromkeys(topics.keys() - errors.keys(), 1))
        return errors

    def _create_as_allowed(self, name: str, wanted: NewTopic) -> None:
        def refusal(topic: NewTopic) -> TopicRefused | None:
            error = self._create({name: topic}, validate_only=True).get(name)
            if error is None or isinstance(error, TopicRefused):
                return error
            raise error

        allowed = negotiate(wanted, refusal)
        for error in self._create({name: allowed}).values():
            raise error
        for concession in concessions(wanted, allowed):
            log.warning('on the topic "%s"%s, %s', name, self.where, concession)

    def _create(self, topics: Mapping[str, NewTopic], *, validate_only: bool = False) -> dict[str, ClusterError]:
        client = self._admin
        new = [
            admin.NewTopic(name, topic.partitions, topic.replicas, config=dict(topic.config))
            for name, topic in topics.items()
        ]
        futures = (
            client.create_topics(new, request_timeout=_REQUEST_SECONDS, validate_only=validate_only) if new else {}
        )
        return _gather(futures, "create", "Create", harmless=KafkaError.TOPIC_ALREADY_EXISTS)[1]

    def create(self, topics: Mapping[str, NewTopic]) -> dict[str, str]:
        return _in_words(self.create_topics(topics))

    def grow(self, partitions: Mapping[str, int]) -> dict[str, str]:
        client, new = self._admin, [admin.NewPartitions(name, count) for name, count in partitions.items()]
        futures = client.create_partitions(new, request_timeout=_REQUEST_SECONDS) if new else {}
        return _in_words(_gather(futures, "add partitions to", "Alter", harmless=KafkaError.INVALID_PARTITIONS)[1])

    @_patiently
    def delete_records(self, before: Mapping[Partition, int]) -> None:
        request = [TopicPartition(*partition, offset) for partition, offset in before.items()]
        with self._asking(f'empty "{request[0].topic}"', "Delete on that topic") as client:
            for future in client.delete_records(request, request_timeout=_REQUEST_SECONDS).values():
                _result(future)

    @_patiently
    def offsets(
        self, partitions: Collection[Partition], at: str | int, *, committed_only: bool = True
    ) -> dict[Partition, int]:
        """`at` is "earliest", "latest" or a time in milliseconds, which gives -1 where no record is that late."""
        if not partitions:
            return {}
        spec = admin.OffsetSpec.for_timestamp(at) if isinstance(at, int) else getattr(admin.OffsetSpec, at)()
        isolation = IsolationLevel.READ_COMMITTED if committed_only else IsolationLevel.READ_UNCOMMITTED
        request = {TopicPartition(*partition): spec for partition in partitions}
        with self._asking("list offsets") as client:
            futures = client.list_offsets(request, isolation_level=isolation, request_timeout=_METADATA_SECONDS)
            found = {(each.topic, each.partition): _result(future).offset for each, future in futures.items()}
            # librdkafka reports no error for a leader that did not answer, and its topic would look empty.
            if OFFSET_INVALID in found.values():
                raise timed_out("Kafka did not answer in time")
            return found

    def committed(self, group: str, partitions: Collection[Partition] | None = None) -> dict[Partition, int]:
        """By default of every topic. A consumer asks: the admin client crashes if the coordinator is not ready."""
        if partitions is None:
            partitions = partitions_of(self.topics())
        if not partitions:
            return {}
        with self._group_lock, failing_as(f'read the offsets of the group "{group}"'):
            reader, self._group_reader = self._group_reader, None
            if not reader or reader[0] != group:
                fixed = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
                reader = group, self.settings.create(Consumer, "consumer", {}, fixed)
                # With a connection already up, the coordinator is found at once.
                reader[1].list_topics(timeout=_REQUEST_SECONDS)
            found = reader[1].committed([TopicPartition(*each) for each in partitions], _REQUEST_SECONDS)
            self._group_reader = reader
        return {(each.topic, each.partition): each.offset for each in found if each.offset >= 0}

    @_patiently
    def members(self, group: str) -> list[str]:
        """The client.id of each."""
        with self._asking(f'describe the group "{group}"', "Describe on that group") as client:
            try:
                found = _result(client.describe_consumer_groups([group], request_timeout=_REQUEST_SECONDS)[group])
            except KafkaException as exception:
                if error_of(exception).code() != KafkaError.GROUP_ID_NOT_FOUND:
                    raise
                return []
        return [member.client_id for member in found.members]

    def seed(self, group: str, offsets: Mapping[Partition, int]) -> None:
        """Sets the offsets of a group. One that has members stays as it is."""
        # Waits for the coordinator.
        self.committed(group, offsets)
        listed = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        request = [ConsumerGroupTopicPartitions(group, listed)]
        with self._asking(f'set the offsets of the group "{group}"') as client:
            result = _result(client.alter_consumer_group_offsets(request, request_timeout=_REQUEST_SECONDS)[group])
            for each in result.topic_partitions:
                if each.error and each.error.code() != KafkaError.UNKNOWN_MEMBER_ID:
                    raise KafkaException(each.error)

    @_patiently
    def delete_group(self, group: str) -> bool:
        """False while it has members."""
        # Waits for the coordinator.
        self.committed(group)
        with self._asking(f'delete the group "{group}"', "Delete on that group") as client:
            try:
                _result(client.delete_consumer_groups([group], request_timeout=_REQUEST_SECONDS)[group])
            except KafkaException as exception:
                if error_of(exception).code() not in (KafkaError.NON_EMPTY_GROUP, KafkaError.GROUP_ID_NOT_FOUND):
                    raise
                return error_of(exception).code() == KafkaError.GROUP_ID_NOT_FOUND
        return True

    def read_table(self, topic: str, partitions: int, group: str) -> dict[bytes, bytes]:
        """The latest value of each key. It joins no group, so `group` has no effect."""
        ends = self.offsets([(topic, number) for number in range(partitions)], "latest")
        with Scanner(self.settings) as scanner:
            latest = {each.key: each.value for each in scanner.records({at: range(end) for at, end in ends.items()})}
        return {key or b"": value for key, value in latest.items() if value is not None}

    def write_table(self, topic: str, entries: Mapping[bytes, bytes | None]) -> None:
        with Writer(self.settings, topic) as writer:
            for key, value in entries.items():
                writer.produce(topic, value, key)
            writer.commit()


def partitions_of(topics: Mapping[str, Topic]) -> list[Partition]:
    return [(name, number) for name, topic in topics.items() for number in range(topic.partitions)]


def _result(future: Future[T]) -> T:
    """librdkafka can lose a request when its broker goes away."""
    try:
        error = future.exception(_REQUEST_SECONDS + 2)
    except TimeoutError:
        raise timed_out("Kafka did not answer in time") from None
    if error:
        # The future's own would form a cycle with it, and keep every caller's variables until the next collection.
        raise type(error)(*error.args)
    return future.result()


def _in_words(errors: Mapping[str, ClusterError]) -> dict[str, str]:
    return {name: str(error) for name, error in errors.items()}


def _gather(
    futures: Mapping[str, Future[Any]], action: str, permission: str, harmless: int | None = None
) -> tuple[dict[str, Any], dict[str, ClusterError]]:
    needs = f"the {permission} permission on that topic"
    if permission == "Create":
        # Kafka hides a topic from a user who may neither read nor write it.
        needs += ", or it exists and this user lacks Write on it"
    results, errors = {}, {}
    for name, future in futures.items():
        try:
            results[name] = _result(future)
        except KafkaException as exception:
            if error_of(exception).code() != harmless:
                errors[name] = failure(error_of(exception), f'{action} "{name}"', needs)
    return results, errors
