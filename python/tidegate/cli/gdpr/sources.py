"""The options that tell the gdpr commands where to look."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tidegate.cli import options
from tidegate.cli.groups import Command, with_groups
from tidegate.cli.kafka_options import RouteKafkaOptions
from tidegate.cli.options import option
from tidegate.cli.registry_options import RouteRegistryOptions

if TYPE_CHECKING:
    from tidegate.gdpr.lineage import Sources
    from tidegate.gdpr.lineage.connectors import ConnectClient

TopologyFiles = Annotated[
    list[Path] | None, option("--file", "-f", metavar="PATH", help="A topology or policy file or folder. May repeat.")
]
ConnectUrls = Annotated[
    list[str] | None, option("--connect", metavar="URL", help="Kafka Connect's REST API. May repeat.")
]
ConnectAuth = Annotated[str | None, option("--connect-auth", metavar="USER:PASSWORD", help="Basic authentication.")]
ConnectToken = Annotated[str | None, option("--connect-token", metavar="TOKEN", help="A bearer token.")]
ConnectCa = Annotated[Path | None, option("--connect-ca", metavar="FILE", help="Trust this CA, in PEM form.")]
ConnectCert = Annotated[Path | None, option("--connect-cert", metavar="FILE", help="A client certificate.")]
ConnectKey = Annotated[Path | None, option("--connect-key", metavar="FILE", help="That certificate's key.")]


def open_connect(
    urls: list[str] | None, auth: str | None, token: str | None, ca: Path | None, cert: Path | None, key: Path | None
) -> list["ConnectClient"]:
    from tidegate.gdpr.lineage.connectors import ConnectClient, ConnectSettings

    return [ConnectClient(ConnectSettings(url, auth, token, ca, cert, key)) for url in urls or ()]


def _open(
    needs_kafka: bool,
    *,
    files: TopologyFiles = None,
    kafka_options: RouteKafkaOptions,
    registry_options: RouteRegistryOptions,
    connect: ConnectUrls = None,
    connect_auth: ConnectAuth = None,
    connect_token: ConnectToken = None,
    connect_ca: ConnectCa = None,
    connect_cert: ConnectCert = None,
    connect_key: ConnectKey = None,
    cluster_name: options.ClusterName = None,
) -> "Sources":
    from tidegate.gdpr.lineage import Sources

    cluster = None
    if needs_kafka or kafka_options.are_given or not (files or registry_options.schema_registry or connect):
        cluster = kafka_options.open()
    registry = registry_options.open(cluster.settings if cluster else None)
    clients = open_connect(connect, connect_auth, connect_token, connect_ca, connect_cert, connect_key)
    return Sources(files or (), cluster, registry, clients, cluster_name=cluster_name)


def with_sources(*, needs_kafka: bool = False) -> Callable[[Command], Command]:
    """Gives a command the options above, opened as its first argument."""

    def decorate(command: Command) -> Command:
        shared = list(inspect.signature(_open).parameters.values())[1:]
        own = list(inspect.signature(command).parameters.values())[1:]

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            sources = _open(needs_kafka, **{each.name: arguments.pop(each.name) for each in shared})
            command(sources, **arguments)

        vars(run)["__signature__"] = inspect.Signature(own + shared)
        return with_groups(run)

    return decorate
