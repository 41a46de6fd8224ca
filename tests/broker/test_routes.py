"""Routes against real topics."""

from datetime import UTC, datetime

from confluent_kafka import TopicPartition

from tests.conftest import MARKS, hashed
from tests.support.kafka import eventually, reasons, values
from tests.support.resources import cel, mask, masking, policy, route

# From Kafka's own UtilsTest.testMurmur2.
JAVA_MURMUR2 = {b"21": -973932308, b"foobar": -790332482, b"a-little-bit-long-string": -985981536, b"abc": 479470107}


def copying(site, **options):
    return route("copy", site.raw, site.clean, passthrough=True, **options)


def test_a_prefix_picks_up_new_topics_and_pauses_one_that_meets_no_policy(site, kafka):
    base = [
        route("all", site.topic("raw.*"), site.topic("clean.*")),
        masking("pii", site.topic("clean.a*"), mask("s", "redact")),
    ]
    site.configure(*base)
    kafka.send(kafka.create(site.topic("raw.a1")), {"s": "one"})
    worker = site.start().ready()
    kafka.send(kafka.create(site.topic("raw.a2")), {"s": "two"})
    kafka.send(kafka.create(site.topic("raw.b")), {"s": "three"})
    for name in ("clean.a1", "clean.a2"):
        assert values(kafka.wait_for(site.topic(name), 1)) == [{"s": "****"}]
    worker.logs("is paused: it meets no policy")
    eventually(lambda: worker.get("/readyz")[0] == 503)
    assert kafka.partitions(site.topic("clean.b")) == 0

    site.configure(*base, masking("more", site.topic("raw.b"), mask("s", "partial", keepLast=1)))
    assert values(kafka.wait_for(site.topic("clean.b"), 1)) == [{"s": "****e"}]
    worker.ready().stop()


def test_each_audience_gets_its_own_copy_and_a_later_route_gets_the_whole_history(site, kafka):
    first = [route("sales", site.raw, site.topic("sales")), masking("a", site.topic("sales"), mask("a", "redact"))]
    site.configure(*first)
    kafka.send(kafka.create(site.raw), {"a": "1", "b": "2"})
    site.run()
    site.configure(
        *first, route("audit", site.raw, site.topic("audit")), masking("b", site.topic("audit"), mask("b", "remove"))
    )
    site.run()
    assert values(kafka.wait_for(site.topic("sales"), 1)) == [{"a": "****", "b": "2"}]
    assert values(kafka.wait_for(site.topic("audit"), 1)) == [{"a": "1"}]
    groups = {group.group_id for group in kafka.admin.list_consumer_groups().result().valid}
    assert {f"{site.group}.sales", f"{site.group}.audit"} <= groups


def test_a_chain_applies_a_policy_once_and_keeps_the_first_marks(site, kafka):
    middle = site.topic("middle")
    site.configure(
        route("second", middle, site.clean),
        route("first", site.raw, middle),
        cel("never", "false"),
        policy("early", ["never"], middle, "mark"),
        policy("late", ["never"], site.clean, "mark"),
        masking("pii", middle, mask("id", "hash")),
    )
    kafka.send(kafka.create(site.raw), {"id": 7}, headers=[(MARKS, b'{"forged":["x"]}')])
    site.run()
    [record] = kafka.wait_for(site.clean, 1)
    assert values([record]) == [{"id": hashed("7")}]
    assert record.headers() == [(MARKS, b'{"early":["never"],"late":["never"]}')]
    assert [list(count["policies"]) for count in eventually(lambda: site.counts("second"))] == [["late"]]


def test_a_loop_is_skipped_and_reported(site, kafka):
    site.configure(copying(site), route("back", site.clean, site.raw, passthrough=True))
    kafka.send(kafka.create(site.raw), 1)
    assert "is skipped: the destination closes a cycle" in site.run().log
    assert values(kafka.wait_for(site.clean, 1) + kafka.read(site.raw)) == [1, 1]


