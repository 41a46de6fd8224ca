"""What reaches the destination, the quarantine and the internal topics."""

import time

import orjson
import pytest

from tests.conftest import MARKS, hashed
from tests.support.kafka import eventually, reasons, values
from tests.support.resources import cel, mask, masking, policy, route

SECRET = "ada@example.org"


def standard(site, **route_options):
    site.configure(
        route("orders", site.raw, site.clean, **route_options),
        cel("positive", "value.n > 0"),
        cel("small", "value.n < 100"),
        policy("must", ["positive"], site.raw, "block", "report"),
        policy("should", ["small"], site.clean, "mark", "report"),
        masking("pii", site.clean, mask("email", "hash"), mask("token", "redact", "headers")),
    )


@pytest.mark.parametrize(
    "options", [[], ["--guarantee", "at-least-once"], ["-X", "consumer.group.protocol=consumer"]], ids=str
)
def test_records_are_forwarded_marked_masked_or_quarantined(site, kafka, options):
    standard(site)
    kafka.create(site.raw, 2)
    headers = [("a", b"1"), ("null", None), ("token", b"t"), ("a", b"\xff"), (MARKS, b'{"forged":["x"]}')]
    kafka.send(
        site.raw,
        (b'{ "n": 1.10, "email": "%s", "id": 9007199254740993 }' % SECRET.encode(), {"headers": headers}),
        {"n": 100},
        ({"n": -1, "email": SECRET}, {"headers": [("token", b"t"), ("tidegate.route", b"forged")]}),
        None,
        key=b"k",
        partition=1,
        timestamp=1_800_000,
    )
    started = time.time() * 1000
    worker = site.run(*options)

    first, marked, tombstone = kafka.wait_for(site.clean, 3)
    assert first.value() == b'{ "n": 1.10, "email": "%s", "id": 9007199254740993 }' % hashed(SECRET).encode()
    assert first.headers() == [("a", b"1"), ("null", None), ("token", b"****"), ("a", b"\xff")]
    assert (first.key(), first.partition(), first.timestamp()[1]) == (b"k", 1, 1_800_000)
    assert marked.headers() == [(MARKS, b'{"should":["small"]}')]
    assert (tombstone.key(), tombstone.value()) == (b"k", None)

    [blocked] = kafka.wait_for(site.quarantine, 1)
    assert values([blocked]) == [{"n": -1, "email": hashed(SECRET)}]
    assert blocked.headers() == [
        ("token", b"****"),
        ("tidegate.route", b"orders"),
        ("tidegate.source.topic", site.raw.encode()),
        ("tidegate.source.partition", b"1"),
        ("tidegate.source.offset", b"2"),
        ("tidegate.reasons", orjson.dumps(['policy "must", rule "positive": the expression is false'])),
    ]
    assert blocked.timestamp()[1] >= started
    assert {"cleanup.policy": "delete", "retention.ms": "2592000000"}.items() <= kafka.settings(site.quarantine).items()
    assert "orders: forward 3\n" in worker.log


def test_counts_and_events_name_their_records_and_hold_no_contents(site, kafka):
    standard(site)
    kafka.create(site.raw)
    kafka.send(site.raw, {"n": 1, "email": SECRET}, {"n": 100}, {"n": SECRET}, None, {"n": 2})
    started = time.time() * 1000
    worker = site.run("--commit-interval", "1s")

    [count] = eventually(site.counts)
    assert count.pop("time") >= started
    unused = {"eventsOmitted": 0, "violations": 1}
    assert count == {
        "version": 1,
        "group": site.group,
        "route": "orders",
        "watchOnly": False,
        "topic": site.raw,
        "partition": 0,
        "firstOffset": 0,
        "lastOffset": 4,
        "records": 5,
        "forwarded": 4,
        "blocked": 1,
        "dropped": 0,
        "tombstones": 1,
        "policies": {
            "must": {
                "evaluated": 4,
                "rules": {"positive": 1},
                "evaluatedOffsets": [[0, 3], [4, 1]],
                "violatedOffsets": [[2, 1]],
                "ruleOffsets": {"positive": [[2, 1]]},
                **unused,
            },
            "should": {
                "evaluated": 3,
                "rules": {"small": 1},
                "evaluatedOffsets": [[0, 2], [4, 1]],
                "violatedOffsets": [[1, 1]],
                "ruleOffsets": {"small": [[1, 1]]},
                **unused,
            },
        },
        "masks": [
            {"policy": "pii", "path": "email", "in": "value", "with": "hash", "masked": 1, "unmatched": 3, "failed": 0},
            {
                "policy": "pii",
                "path": "token",
                "in": "headers",
                "with": "redact",
                "masked": 0,
                "unmatched": 5,
                "failed": 0,
            },
        ],
    }
    marked, blocked = eventually(site.events)
    assert (marked["policy"], marked["rules"], marked["offset"], marked["blocked"]) == ("should", ["small"], 1, False)
    assert blocked.pop("time") >= started
    assert blocked == {
        "version": 1,
        "group": site.group,
        "route": "orders",
        "watchOnly": False,
        "topic": site.raw,
        "partition": 0,
        "offset": 2,
        "policy": "must",
        "rules": ["positive"],
        "message": 'policy "must", rule "positive": value.n > 0 does not apply to string and int',
        "blocked": True,
    }
    assert SECRET not in worker.log


