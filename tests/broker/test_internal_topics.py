"""Tidegate's own topics: refused where they would lose records, and missed when they are deleted."""

import gc
import weakref

import pytest

from tests.support.entries import entered
from tests.support.kafka import values
from tests.support.resources import mask, masking, route
from tests.support.store import StoreWriter, cluster_of
from tidegate import Enforcer, MasterKey, Record, TidegateError, Vault
from tidegate.gdpr.erasure import Erasures
from tidegate.gdpr.subject import Subject
from tidegate.kafka import ClusterError
from tidegate.storage import Table, TopicLost, UnfitTopic, encode, topics, versioned
from tidegate.store import Store
from tidegate.vault import ERASURES, KEYS, Place

MASTER_KEY = "a master key for the internal topics"


@pytest.fixture
def kafka(kafka, monkeypatch):
    monkeypatch.setenv("TIDEGATE_MASTER_KEY", MASTER_KEY)
    with kafka.emptied():
        yield kafka


@pytest.fixture
def cluster(kafka):
    return cluster_of(kafka)


def encrypting(site):
    return route("r", site.raw, site.clean), masking("pii", site.clean, mask("s", "encrypt", subject="id"))


def test_each_topic_is_refused_with_settings_that_would_lose_its_records(kafka, cluster):
    declared = [each for each in vars(topics).values() if isinstance(each, topics.InternalTopic) and each.required]
    assert len(declared) == 14
    for topic in declared:
        wrong = "delete" if topic.config["cleanup.policy"] == "compact" else "compact"
        kafka.create(topic.default_name, config={"cleanup.policy": wrong})
        with pytest.raises(
            UnfitTopic, match=f'"{topic.default_name}" has cleanup.policy={wrong}, and would lose records'
        ):
            topic.ensure(cluster)
    kafka.recreate(topics.AUDIT.default_name, config={"retention.ms": "604800000"})
    with pytest.raises(UnfitTopic, match=r"it must have retention\.ms=-1"):
        topics.AUDIT.ensure(cluster)


def test_requests_and_routes_with_kafkas_defaults_stop_holds_and_workers(site, kafka, cluster):
    kafka.create(topics.REQUESTS.default_name)
    erasures = Erasures(cluster, MasterKey.from_environment())
    for action in (lambda: erasures.hold(Subject("id", "7"), "a case", actor="dpo"), erasures.holds):
        with pytest.raises(ClusterError, match=r"it must have cleanup\.policy=compact"):
            action()
    kafka.create(topics.ROUTES.default_name)
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    kafka.send(kafka.create(site.raw), 1)
    assert f'"{topics.ROUTES.default_name}" has cleanup.policy=delete' in site.run(exit_code=1).log
    assert kafka.read(site.clean) == []


def test_deleted_erasures_pause_routes_even_after_a_restart_until_that_is_accepted(
    site, kafka, cluster, cli, monkeypatch
):
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    kafka.send(kafka.create(site.raw), {"id": 1})
    Vault(cluster).suppress("request", "id", ["42"], [Place(site.raw, "value", "id")])
    worker = site.start()
    kafka.wait_for(site.clean, 1)
    with worker.frozen():
        kafka.delete(ERASURES)
        kafka.send(site.raw, {"id": 42})
    worker.not_ready("was deleted, so erased people would flow again")
    worker.stop()
    assert "erased people would flow again" in site.run("--accept-data-loss", exit_code=1).log
    monkeypatch.delenv("TIDEGATE_MASTER_KEY")
    assert "erased people would flow again" in site.run(exit_code=1).log
    assert (values(kafka.read(site.clean)), kafka.partitions(ERASURES)) == ([{"id": 1}], 0)

    accept = ["accept-loss", ERASURES, "-b", kafka.broker.address]
    assert "Nothing was changed" in cli(*accept)[1]
    assert "is taken as it is now" in cli(*accept, "--yes", "--actor", "ada")[1]
    assert "nothing to accept" in cli(*accept, "--yes")[1]
    assert entered(kafka, "accept-loss") == [("ada", f"Topic/{ERASURES}", None)]
    site.run()
    kafka.wait_for(site.clean, 2)


@pytest.mark.parametrize("lacking", ["the topic", "the transactional id"])
def test_a_command_goes_on_without_its_audit_entry_only_if_that_is_denied(kafka, cluster, cli, lacking):
    topics.ROUTES.ensure(cluster)
    Vault(cluster).suppress("request", "id", ["42"], [Place("raw", "value", "id")])
    kafka.delete(ERASURES)
    accept, audit = ["accept-loss", ERASURES, "--yes"], topics.AUDIT.default_name
    kafka.create(audit, config={"retention.ms": "604800000"})
    code, _, errors = cli(*accept, "-b", kafka.broker.address)
    assert (code, "has stopped, because the audit log cannot be written" in errors) == (1, True)
    assert Table(cluster, topics.ERASURES, versioned).is_lost()

    kafka.recreate(audit, config=dict(topics.AUDIT.config))
    for topic in (topics.ROUTES.default_name, ERASURES, *([] if lacking == "the topic" else [audit])):
        kafka.grant("operator", "topic", topic, "all")
    code, _, errors = cli(*accept, *kafka.login("operator"))
    assert (code, "warning: no audit entry was made" in errors) == (0, True), errors
    assert (Table(cluster, topics.ERASURES, versioned).is_lost(), kafka.read(audit)) == (False, [])