def test_a_missing_destination_is_created_like_its_source(site, kafka):
    config = {
        "cleanup.policy": "compact,delete",
        "retention.ms": "86400000",
        "retention.bytes": "1000000000",
        "max.message.bytes": "5000000",
        "min.compaction.lag.ms": "1000",
        "max.compaction.lag.ms": "60000",
        "delete.retention.ms": "5000",
        "min.cleanable.dirty.ratio": "0.1",
        "segment.ms": "70000",
    }
    kafka.create(site.raw, 5, config | {"message.timestamp.type": "LogAppendTime"})
    kafka.send(site.raw, "x" * 3_000_000, key=b"k")
    site.configure(copying(site))
    site.run()
    assert kafka.partitions(site.clean) == 5
    assert (config | {"message.timestamp.type": "CreateTime"}).items() <= kafka.settings(site.clean).items()
    assert len(kafka.wait_for(site.clean, 1)[0].value()) == 3_000_002


def test_the_destination_grows_with_its_source(site, kafka):
    site.configure(copying(site))
    kafka.create(site.raw, 2)
    kafka.create(site.clean, 1)
    kafka.send(site.raw, 1, partition=1)
    site.start().ready()
    kafka.grow(site.raw, 4)
    kafka.send(site.raw, 3, partition=3)
    assert [(each.partition(), each.value()) for each in kafka.wait_for(site.clean, 2)] == [(1, b"1"), (3, b"3")]


def test_partitioning_by_key_is_javas_on_the_outgoing_key_and_keeps_order(site, kafka):
    kafka.create(site.raw)
    kafka.create(site.clean, 7)
    kafka.create(site.topic("masked"), 7)
    site.configure(
        copying(site, partitioning="key"),
        route("masked", site.raw, site.topic("masked"), partitioning="key"),
        masking("keys", site.topic("masked"), mask("$", "constant", "key", value="foobar")),
    )
    kafka.send(site.raw, *[(number, {"key": key}) for number in range(50) for key in JAVA_MURMUR2])
    site.run()
    records = kafka.wait_for(site.clean, 200)
    for key, murmur2 in JAVA_MURMUR2.items():
        of_key = [(each.partition(), int(each.value())) for each in records if each.key() == key]
        assert of_key == [((murmur2 & 0x7FFFFFFF) % 7, number) for number in range(50)]
    partitions = {each.partition() for each in kafka.wait_for(site.topic("masked"), 200)}
    assert partitions == {(JAVA_MURMUR2[b"foobar"] & 0x7FFFFFFF) % 7}


def test_a_compacted_destination_takes_hashed_keys_and_keeps_its_value_past_a_blocked_update(site, kafka):
    kafka.create(site.raw)
    kafka.create(site.clean, config={"cleanup.policy": "compact"})
    rules = [
        route("r", site.raw, site.clean),
        cel("positive", "value > 0"),
        policy("p", ["positive"], site.raw, "block"),
    ]
    kafka.send(site.raw, 1, -1, (None, {"key": b"gone"}), (2, {"key": None}), key=b"ada")

    site.configure(*rules, masking("keys", site.raw, mask("$", "redact", "key")))
    assert "only hash and token may mask them" in site.run(exit_code=1).log
    assert kafka.read(site.clean) == []

    site.configure(*rules, masking("keys", site.raw, mask("$", "hash", "key")))
    site.run()
    written = [(each.key().decode(), each.value()) for each in kafka.wait_for(site.clean, 2)]
    assert written == [(hashed("ada"), b"1"), (hashed("gone"), None)]
    assert reasons(kafka.wait_for(site.quarantine, 2)[1]) == [f"the record has no key, and {site.clean} is compacted"]


