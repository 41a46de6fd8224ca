"""The faults. Each waits for its own effect and recovery, so one that did not bite fails the run."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

from chaos import workload
from chaos.checker import POSITIONS, Checker
from chaos.cluster import NODES, SESSION_SECONDS, Cluster, Clusters
from chaos.fleet import WORKER_IDS, Fleet
from chaos.readers import read_to_end
from chaos.side_route import SideRoute
from chaos.traffic import Traffic
from chaos.waiting import wait_until
from tests.support.registry import RegistryDouble

TRANSACTION_SECONDS = 10


@dataclass(frozen=True)
class Stage:
    clusters: Clusters
    fleet: Fleet
    registry: RegistryDouble
    traffic: Traffic
    checker: Checker
    policy_file: Path
    revisions: list[int]
    transactional: bool
    side: SideRoute

    @property
    def crosses(self) -> bool:
        return self.clusters.destination is not self.clusters.source

    def await_flow(self) -> None:
        """Until every partition has got past all that was sent before now."""
        sent = {partition: len(numbers) for partition, numbers in list(self.traffic.sent.numbers.items())}
        seen = self.checker.by_partition
        wait_until("records flow", lambda: all(seen[partition] >= count for partition, count in sent.items()))


Fault = Callable[[Stage, Random], None]


def kill_worker(stage: Stage, random: Random) -> None:
    stage.fleet.replace(random.choice(WORKER_IDS), signal.SIGKILL)


def freeze_worker(stage: Stage, random: Random) -> None:
    """Past its session's timeout and its transaction's, so that it wakes as a zombie."""
    pid = stage.fleet.pid(random.choice(WORKER_IDS))
    os.kill(pid, signal.SIGSTOP)
    time.sleep(max(SESSION_SECONDS, TRANSACTION_SECONDS) + random.uniform(2, 4))
    os.kill(pid, signal.SIGCONT)


def kill_worker_between_commits(stage: Stage, random: Random) -> None:
    _strike_between_commits(stage, random, lambda worker_id: stage.fleet.replace(worker_id, signal.SIGKILL))


def freeze_worker_between_commits(stage: Stage, random: Random) -> None:
    _strike_between_commits(stage, random, lambda _: time.sleep(TRANSACTION_SECONDS + random.uniform(3, 5)))


def _strike_between_commits(stage: Stage, random: Random, strike: Callable[[str], None]) -> None:
    """It stops workers at random until one holds up the destination's positions, and not the source's."""
    words = "did not arrive, and are sent again"
    resent, strikes = stage.fleet.times_logged(words), 0

    def struck() -> bool:
        nonlocal strikes
        os.kill(pid := stage.fleet.pid(worker_id := random.choice(WORKER_IDS)), signal.SIGSTOP)
        time.sleep(0.2)
        before = [cluster.committed_end(POSITIONS) for cluster in stage.clusters]
        time.sleep(0.4)
        source, destination = (cluster.committed_end(POSITIONS) for cluster in stage.clusters)
        if between := source > before[0] >= 0 and destination == before[1] >= 0:
            strikes += 1
            strike(worker_id)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
        if between:
            stage.await_flow()
        return stage.fleet.times_logged(words) > resent

    wait_until("a worker is struck between its two commits", struck, lambda: strikes)


def restart_workers_in_turn(stage: Stage, random: Random) -> None:
    for worker_id in random.sample(WORKER_IDS, len(WORKER_IDS)):
        stage.fleet.replace(worker_id, signal.SIGTERM)


def take_registry_down(stage: Stage, random: Random) -> None:
    """Known schemas are cached, so records with a new one arrive meanwhile."""
    registry = stage.registry
    registry.failure = 503
    schema_id = registry.add(f"{workload.SOURCE}-value", workload.avro_schema(len(registry.schemas) + 1))
    stage.traffic.schema_id = schema_id
    wait_until("a worker reports the registry", lambda: "schema registry" in stage.fleet.problems())
    time.sleep(random.uniform(1, 3))
    registry.failure = None
    wait_until("records of the new schema pass", lambda: stage.checker.by_schema[schema_id])


def reload_policies(stage: Stage, random: Random) -> None:
    """First an edit that would switch the masks off, then a good one."""
    revision = len(stage.revisions)
    workload.write_policies(stage.policy_file, revision, broken=True)
    wait_until("a worker refuses the edit", lambda: not stage.fleet.metric("policy_load_ok"))
    time.sleep(random.uniform(0.5, 1.5))
    stage.revisions.append(revision)
    workload.write_policies(stage.policy_file, revision)
    wait_until("the new mask shows", lambda: stage.checker.by_revision[revision])


def send_oversize_record(stage: Stage, _: Random) -> None:
    traffic = stage.traffic
    traffic.oversize_wanted += 1
    wait_until("the record is sent", lambda: len(traffic.sent.oversize) == traffic.oversize_wanted)
    wait_until("the record is quarantined", lambda: set(traffic.sent.oversize) <= stage.checker.seen)


def add_partitions(stage: Stage, random: Random) -> None:
    count = stage.traffic.partitions + random.randint(1, 3)
    stage.clusters.source.grow(workload.SOURCE, count)
    wait_until("the producer knows the partitions", lambda: stage.traffic.learn_partitions(count))
    stage.traffic.partitions = count
    wait_until("the last partition's records pass", lambda: stage.checker.by_partition[count - 1])


def delete_offsets(stage: Stage, _: Random) -> None:
    """Kafka deletes only a group with no members, so the workers are frozen meanwhile."""
    restored = stage.fleet.times_logged("goes on from its recorded position")
    stage.fleet.send_all(signal.SIGSTOP)
    try:
        stage.clusters.source.delete_group(f"{workload.GROUP}.{workload.ROUTE}")
    finally:
        stage.fleet.send_all(signal.SIGCONT)
    wait_until(
        "a position is restored", lambda: stage.fleet.times_logged("goes on from its recorded position") > restored
    )


def recreate_source(stage: Stage, _: Random) -> None:
    _recreate(stage, workload.SIDE_SOURCE, "the source was deleted and made again")


def recreate_destination(stage: Stage, _: Random) -> None:
    _recreate(stage, workload.SIDE_DESTINATION, "the destination was deleted and made again")


def _recreate(stage: Stage, topic: str, cause: str) -> None:
    side = stage.side
    side.send()
    side.check()
    side.recreate(topic)
    later = side.send()
    wait_until("the route pauses", lambda: cause in stage.fleet.problems())
    if stage.transactional:
        side.refuse_any_of(later)
    side.rebuild()
    side.check()


def freeze_broker(stage: Stage, random: Random) -> None:
    _freeze_broker(stage.clusters.source, random)


def freeze_destination_broker(stage: Stage, random: Random) -> None:
    _freeze_broker(stage.clusters.destination, random)


def _freeze_broker(cluster: Cluster, random: Random) -> None:
    """Its connections stay open, so that clients hear of nothing. The others take over its partitions."""
    process = cluster.brokers[random.choice(NODES)].process
    process.send_signal(signal.SIGSTOP)
    time.sleep(random.uniform(8, 20))
    process.send_signal(signal.SIGCONT)
    cluster.await_health()


def kill_partition_leader(stage: Stage, random: Random) -> None:
    cluster = stage.clusters.destination
    _kill_broker(cluster, random, cluster.leader(workload.DESTINATION, random.randrange(workload.PARTITIONS)))


def kill_group_coordinator(stage: Stage, random: Random) -> None:
    cluster = stage.clusters.source
    _kill_broker(cluster, random, cluster.coordinator("__consumer_offsets", f"{workload.GROUP}.{workload.ROUTE}"))


def kill_transaction_coordinator(stage: Stage, random: Random) -> None:
    _kill_transaction_coordinator(stage, stage.clusters.source, random, "")


def kill_destination_transaction_coordinator(stage: Stage, random: Random) -> None:
    """A transactional id there ends with the name that the positions' keys give the source."""
    keys = (each.key() or b"" for each in read_to_end(stage.clusters.destination, [POSITIONS], "read_uncommitted"))
    origin = next(key.split(b":")[1] for key in keys if key.startswith(b"+from:"))
    _kill_transaction_coordinator(stage, stage.clusters.destination, random, f"@{origin.decode()}")