def test_deleted_keys_pause_only_the_routes_that_encrypt(site, kafka, cluster):
    plain = site.topic("plain")
    site.configure(*encrypting(site), route("plain", site.raw, plain, passthrough=True))
    kafka.send(kafka.create(site.raw), {"id": 1, "s": "a"})
    worker, edge = site.start(), Enforcer.from_path(site.file, vault=Vault(cluster))
    kafka.wait_for(site.clean, 1)
    edge.evaluate([])
    with worker.frozen():
        kafka.recreate(KEYS, config={"cleanup.policy": "compact"})
        kafka.send(site.raw, {"id": 1, "s": "under a key that is in memory only"})
    worker.not_ready("was deleted, so people's keys are lost")
    with pytest.raises(TidegateError, match="people's keys are lost"):
        edge.evaluate([Record(site.clean, b'{"id":2,"s":"b"}')])
    kafka.wait_for(plain, 2)
    worker.stop()
    assert "people's keys are lost" in site.run(exit_code=1).log
    kafka.wait_for(site.clean, 1)


def test_deleted_resources_pause_a_following_worker_and_stop_a_new_server(site, kafka, cluster):
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    kafka.send(kafka.create(site.raw), "secret")
    StoreWriter(kafka).put(masking("pii", site.clean, mask("$", "redact")))
    worker = site.start("--follow")
    kafka.wait_for(site.clean, 1)
    kafka.recreate(topics.RESOURCES.default_name, config={"cleanup.policy": "compact"})
    worker.not_ready("every route is paused until the stored resources are back")
    worker.stop()
    kafka.send(site.raw, "secret")
    assert "the stored masks would no longer apply" in site.run("--follow", exit_code=1).log
    with pytest.raises(TopicLost):
        Store(cluster).create()
    assert values(kafka.read(site.clean)) == ["****"]


def test_deleted_requests_do_not_lift_a_hold(kafka, cluster):
    Erasures(cluster, MasterKey.from_environment()).hold(Subject("id", "7"), "a case", actor="dpo")
    kafka.delete(topics.REQUESTS.default_name)
    with pytest.raises(TopicLost, match="legal holds would be overlooked"):
        Erasures(cluster, MasterKey.from_environment()).holds()


def test_a_deleted_routes_topic_pauses_the_routes_until_that_is_accepted(site, kafka):
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    kafka.send(kafka.create(site.raw), 1)
    worker = site.start()
    kafka.wait_for(site.clean, 1)
    kafka.delete(topics.ROUTES.default_name)
    worker.not_ready("the routes' histories are gone")
    worker.stop()
    kafka.send(site.raw, 2)
    assert "has run before, but its history is gone" in site.run(exit_code=1).log
    site.run("--accept-data-loss")
    site.run()
    assert values(kafka.wait_for(site.clean, 2)) == [1, 2]
    assert "policies: unknown\n  partition 0: offsets 0 to 0" in site.command("route", "history", "r")


def test_a_wrong_master_key_is_the_first_thing_to_check(site, kafka, monkeypatch):
    site.configure(*encrypting(site))
    kafka.send(kafka.create(site.raw), {"id": 1, "s": "a"})
    site.run()
    monkeypatch.setenv("TIDEGATE_MASTER_KEY", f"not {MASTER_KEY}")
    assert "first check that TIDEGATE_MASTER_KEY is the key" in site.run(exit_code=1).log


def test_a_table_has_the_latest_values_and_tells_what_it_cannot_read(kafka, cluster):
    table = Table(cluster, topics.ALERTS, versioned)
    assert (table.refresh(), table.id) == (False, None)
    table.ensure()
    table.put({"a": encode({"n": 1}), "b": encode({"n": 2}), "c": b'{"version":2}'})
    table.put({"a": encode({"n": 3}), "b": None})
    assert (table.refresh(), table.refresh(), table.is_current()) == (True, False, True)
    assert (table.entries, table.unreadable) == ({"a": {"n": 3}}, {"c"})
    with pytest.raises(ClusterError, match=r"the record for 'c' .* is not in version 1"):
        table.whole()
    kafka.recreate(topics.ALERTS.default_name)
    assert (table.refresh(), table.entries, table.unreadable) == (True, {}, set())


def test_a_table_fails_closed_if_its_topic_is_shorter_than_it_was(cluster, monkeypatch):
    table = Table(cluster, topics.ERASURES, versioned)
    table.ensure()
    table.put({"a": encode({})})
    table.refresh()
    # As after an unclean election of a leader, which one broker cannot stage.
    with monkeypatch.context() as patch:
        patch.setattr("tidegate.storage.table._STALE_SECONDS", 0)
        patch.setattr(cluster, "offsets", lambda partitions, *_, **__: dict.fromkeys(partitions, 0))
        with pytest.raises(TopicLost, match="is shorter than it was"):
            table.refresh()
    with pytest.raises(TopicLost):
        table.refresh()


def test_asking_for_a_missing_topic_keeps_none_of_the_callers_variables(cluster):
    """A worker collects rarely, and asks this while it holds a batch's new keys."""
    held = weakref.WeakSet()

    def caller():
        held.add(batch := frozenset("ab"))
        return batch and cluster.describe(["absent"])

    gc.disable()
    try:
        assert (caller(), len(held)) == ({"absent": None}, 0)
    finally:
        gc.enable()
