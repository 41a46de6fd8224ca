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
from tidegate.cli.serve_options import OidcOptions, TlsOptions
from tidegate.errors import UsageError

commands = typer.Typer()
log = logging.getLogger("tidegate")

_RETRY_SECONDS = 2


@commands.command()
@with_groups
def serve(
    *,
    http: Annotated[str, option("--http", metavar="HOST:PORT", help="Where to listen.")] = "127.0.0.1:8080",
    public_url: Annotated[
        str | None, option("--public-url", metavar="URL", help="Where users reach it, if not at --http.")
    ] = None,
    tls_options: TlsOptions,
    oidc_options: OidcOptions,
    no_passwords: Annotated[
        bool, option("--no-passwords", help="Sign in only through the provider, or with an API token.")
    ] = False,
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
    from tidegate.http_client import is_loopback
    from tidegate.kafka import ClusterError
    from tidegate.keychain import MasterKey
    from tidegate.server.alerts import AlertSettings
    from tidegate.server.options import ServerOptions
    from tidegate.server.refusals import ProviderFailed
    from tidegate.server.service import Service
    from tidegate.worker import LogSettings
    from tidegate.worker.process import stop_on_signals

    LogSettings(log_format).apply()
    if public_url and not re.fullmatch(r"https?://[^/@?#\s]+/?", public_url):
        raise UsageError("--public-url takes a URL with no path, such as https://tidegate.example.org")
    (host, port), tls, oidc = shared.http_address(http), tls_options.context(), oidc_options.settings()
    if tls and public_url and not public_url.startswith("https:"):
        raise UsageError("with --tls-cert, --public-url takes an https URL")
    if oidc and not public_url and not is_loopback(host):
        raise UsageError("--oidc-issuer needs --public-url, to which the provider sends users back")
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
        oidc=oidc,
        passwords=not no_passwords,
    )
    clients = lineage.open_connect(connect, connect_auth, connect_token, connect_ca, connect_cert, connect_key)
    sources = Sources(
        [*(topology or ()), *options.files], cluster, options.registry, clients, cluster_name=cluster_name
    )
    listener, service, stopped = listen(host, port), Service(cluster, options), threading.Event()
    stop_on_signals(stopped.set)
    problem = None
    while not stopped.wait(_RETRY_SECONDS if problem else 0):
        try:
            cluster.topics()
            # Every change is signed with it.
            MasterKey.if_configured(cluster)
            break
        except ClusterError as error:
            if str(error) != problem:
                log.warning("%s; trying again", error)
            problem = str(error)
    else:
        return
    with service:
        if service.first_token:
            print(f"The first admin token, which is not shown again: {service.first_token}", flush=True)
        with serving(service, listener, public_url, sources, tls) as url:
            log.info("the console is at %s", public_url or url)
            try:
                if service.provider:
                    service.provider.discover()
            except ProviderFailed as error:
                log.warning("%s; until that changes, nobody can sign in through the provider", error)
            stopped.wait()