def test_events_are_limited_and_counts_are_not(site, kafka):
    standard(site)
    kafka.create(site.raw)
    kafka.send(site.raw, *[{"n": 100}] * 3000)
    site.run("--event-rate", 5)
    eventually(lambda: site.total("records") == 3000)
    totals = [count["policies"]["should"] for count in site.counts()]
    assert sum(total["violations"] for total in totals) == 3000
    assert 5 <= len(site.events()) < 1000
    assert len(site.events()) + sum(total["eventsOmitted"] for total in totals) == 3000


def test_a_long_transaction_splits_its_counts_below_the_size_limit(site, kafka):
    standard(site)
    kafka.create(site.raw)
    kafka.send(site.raw, *[{"n": 100}, {"n": 1}] * 30_000)
    site.run("--commit-interval", "3s")
    eventually(lambda: site.total("records") == 60_000)
    runs = [(count["firstOffset"], count["policies"]["should"]["violatedOffsets"]) for count in site.counts()]
    assert max(len(each) for _, each in runs) <= 10_000
    assert [first + distance for first, each in runs for distance, _ in each] == list(range(0, 60_000, 2))


def test_the_epoch_does_not_become_today(site, kafka):
    standard(site)
    kafka.create(site.raw)
    kafka.send_raw(site.raw, b'{"n":1}', timestamp=0)
    site.run()
    assert kafka.wait_for(site.clean, 1)[0].timestamp()[1] == 1


def test_a_header_name_that_is_not_utf8_does_not_stop_the_partition(site, kafka):
    standard(site)
    kafka.create(site.raw)
    kafka.send_raw(site.raw, orjson.dumps({"n": 1, "email": SECRET}), headers=[(b"ok", b"1"), (b"\xff\xfe", b"2")])
    kafka.send(site.raw, {"n": 2})
    site.run()
    assert values(kafka.wait_for(site.clean, 1)) == [{"n": 2}]
    [blocked] = kafka.wait_for(site.quarantine, 1)
    assert values([blocked]) == [{"n": 1, "email": hashed(SECRET)}]
    assert all(name.startswith("tidegate.") for name, _ in blocked.headers())
    assert "the headers cannot be read: a name is not UTF-8" in reasons(blocked)


