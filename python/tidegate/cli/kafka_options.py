"""The options that say where Kafka is, and how to log in."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tidegate.cli.groups import OptionGroup
from tidegate.cli.options import option
from tidegate.errors import UsageError
from tidegate.topic_names import DEFAULT_PREFIX

if TYPE_CHECKING:
    from tidegate.kafka import Cluster, KafkaSettings

DestinationServers = Annotated[
    str | None,
    option("--destination-bootstrap-servers", metavar="HOST:PORT", help="The other cluster that routes write to."),
]


@dataclass(frozen=True)
class KafkaOptions(OptionGroup):
    bootstrap_servers: Annotated[
        str | None,
        option("--bootstrap-servers", "-b", metavar="HOST:PORT", help="Kafka's address; by default localhost:9092."),
    ] = None
    kafka_options: Annotated[
        list[str] | None,
        option("--kafka-option", "-X", metavar="NAME=VALUE", help="A librdkafka setting. May repeat."),
    ] = None
    kafka_config: Annotated[
        Path | None, option("--kafka-config", metavar="FILE", help="librdkafka settings, or a Java client.properties.")
    ] = None
    kafka_auth: Annotated[
        Literal["aws-msk-iam"] | None, option("--kafka-auth", help="Log in with this machine's AWS credentials.")
    ] = None
    kafka_token_command: Annotated[
        str | None, option("--kafka-token-command", metavar="CMD", help="Log in with the tokens that this prints.")
    ] = None
    topic_prefix: Annotated[
        str, option("--topic-prefix", metavar="TEXT", help="What the internal topics' names start with.")
    ] = DEFAULT_PREFIX

    @property
    def are_given(self) -> bool:
        return self != type(self)()

    def settings(self) -> "KafkaSettings":
        from tidegate.kafka import KafkaSettings

        given = KafkaSettings.from_options(
            self.bootstrap_servers,
            self.kafka_options or (),
            self.kafka_config,
            auth=self.kafka_auth,
            token_command=self.kafka_token_command,
        )
        return replace(given, topic_prefix=self.topic_prefix)

    def prepare(self) -> None:
        """Any command may load policies before it opens the cluster."""
        from tidegate.policies.hash_keys import KMS_VARIABLE

        if os.environ.get(KMS_VARIABLE):
            from tidegate.keychain import provide_hash_keys

            provide_hash_keys(self.open())

    def open(self) -> "Cluster":
        from tidegate.kafka import Cluster

        return Cluster(self.settings())


@dataclass(frozen=True)
class RouteKafkaOptions(KafkaOptions):
    """For the commands that read or write a route's destination."""

    destination_bootstrap_servers: DestinationServers = None
    destination_kafka_options: Annotated[
        list[str] | None,
        option("--destination-kafka-option", metavar="NAME=VALUE", help="Like -X, for that cluster."),
    ] = None
    destination_kafka_config: Annotated[
        Path | None, option("--destination-kafka-config", metavar="FILE", help="Like --kafka-config, for that cluster.")
    ] = None
    destination_kafka_auth: Annotated[
        Literal["aws-msk-iam"] | None, option("--destination-kafka-auth", help="Like --kafka-auth, for that cluster.")
    ] = None
    destination_kafka_token_command: Annotated[
        str | None,
        option(
            "--destination-kafka-token-command", metavar="CMD", help="Like --kafka-token-command, for that cluster."
        ),
    ] = None

    def settings(self) -> "KafkaSettings":
        other = KafkaOptions(
            self.destination_bootstrap_servers,
            self.destination_kafka_options,
            self.destination_kafka_config,
            self.destination_kafka_auth,
            self.destination_kafka_token_command,
        )
        if not other.are_given:
            return super().settings()
        # Nothing else is inherited, so that one cluster's password is never sent to the other.
        destination = replace(other, topic_prefix=self.topic_prefix).settings()
        if not other.bootstrap_servers and destination.bootstrap_servers == "localhost:9092":
            raise UsageError("give the other cluster's address with --destination-bootstrap-servers")
        return replace(super().settings(), destination=destination)