def _kill_transaction_coordinator(stage: Stage, cluster: Cluster, random: Random, suffix: str) -> None:
    name = f"{workload.GROUP}.{workload.ROUTE}/{random.choice(WORKER_IDS)}{suffix}"
    # With transactions off there is none, and any broker stands in.
    _kill_broker(cluster, random, cluster.coordinator("__transaction_state", name) if stage.transactional else NODES[0])


def kill_leader_of_destination_positions(stage: Stage, random: Random) -> None:
    _kill_broker(stage.clusters.destination, random, stage.clusters.destination.leader(POSITIONS, 0))


def restart_brokers_in_turn(stage: Stage, random: Random) -> None:
    cluster = random.choice(stage.clusters) if stage.crosses else stage.clusters.source
    for node in random.sample(NODES, len(NODES)):
        broker = cluster.brokers[node]
        broker.process.terminate()
        wait_until(f"broker {node} has stopped", lambda: broker.process.poll() is not None)  # noqa: B023
        broker.start()
        cluster.await_health()


def _kill_broker(cluster: Cluster, random: Random, node: int) -> None:
    cluster.brokers[node].kill()
    time.sleep(random.uniform(1, 5))
    cluster.brokers[node].start()
    cluster.await_health()


def broker_faults(stage: Stage, random: Random, *, short: bool) -> list[Fault]:
    faults: list[Fault] = [kill_group_coordinator, kill_transaction_coordinator]
    if short:
        return [random.choice(faults), *([kill_destination_transaction_coordinator] if stage.crosses else [])]
    faults += [kill_partition_leader, restart_brokers_in_turn, freeze_broker]
    if stage.crosses:
        faults += [
            kill_destination_transaction_coordinator,
            kill_leader_of_destination_positions,
            freeze_destination_broker,
        ]
    return random.sample(faults, len(faults))


def other_faults(stage: Stage, random: Random, brokers_done: Callable[[], bool], *, short: bool) -> Iterator[Fault]:
    """Every kind, and then more deaths for as long as the brokers' faults go on."""
    faults: list[Fault] = [kill_worker] * (2 if short else 4)
    faults += [freeze_worker, take_registry_down, reload_policies, send_oversize_record, add_partitions]
    faults += (
        []
        if short
        else [restart_workers_in_turn, reload_policies, delete_offsets, recreate_source, recreate_destination]
    )
    if stage.crosses and stage.transactional:
        faults += [kill_worker_between_commits, freeze_worker_between_commits]
    yield from random.sample(faults, len(faults))
    while not brokers_done():
        yield kill_worker
