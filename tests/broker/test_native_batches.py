"""BatchConsumer, BatchEvaluator and BatchProducer, which call librdkafka themselves."""

import os

import orjson
import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from tests.support.kafka import eventually, values
from tests.support.resources import mask, masking, route, write
from tests.support.store import cluster_of
from tidegate import Record
from tidegate._native import Batch, BatchConsumer, BatchEvaluator, BatchProducer
from tidegate.kafka.writer import Writer
from tidegate.policies import load


@pytest.fixture
def consumer(site, kafka):
    kafka.create(site.raw)
    settings = {
        "group.id": site.group,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 10,
    }
    with Consumer(kafka.config | settings) as consumer:
        yield consumer


@pytest.fixture
def batches(site, consumer):
    batches = BatchConsumer(consumer)
    batches.divert(site.raw, 0)
    consumer.assign([TopicPartition(site.raw, 0, 0)])
    yield batches
    batches.close()


@pytest.fixture
def plans(site, tmp_path):
    policies = load(write(tmp_path / "p.yaml", masking("m", site.raw, mask("s", "redact"))))
    outputs = {"route": "r", "destination": site.clean, "quarantine": site.quarantine, "quarantine_partitions": 1}
    outputs |= {"max_bytes": 10**6, "quarantine_max_bytes": 10**6}
    outputs |= dict.fromkeys(["compacted", "tombstone_on_drop", "partition_by_key"], False)
    return {site.raw: policies.plan(policies.targeting(site.raw), outlet=outputs)}


def take(batches, count):
    records = []
    eventually(lambda: records.extend(batches.consume(0.05).records()) or len(records) >= count)
    return records


def test_every_part_of_a_record_comes_through_and_outlives_the_consumer(site, kafka, consumer, batches):
    kafka.send(site.raw, (b"v", {"key": b"k", "headers": [("a", b"1"), ("a", None)], "timestamp": 5}), None, b"")
    kafka.send_raw(site.raw, b"x", [(b"\xff", b"")])
    whole, tombstone, empty, unreadable = take(batches, 4)
    batches.close()
    assert whole == Record(site.raw, b"v", b"k", [("a", b"1"), ("a", None)], 0, 0, 5)
    assert (tombstone.value, empty.value, unreadable.headers_unreadable) == (None, b"", True)


def test_what_leaves_a_lent_batch_outlives_the_loan(site, kafka, batches):
    sent = [b"%d" % number * 1000 for number in range(4)]
    kafka.send(site.raw, *sent, key=b"k", headers=[("h", b"v")])
    batch = eventually(lambda: batches.consume(0.5, lend=True))
    records = batch.split_off().records() + batch.records()
    kafka.send(site.raw, *[b"x" * 1000] * 4)
    eventually(lambda: batches.consume(0.5, lend=True))
    batches.close()
    assert sorted((each.value, each.key, each.headers) for each in records) == [
        (value, b"k", [("h", b"v")]) for value in sent
    ]


def test_the_end_of_a_partition_is_an_event(site, kafka, batches):
    kafka.send(site.raw, 1, 2)
    eventually(
        lambda: any(
            (each.error().code(), each.offset()) == (KafkaError._PARTITION_EOF, 2)
            for each in batches.consume(0.05).events
        )
    )


def test_batches_are_bounded_by_their_headers_too(site, kafka, batches):
    kafka.send(site.raw, *[b""] * 300, headers=[("h", b"x" * 100_000)])
    sizes = []
    eventually(lambda: sizes.append(batches.consume(0.2).size) or sum(sizes) == 300 * 100_001)
    assert max(sizes) <= 2 * 2**20


def test_a_stopped_fetch_loses_the_forwarding_and_diverting_again_loses_no_record(site, kafka, consumer, batches):
    kafka.send(site.raw, 0)
    take(batches, 1)
    consumer.unassign()
    consumer.assign([TopicPartition(site.raw, 0, 1)])
    kafka.send(site.raw, 1, 2)
    assert [len(batches.consume(0.5)) for _ in range(3)] == [0, 0, 0]
    batches.divert(site.raw, 0)
    assert [record.value for record in take(batches, 2)] == [b"1", b"2"]


def test_deleting_the_topic_does_not_abort_the_process(site, kafka):
    settings = {
        "group.id": site.group,
        "topic.metadata.refresh.interval.ms": 100,
        "topic.metadata.propagation.max.ms": 0,
    }
    kafka.send(kafka.create(site.raw), 1)
    with Consumer(kafka.config | settings) as consumer:
        batches = BatchConsumer(consumer)
        batches.divert(site.raw, 0)
        consumer.assign([TopicPartition(site.raw, 0, 0)])
        take(batches, 1)
        kafka.delete(site.raw)
        assert [len(batches.consume(0.5)) for _ in range(4)] == [0] * 4
        batches.close()


