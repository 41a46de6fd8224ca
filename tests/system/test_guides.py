"""The guides' commands run on real Kafka, and print what the guides show. tests/support/guides.py has the notation."""

from functools import partial

import pytest
from confluent_kafka import TopicPartition, admin

from tests.support.broker import Broker
from tests.support.debezium import change
from tests.support.guides import GUIDES, follow
from tests.support.kafka import Kafka, eventually, values

DAY_MS = 24 * 60 * 60 * 1000


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    """A broker of their own, which compacts without Kafka's usual pause of 15 seconds."""
    with Broker(tmp_path_factory.mktemp("kafka"), overrides={"log.cleaner.backoff.ms": 100}) as broker:
        yield Kafka(broker)


@pytest.fixture
def guide(kafka, tmp_path):
    """Follows a guide on a cluster that holds only what the test put there, and returns the guide's folder."""
    with kafka.emptied():
        yield lambda name, **events: follow(GUIDES / name, tmp_path, kafka.broker.address, **events)


def test_debezium(guide, kafka):
    source = kafka.create("shop.public.customers", config={"cleanup.policy": "compact"})

    def insert(number, **more):
        row = {"id": 1000 + number, "plan": "pro", "country": "DE", "email": f"customer{number}@example.org"}
        row |= {"born": 5317, "note": "Ring +44 7700 900123", "prefs": '{"theme":"dark"}', "tax_id": "536-22-1234"}
        return change(None, row | more), {"key": f'{{"id":{row["id"]}}}'}

    kafka.send(source, *map(insert, range(50)))
    guide("debezium.md", column_is_added=lambda: kafka.send(source, insert(50, loyalty_tier="gold")))

    copy = kafka.wait_for("analytics.customers", 51)
    rows = [event["after"] for event in values(copy)]
    assert [each.key() for each in copy] == [b'{"id":%d}' % row["id"] for row in rows]
    assert len({row["id"] for row in rows}) == 51
    assert {(row["plan"], row["note"], row["tax_id"]) for row in rows} == {("pro", "Ring [phone]", "****")}
    assert rows[-1]["loyalty_tier"] == "****"


def test_switching_on_block(guide, kafka):
    def orders(ids, totals, francs=()):
        currencies = dict.fromkeys(francs, "CHF")
        each = ({"id": n, "total": totals.get(n, 12.5), "currency": currencies.get(n, "EUR")} for n in ids)
        kafka.send("raw.orders", *each)

    kafka.create("raw.orders")
    orders(range(200), dict.fromkeys(range(5, 200, 10), 0) | {42: -3, 171: -20})
    guide("switching-on-block.md", more_orders=lambda: orders(range(200, 210), {201: -8}, francs=(204, 207)))

    copied = [order["id"] for order in values(kafka.wait_for("orders", 209))]
    assert copied == [*range(200), 200, 202, 203, 205, 206, 208, 209, 204, 207]


def test_purging_a_leak(guide, kafka):
    def tickets(ids):
        notes = {number: {"note": f"Call me on +44 7700 900{number:03}"} for number in ids if number >= 70}
        each = ({"id": n, "status": "open", "email": f"user{n}@example.org", **notes.get(n, {})} for n in ids)
        kafka.send("raw.tickets", *each)

    kafka.create("raw.tickets")
    tickets(range(100))
    guide("purging-a-leak.md", more_tickets=lambda: tickets(range(100, 120)))

    notes = [ticket.get("note") for ticket in values(kafka.wait_for("tickets", 120))]
    assert notes == [None] * 70 + ["Call me on [phone]"] * 50
    assert not any(b"7700" in each.value() for each in kafka.read("tickets", "read_uncommitted"))


def test_gdpr_request(guide, kafka):
    def customer(number, name):
        return {"id": number, "name": name, "email": f"{name.lower()}@example.org", "plan": "pro"}, {"key": str(number)}

    compacted = ["customers", "analytics.customers"]
    kafka.create("customers", config={"cleanup.policy": "compact", "max.compaction.lag.ms": 7 * DAY_MS})
    kafka.create("orders", config={"retention.ms": 14 * DAY_MS})
    kafka.send("customers", customer(1042, "Ada"), customer(1043, "Ben"))
    kafka.send("orders", {"order": 1, "buyer": 1042, "address": "12 Mill Lane"})
    kafka.send("orders", {"order": 2, "buyer": 1043, "address": "3 High Street"})

    def kafka_cleans_up():
        """Weeks pass. The compaction is real, and only its delays are cut short."""
        [expiry] = kafka.admin.delete_records([TopicPartition("orders", 0, 1)]).values()
        expiry.result()
        quick = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "100"}
        setting = admin.AlterConfigOpType.SET
        entries = [admin.ConfigEntry(name, value, incremental_operation=setting) for name, value in quick.items()]
        topics = [admin.ConfigResource("topic", name, incremental_configs=entries) for name in compacted]
        for future in kafka.admin.incremental_alter_configs(topics).values():
            future.result()

        def only_ben_is_left(topic):
            """Kafka compacts only the segments that later records have closed."""
            held = kafka.read(topic)
            ben = next(each for each in held if each.offset() > 0 and each.value())
            kafka.send(topic, (ben.value(), {"key": ben.key()}))
            return {each.key() for each in held} == {ben.key()}

        for topic in compacted:
            eventually(partial(only_ben_is_left, topic))

    guide("gdpr-request.md", kafka_cleans_up=kafka_cleans_up)

    assert {each["name"] for each in values(kafka.read("customers", "read_uncommitted"))} == {"Ben"}
