"""The faults. Each waits for its own effect and recovery, so one that did not bite fails the run."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from chaos import workload
from chaos.checker import Checker
from chaos.cluster import NODES, SESSION_SECONDS, Cluster
from chaos.fleet import WORKER_IDS, Fleet
from chaos.side_route import SideRoute
from chaos.traffic import Traffic
from chaos.waiting import wait_until
from tests.support.registry import RegistryDouble

TRANSACTION_SECONDS = 10


@dataclass(frozen=True)
class Stage:
    cluster: Cluster
    fleet: Fleet
    registry: RegistryDouble
    traffic: Traffic
    checker: Checker
    policy_file: Path
    revisions: list[int]
    transactional: bool
    side: SideRoute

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
    stage.cluster.grow(workload.SOURCE, count)
    wait_until("the producer knows the partitions", lambda: stage.traffic.learn_partitions(count))
    stage.traffic.partitions = count
    wait_until("the last partition's records pass", lambda: stage.checker.by_partition[count - 1])


def delete_offsets(stage: Stage, _: Random) -> None:
    """Kafka deletes only a group with no members, so the workers are frozen meanwhile."""
    restored = stage.fleet.times_logged("goes on from its recorded position")
    stage.fleet.send_all(signal.SIGSTOP)
    try:
        stage.cluster.delete_group(f"{workload.GROUP}.{workload.ROUTE}")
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
    """Its connections stay open, so that clients hear of nothing. The others take over its partitions."""
    process = stage.cluster.brokers[random.choice(NODES)].process
    process.send_signal(signal.SIGSTOP)
    time.sleep(random.uniform(8, 20))
    process.send_signal(signal.SIGCONT)
    stage.cluster.await_health()


def kill_partition_leader(stage: Stage, random: Random) -> None:
    _kill_broker(stage, random, stage.cluster.leader(workload.DESTINATION, random.randrange(workload.PARTITIONS)))


def kill_group_coordinator(stage: Stage, random: Random) -> None:
    _kill_broker(stage, random, stage.cluster.coordinator("__consumer_offsets", f"{workload.GROUP}.{workload.ROUTE}"))


def kill_transaction_coordinator(stage: Stage, random: Random) -> None:
    name = f"{workload.GROUP}.{workload.ROUTE}/{random.choice(WORKER_IDS)}"
    # With transactions off there is none, and any broker stands in.
    node = stage.cluster.coordinator("__transaction_state", name) if stage.transactional else NODES[0]
    _kill_broker(stage, random, node)


def restart_brokers_in_turn(stage: Stage, random: Random) -> None:
    for node in random.sample(NODES, len(NODES)):
        broker = stage.cluster.brokers[node]
        broker.process.terminate()
        wait_until(f"broker {node} has stopped", lambda: broker.process.poll() is not None)  # noqa: B023
        broker.start()
        stage.cluster.await_health()


def _kill_broker(stage: Stage, random: Random, node: int) -> None:
    stage.cluster.brokers[node].kill()
    time.sleep(random.uniform(1, 5))
    stage.cluster.brokers[node].start()
    stage.cluster.await_health()


def broker_faults(random: Random, *, short: bool) -> list[Fault]:
    faults: list[Fault] = [kill_group_coordinator, kill_transaction_coordinator]
    if short:
        return [random.choice(faults)]
    faults += [kill_partition_leader, restart_brokers_in_turn, freeze_broker]
    return random.sample(faults, len(faults))


def other_faults(random: Random, brokers_done: Callable[[], bool], *, short: bool) -> Iterator[Fault]:
    """Every kind, and then more deaths for as long as the brokers' faults go on."""
    faults: list[Fault] = [kill_worker] * (2 if short else 4)
    faults += [freeze_worker, take_registry_down, reload_policies, send_oversize_record, add_partitions]
    faults += (
        []
        if short
        else [restart_workers_in_turn, reload_policies, delete_offsets, recreate_source, recreate_destination]
    )
    yield from random.sample(faults, len(faults))
    while not brokers_done():
        yield kill_worker
