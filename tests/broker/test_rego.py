"""Rego in the worker and in the wrappers."""

import itertools
import threading
import time

import orjson
import pytest

import tidegate
from tests.conftest import hashed
from tests.support import opa
from tests.support.bundle_server import BundleServer
from tests.support.kafka import eventually, reasons, values
from tests.support.resources import cel, mask, masking, policy, rego, resource, route

ASKED = {"filteringEntrypoint": "kafka/filter", "maskingEntrypoint": "kafka/masks"}


def revision(folder, number, wasm=True):
    """It drops every tenth record, and stamps the others with its number, by a fixed mask and by a decided one."""
    source = f"""package kafka
    filter if input.n % 10 == 0
    masks := {{"fixed": {number}}}
    decision := {{"masks": {{"decided": {number}}}}}
    valid if input.n >= 0
    """
    opa.write_folder(folder / "source", {"policy.rego": source})
    entrypoints = [f"kafka/{rule}" for rule in ("filter", "masks", "decision", "valid")]
    return opa.build(folder / "source", *entrypoints, wasm=wasm, options=["--revision", f"r{number}"])


@pytest.mark.parametrize("place", ["disk", "server"])
def test_a_bundle_swapped_under_load_loses_and_repeats_no_record(site, kafka, place):
    kafka.create(site.raw, 2)
    bundles = [revision(site.folder, number, wasm=number != 2) for number in range(4)]
    path, stop, sent = site.folder / "bundle.tar.gz", threading.Event(), itertools.count()

    def send():
        producer = kafka.producer()
        while not stop.wait(0.01):
            for number in itertools.islice(sent, 100):
                producer.produce(site.raw, b'{"n":%d,"fixed":-1,"decided":-1}' % number, partition=number % 3 % 2)
        assert producer.flush(30) == 0

    with BundleServer(bundles[0]) as server:

        def publish(bundle):
            server.bundle = bundle
            path.write_bytes(bundle)

        publish(bundles[0])
        location = {"bundlePath": path.name} if place == "disk" else {"bundleUri": server.url}
        spec = ASKED | location | {"decisionEntrypoint": "kafka/decision", "pollBundleUriFrequencySeconds": 0.2}
        site.configure(rego("opa", site.raw, **spec), route("r", site.raw, site.clean))
        worker, sender = site.start().ready(), threading.Thread(target=send)
        sender.start()
        try:
            for number, bundle in enumerate(bundles):
                if number == 2:
                    publish(bundle[: len(bundle) // 2])
                    eventually(lambda: worker.metric("bundle_loads_total", result="failed") == 1)
                    assert (worker.metric("bundle_load_ok"), worker.metric("bundle_info", revision="r1")) == (0, 1)
                    worker.logs("the last good one stays in force")
                publish(bundle)
                eventually(lambda number=number: worker.metric("bundle_info", policy="opa", revision=f"r{number}"))
                time.sleep(1)
        finally:
            stop.set()
            sender.join()
        assert (worker.metric("bundle_load_ok"), worker.metric("bundle_info")) == (1, 1)

    total = next(sent)
    kept = [number for number in range(total) if number % 10]
    messages = kafka.wait_for(site.clean, len(kept))
    for partition in range(2):
        records = values(each for each in messages if each.partition() == partition)
        assert [each["n"] for each in records] == [number for number in kept if number % 3 % 2 == partition]
        stamps = [stamp for stamp, _ in itertools.groupby((each["fixed"], each["decided"]) for each in records)]
        assert stamps == [(number, number) for number in range(4)]
    eventually(lambda: site.total("records") == total)
    assert site.total("dropped") == total - len(kept)
    assert worker.metric("mask_records_total", path="decision", result="masked") == len(kept)


def test_nothing_is_forwarded_before_a_good_bundle_and_other_routes_go_on(site, kafka):
    checked, other = site.topic("checked"), site.topic("other")
    kafka.send(kafka.create(site.raw), {"n": 1, "fixed": 0})
    with BundleServer(revision(site.folder, 1)) as server:
        server.failure = 503
        location = {"bundleUri": server.url, "pollBundleUriFrequencySeconds": 0.2}
        site.configure(
            rego("opa", site.clean, **ASKED, **location),
            resource("DataQualityRule", "valid", type="Rego", entrypoint="kafka/valid", **location),
            policy("checks", ["valid"], checked, "block"),
            route("filtered", site.raw, site.clean),
            route("checked", site.raw, checked),
            route("other", site.raw, other, passthrough=True),
        )
        worker = site.start()
        kafka.wait_for(eventually(lambda: kafka.partitions(other) and other), 1)
        status, problems = worker.get("/readyz")
        assert (status, problems.count("has no good bundle yet")) == (503, 2)
        assert [kafka.partitions(topic) for topic in (site.clean, checked, site.quarantine)] == [0, 0, 1]
        server.failure = None
        worker.ready()
    assert values(kafka.wait_for(site.clean, 1) + kafka.wait_for(checked, 1)) == [
        {"n": 1, "fixed": 1},
        {"n": 1, "fixed": 0},
    ]


def test_a_drop_is_a_tombstone_on_a_compacted_topic_and_shows_nothing_in_the_quarantine(site, kafka):
    kafka.create(site.raw, config={"cleanup.policy": "compact"})
    kafka.send(site.raw, {"n": 1}, {"n": 10}, {"n": -10}, b"{", key=b"ada", headers={"via": "web"})
    (site.folder / "b.tar.gz").write_bytes(revision(site.folder, 1))
    site.configure(
        rego("opa", site.raw, bundlePath="b.tar.gz", **ASKED),
        cel("positive", "value.n > 0"),
        policy("checks", ["positive"], site.raw, "block"),
        masking("keys", site.raw, mask("$", "hash", "key")),
        route("r", site.raw, site.clean),
        route("skips", site.raw, site.topic("skipped"), onDrop="skip", quarantine=site.topic("second")),
    )
    site.run()
    key = hashed("ada").encode()
    assert [(each.key(), each.value()) for each in kafka.wait_for(site.clean, 2)] == [(key, b'{"n":1}'), (key, None)]
    assert values(kafka.wait_for(site.topic("skipped"), 1)) == [{"n": 1}]
    hidden, undecodable = kafka.wait_for(site.quarantine, 2)
    assert (hidden.key(), hidden.value(), len(hidden.headers())) == (None, None, 5)
    assert (undecodable.key(), undecodable.value()) == (key, None)
    assert 'entrypoint "kafka/filter": the value cannot be decoded' in reasons(undecodable)[1]


def test_both_wrappers_filter_and_mask_by_a_bundle(site, kafka, enforcer):
    written, read = kafka.create(site.clean), kafka.create(site.raw)
    (site.folder / "b.tar.gz").write_bytes(revision(site.folder, 7))
    edge = enforcer(rego("opa", [written, read], bundlePath="b.tar.gz", **ASKED))
    records, expected = [{"n": 10, "fixed": 0}, {"n": 1, "fixed": 0}], [{"n": 1, "fixed": 7}]
    with tidegate.Producer(kafka.config, edge) as producer:
        assert [producer.produce(written, orjson.dumps(each)).outcome for each in records] == ["drop", "forward"]
    assert values(kafka.wait_for(written, 1)) == expected
    kafka.send(read, *records)
    with tidegate.Consumer(kafka.config | {"group.id": site.group, "auto.offset.reset": "earliest"}, edge) as consumer:
        consumer.subscribe([read])
        assert values([consumer.poll(30)]) == expected
