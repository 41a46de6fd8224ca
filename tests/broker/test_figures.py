"""The index and its checkpoints."""

import sqlite3
from contextlib import closing

import orjson
import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from tests.support.counts import count, event, now
from tests.support.kafka import eventually
from tests.support.resources import cel, mask, masking, policy, route
from tidegate.demo.embedded import EmbeddedCluster
from tidegate.kafka import Cluster, ClusterError, KafkaSettings
from tidegate.server.figures import SPANS, Figures, Totals, counts_consumer, indexer
from tidegate.server.figures import figures as queries
from tidegate.server.figures.rollups import DAY, MINUTE
from tidegate.storage import OwnedTopic
from tidegate.storage.topics import COUNTS, VIOLATIONS


class Desk:
    """One test's policy, index and creation times."""

    def __init__(self, site, monkeypatch):
        monkeypatch.setattr(counts_consumer, "_BATCH_SECONDS", 0.05)
        self.site, self.policy, self.path, self.created = site, site.group, site.folder / "index.db", {}
        self.cluster = Cluster(KafkaSettings.from_options(site.kafka.broker.address))

    def figures(self):
        return Figures(self.cluster, self.path, lambda: self.created)

    def count(self, *arguments, **fields):
        return count(self.policy, *arguments, group=self.site.group, **fields)

    def send(self, *arguments, **fields):
        self.site.kafka.send(COUNTS.default_name, self.count(*arguments, **fields))

    def report(self, offset, **fields):
        self.site.kafka.send(VIOLATIONS.default_name, event(self.policy, offset, group=self.site.group, **fields))

    def numbers(self, figures):
        totals = caught_up(figures).total(self.policy)
        return totals.evaluated, totals.violations, totals.rules

    def offsets(self, figures):
        return [each.offset for each in caught_up(figures).history(self.policy).violations]

    def everything(self, figures):
        caught_up(figures)
        charts = [
            [bucket for bucket in figures.series(self.policy, span).buckets if bucket.evaluated] for span in SPANS
        ]
        return figures.total(self.policy), charts, figures.routes(), figures.masks()


def caught_up(figures):
    asked = now()
    eventually(lambda: all(figures._indexer.complete.get(topic, 0) > asked for topic in (COUNTS, VIOLATIONS)), 90)
    return figures


@pytest.fixture
def desk(site, monkeypatch):
    return Desk(site, monkeypatch)


def test_real_routes_count_a_record_once_and_all_survives_the_loss_of_the_file_and_the_counts(kafka, site, desk):
    kafka.create(site.raw, 2)
    records = [{"n": number, "email": "a@example.org"} for number in range(60)]
    kafka.send(site.raw, *records[:40])
    kafka.send(site.raw, {"n": 1}, partition=1)
    resources = [cel("odd", "value.n % 2 == 1"), cel("small", "value.n < 30")]
    resources += [policy(desk.policy, ["odd", "small"], site.raw, "report"), route("first", site.raw, site.clean)]
    site.configure(*resources, masking(f"{site.group}-masks", site.clean, mask("email", "redact")))
    site.run()
    with desk.figures() as figures:
        assert desk.numbers(figures) == (41, 25, {"odd": 20, "small": 10})
        [masked] = figures.masks(f"{site.group}-masks")
        assert (masked.route, masked.path, masked.method, masked.masked, masked.unmatched) == (
            "first",
            "email",
            "redact",
            40,
            1,
        )
        assert desk.offsets(figures) == [*range(39, 29, -1), *range(28, -1, -2)]
        desk.send(range(5), {"odd": {0}}, topic="old", time=now() - 3 * DAY)
        before = desk.everything(figures)

    kafka.admin.delete_records([TopicPartition(COUNTS.default_name, 0, OFFSET_END)])[
        TopicPartition(COUNTS.default_name, 0)
    ].result()
    assert site.counts() == []
    desk.path.unlink()
    with desk.figures() as figures:
        assert desk.everything(figures) == before
        kafka.send(site.raw, *records[40:])
        site.configure(*resources, route("late", site.raw))
        site.run()
        assert desk.numbers(figures) == (66, 46, {"odd": 31, "small": 30})
        own = {each.route: (each.records, each.watch_only) for each in figures.routes() if each.group == site.group}
        assert own == {"first": (61, False), "late": (61, True), "r": (5, False)}
        assert sorted(desk.offsets(figures)) == [*range(0, 30, 2), *range(30, 60)]


@pytest.mark.parametrize("committed", [False, True])
def test_a_crash_in_a_checkpoint_counts_nothing_twice(desk, monkeypatch, committed):
    monkeypatch.setattr(indexer, "_CHECKPOINT_EVERY", 1)
    commit, crashes = OwnedTopic.commit, []

    def crash(self, entries):
        if crashes or desk.policy not in str(entries):
            return commit(self, entries)
        if committed:
            commit(self, entries)
        else:
            for key, fields in list(entries.items())[:-1]:
                self._writer.produce(indexer.FIGURES.default_name, orjson.dumps({"version": 1, **fields}), key)
            self._writer.flush()
        crashes.append(entries)
        raise ClusterError("the power went")

    monkeypatch.setattr(OwnedTopic, "commit", crash)
    with desk.figures() as figures:
        caught_up(figures)
        desk.send(range(10), {"a": {3}})
        eventually(lambda: crashes)
        assert desk.numbers(figures) == (10, 1, {"a": 1})
        assert [each.records for each in figures.routes() if each.group == desk.site.group] == [10]