def test_a_closed_client_or_another_object_is_an_error_and_no_crash(site, kafka):
    consumer = Consumer(kafka.config | {"group.id": site.group})
    batches = BatchConsumer(consumer)
    with pytest.raises(RuntimeError, match="expected a Producer"):
        BatchProducer.of(consumer)
    batches.close()
    consumer.close()
    with pytest.raises(RuntimeError, match="closed"):
        batches.consume(0)
    with pytest.raises(RuntimeError, match="closed"):
        BatchConsumer(consumer)


def test_the_producer_keeps_every_part_and_waits_for_room(site, kafka, plans):
    producer, evaluator = kafka.producer({"queue.buffering.max.messages": 5}), BatchEvaluator(0)
    producer.list_topics(kafka.create(site.clean, 2), timeout=20)
    records = [Record(site.raw, b'{"s":"a"}', b"%d" % n, [("h", None)], 1, n, 1000 + n) for n in range(100)]
    evaluator.submit(Batch.of(records), plans)
    evaluator.deliver(BatchProducer.of(producer), lambda: producer.poll(0.01), 0)
    assert producer.flush(30) == 0
    written = [
        (each.partition(), each.key(), each.value(), each.headers(), each.timestamp()[1])
        for each in kafka.read(site.clean)
    ]
    assert written == [(1, b"%d" % n, b'{"s":"****"}', [("h", None)], 1000 + n) for n in range(100)]


def test_a_record_that_the_client_refuses_raises(site, kafka, plans):
    producer, evaluator = kafka.producer({"message.max.bytes": 1000}), BatchEvaluator(0)
    evaluator.submit(Batch.of([Record(site.raw, orjson.dumps({"t": "x" * 2000}))]), plans)
    with pytest.raises(KafkaException, match="MSG_SIZE_TOO_LARGE"):
        evaluator.deliver(BatchProducer.of(producer), lambda: None, 0)


def test_a_batch_that_runs_out_of_time_is_cut_short_and_no_later_one_passes_it(site, plans):
    evaluator, sent = BatchEvaluator(0, 0), []
    for partition, first in [(0, 10), (1, 20), (0, 13)]:
        evaluator.submit(Batch.of([Record(site.raw, b"{}", None, None, partition, first + n) for n in range(3)]), plans)
    evaluator.deliver(lambda *arguments: sent.append(arguments), lambda: None, 0)
    assert (len(sent), evaluator.unfinished) == (1, {(site.raw, 0): 11, (site.raw, 1): 20})
    assert [count["records"] for count in orjson.loads(evaluator.drain())[0]] == [1]
    assert evaluator.unfinished == {}


def test_an_untested_confluent_kafka_takes_the_python_path_with_one_warning(site, kafka, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("from confluent_kafka import cimpl\ncimpl.version = lambda: '2.99.0'\n")
    site.configure(route("r", site.raw, site.clean), masking("m", site.raw, mask("s", "redact")))
    kafka.send(kafka.create(site.raw), *({"n": n, "s": "a"} for n in range(3000)))
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    worker = site.start("--until-end", env=os.environ | {"PYTHONPATH": path})
    assert (worker.exit_code(), worker.log.count("confluent-kafka 2.99.0 is untested")) == (0, 1)
    assert values(kafka.wait_for(site.clean, 3000)) == [{"n": n, "s": "****"} for n in range(3000)]


def test_full_buffers_are_sent_and_freed_within_the_transaction(site, kafka, plans, monkeypatch):
    monkeypatch.setattr("tidegate.kafka.writer._MAX_LENT_BYTES", 50_000)
    kafka.create(site.clean)
    evaluator, held = BatchEvaluator(0), []
    lingering = {"linger.ms": 20_000}
    with Writer(cluster_of(kafka).settings, site.clean, site.group, fixed=lingering, for_route=True) as writer:
        for number in range(12):
            value = orjson.dumps({"s": "secret", "n": number, "pad": "x" * 10_000})
            evaluator.submit(Batch.of([Record(site.raw, value)]), plans)
            writer.deliver(evaluator, 0, most_unsent=1000, reported=False)
            held.append(writer._native.lent_bytes)
        writer.commit()
    assert 40_000 < max(held) <= 50_000
    assert [(each["n"], each["s"]) for each in values(kafka.read(site.clean))] == [(n, "****") for n in range(12)]
