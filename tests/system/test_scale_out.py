"""--workers, workers that come and go, and static membership."""

import os
import re
import signal
import threading
import time

import psutil
import pytest

from tests.support.kafka import eventually, values
from tests.support.resources import mask, masking, route
from tests.system.test_exactly_once import QUICK_FAILOVER
from tidegate.kafka import KafkaSettings
from tidegate.worker import WorkerOptions, WorkerPool
from tidegate.worker.pool import slot

PARTITIONS = 4
JSON = ["--log-format", "json"]


@pytest.fixture
def site(site):
    site.configure(route("r", site.raw, site.clean), masking("pii", site.raw, mask("s", "redact")))
    site.kafka.create(site.raw, PARTITIONS)
    return site


def send(site, each=5, partitions=range(PARTITIONS)):
    site.kafka.send(site.raw, *[({"s": "secret"}, {"partition": number}) for number in partitions] * each)


def members(site, route="r"):
    group = f"{site.group}.{route}"
    return site.kafka.admin.describe_consumer_groups([group])[group].result().members


def shares(site, route="r"):
    """Each worker's partitions."""
    return {
        member.client_id.removeprefix("tidegate-"): {each.partition for each in member.assignment.topic_partitions}
        for member in members(site, route)
    }


def shared_by(site, count, route="r", partitions=PARTITIONS):
    def settled():
        found = shares(site, route)
        return len(found) == count and all(found.values()) and sum(map(len, found.values())) == partitions and found

    return eventually(settled)


def pids(pool):
    return {entry["worker"]: entry["pid"] for entry in pool.entries() if " in group " in entry["message"]}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_pool_serves_one_set_of_metrics_and_replaces_a_dead_worker(site, kafka):
    pool = site.start("--workers", "2", "--worker-id", "w", *JSON, *QUICK_FAILOVER).ready()
    assert shared_by(site, 2).keys() == {"w-0", "w-1"}
    send(site)
    eventually(lambda: pool.metric("records_total") == 20)
    assert [pool.metric(name) for name in ("workers", "policy_load_ok", "policy_loads_total")] == [2, 1, 2]
    assert "tidegate_worker_restarts_total 0.0" in pool.get("/metrics")[1]

    first = pids(pool)
    os.kill(first["w-0"], signal.SIGKILL)
    eventually(lambda: "worker w-0 was ended by signal 9" in pool.get("/readyz")[1])
    assert (pool.metric("records_total"), pool.get("/healthz")[0]) == (20, 200)
    eventually(lambda: pids(pool)["w-0"] != first["w-0"])
    send(site)
    eventually(lambda: pool.metric("records_total") == 40)
    assert (pool.ready().metric("worker_restarts_total"), pids(pool)["w-1"]) == (1, first["w-1"])
    assert values(kafka.wait_for(site.clean, 40)) == [{"s": "****"}] * 40


def test_a_worker_that_cannot_start_again_backs_off_and_the_others_go_on(site, kafka):
    pool = site.start("--workers", "2", *JSON, *QUICK_FAILOVER).ready()
    good = site.file.read_text()
    site.file.write_text("kind: [Route")
    os.kill(min(pids(pool).values()), signal.SIGKILL)
    for backoff in ("0.5", "1", "2"):
        pool.logs(f"starts again in {backoff} s")
    send(site)
    kafka.wait_for(site.clean, 20)
    assert (pool.metric("policy_load_ok"), pool.metric("workers"), pool.get("/readyz")[0]) == (0, 1, 503)
    site.file.write_text(good)
    assert len(pids(pool.ready())) == 2


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGKILL, -9)])
def test_however_the_parent_ends_its_workers_commit_and_end(site, kafka, ending, code):
    pool = site.start("--workers", "2", "--commit-interval", "60s", *JSON).ready()
    shared_by(site, 2)
    send(site)
    eventually(lambda: len(kafka.read(site.clean, "read_uncommitted")) == 20)
    children = pids(pool).values()
    pool.process.send_signal(ending)
    assert pool.exit_code() == code
    eventually(lambda: all(map(has_ended, children)))
    # Nothing else runs that could have written them.
    kafka.wait_for(site.clean, 20)
    assert ("r: forward 20\n" in pool.log) == (code == 0)


def test_a_pool_runs_until_the_end_or_says_once_why_not(site, kafka):
    send(site, 500)
    log = site.run("--workers", "3", "--worker-id", "w").log
    assert "r: forward 2000\n" in log
    assert "[w-2] worker w-2 in group" in log
    kafka.wait_for(site.clean, 2000)
    site.configure(route("other", site.topic("absent"), site.clean, passthrough=True))
    assert site.run("--workers", "2", exit_code=1).log.count("error: not all input was read") == 1


