import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Annotated, Literal

from tidegate.cli.groups import with_groups
from tidegate.cli.history import OptionalFiles
from tidegate.cli.kafka_options import RouteKafkaOptions
from tidegate.cli.options import (
    ClusterName,
    Guarantee,
    http_address,
    option,
)
from tidegate.cli.registry_options import RouteRegistryOptions
from tidegate.errors import PolicyError, TidegateError, UsageError


@with_groups
def run(
    *,
    files: OptionalFiles = None,
    kafka_options: RouteKafkaOptions,
    registry_options: RouteRegistryOptions,
    group: Annotated[str, option("--group", metavar="NAME", help="Workers of one group share the work.")] = "tidegate",
    worker_id: Annotated[
        str | None,
        option(
            "--worker-id",
            metavar="ID",
            help="Unique in the group; by default the host name and a free number.",
        ),
    ] = None,
    guarantee: Guarantee = "exactly-once",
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
        bool,
        option("--accept-data-loss", help="Go on past records that are gone, and with topics that were made again."),
    ] = False,
    rekey: Annotated[bool, option("--rekey", help="Accept a hash key other than the one a route has used.")] = False,
    verbose: Annotated[bool, option("--verbose", "-v", help="Also log the Kafka client's own messages.")] = False,
    log_format: Annotated[Literal["text", "json"], option("--log-format", help="JSON is one object a line.")] = "text",
    workers: Annotated[int, option("--workers", metavar="N", help="Run and supervise this many processes.")] = 1,
    static_membership: Annotated[
        bool, option("--static-membership", help="Keep a worker's partitions for it through a restart.")
    ] = False,
    follow: Annotated[
        bool, option("--follow", help="Run the resources that tidegate serve keeps, alone or beside -f.")
    ] = False,
) -> None:
    """Run the routes: check, mark, block and mask records between topics."""
    from tidegate.worker import LogSettings, Worker, WorkerOptions, WorkerPool
    from tidegate.worker.identity import identified
    from tidegate.worker.process import relax_garbage_collection, stop_on_signals

    logs = LogSettings(log_format, verbose)
    logs.apply()
    with _errors_in_the_log() if log_format == "json" else nullcontext():
        if not (files := files or []) and not follow:
            raise UsageError("give the policies with -f/--file, or --follow those that tidegate serve keeps")
        options = WorkerOptions(
            group=group,
            worker_id=worker_id,
            guarantee=guarantee,
            commit_interval=_seconds(commit_interval),
            until_end=until_end,
            http=http_address(http) if http else None,
            cluster=cluster,
            accept_data_loss=accept_data_loss,
            rekey=rekey,
            event_rate=event_rate,
            static_membership=static_membership,
            follow=follow,
        )
        kafka = kafka_options.settings()
        if workers != 1:
            pool = WorkerPool(files, kafka, options, registry_options.settings(kafka), workers=workers, logs=logs)
            stop_on_signals(pool.stop)
            pool.run()
            _print_totals(pool.metrics.read("records_total"), pool.blocking())
            return
        with identified(options) as (worker_id, options):
            logs.apply(worker_id)
            worker = Worker(files, kafka, options, registry_options.open(kafka))
            stop_on_signals(worker.stop)
            relax_garbage_collection()
            clean = worker.run()
            _print_totals(worker.metrics.read("records_total"), worker.blocking())
            if not clean:
                # A thread that is stuck inside librdkafka would hang or crash the interpreter's own exit.
                os._exit(0)


@contextmanager
def _errors_in_the_log() -> Iterator[None]:
    try:
        yield
    except TidegateError as error:
        logging.getLogger("tidegate").error("%s", error)
        raise SystemExit(2 if isinstance(error, PolicyError | UsageError) else 1) from None


def _print_totals(records: Mapping[tuple[str, ...], int], blocking: Mapping[str, str]) -> None:
    for (route, outcome), count in sorted(records.items()):
        if count:
            print(f"{route}: {outcome.replace('_', ' ')} {count}", flush=True)
            if outcome == "block" and route in blocking and not records.get((route, "forward")):
                print(f"  {blocking[route]}", flush=True)


def _seconds(text: str) -> float:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(ms|s)?", text.strip())
    if not match or (match[2] is None and "." in match[1]):
        raise UsageError("--commit-interval takes a time with its unit, such as 100ms or 2s")
    return float(match[1]) / (1 if match[2] == "s" else 1000)
