"""The user's Kafka settings, checked, and combined with Tidegate's own."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args

from confluent_kafka import Consumer, KafkaException, Producer

from tidegate.errors import UsageError
from tidegate.kafka.client_file import ClientFile, read_client_file
from tidegate.kafka.failures import client_log, error_of
from tidegate.kafka.logins import Login, login_settings
from tidegate.kafka.msk_iam import MskIam
from tidegate.kafka.owned_settings import refusal, split_role
from tidegate.kafka.properties import name_and_value
from tidegate.kafka.token_command import TokenCommand
from tidegate.topic_names import DEFAULT_PREFIX

log = logging.getLogger("tidegate")

Role = Literal["admin", "consumer", "producer"]
Auth = Literal["aws-msk-iam"]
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
    # Where OAUTHBEARER tokens come from, unless librdkafka fetches them itself.
    login: Login | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", self.topic_prefix):
            raise UsageError("--topic-prefix has 1 to 200 letters, digits, _, . and -, such as team-a.tidegate.")
        for name, value in self.properties.items():
            if cause := refusal(name, value):
                raise UsageError(cause)
            role, bare = split_role(name)
            if role and bare in ("bootstrap.servers", "metadata.broker.list") and value != self.bootstrap_servers:
                raise UsageError(f'the Kafka setting "{name}" is refused: use --destination-bootstrap-servers')
        for client in get_args(Role) if self.login else ():
            login_settings(self.for_role(client))

    @classmethod
    def from_options(
        cls,
        bootstrap_servers: str | None = None,
        options: Iterable[str] = (),
        file: Path | None = None,
        *,
        auth: Auth | None = None,
        token_command: str | None = None,
    ) -> Self:
        """`file` is in librdkafka's terms or in the Java client's. Each of the last two logs in with a token."""
        if auth and token_command is not None:
            raise UsageError("a cluster takes either aws-msk-iam or a token command, not both")
        read = read_client_file(file, has_login=bool(auth or token_command)) if file else ClientFile()
        properties = {"bootstrap.servers": "localhost:9092", **read.properties}
        properties |= (_split(option, number) for number, option in enumerate(options, 1))
        if bootstrap_servers:
            properties["bootstrap.servers"] = bootstrap_servers
        login, address = None, properties["bootstrap.servers"]
        if token_command is not None:
            login = Login(TokenCommand(token_command), address)
        elif auth or read.msk_iam is not None:
            login = Login(MskIam(address, read.msk_iam or {}), address)
        elif "sasl.username" in read.properties and not any(name.endswith("security.protocol") for name in properties):
            log.warning(
                "%s has a login, which is not used unless security.protocol is SASL_SSL or SASL_PLAINTEXT", file
            )
        return cls(properties, registry_properties=read.registry, login=login)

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
        # That takes no token, so the place that gives them may be down too.
        offline = replace(self, login=None)
        offline.create(Producer, "producer", {}, {"bootstrap.servers": ""})
        offline.create(Consumer, "consumer", {}, {"bootstrap.servers": "", "group.id": "unused"}).close()
        if self.destination:
            self.destination.check()

    def create(self, kind: type[Client], role: Role, defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> Client:
        """The user's settings override `defaults`, and not `fixed`. Raises LoginFailed if it can get no token."""
        config = {"client.id": "tidegate", "logger": client_log, **defaults, **self.for_role(role), **fixed}
        try:
            if self.login:
                return self.login.connect(kind, config | login_settings(config))
            return kind(config)  # type: ignore[call-arg]
        except KafkaException as exception:
            cause = error_of(exception).str()
            if "mechanism GSSAPI" in cause and not config.keys() & {"sasl.mechanism", "sasl.mechanisms"}:
                cause = "SASL needs a login: give sasl.mechanism, sasl.username and sasl.password"
            raise UsageError(f"a Kafka setting is wrong: {cause}") from None


def _split(option: str, number: int) -> tuple[str, str]:
    if not (setting := name_and_value(option)):
        # The text is not quoted, because it may be a password.
        raise UsageError(f"-X option {number}: expected name=value")
    return setting
