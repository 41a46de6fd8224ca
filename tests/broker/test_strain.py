"""Routes under strain: slow, huge or refused records, many routes, and input that does not move."""

import random
import resource
import threading
import time
from functools import partial

import orjson
import psutil
import pytest

from tests.support.kafka import eventually, reasons, values
from tests.support.resources import mask, masking, rego, route
from tests.support.store import cluster_of
from tidegate import Enforcer, Record
from tidegate.worker import Worker, WorkerOptions, runner

HOUR_MS = 3_600_000
SLOW = """package f
import rego.v1
drop if count([1 | some _ in numbers.range(0, input.cost); some _ in numbers.range(0, 99)]) < 0
"""


def copying(site, name="r"):
    return route(name, site.raw, site.clean, passthrough=True)


def test_records_that_suddenly_cost_120_ms_each_do_not_time_the_transaction_out(site, kafka):
    (site.folder / "f.rego").write_text(SLOW)
    site.configure(
        route("r", site.raw, site.clean), rego("f", site.raw, bundlePath="f.rego", filteringEntrypoint="f/drop")
    )
    enforcer, started = Enforcer.from_path(site.file, follow_bundles=False), time.thread_time()
    enforcer.evaluate([Record(site.raw, b'{"cost":1000}')])
    cost = int(1000 * 0.12 / (time.thread_time() - started))
    records = [{"n": n, "cost": cost if 3000 <= n < 3150 else 0} for n in range(3500)]
    kafka.create(site.raw, 2)
    kafka.send(site.raw, *((record, {"partition": record["n"] % 2}) for record in records))
    worker = site.start("-X", "producer.transaction.timeout.ms=8000")
    assert sorted(values(kafka.wait_for(site.clean, 3500, 150)), key=lambda each: each["n"]) == records
    assert worker.metric("transactions_total", result="aborted") == 0
    eventually(lambda: site.total("records") == 3500)


def test_a_route_that_an_open_transaction_holds_back_is_not_ready_and_says_why(site, kafka):
    site.configure(copying(site))
    producer = kafka.producer({"transactional.id": site.topic("upstream"), "transaction.timeout.ms": 120_000})
    producer.list_topics(kafka.create(site.raw), timeout=20)
    producer.init_transactions(30)
    worker = site.start().ready()
    producer.begin_transaction()
    producer.produce(site.raw, b"1")
    producer.flush()
    worker.not_ready("has records, and none is committed: a transaction that is still open on the source", 30)
    eventually(lambda: worker.metric("route_stalled", route="r") == 1)
    producer.commit_transaction(30)
    kafka.wait_for(site.clean, 1)
    assert worker.ready().metric("route_stalled") == 0


def test_a_consumer_that_falls_silent_is_reported_and_replaced(site, kafka, monkeypatch):
    monkeypatch.setattr(runner, "_STALL_SECONDS", 3)
    site.configure(copying(site))
    kafka.create(site.raw, 2)
    worker = Worker(site.file, cluster_of(kafka), WorkerOptions(site.group))
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        consumer = eventually(lambda: (each := worker._runners.get("r")) and each.joined and each._task._consumer)
        consumer.pause([each for each in consumer.assignment() if each.partition == 1])
        kafka.send(site.raw, 0, (1, {"partition": 1}))
        eventually(lambda: any("partition 1" in each and "being replaced" in each for each in worker.status.problems()))
        assert values(kafka.wait_for(site.clean, 2)) == [0, 1]
        eventually(lambda: not worker.status.problems())
    finally:
        worker.stop()
        thread.join()


@pytest.mark.parametrize("backlog", ["zstd that expands 100 times", "headers of 10 KB"])
def test_memory_stays_within_250_mb(site, kafka, backlog):
    site.configure(route("r", site.raw, site.clean), masking("m", site.raw, mask("s", "redact")))
    kafka.create(site.raw, 6)
    noise, count = random.Random(1), 80_000
    if "zstd" in backlog:
        made = ({"s": noise.randbytes(80).hex(), "t": "x" * 10_000} for _ in range(count))
        options = {"config": {"compression.type": "zstd", "linger.ms": 100}}
    else:
        made, options = [{"s": 1}] * count, {"headers": [("h", noise.randbytes(10_000))]}
    kafka.send(site.raw, *((record, {"partition": n % 6}) for n, record in enumerate(made)), **options)
    worker = site.start()
    eventually(lambda: worker.metric("records_total") == count, 150)
    print(f"peak: {worker.peak_megabytes():.0f} MB")
    assert worker.peak_megabytes() < 250
    worker.stop()
    kafka.delete(site.raw, site.clean)


