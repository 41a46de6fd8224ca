"""Bounded scans of topics."""

from datetime import UTC, datetime

import pytest

from tests.support.kafka import eventually
from tests.support.store import cluster_of
from tidegate.kafka import Cluster, ClusterError, KafkaSettings
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import spans_of, windows_back


def scan(cluster, topics, committed=True, progress=None):
    with Scanner(cluster.settings, committed=committed) as scanner:
        yield from scanner.batches(spans_of(cluster, topics, committed=committed), progress)


def flat(batches):
    return [record for batch in batches for record in batch.records()]


def values(records):
    return [int(record.value) for record in records]


def test_a_scan_ends_where_the_topic_did_whatever_its_transactions(site, kafka):
    cluster, told = cluster_of(kafka), []
    producer = kafka.producer({"transactional.id": site.group})
    producer.list_topics(kafka.create(site.raw, 2), timeout=20)
    producer.init_transactions(60)
    for number, end in enumerate([producer.commit_transaction, producer.abort_transaction, lambda: None]):
        producer.begin_transaction()
        producer.produce(site.raw, str(number), partition=0)
        producer.flush()
        end()
    eventually(lambda: spans_of(cluster, [site.raw])[site.raw, 0] == range(4))
    assert values(flat(scan(cluster, [site.raw], progress=lambda *done: told.append(done)))) == [0]
    assert told[-1] == (4, 4)
    assert values(flat(scan(cluster, [site.raw], committed=False))) == [0, 1, 2]
    producer.abort_transaction()


def test_one_scanner_reads_exactly_each_window_of_several_partitions(site, kafka):
    kafka.create(site.raw, 3)
    kafka.send(site.raw, *((number, {"partition": number % 3}) for number in range(9000)))
    with Scanner(cluster_of(kafka).settings) as scanner:
        next(scanner.batches({(site.raw, 0): range(2000, 3000)}))
        for window in windows_back(range(3000), 1):
            read = flat(scanner.batches({(site.raw, number): window for number in range(3)}))
            assert sorted(values(read)) == list(range(3 * window.start, 3 * window.stop))
        assert window.start == 0


def test_batches_are_bounded_by_bytes(site, kafka):
    kafka.send(kafka.create(site.raw), *[b"x" * 500_000] * 60)
    sizes = [len(batch) for batch in scan(cluster_of(kafka), [site.raw])]
    assert sum(sizes) == 60
    assert max(sizes) <= 16


def test_bounds_by_time_and_count(site, kafka):
    kafka.create(site.raw, 2, {"retention.ms": "-1"})
    kafka.send(site.raw, *((n, {"timestamp": 1000 * n}) for n in range(1, 21)), (0, {"partition": 1, "timestamp": 1}))

    def spans(**bounds):
        return list(spans_of(cluster_of(kafka), [site.raw], **bounds).values())

    assert spans(last=6) == [range(15, 20), range(1)]
    assert spans(since=datetime.fromtimestamp(5, UTC), until=datetime.fromtimestamp(8, UTC)) == [range(4, 7), range(0)]
    assert spans(until=datetime.fromtimestamp(8, UTC), last=3) == [range(5, 7), range(1)]


def test_read_on_the_topic_is_all_that_it_needs(site, kafka):
    kafka.send(kafka.create(site.raw), 1)
    login = kafka.login("reader")
    cluster = Cluster(KafkaSettings.from_options(login[1], login[3::2]))
    with pytest.raises(ClusterError, match="does not exist, or this user may not describe it"):
        flat(scan(cluster, [site.raw]))
    kafka.grant("reader", "topic", site.raw, "describe")
    eventually(lambda: site.raw in cluster.topics())
    with pytest.raises(ClusterError, match=f'cannot read "{site.raw}": this user lacks Read'):
        flat(scan(cluster, [site.raw]))
    kafka.grant("reader", "topic", site.raw, "read")
    kafka.send(site.raw, 2)
    assert values(flat(scan(cluster, [site.raw]))) == [1, 2]
