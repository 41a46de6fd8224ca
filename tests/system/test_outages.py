"""Brokers that are new, killed or frozen. Each test has its own."""

import signal
import time

import httpx
import pytest

from tests.support.broker import Broker
from tests.support.kafka import Kafka, eventually, values
from tests.support.resources import cel, route
from tests.support.server import ServerProcess
from tests.support.site import Site
from tidegate.kafka import Cluster, ClusterError, KafkaSettings

KAFKAS_DEFAULTS = {"offsets.topic.num.partitions": 50, "transaction.state.log.num.partitions": 50}


def test_the_first_groups_of_a_cluster_with_50_offsets_partitions(tmp_path):
    with Broker(tmp_path, overrides=KAFKAS_DEFAULTS) as broker:
        kafka = Kafka(broker)
        kafka.create("raw")
        kafka.send("raw", 1, config={"enable.idempotence": False})
        workers = {}
        for start in ("earliest", "latest") * 2:
            site = Site(kafka, tmp_path)
            site.file, site.folder = tmp_path / f"{site.group}.yaml", tmp_path / site.group
            site.folder.mkdir()
            site.configure(route("r", "raw", site.clean, passthrough=True, start=start))
            workers[site] = site.start("--until-end")
        assert [worker.exit_code() for worker in workers.values()] == [0] * 4, [each.log for each in workers.values()]
        eventually(lambda: [len(kafka.read(site.clean)) for site in workers] == [1, 0, 1, 0])


def test_a_run_until_the_end_exits_though_the_broker_is_killed_and_restarted(tmp_path):
    with Broker(tmp_path) as broker:
        kafka = Kafka(broker)
        site = Site(kafka, tmp_path)
        site.configure(route("r", site.raw, site.clean, passthrough=True))
        kafka.send(kafka.create(site.raw), *range(300_000))
        worker = site.start("--until-end", "-X", "producer.queue.buffering.max.messages=2000")
        try:
            eventually(lambda: worker.metric("records_total"))
            broker.kill()
            assert worker.process.poll() is None
            worker.logs("cannot reach Kafka")
            broker.start()
            assert worker.exit_code() == 0, worker.log
        finally:
            worker.kill()
        assert values(kafka.wait_for(site.clean, 300_000)) == list(range(300_000))


def test_a_broker_that_is_frozen_for_50_seconds_has_no_empty_topics_and_the_server_outlasts_it(tmp_path):
    with Broker(tmp_path) as broker, ServerProcess(kafka := Kafka(broker), tmp_path) as server:
        kafka.send(kafka.create("raw"), 1, 2)
        cluster = Cluster(KafkaSettings.from_options(broker.address))
        assert cluster.offsets([("raw", 0)], "latest") == {("raw", 0): 2}
        broker.process.send_signal(signal.SIGSTOP)
        frozen_at = time.monotonic()
        for at in ("latest", "earliest", 1000):
            with pytest.raises(ClusterError, match="cannot list offsets"):
                cluster.offsets([("raw", 0)], at)
        time.sleep(max(0, frozen_at + 50 - time.monotonic()))
        assert httpx.get(f"{server.url}/readyz").status_code == 503
        broker.process.send_signal(signal.SIGCONT)
        eventually(lambda: server.admin.get("/readyz").status_code == 200, 60)
        server.apply(cel("after", "true"))
        assert "Traceback" not in server.log


def test_an_admin_client_that_stays_dead_is_replaced(kafka, monkeypatch):
    monkeypatch.setattr("tidegate.kafka.cluster._DEAD_SECONDS", 1)
    cluster = Cluster(KafkaSettings.from_options(kafka.broker.address))
    # One with no broker to ask stands in for one that never reconnects.
    cluster._client = Cluster(KafkaSettings({}))._admin
    with pytest.raises(ClusterError, match="cannot reach Kafka"):
        cluster.topics()
    assert kafka.create("after-the-outage") in cluster.topics()
