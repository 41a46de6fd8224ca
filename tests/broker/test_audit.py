"""The audit log on real Kafka. Kafka cannot change a record, so tampering means writing the topic anew."""

from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest
from confluent_kafka import TopicPartition

from tests.support.kafka import eventually, values
from tidegate.audit import AUDIT, AuditLog
from tidegate.kafka import Cluster, ClusterError, KafkaSettings


def open_log(kafka):
    return AuditLog(Cluster(KafkaSettings.from_options(kafka.broker.address)))


def drop(kafka):
    if kafka.partitions(AUDIT):
        kafka.admin.delete_topics([AUDIT])[AUDIT].result()
        eventually(lambda: not kafka.partitions(AUDIT))


def rewrite(kafka, entries):
    drop(kafka)
    kafka.send(kafka.create(AUDIT), *entries)


@pytest.fixture
def log(kafka):
    drop(kafka)
    yield open_log(kafka)
    drop(kafka)


@pytest.fixture
def verify(cli, kafka):
    return lambda *options: cli("audit", "verify", "-b", kafka.broker.address, *options)[:2]


def test_verify_finds_an_altered_and_a_missing_entry(kafka, log, verify):
    for number in range(5):
        head = log.append("ada", "update", "Route/orders", {"n": number}, {"n": number + 1}).hash
    assert verify() == (0, f"intact: 5 entries, head {head}\n")
    assert kafka.settings(AUDIT)["retention.ms"] == "-1"
    entries = values(kafka.read(AUDIT))

    rewrite(kafka, [entries[0], entries[1] | {"actor": "eve"}, entries[2], entries[4]])
    found = "entry 2 was altered: it does not match its hash\nentry 4 is missing\nbroken: 2 problems\n"
    assert verify() == (1, found)

    rewrite(kafka, entries[:4])
    assert log.verify().problems == []
    code, output = verify("--head", head, "-o", "json")
    assert (code, orjson.loads(output)["intact"]) == (1, False)
    assert "missing at the end" in output


def test_a_deleted_start_is_found_even_if_nothing_of_the_chain_is_left(kafka, log):
    log.append("ada", "create", "Route/a")
    log.append("ada", "create", "Route/b")

    def delete_before(offset):
        [future] = kafka.admin.delete_records([TopicPartition(AUDIT, 0, offset)]).values()
        future.result()

    delete_before(1)
    assert log.verify().problems == [
        "the start is missing: Kafka has deleted the records before offset 1",
        "entry 1 is missing",
    ]
    delete_before(4)
    assert open_log(kafka).append("eve", "create", "Route/c").sequence == 1
    assert log.verify().problems == ["the start is missing: Kafka has deleted the records before offset 4"]


def test_writers_at_once_make_one_chain(kafka, log):
    logs = [log, open_log(kafka), open_log(kafka)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda number: logs[number % 3].append("ada", "create", f"Route/{number}"), range(9)))
    entries = log.entries()
    assert sorted(entry.target for entry in entries) == [f"Route/{number}" for number in range(9)]
    assert [entry.sequence for entry in log.entries(2, before=3)] == [2, 1]
    assert vars(log.verify()).items() >= {"entries": 9, "head": entries[0].hash, "problems": []}.items()


def test_a_stray_record_is_reported_and_stops_no_writer(kafka, log, cli):
    log.append("ada", "create", "Route/a")
    kafka.send(AUDIT, *[b"stray"] * 30)
    assert open_log(kafka).append("eve\x1b[2J", "create", "Route/b").sequence == 2
    assert len(log.verify().problems) == 30
    _, output, _ = cli("audit", "list", "-b", kafka.broker.address)
    assert [line.split()[2:] for line in output.splitlines()] == [
        ["ada", "create", "Route/a"],
        ["eve?[2J", "create", "Route/b"],
    ]


def test_a_user_without_permission_is_told_which(kafka, log):
    log.append("ada", "create", "Route/a")
    settings = KafkaSettings.from_options(kafka.broker.sasl_address, kafka.login("reader")[3::2])
    with pytest.raises(ClusterError, match=r"(lacks|needs) .*Write"):
        AuditLog(Cluster(settings)).append("eve", "create", "Route/b")