def test_another_hash_key_needs_rekey(site, kafka, monkeypatch):
    site.configure(route("r", site.raw, site.clean), masking("pii", site.raw, mask("$", "hash")))
    kafka.send(kafka.create(site.raw), "a")
    site.run()
    kafka.send(site.raw, "a")
    monkeypatch.setenv("TIDEGATE_HASH_KEY", "another")
    assert "pass --rekey" in site.run(exit_code=2).log
    kafka.wait_for(site.clean, 1)
    site.run("--rekey")
    site.run()
    assert values(kafka.wait_for(site.clean, 2)) == [hashed("a"), hashed("a", "another")]


def test_a_compacted_quarantine_is_refused(site, kafka):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw), 1)
    kafka.create(site.quarantine, config={"cleanup.policy": "compact"})
    assert "is compacted, and would lose records" in site.run(exit_code=1).log


def test_a_watch_only_route_counts_what_it_would_have_done(site, kafka):
    site.configure(
        route("watch", site.raw),
        cel("positive", "value.n > 0"),
        policy("p", ["positive"], site.raw, "block", "report"),
        masking("pii", site.raw, mask("n", "redact")),
    )
    kafka.send(kafka.create(site.raw), {"n": 1}, {"n": -1}, {"n": 2})
    worker = site.start()
    eventually(lambda: site.total("records") == 3)
    assert [
        worker.metric("records_total", outcome=outcome) for outcome in ("would_forward", "would_block", "block")
    ] == [2, 1, 0]
    assert all(count["watchOnly"] for count in site.counts())
    assert sum(count["masks"][0]["masked"] for count in site.counts()) == 3
    assert [event["offset"] for event in eventually(site.events)] == [1]
    assert kafka.partitions(site.quarantine) == 0


def test_start_holds_for_a_new_route_only(site, kafka):
    noon = datetime.now(UTC).replace(microsecond=0).timestamp() - 600
    site.configure(
        route("latest", site.topic("raw*"), site.topic("latest*"), passthrough=True, start="latest"),
        route(
            "timed",
            site.raw,
            site.topic("timed"),
            passthrough=True,
            start=datetime.fromtimestamp(noon, UTC).isoformat(),
        ),
    )
    kafka.create(site.raw, 2)
    kafka.send(site.raw, (1, {"timestamp": int(noon * 1000) - 1}), (2, {"timestamp": int(noon * 1000)}))
    kafka.send(site.raw, 0, partition=1, timestamp=int(noon * 1000) - 1)
    site.run()
    kafka.send(site.raw, 3)
    kafka.send(kafka.create(site.topic("raw2")), 4)
    site.run()
    assert values(kafka.wait_for(site.topic("latest"), 1) + kafka.wait_for(site.topic("latest2"), 1)) == [3, 4]
    assert values(kafka.wait_for(site.topic("timed"), 2)) == [2, 3]


def test_a_gap_pauses_its_partition_until_the_loss_is_accepted(site, kafka):
    site.configure(copying(site))
    kafka.send(kafka.create(site.raw, 2), 0)
    site.run()
    kafka.send(site.raw, 1, 2, 3)
    kafka.send(site.raw, 10, partition=1)
    [deletion] = kafka.admin.delete_records([TopicPartition(site.raw, 0, 3)]).values()
    deletion.result()

    assert "offsets 1 to 2 fell out of retention" in site.run(exit_code=1).log
    assert values(kafka.wait_for(site.clean, 2)) == [0, 10]
    assert "offsets 1 to 2 fell out of retention" in site.run("--accept-data-loss").log
    assert values(kafka.wait_for(site.clean, 3)) == [0, 3, 10]


def test_expired_transaction_markers_are_no_gap(site, kafka):
    site.configure(copying(site))
    kafka.create(site.raw)
    producer = kafka.producer({"transactional.id": site.topic("upstream")})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(site.raw, b"1")
    producer.commit_transaction(30)
    kafka.wait_for(site.raw, 1)
    site.run()
    [deletion] = kafka.admin.delete_records([TopicPartition(site.raw, 0, 2)]).values()
    deletion.result()
    kafka.send(site.raw, 2)
    site.run()
    assert values(kafka.wait_for(site.clean, 2)) == [1, 2]