def test_the_librarys_pool_kills_and_replaces_a_hung_worker(site, kafka, monkeypatch):
    monkeypatch.setattr(slot, "_SILENT_SECONDS", 1)
    monkeypatch.setattr(slot, "_HUNG_SECONDS", 4)
    settings = KafkaSettings.from_options(kafka.broker.address, ["consumer.session.timeout.ms=3000"])
    pool = WorkerPool(site.file, settings, WorkerOptions(group=site.group, worker_id="w"), workers=1)
    thread = threading.Thread(target=pool.run)
    thread.start()
    try:
        eventually(lambda: not pool.status.problems())
        [child] = [each for each in psutil.Process().children() if "--multiprocessing-fork" in each.cmdline()]
        child.suspend()
        eventually(lambda: pool.status.problems() == ["worker w-0 does not answer"])
        send(site)
        eventually(lambda: pool.metrics.read("records_total").get(("r", "forward")) == 20)
        assert has_ended(child.pid)
    finally:
        pool.stop()
        thread.join()


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_worker_keeps_its_partitions_and_its_clients_while_another_joins_and_leaves(site, kafka, protocol):
    options = ["-X", f"consumer.group.protocol={protocol}", "--verbose", "-X", "consumer.debug=consumer"]
    steady = site.start("--worker-id", "steady", *options).ready()
    shared_by(site, 1)
    other = site.start("--worker-id", "other", *options)
    kept = shared_by(site, 2)["steady"]
    before = steady.metric("records_total")
    send(site, partitions=kept)
    eventually(lambda: steady.metric("records_total") == before + 10)
    other.stop()
    shared_by(site, 1)
    send(site)
    eventually(lambda: steady.metric("records_total") == before + 30)
    # The client's own account: one consumer got all four, and later just the two that had moved.
    gains = re.findall(r"tidegate-steady#(\S+) .*Added ([1-9]) partition", steady.log)
    assert gains == [(gains[0][0], "4"), (gains[0][0], "2")]
    kafka.wait_for(site.clean, 30)


def rebalances(worker):
    """Every member takes part in a rebalance of the classic protocol, and logs it."""
    return worker.log.count("JoinGroup response")


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_static_member_restarts_without_a_rebalance(site, kafka, protocol):
    second = site.topic("second")
    site.configure(
        route("r", site.raw, site.clean), route("s", site.raw, second), masking("pii", site.raw, mask("s", "redact"))
    )
    options = ["--static-membership", "-X", f"consumer.group.protocol={protocol}"]
    witness = site.start(*options, "--worker-id", "witness", "--verbose", "-X", "consumer.debug=cgrp").ready()
    pool = site.start(*options, "--workers", "2", "--worker-id", "w", *JSON).ready()
    before = {name: shared_by(site, 3, name) for name in "rs"}
    assert len({member.group_instance_id for member in members(site)} - {None}) == 3
    time.sleep(1)
    seen = rebalances(witness)
    assert seen or protocol == "consumer"

    # The newer protocol keeps a killed member's name until its session has timed out.
    for name, ending in [("w-0", signal.SIGTERM), ("w-1", signal.SIGKILL)][: 2 if protocol == "classic" else 1]:
        pid = pids(pool)[name]
        os.kill(pid, ending)
        eventually(lambda: has_ended(pid))  # noqa: B023
        assert {name: shares(site, name) for name in "rs"} == before
        eventually(lambda: pids(pool)[name] != pid)  # noqa: B023
        pool.ready()
    send(site)
    kafka.wait_for(site.clean, 20)
    kafka.wait_for(second, 20)
    assert {name: shares(site, name) for name in "rs"} == before
    assert rebalances(witness) == seen


def test_static_members_take_up_partitions_added_while_they_run_and_while_they_restart(site, kafka):
    options = ["--workers", "2", "-X", "group.instance.id=mine", *QUICK_FAILOVER]
    pool = site.start(*options).ready()
    shared_by(site, 2)
    assert sorted(member.group_instance_id[:7] for member in members(site)) == ["mine-0-", "mine-1-"]
    kafka.grow(site.raw, 5)
    send(site, 1, [4])
    kafka.wait_for(site.clean, 1)
    pool.stop()
    kafka.grow(site.raw, 6)
    send(site, 1, [5])
    site.start(*options)
    kafka.wait_for(site.clean, 2)
