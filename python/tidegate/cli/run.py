import gc
import logging
import os
import re
import signal
from typing import Annotated, Literal

from tidegate.cli.options import (
    BootstrapServers,
    ClusterName,
    Files,
    KafkaConfig,
    KafkaOptions,
    RegistryAuth,
    RegistryCa,
    RegistryToken,
    SchemaRegistry,
    open_registry,
    option,
)
from tidegate.errors import UsageError


def run(
    files: Files,
    bootstrap_servers: BootstrapServers = None,
    kafka_options: KafkaOptions = None,
    kafka_config: KafkaConfig = None,
    schema_registry: SchemaRegistry = None,
    registry_auth: RegistryAuth = None,
    registry_token: RegistryToken = None,
    registry_ca: RegistryCa = None,
    group: Annotated[str, option("--group", metavar="NAME", help="Workers of one group share the work.")] = "tidegate",
    worker_id: Annotated[
        str | None,
        option(
            "--worker-id",
            metavar="ID",
            help="Unique in the group; by default the host name and a free number.",
        ),
    ] = None,
    guarantee: Annotated[
        Literal["exactly-once", "at-least-once"],
        option("--guarantee", help="At least once needs no transactions."),
    ] = "exactly-once",
    commit_interval: Annotated[str, option("--commit-interval", metavar="TIME", help="Such as 100ms or 2s.")] = "100ms",
    until_end: Annotated[bool, option("--until-end", help="Stop once all that the sources hold now is done.")] = False,
    http: Annotated[
        str | None, option("--http", metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz.")
    ] = None,
    cluster: ClusterName = None,
    event_rate: Annotated[
        int,
        option("--event-rate", min=0, max=10**9, metavar="N", help="Violation events a second, for each route."),
    ] = 100,
    accept_data_loss: Annotated[
        bool, option("--accept-data-loss", help="Go on past records that expired unread.")
    ] = False,
    rekey: Annotated[bool, option("--rekey", help="Accept a hash key other than the one a route has used.")] = False,
    verbose: Annotated[bool, option("--verbose", "-v", help="Also log the Kafka client's own messages.")] = False,
) -> None:
    """Run the routes: check, mark, block and mask records between topics."""
    from tidegate.kafka import KafkaSettings
    from tidegate.kafka.failures import client_log
    from tidegate.worker import Worker, WorkerOptions

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("tidegate").setLevel(logging.DEBUG if verbose else logging.INFO)
    client_log.propagate = verbose
    options = WorkerOptions(
        group=group,
        worker_id=worker_id,
        guarantee=guarantee,
        commit_interval=_seconds(commit_interval),
        until_end=until_end,
        http=_address(http) if http else None,
        cluster=cluster,
        accept_data_loss=accept_data_loss,
        rekey=rekey,
        event_rate=event_rate,
    )
    kafka = KafkaSettings.from_options(bootstrap_servers, kafka_options or (), kafka_config)
    worker = Worker(files, kafka, options, open_registry(schema_registry, registry_auth, registry_token, registry_ca))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: worker.stop())
    # Messages hold no cycles, and a collection for every batch would walk them all.
    gc.freeze()
    gc.set_threshold(50_000)
    clean = worker.run()
    for (route, outcome), count in sorted(worker.metrics.read("records_total").items()):
        if count:
            print(f"{route}: {outcome.replace('_', ' ')} {count}", flush=True)
    if not clean:
        # A thread that is stuck inside librdkafka would hang or crash the interpreter's own exit.
        os._exit(0)


def _seconds(text: str) -> float:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(ms|s)?", text.strip())
    if not match or (match[2] is None and "." in match[1]):
        raise UsageError("--commit-interval takes a time with its unit, such as 100ms or 2s")
    return float(match[1]) / (1 if match[2] == "s" else 1000)


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
        raise UsageError("--http takes HOST:PORT, such as 127.0.0.1:9464")
    return host.strip("[]") or "127.0.0.1", int(port)
