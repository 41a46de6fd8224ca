"""`tidegate serve`."""

import logging
import os
import re
import threading
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from tidegate.cli import options as shared
from tidegate.cli.gdpr import sources as lineage
from tidegate.cli.groups import with_groups
from tidegate.cli.kafka_options import RouteKafkaOptions
from tidegate.cli.options import option
from tidegate.cli.registry_options import RouteRegistryOptions
from tidegate.errors import UsageError

commands = typer.Typer()
log = logging.getLogger("tidegate")


@commands.command()
@with_groups
def serve(
    *,
    http: Annotated[str, option("--http", metavar="HOST:PORT", help="Where to listen.")] = "127.0.0.1:8080",
    public_url: Annotated[
        str | None, option("--public-url", metavar="URL", help="Where users reach it, if behind a proxy.")
    ] = None,
    index: Annotated[
        Path, option("--index", metavar="FILE", help="The SQLite file, which is rebuilt from Kafka if lost.")
    ] = Path("tidegate.sqlite"),
    files: Annotated[
        list[Path] | None, option("--file", "-f", metavar="PATH", help="The workers' own policy files. May repeat.")
    ] = None,
    alert_hosts: Annotated[
        list[str] | None, option("--alert-host", metavar="HOST[:PORT]", help="Let alerts call it. May repeat.")
    ] = None,
    kafka_options: RouteKafkaOptions,
    cluster_name: shared.ClusterName = None,
    registry_options: RouteRegistryOptions,
    topology: Annotated[
        list[Path] | None, option("--topology", metavar="PATH", help="Topology files, for lineage. May repeat.")
    ] = None,
    connect: lineage.ConnectUrls = None,
    connect_auth: lineage.ConnectAuth = None,
    connect_token: lineage.ConnectToken = None,
    connect_ca: lineage.ConnectCa = None,
    connect_cert: lineage.ConnectCert = None,
    connect_key: lineage.ConnectKey = None,
    log_format: Annotated[Literal["text", "json"], option("--log-format", help="JSON is one object a line.")] = "text",
) -> None:
    """Run the console and its API. The first admin token is TIDEGATE_ADMIN_TOKEN, or is printed once."""
    shared.require_console()
    from tidegate.console.app import listen, serving
    from tidegate.gdpr.lineage import Sources
    from tidegate.kafka import ClusterError
    from tidegate.server.alerts import AlertSettings
    from tidegate.server.options import ServerOptions
    from tidegate.server.service import Service
    from tidegate.worker import LogSettings
    from tidegate.worker.process import stop_on_signals

    LogSettings(log_format).apply()
    if public_url and not re.fullmatch(r"https?://[^/@?#\s]+/?", public_url):
        raise UsageError("--public-url takes a URL with no path, such as https://tidegate.example.org")
    cluster = kafka_options.open()
    alerts = AlertSettings.from_environment()
    options = ServerOptions(
        index=index,
        admin_token=os.environ.get("TIDEGATE_ADMIN_TOKEN", "").strip() or None,
        files=files or (),
        cluster=cluster_name,
        registry=registry_options.open(cluster.settings),
        alert_hosts=alert_hosts or (),
        alerts=replace(alerts, console_url=alerts.console_url or (public_url or "").rstrip("/")),
    )
    clients = lineage.open_connect(connect, connect_auth, connect_token, connect_ca, connect_cert, connect_key)
    sources = Sources(
        [*(topology or ()), *options.files], cluster, options.registry, clients, cluster_name=cluster_name
    )
    listener, service, stopped = listen(*shared.http_address(http)), Service(cluster, options), threading.Event()
    stop_on_signals(stopped.set)
    while not stopped.is_set():
        try:
            cluster.topics()
            break
        except ClusterError as error:
            log.warning("%s; trying again", error)
    else:
        return
    with service:
        if service.first_token:
            print(f"The first admin token, which is not shown again: {service.first_token}", flush=True)
        with serving(service, listener, public_url, sources) as url:
            log.info("the console is at %s", public_url or url)
            stopped.wait()
