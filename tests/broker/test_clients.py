"""tidegate.Producer and tidegate.Consumer."""

import itertools

import confluent_kafka
import orjson
import pytest

import tidegate
from tests.conftest import MARKS, hashed
from tests.support.kafka import values
from tests.support.resources import cel, mask, masking, policy


@pytest.fixture
def edge(site, kafka, enforcer):
    kafka.create(site.raw)
    return enforcer(
        cel("positive", "value.n > 0"),
        cel("small", "value.n < 100"),
        policy("must", ["positive"], site.raw, "block"),
        policy("should", ["small"], site.raw, "mark"),
        masking("pii", site.raw, mask("email", "redact"), mask("$", "hash", "key")),
    )


def test_the_producer_sends_only_what_is_forwarded(site, kafka, edge):
    delivered = []
    with tidegate.Producer(confluent_kafka.Producer(kafka.config), edge) as producer:
        producer.produce(site.raw, '{"n":100,"email":"a@b.c"}', key="ada", headers={"via": "web"}, timestamp=5000)
        with pytest.raises(tidegate.RecordBlocked, match='rule "positive"') as blocked:
            producer.produce(site.raw, b'{"n":-1,"email":"a@b.c"}')
        producer.produce(site.raw, None, key=b"ada", on_delivery=lambda error, _: delivered.append(error))
        with pytest.raises(NotImplementedError):
            producer.produce_batch(site.raw, [{"value": b'{"n":-1}'}])
    assert (blocked.value.violations, delivered) == ({"must": ["positive"]}, [None])
    assert "a@b.c" not in str(blocked.value)
    marked, tombstone = kafka.wait_for(site.raw, 2)
    assert (marked.value(), marked.timestamp()[1]) == (b'{"n":100,"email":"****"}', 5000)
    assert marked.headers() == [("via", b"web"), (MARKS, b'{"should":["small"]}')]
    assert (tombstone.value(), tombstone.key()) == (None, hashed("ada").encode())


def test_the_producer_joins_its_wrapped_producers_transactions(site, kafka, edge):
    producer = tidegate.Producer(kafka.config | {"transactional.id": site.group}, edge)
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(site.raw, b'{"n":1}')
    producer.commit_transaction(30)
    assert values(kafka.wait_for(site.raw, 1)) == [{"n": 1}]


@pytest.mark.parametrize(
    "take",
    [
        lambda consumer: [consumer.poll(30), consumer.poll(30)],
        lambda consumer: list(itertools.islice(consumer, 2)),
        lambda consumer: consumer.consume(5, 30),
    ],
    ids=["poll", "iterate", "consume"],
)
def test_the_consumer_returns_only_what_is_forwarded(site, kafka, edge, take):
    kafka.send_raw(site.raw, b'{"n":1}', headers=[(b"\xff", b"")])
    kafka.send(site.raw, {"n": -1, "email": "a@b.c"}, {"n": 1, "email": "a@b.c"}, b"not json", {"n": 100}, key=b"ada")
    blocked = []
    config = kafka.config | {"group.id": site.group, "auto.offset.reset": "earliest"}
    with tidegate.Consumer(
        confluent_kafka.Consumer(config), edge, on_blocked=lambda message, _: blocked.append(message.value())
    ) as consumer:
        consumer.subscribe([site.raw])
        plain, marked = take(consumer)
        assert consumer.poll(0.2) is None
    assert (orjson.loads(plain.value()), plain.offset(), plain.headers()) == ({"n": 1, "email": "****"}, 2, None)
    assert (marked.key(), marked.headers()) == (hashed("ada").encode(), [(MARKS, b'{"should":["small"]}')])
    assert blocked == [b'{"n":1}', b'{"n":-1,"email":"****"}', None]


def failing_once(error):
    errors = [error]

    def on_blocked(*_):
        if errors:
            raise errors.pop()

    return on_blocked


def reader(site, kafka, edge, made, on_blocked=None, settings=None):
    config = kafka.config | {"group.id": site.group, "auto.offset.reset": "earliest"} | (settings or {})
    consumer = tidegate.Consumer(made(config), edge, on_blocked=on_blocked)
    consumer.subscribe([site.raw])
    return consumer


def committed(site, kafka):
    with confluent_kafka.Consumer(kafka.config | {"group.id": site.group}) as consumer:
        return consumer.committed([confluent_kafka.TopicPartition(site.raw, 0)], 30)[0].offset


both_ways = pytest.mark.parametrize("made", [dict, confluent_kafka.Consumer], ids=["settings", "object"])


@both_ways
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_batch_is_read_again_after_on_blocked_raises(site, kafka, edge, made, error):
    kafka.grow(site.raw, 2)
    kafka.send(site.raw, {"n": 1}, {"n": -1}, {"n": 2}, ({"n": 3}, {"partition": 1}))
    with reader(site, kafka, edge, made, failing_once(error)) as consumer:
        with pytest.raises(error):
            consumer.consume(4, 30)
        assert sorted(each["n"] for each in values(consumer.consume(4, 30))) == [1, 2, 3]
    assert committed(site, kafka) == 3


@pytest.mark.parametrize(
    ("made", "settings", "offset"),
    [
        (dict, {}, 1),
        (confluent_kafka.Consumer, {}, 1),
        (confluent_kafka.Consumer, {"partition.assignment.strategy": "cooperative-sticky"}, 1),
        (confluent_kafka.Consumer, {"group.protocol": "consumer"}, 1),
        (confluent_kafka.Consumer, {"enable.auto.commit": False}, confluent_kafka.OFFSET_INVALID),
        (confluent_kafka.Consumer, {"enable.auto.offset.store": False}, confluent_kafka.OFFSET_INVALID),
    ],
    ids=["settings", "object", "cooperative", "new-protocol", "manual-commit", "manual-store"],
)
def test_closing_after_an_exception_does_not_commit_past_the_batch(site, kafka, edge, made, settings, offset):
    kafka.send(site.raw, {"n": 1}, {"n": 2}, {"n": -1}, {"n": 3})
    with reader(site, kafka, edge, made, failing_once(KeyError), settings) as consumer:
        assert consumer.poll(30).offset() == 0
        with pytest.raises(KeyError):
            consumer.consume(3, 30)
    assert committed(site, kafka) == offset
