"""The user's Kafka settings, checked, and combined with Tidegate's own."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from confluent_kafka import Consumer, KafkaException, Producer

from tidegate.errors import UsageError
from tidegate.kafka.failures import client_log, error_of
from tidegate.textfile import expand_variables, read_text
from tidegate.topic_names import DEFAULT_PREFIX

Role = Literal["admin", "consumer", "producer"]
Partition = tuple[str, int]
Client = TypeVar("Client")

# Prefetching is small enough to stay in the processor's cache, and resumes at once when there is room.
_FETCHING = {
    "queued.max.messages.kbytes": 4 * 1024,
    # librdkafka counts only the values in that size, so this is what bounds large keys and headers.
    "queued.min.messages": 6000,
    # A fetch is decompressed whole.
    "fetch.max.bytes": 384 * 1024,
    "message.max.bytes": 384 * 1024,
    "receive.message.max.bytes": 1024 * 1024 * 1024,
    "fetch.queue.backoff.ms": 2,
    "reconnect.backoff.max.ms": 1000,
}

# For each setting that Tidegate owns: the value that is the same as its own, if any, and why it cannot change.
_OWNED: dict[str, tuple[tuple[str, ...], str]] = {
    "enable.auto.commit": (("false",), "offsets are committed with the records that they produced"),
    "auto.commit.enable": (("false",), "offsets are committed with the records that they produced"),
    "enable.auto.offset.store": (("false",), "offsets are committed with the records that they produced"),
    "isolation.level": (("read_committed",), "aborted records would be forwarded"),
    "auto.offset.reset": ((), "it would hide a gap; use the route's start, or --accept-data-loss"),
    "enable.partition.eof": (("true",), "the end of a partition moves the offset past transaction markers"),
    "partition.assignment.strategy": (("cooperative-sticky",), "partitions are handed over one by one"),
    "group.id": ((), "each route has its own group; use --group"),
    "transactional.id": ((), "each route and worker has its own; use --worker-id"),
    "enable.idempotence": (("true",), "a retry could repeat or reorder records"),
    "acks": (("all", "-1"), "a record could be lost after its offset was committed"),
    "request.required.acks": (("all", "-1"), "a record could be lost after its offset was committed"),
    "partitioner": (("murmur2_random",), "keys would move; use the route's partitioning"),
    "allow.auto.create.topics": (("false",), "a destination must be created like its source"),
    "delivery.report.only.error": (("true",), "every delivery report is read as a failure"),
}


def route_group(group: str, route: str) -> str:
    """The consumer group of one route. It is also the key of that route's counts."""
    return f"{group}.{route}"


@dataclass(frozen=True)
class KafkaSettings:
    """librdkafka properties. One that starts with `consumer.`, `producer.` or `admin.` is for that client alone."""

    properties: Mapping[str, str] = field(repr=False)
    # What the names of the internal topics start with.
    topic_prefix: str = field(default=DEFAULT_PREFIX, kw_only=True)
    # The cluster that routes write to, where that is another one.
    destination: "KafkaSettings | None" = field(default=None, kw_only=True)
    # What the file of settings says of a schema registry, under the names of Confluent's Java client.
    registry_properties: Mapping[str, str] = field(default_factory=dict, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", self.topic_prefix):
            raise UsageError("--topic-prefix has 1 to 200 letters, digits, _, . and -, such as team-a.tidegate.")
        for name, value in self.properties.items():
            bare = (
                name.removeprefix("consumer.").removeprefix("producer.").removeprefix("admin.").removeprefix("topic.")
            )
            if bare in _OWNED and value.lower() not in _OWNED[bare][0]:
                raise UsageError(f'the Kafka setting "{name}" is refused: {_OWNED[bare][1]}')
            if (
                bare in ("bootstrap.servers", "metadata.broker.list")
                and name != bare
                and value != self.bootstrap_servers
            ):
                raise UsageError(f'the Kafka setting "{name}" is refused: use --destination-bootstrap-servers')

    @classmethod
    def from_options(
        cls, bootstrap_servers: str | None = None, options: Iterable[str] = (), file: Path | None = None
    ) -> Self:
        properties = {"bootstrap.servers": "localhost:9092", **dict(_read_properties(file) if file else ())}
        properties |= (_split(option, f"-X option {number}") for number, option in enumerate(options, 1))
        return cls(properties | {"bootstrap.servers": bootstrap_servers} if bootstrap_servers else properties)

    @property
    def bootstrap_servers(self) -> str:
        return self.properties.get("bootstrap.servers", "")

    def for_role(self, role: Role) -> dict[str, str]:
        prefixes = ("consumer.", "producer.", "admin.")
        shared = {name: value for name, value in self.properties.items() if not name.startswith(prefixes)}
        own = {name.partition(".")[2]: value for name, value in self.properties.items() if name.startswith(f"{role}.")}
        return shared | own

    def fetching(self) -> dict[str, Any]:
        """The defaults that bound a consumer's memory."""
        # librdkafka refuses a fetch size below this, which means nothing else to a consumer.
        given = self.for_role("consumer").get("message.max.bytes", "")
        return _FETCHING | {"fetch.max.bytes": max(_FETCHING["fetch.max.bytes"], int(given) if given.isdigit() else 0)}

    def check(self) -> None:
        """Has librdkafka read the settings now, so that a wrong one is reported even while Kafka is down."""
        self.create(Producer, "producer", {}, {"bootstrap.servers": ""})
        self.create(Consumer, "consumer", {}, {"bootstrap.servers": "", "group.id": "unused"}).close()
        if self.destination:
            self.destination.check()

    def create(self, kind: type[Client], role: Role, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> Client:
        """The user's settings override `defaults`, and not `fixed`."""
        config = {"client.id": "tidegate", "logger": client_log, **defaults, **self.for_role(role), **fixed}
        try:
            return kind(config)  # type: ignore[call-arg]
        except KafkaException as exception:
            raise UsageError(f"a Kafka setting is wrong: {error_of(exception).str()}") from None


def _split(setting: str, where: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not equals or not name.strip() or len(name.split()) > 1:
        # The text is not quoted, because it may be a password.
        raise UsageError(f"{where}: expected name=value")
    return name.strip(), value.strip()


def _read_properties(file: Path) -> Iterator[tuple[str, str]]:
    if not (text := read_text(file)).strip():
        raise UsageError(f"{file} is empty")
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith(("#", "!")):
            name, value = _split(line, f"{file}:{number}")
            try:
                yield name, expand_variables(value)
            except KeyError as missing:
                raise UsageError(f"{file}:{number}: the environment variable {missing.args[0]} is not set") from None
