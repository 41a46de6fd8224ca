"""One run: set the stage, play two lanes of faults side by side, and judge."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from chaos import faults, workload
from chaos.checker import Checker, Findings
from chaos.cluster import SESSION_SECONDS, Cluster, Clusters
from chaos.faults import Fault, Stage
from chaos.fleet import Fleet
from chaos.readers import LiveReader, read_aborted_too, read_again
from chaos.side_route import SideRoute
from chaos.traffic import Traffic
from chaos.waiting import Stalled, wait_until
from tests.support.registry import RegistryDouble

# What the checker keeps up with, beside the brokers and the workers.
_MOST_A_SECOND = 20_000


@dataclass(frozen=True)
class Options:
    seed: int = 1
    records: int = 1_000_000
    guarantee: str = "exactly-once"
    group_protocol: str = "classic"
    short: bool = False
    two_clusters: bool = False

    @property
    def compression(self) -> str:
        """With zstd the broker refuses the oversize record, and with lz4 the worker foresees that."""
        return "zstd" if self.seed % 2 else "lz4"

    @property
    def seconds(self) -> float:
        """About as long as the faults take, so that the last of them still meets records."""
        faults = (60 if self.short else 150) * (3 if self.two_clusters else 1)
        return max(faults, self.records / _MOST_A_SECOND)


@dataclass
class Result:
    options: Options
    findings: Findings = field(default_factory=Findings)
    faults: Counter[str] = field(default_factory=Counter)
    committed: int = 0
    aborted: int = 0
    started_at: float = field(default_factory=time.monotonic)

    def note(self, text: str) -> None:
        print(f"{time.monotonic() - self.started_at:6.1f} s  {text}", file=sys.stderr, flush=True)

    def __str__(self) -> str:
        options, findings = self.options, self.findings
        lines = [
            f"seed {options.seed}, {options.guarantee}, {options.group_protocol}, compression {options.compression}"
            + (", two clusters" if options.two_clusters else ""),
            f"{self.faults.total()} faults: " + ", ".join(f"{name} ({n})" for name, n in sorted(self.faults.items())),
            f"{options.records:,} records to send, {self.committed:,} read committed, {self.aborted:,} aborted",
            *(f"{kind}: {count:,}, such as {findings.examples[kind]}" for kind, count in findings.counts.items()),
            "FAILED" if findings else "passed: nothing lost, repeated, reordered or unmasked, and exact counts",
        ]
        return "\n".join(lines)


def run(options: Options, folder: Path) -> Result:
    result = Result(options)
    with ExitStack() as stack:
        stage = _set_stage(options, folder, stack, result.findings)
        reader = LiveReader(stage.clusters, stage.checker)
        reader.start()
        stack.callback(reader.stop)
        try:
            wait_until("the workers are ready", lambda: not stage.fleet.problems())
            stage.traffic.start()
            _play_faults(stage, options, result)
            _drain(stage, options, result)
        except Stalled as stall:
            result.findings.add("stalled", str(stall))
            result.findings.include(stage.checker.findings, "during the run")
            return result
        reader.stop()
        result.findings.include(stage.checker.finish(), "during the run")
        result.note("reading everything again")
        checker = Checker(stage.traffic.sent, stage.revisions)
        result.committed = read_again(stage.clusters, checker)
        result.findings.include(checker.finish(), "after the run")
        result.aborted = read_aborted_too(stage.clusters, result.findings) - result.committed
        result.note("done")
    return result


def _set_stage(options: Options, folder: Path, stack: ExitStack, findings: Findings) -> Stage:
    cluster = stack.enter_context(Cluster(folder))
    other = stack.enter_context(Cluster(folder, "destination-broker")) if options.two_clusters else cluster
    clusters = Clusters(cluster, other)
    cluster.create(workload.SOURCE, workload.PARTITIONS, 8 * workload.MAX_OUTPUT_BYTES)
    other.create(workload.DESTINATION, workload.PARTITIONS, workload.MAX_OUTPUT_BYTES)
    registry = stack.enter_context(RegistryDouble())
    schema_id = registry.add(f"{workload.SOURCE}-value", workload.avro_schema(1))
    policy_file, revisions = folder / "policy.yaml", [0]
    workload.write_policies(policy_file, 0)
    transactional = options.guarantee == "exactly-once"
    settings = [f"producer.compression.type={options.compression}", f"consumer.group.protocol={options.group_protocol}"]
    if transactional:
        settings += [f"producer.transaction.timeout.ms={faults.TRANSACTION_SECONDS * 1000}"]
    if options.group_protocol == "classic":
        settings += [f"consumer.session.timeout.ms={SESSION_SECONDS * 1000}", "consumer.heartbeat.interval.ms=500"]
    arguments = ["-f", str(policy_file), "-b", cluster.address, "--schema-registry", registry.url]
    arguments += ["--guarantee", options.guarantee, *(word for setting in settings for word in ("-X", setting))]
    if options.two_clusters:
        arguments += ["--destination-bootstrap-servers", other.address]
        arguments += [f"--destination-kafka-option={each}" for each in settings if each.startswith("producer.")]
    side = SideRoute(clusters, arguments, folder, findings)
    fleet = stack.enter_context(Fleet(folder, arguments, findings))
    traffic = Traffic(cluster.config, options.records, options.seconds, schema_id)
    stack.callback(setattr, traffic, "abandoned", True)
    checker = Checker(traffic.sent, revisions)
    return Stage(clusters, fleet, registry, traffic, checker, policy_file, revisions, transactional, side)


def _play_faults(stage: Stage, options: Options, result: Result) -> None:
    """Each lane has its own generator, so that a seed's choices do not hang on timing."""
    errors: list[BaseException] = []

    def play(lane: Iterable[Fault], random: Random) -> None:
        try:
            for fault in lane:
                stage.await_flow()
                time.sleep(random.uniform(0, 1))
                if errors:
                    return
                result.note(name := fault.__name__.replace("_", " "))
                result.faults[name] += 1
                fault(stage, random)
        except BaseException as error:  # It ends the other lane too.
            errors.append(error)

    wait_until("the first records pass", lambda: stage.checker.counted)
    for_brokers, for_others = Random(f"{options.seed} brokers"), Random(f"{options.seed} others")
    brokers = threading.Thread(
        target=play, args=(faults.broker_faults(stage, for_brokers, short=options.short), for_brokers)
    )
    brokers.start()
    play(faults.other_faults(stage, for_others, lambda: not brokers.is_alive(), short=options.short), for_others)
    brokers.join()
    if errors:
        raise errors[0]


def _drain(stage: Stage, options: Options, result: Result) -> None:
    result.note(f"the faults are over, with {len(stage.traffic.sent):,} records sent")
    stage.traffic.hurry = True
    wait_until("all is sent", lambda: not stage.traffic.is_alive(), lambda: len(stage.traffic.sent))
    if stage.traffic.errors or len(stage.traffic.sent) < options.records:
        raise Stalled(f"the source did not take every record: {stage.traffic.errors[:1]}")
    wait_until("all is counted", lambda: stage.checker.counted >= options.records, lambda: stage.checker.counted)
    stage.await_flow()
    wait_until("the workers are ready again", lambda: not stage.fleet.problems())
    stage.side.check()
    stage.fleet.stop()