def test_too_low_a_limit_of_open_files_is_raised_or_named(site, kafka):
    site.configure(*(route(f"r{n}", site.raw, passthrough=True) for n in range(80)))
    kafka.send(kafka.create(site.raw), 1)
    confined = site.start(preexec_fn=partial(resource.setrlimit, resource.RLIMIT_NOFILE, (1024, 1024)))
    confined.not_ready("open files, and the limit is 1024; raise it with ulimit -n")
    eventually(lambda: "joining" not in confined.get("/readyz")[1], 90)
    assert 30 < eventually(lambda: (count := confined.metric("records_total")) > 30 and count) < 80
    assert psutil.Process(confined.process.pid).num_fds() < 1000
    confined.stop()
    free = site.start(preexec_fn=partial(resource.setrlimit, resource.RLIMIT_NOFILE, (1024, 4096)))
    eventually(lambda: site.total("records") == 80, 90)
    free.ready().stop()


def test_a_created_destination_takes_the_timestamps_that_its_source_does(site, kafka):
    limits = {"message.timestamp.after.max.ms": str(48 * HOUR_MS), "message.timestamp.before.max.ms": "5000"}
    site.configure(copying(site))
    kafka.create(site.raw, config=limits)
    now = int(time.time() * 1000)
    kafka.send(site.raw, (0, {"timestamp": now}), *range(1000), timestamp=now + 24 * HOUR_MS)
    time.sleep(max(0, now / 1000 + 5 - time.time()))
    site.run()
    kafka.wait_for(site.clean, 1001)


@pytest.mark.parametrize("cause", ["INVALID_TIMESTAMP", "is too large"])
def test_a_run_of_refusals_is_warned_of_and_costs_no_transaction_each(site, kafka, cause):
    site.configure(copying(site))
    kafka.create(site.raw, config={"message.timestamp.after.max.ms": str(48 * HOUR_MS)})
    kafka.create(site.clean, config={"max.message.bytes": "2000"})
    if cause == "INVALID_TIMESTAMP":
        refused = [(n, {"timestamp": int(time.time() * 1000) + 24 * HOUR_MS}) for n in range(1000)]
    else:
        refused = [random.Random(n).randbytes(3000) for n in range(1000)]
    kafka.send(site.raw, 1, *refused, 2)
    worker = site.start()
    assert all(cause in reasons(each)[0] for each in kafka.wait_for(site.quarantine, 1000))
    assert values(kafka.wait_for(site.clean, 2)) == [1, 2]
    worker.logs("its destination refuses record after record")
    assert worker.metric("transactions_total", result="aborted") <= 2


def test_a_record_that_fits_its_source_only_compressed_is_forwarded(site, kafka):
    site.configure(copying(site))
    large = orjson.dumps({"text": "a line that repeats. " * 200_000})
    kafka.send(kafka.create(site.raw), large, config={"compression.type": "lz4"})
    site.run()
    assert kafka.wait_for(site.clean, 1)[0].value() == large


def test_a_worker_that_is_given_no_partition_is_ready_under_the_newer_protocol(site, kafka):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw), 1)
    for _ in range(2):
        site.start("-X", "consumer.group.protocol=consumer").ready()
    site.run("-X", "consumer.group.protocol=consumer")
    kafka.wait_for(site.clean, 1)


def test_one_missing_topic_is_listed_and_leaves_the_worker_ready(site, kafka):
    site.configure(copying(site), route("later", site.topic("absent"), site.topic("other"), passthrough=True))
    worker = site.start()
    worker.not_ready("does not exist")
    eventually(lambda: worker.get("/readyz?for=rollout")[0] == 200)
    kafka.create(site.raw)
    assert f'"{site.topic("absent")}" does not exist' in worker.ready().get("/readyz")[1]
    assert worker.metric("problems") == 1
