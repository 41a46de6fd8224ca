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