def test_a_record_that_a_mask_cannot_read_leaves_its_value_out_of_the_quarantine(site, kafka):
    site.configure(route("r", site.raw, site.clean), masking("pii", site.raw, mask("email", "redact")))
    kafka.create(site.raw)
    kafka.send(site.raw, b'{"email": "%s"' % SECRET.encode(), b"", key=b"k")
    worker = site.run()
    cut_short, empty = kafka.wait_for(site.quarantine, 2)
    assert [(each.key(), each.value()) for each in (cut_short, empty)] == [(b"k", None)] * 2
    assert "it ends early" in reasons(cut_short)[0]
    assert "it is empty" in reasons(empty)[0]
    assert SECRET not in worker.log + str(cut_short.headers())
    assert kafka.read(site.clean) == []


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ([], "is too large for"),
        (["-X", "compression.type=none"], "is too large for"),
        (["-X", "compression.codec=zstd"], "refused the record: MSG_SIZE_TOO_LARGE"),
        (["-X", "producer.message.max.bytes=3000"], "which takes 3000 bytes"),
    ],
    ids=["foreseen", "uncompressed", "by the broker", "by the client"],
)
def test_an_oversize_record_is_quarantined_without_its_value(site, kafka, options, reason):
    standard(site)
    kafka.create(site.raw)
    kafka.create(site.clean, config={"max.message.bytes": "4000"})
    noise = "".join(hashed(str(number)) for number in range(300))
    small = [{"n": 1, "i": number} for number in range(600)]
    kafka.send(site.raw, *small[:333], ({"n": 1, "noise": noise}, {"key": b"big"}), *small[333:])
    site.run(*options)
    assert values(kafka.wait_for(site.clean, 600)) == small
    [blocked] = kafka.wait_for(site.quarantine, 1)
    assert (blocked.key(), blocked.value(), dict(blocked.headers())["tidegate.source.offset"]) == (b"big", None, b"333")
    assert reason in reasons(blocked)[0]
    eventually(lambda: (site.total("forwarded"), site.total("blocked")) == (600, 1))


def test_a_timestamp_that_the_broker_refuses_is_quarantined(site, kafka):
    standard(site)
    kafka.create(site.raw)
    kafka.create(site.clean, config={"message.timestamp.before.max.ms": "3600000"})
    kafka.send(site.raw, {"n": 1}, ({"n": 2}, {"timestamp": 5000}), {"n": 3})
    site.run()
    assert values(kafka.wait_for(site.clean, 2)) == [{"n": 1}, {"n": 3}]
    [blocked] = kafka.wait_for(site.quarantine, 1)
    assert (values([blocked]), reasons(blocked)) == (
        [{"n": 2}],
        [f'"{site.clean}" refused the record: INVALID_TIMESTAMP'],
    )


@pytest.mark.parametrize("options", [[], ["-X", "compression.type=zstd"]], ids=["foreseen", "by the broker"])
def test_a_blocked_record_too_large_for_the_quarantine_still_leaves_a_trace(site, kafka, options):
    standard(site)
    kafka.create(site.raw)
    kafka.create(site.quarantine, config={"max.message.bytes": "2000"})
    kafka.send(site.raw, {"n": -1, "noise": "".join(hashed(str(number)) for number in range(300))}, {"n": 1})
    site.run(*options)
    [blocked] = kafka.wait_for(site.quarantine, 1)
    assert blocked.value() is None
    assert 'rule "positive"' in reasons(blocked)[0]
    assert values(kafka.wait_for(site.clean, 1)) == [{"n": 1}]


def test_a_full_producer_queue_means_wait(site, kafka):
    standard(site)
    kafka.create(site.raw)
    records = [{"n": 100, "i": number} for number in range(500)]
    kafka.send(site.raw, *records)
    site.run("-X", "producer.queue.buffering.max.messages=20")
    assert values(kafka.wait_for(site.clean, 500)) == records


def test_memory_does_not_grow_with_a_backlog_of_large_records(site, kafka):
    standard(site)
    kafka.create(site.raw)
    large = orjson.dumps({"n": 1, "email": SECRET, "text": "x" * 900_000})
    kafka.send(site.raw, *[{"n": 1}] * 5000, *[large] * 600)
    worker = site.start()
    sizes = []
    eventually(lambda: sizes.append(worker.megabytes()) or worker.metric("records_total") == 5600, 120)
    assert max(sizes) < 400


def test_only_committed_records_are_read_and_markers_do_not_hold_up_the_end(site, kafka):
    standard(site)
    kafka.create(site.raw)
    producer = kafka.producer({"transactional.id": site.topic("upstream")})
    producer.init_transactions(30)
    for number, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2, 1):
        producer.begin_transaction()
        producer.produce(site.raw, orjson.dumps({"n": number}))
        producer.flush()
        end(30)
    kafka.wait_for(site.raw, 2)
    site.run()
    assert values(kafka.wait_for(site.clean, 2)) == [{"n": 1}, {"n": 3}]