def test_a_corrupt_file_or_another_version_or_cluster_is_rebuilt(desk):
    with desk.figures() as figures:
        caught_up(figures)
        desk.send(range(10), {"a": {3}})
        desk.report(3)
        before = desk.everything(figures)

    def corrupt():
        with desk.path.open("r+b") as file:
            file.seek(4096)
            file.write(b"\xff" * 20_000)

    def change_version():
        with closing(sqlite3.connect(desk.path)) as connection:
            connection.executescript("PRAGMA user_version = 2; DROP TABLE entries")

    def use_on_another_cluster():
        other = EmbeddedCluster()
        with Figures(other, desk.path, dict) as figures:
            assert (desk.numbers(figures), desk.offsets(figures)) == ((0, 0, {}), [])
            other.host.produce(COUNTS.default_name, orjson.dumps(desk.count(range(7))), partition=2)
            other.host.produce(VIOLATIONS.default_name, orjson.dumps(event(desk.policy, 5)), partition=3)
            other.host.flush()
            assert (desk.numbers(figures), desk.offsets(figures)) == ((7, 0, {}), [5])

    for harm in (corrupt, change_version, use_on_another_cluster):
        harm()
        with desk.figures() as figures:
            assert (desk.everything(figures), desk.offsets(figures)) == (before, [3])


def test_a_policy_that_is_made_again_starts_again(desk):
    desk.created = {desk.policy: now() - DAY}
    with desk.figures() as figures:
        caught_up(figures)
        desk.send(range(10), {"a": {3}}, time=now() - 10 * MINUTE)
        desk.report(3)
        assert (desk.numbers(figures), desk.offsets(figures)) == ((10, 1, {"a": 1}), [3])
    with desk.figures() as figures:
        desk.send(range(10, 20), {"a": {13}})
        desk.report(13)
        desk.created = {desk.policy: now() + 1}
        assert (figures.total(desk.policy), figures.history(desk.policy).violations) == (Totals(), [])
        assert caught_up(figures).total(desk.policy) == Totals()
        desk.send(range(4), {"b": {1}}, route="late")
    desk.path.unlink()
    with desk.figures() as figures:
        assert (desk.numbers(figures), desk.offsets(figures)) == ((4, 1, {"b": 1}), [])
        assert sum(bucket.evaluated for bucket in figures.series(desk.policy, "1h").buckets) == 4
        desk.report(1)
        assert desk.offsets(figures) == [1]
        desk.created, deleted = {}, now()
        desk.send(range(4, 8), time=deleted)
        assert (desk.offsets(figures), desk.policy in figures.totals()) == ([], False)
    kept = desk.cluster.read_table(indexer.FIGURES.default_name, 1, "reader")
    assert [key for key in kept if orjson.loads(key)[1] == desk.policy] == []


def test_a_source_that_is_made_again_is_counted_again(kafka, site, desk):
    kafka.send(kafka.create(site.raw), *[{}] * 3)
    with desk.figures() as figures:
        caught_up(figures)
        for offsets in (range(10), range(3), range(3)):
            desk.send(offsets, topic=site.raw)
            desk.send(offsets, topic=site.topic("deleted"))
        assert desk.numbers(figures) == (10 + 3 + 10, 0, {})


def test_aborted_and_unreadable_counts_are_left_out_and_the_age_is_told(kafka, site, desk, monkeypatch):
    with desk.figures() as figures:
        assert figures.freshness(None, desk.policy).stale
        assert caught_up(figures).freshness("no worker", desk.policy).age_seconds is None
        kafka.send(COUNTS.default_name, {"group": "none", "version": 2}, desk.count([0], time=now() - MINUTE))
        eventually(lambda: figures.total(desk.policy).evaluated and not figures.freshness(None, desk.policy).stale)
        freshness = figures.freshness("no worker", desk.policy)
        assert (freshness.stale, freshness.age_seconds >= 60, freshness.reason) == (True, True, "no worker")

        monkeypatch.setattr(queries, "FRESH", 2000)
        dead = kafka.producer({"transactional.id": site.group})
        dead.init_transactions(30)
        dead.begin_transaction()
        try:
            dead.produce(COUNTS.default_name, orjson.dumps(desk.count(range(100, 200))))
            dead.flush()
            desk.send([1])
            eventually(lambda: "holds the counts back" in str(figures.freshness(None, desk.policy).reason))
            assert figures.total(desk.policy).evaluated == 1
        finally:
            dead.abort_transaction(30)
        assert desk.numbers(figures) == (2, 0, {})
