import time
from datetime import UTC, date, datetime
from types import SimpleNamespace

import orjson
import pytest

from tests.broker.erasure.conftest import COMPACT, DELETING, delete_records, elastic, pending, tombstones, under
from tests.support.entries import entered
from tests.support.kafka import eventually, values
from tests.support.resources import mask, masking, resource, route
from tidegate import Record
from tidegate.audit import AUDIT
from tidegate.errors import TidegateError, UsageError
from tidegate.gdpr.erasure import Erasures, LegalHold, assessment, erasures
from tidegate.gdpr.erasure.model import Request
from tidegate.gdpr.subject import Subject
from tidegate.storage.topics import REQUESTS
from tidegate.vault import MasterKey, Vault

DAY_MS = 86_400_000


def test_tombstones_go_to_the_observed_keys_and_shared_ones_need_an_override(office, kafka):
    own, other = {"id": office.id}, {"id": 7}
    records = [under("a", own), under("a", own, partition=1), under("a", other, partition=2)]
    records += [under("family", other), under("family", own), under("joint", {"id": [7, office.id]})]
    topic = office.topic("accounts", *records, config=COMPACT, partitions=3)
    plan = office.erasures.plan(office.subject, office.lineage)
    assert ("2 keys shared" in pending(plan)[f"shared:{topic}"].text, tombstones(kafka, topic)) == (True, [])
    office.erase()
    assert tombstones(kafka, topic) == [(0, b"a"), (1, b"a")]
    assert pending(office.status())[f"shared:{topic}"].needs == "shared-keys"
    office.erase("shared-keys")
    assert {*tombstones(kafka, topic)} == {(0, b"a"), (1, b"a"), (0, b"family"), (0, b"joint")}
    assert [step.action for step in pending(office.status()).values()] == ["wait"]
    kafka.send(topic, under("family", other))
    office.erase("shared-keys")
    assert [each.value() for each in kafka.read(topic) if each.key() == b"family"][-1] == b'{"id":7}'


def test_a_tombstone_that_still_holds_the_key_is_pending(office):
    topic = office.topic(
        "people", under("ada@example.org", {"id": office.id}), config={"cleanup.policy": "compact,delete"}
    )
    office.erase()
    delete_records(office, topic, before=1)
    assert "1 tombstone left, holding the key" in pending(office.status())[f"topic:{topic}"].text
    delete_records(office, topic)
    assert office.status().state == "complete"


def test_a_tombstone_that_would_stop_a_sink_downstream_needs_an_override(office, kafka):
    topic = office.topic("people", under("a", {"id": office.id}), config=COMPACT)
    office.declare(route("copy", topic, "copied", passthrough=True), elastic("copied"))
    assert pending(office.erase())[f"topic:{topic}"].needs == "stopping-sinks"
    assert tombstones(kafka, topic) == []
    office.erase("stopping-sinks")
    assert tombstones(kafka, topic) == [(0, b"a")]


def test_a_sink_that_deletes_is_done_once_it_has_read_the_tombstones(office):
    topic = office.topic("people", under("a", {"id": office.id}), config=COMPACT)
    office.declare(elastic(topic, **DELETING))
    office.erase()
    store = f"store:search/{topic}"
    office.cluster.seed("connect-search", {(topic, 0): 1})
    assert "has not read the tombstones" in pending(office.status())[store].text
    office.cluster.seed("connect-search", {(topic, 0): 2})
    assert store not in pending(office.status())


def test_a_sink_that_was_behind_when_its_tombstones_went_needs_a_person(office):
    topic = office.topic("people", under("a", {"id": office.id}), config=COMPACT)
    office.declare(elastic(topic, **DELETING))
    office.erase()
    office.alter(topic, {"cleanup.policy": "delete"})
    eventually(lambda: office.kafka.settings(topic)["cleanup.policy"] == "delete")
    delete_records(office, topic)
    office.alter(topic, COMPACT)
    eventually(lambda: office.kafka.settings(topic)["cleanup.policy"] == "compact")
    office.status()
    office.cluster.seed("connect-search", {(topic, 0): 2})
    assert "may have missed" in pending(office.status())[f"store:search/{topic}"].text


def test_a_sign_off_stays_lapsed_once_newer_records_have_reached_the_store(office, kafka):
    topic = office.topic("events")
    office.declare(elastic(topic))
    store = f"store:search/{topic}"
    office.erasures.sign_off(office.erase().request, store, actor="ann")
    kafka.send(topic, {"id": office.id})
    office.status()
    delete_records(office, topic)
    assert pending(office.status()).keys() == {store}


def test_no_tombstone_deletes_anothers_value_downstream_or_under_a_key_that_was_handed_on(office, kafka):
    own, other = {"id": office.id}, {"id": 7}
    source = office.topic("eu", under("k", own), config=COMPACT)
    merged = office.topic("all", under("k", own), under("k", other), config=COMPACT)
    office.declare(route("copy", source, merged, passthrough=True))
    assert f"shared:{source}" in pending(office.erase())
    assert tombstones(kafka, source) == []
    office.erase("shared-keys")
    assert (tombstones(kafka, source), tombstones(kafka, merged)) == ([(0, b"k")], [])


def test_the_plan_gives_the_date_of_expiry_or_never(office):
    record = ({"id": office.id}, {"timestamp": 4_102_444_800_000})
    far = {"message.timestamp.after.max.ms": str(2**62), "segment.ms": str(DAY_MS)}
    weekly = office.topic("weekly", record, config=far | {"retention.ms": str(7 * DAY_MS)})
    kept = office.topic("kept", record, config=far | {"retention.ms": "-1"})
    steps = pending(office.erasures.plan(office.subject, office.lineage))
    assert "by 2100-01-09 00:00 UTC, which is after the deadline" in steps[f"topic:{weekly}"].text
    assert ("never" in steps[f"topic:{kept}"].text, steps[f"topic:{kept}"].signable) == (True, False)


@pytest.mark.parametrize(
    ("received", "deadline"), [("2024-01-31", "2024-02-29"), ("2025-12-15", "2026-01-15"), ("2025-11-30", "2025-12-30")]
)
def test_the_deadline_is_one_calendar_month(received, deadline):
    assert str(Request("id", "tag", "digest", "dpo", date.fromisoformat(received), None).deadline) == deadline


def test_it_completes_only_when_nothing_is_left_and_never_keeps_the_identifier(office, kafka):
    topic = office.topic("events", {"id": office.id}, b"not json")
    source = {"connector.class": "io.confluent.connect.jdbc.JdbcSourceConnector", "query": "SELECT * FROM people"}
    office.declare(resource("Connector", "db", config=source | {"topic.prefix": topic}))
    request = office.erase(received=date(2020, 1, 1)).request
    status = office.status()
    assert (status.state, status.overdue, pending(status)[f"undecodable:{topic}"].action) == ("pending", True, "unread")
    with pytest.raises(UsageError, match="cannot be signed off"):
        office.erasures.sign_off(request, f"topic:{topic}", actor="ann")
    for step in pending(status).values():
        if step.signable:
            office.erasures.sign_off(request, step.id, actor="ann", note=f"looked for {office.id}")
    assert any(
        step.id.startswith("store:db/") and step.signed.actor == "ann" for step in office.erasures.get(request).steps
    )
    kafka.send(topic, b"nor this")
    assert pending(office.status()).keys() == {f"topic:{topic}", f"undecodable:{topic}"}
    delete_records(office, topic)
    assert office.status().state == "complete"
    with pytest.raises(UsageError, match="is complete"):
        office.erasures.subject_of(request)
    stored = {each.key(): each.value() for each in kafka.read(REQUESTS.default_name) if request.encode() in each.key()}
    assert b'"sealed":null' in stored[f"request/{request}".encode()]
    assert not any(value for key, value in stored.items() if key.startswith(b"keys/"))
    everything = [each for topic in (REQUESTS.default_name, AUDIT) for each in kafka.read(topic, "read_uncommitted")]
    assert not any(str(office.id).encode() in each.key() + (each.value() or b"") for each in everything)
    actions = {each["action"] for each in values(kafka.read(AUDIT)) if each["target"] == f"Erasure/{request}"}
    assert actions >= {"gdpr.erase", "gdpr.status", "gdpr.sign-off", "gdpr.complete"}


def test_a_status_enters_a_suppression_only_when_it_extends_it(office, kafka):
    office.topic("first", {"id": office.id})
    request = office.erase().request
    office.status()
    assert entered(kafka, "gdpr.status.suppress", request) == []
    office.topic("later")
    office.status()
    assert len(entered(kafka, "gdpr.status.suppress", request)) == 1


def test_a_narrower_lineage_does_not_complete_a_request(office):
    office.topic("first")
    second = office.topic("second", {"id": office.id})
    office.declare(resource("Processor", "odd", dialect="flink", sql="what is this"))
    office.erase()
    del office.resources[1:]
    office.declare()
    steps = pending(office.status())
    assert all("not in this lineage" in steps[each].text for each in (f"topic:{second}", "unresolved:processor:odd"))


def test_a_legal_hold_stops_an_erasure_even_midway(office, kafka, cli, monkeypatch):
    topic = office.topic("people", under("a", {"id": office.id}), config=COMPACT)

    def hold_meanwhile(*_):
        office.erasures.hold(office.subject, f"case of {office.id}", actor="counsel")

    with pytest.raises(LegalHold, match=r"case of \[identifier\]"):
        office.erase(progress=hold_meanwhile)
    arguments = ["-f", office.file, "-b", kafka.broker.address, "--subject", f"customerid={office.id}"]
    code, _, errors = cli("gdpr", "erase", "--yes", *arguments)
    assert (code, "legal hold" in errors, tombstones(kafka, topic)) == (1, True, [])
    assert office.status().hold.actor == "counsel"
    with monkeypatch.context() as changed:
        changed.setenv("TIDEGATE_MASTER_KEY", "another key, which is just as long as that")
        with pytest.raises(UsageError, match="master key"):
            Erasures(office.cluster, MasterKey.from_environment()).erase(office.subject, office.lineage, actor="dpo")
        changed.delenv("TIDEGATE_MASTER_KEY")
        code, _, errors = cli("gdpr", "erase", *arguments)
        assert (code, "openssl rand" in errors) == (2, True)
    assert cli("gdpr", "release", *arguments)[0] == 0
    office.erase()
    assert tombstones(kafka, topic) == [(0, b"a")]


def test_nothing_is_deleted_until_the_workers_have_the_suppression_and_then_it_resumes(office, kafka, monkeypatch):
    topic = office.topic("people", under("a", {"id": office.id}), config=COMPACT)
    with monkeypatch.context() as changed:
        changed.setattr(erasures, "WORKER_SECONDS", 0)
        changed.setattr(Vault, "workers_behind", lambda *_: ["slow-1"])
        with pytest.raises(TidegateError, match="slow-1"):
            office.erase()
    status = office.status()
    assert ("interrupted" in pending(status)["workers"].text, tombstones(kafka, topic)) == (True, [])
    assert office.erasures.subject_of(status.id) == office.subject
    assert len(entered(kafka, "gdpr.erase.stopped", status.id)) == 1
    assert (office.erase().request, tombstones(kafka, topic)) == (status.id, [(0, b"a")])
    assert "workers" not in pending(office.status())


def test_a_keyspace_that_another_tag_shares_needs_an_override(office, kafka):
    customers = office.topic("customers", {"id": office.id, "email": "a@b"})
    staff = office.topic("staff", {"id": office.id, "email": "c@d"}, identifiers={"id": "employeeId"})
    office.declare(*(route(name, name, f"{name}.out") for name in (customers, staff)))
    office.declare(masking("m", [customers, staff], mask("email", "encrypt", subject="id")))
    assert office.start_worker("--until-end").exit_code() == 0
    vault = Vault(office.cluster, office.master)
    step = pending(office.erase())["keyspace:id"]
    assert (step.needs, "employeeId" in step.text, vault.has_key("id", str(office.id))) == (
        "shared-keyspace",
        True,
        True,
    )
    office.erase("shared-keyspace")
    eventually(lambda: not vault.has_key("id", str(office.id)))
    assert "compaction is due within 7 days" in pending(office.status())["keyspace:id"].text
    [(actor, _, details)] = entered(kafka, "gdpr.status.keys", office.subject.digest(office.master))
    assert (actor, details["keyspaces"]) == ("dpo", ["id"])
    # As on a broker that refused the setting.
    office.alter("_tidegate.keys.v1", {"max.compaction.lag.ms": 2**63 - 1})
    eventually(lambda: "compaction has no deadline" in pending(office.status())["keyspace:id"].text)


def test_a_note_loses_the_identifier_and_nothing_else():
    assert Subject("id", "42").scrub("user_42, (42) and case 2042") == "user_[identifier], ([identifier]) and case 2042"


def test_a_persons_token_is_not_taken_for_the_person_who_has_it_as_an_id(office, kafka, enforcer):
    token = mask("id", "token")
    [verdict] = enforcer(masking("m", "t", token)).evaluate([Record("t", f'{{"id": {office.id}}}')])
    namesake, clean = orjson.loads(verdict.value), f"tokens{office.number}"
    raw = office.topic("people", under("own", {"id": office.id}), under("other", namesake), config=COMPACT)
    office.declare(route("r", raw, clean, quarantine=f"blocked{office.number}"), masking("m", clean, token))
    office.start_worker().ready()
    assert values(kafka.wait_for(clean, 2))[0] == namesake
    office.erase()
    kafka.send(raw, under("again", {"id": office.id}), under("later", namesake))
    eventually(lambda: b"later" in [each.key() for each in kafka.read(clean) if each.value()])
    assert {key for topic in (raw, clean) for _, key in tombstones(kafka, topic)} <= {b"own", b"again"}
    assert (0, b"own") in tombstones(kafka, clean)


@pytest.mark.parametrize(
    ("settings", "group", "words"),
    [
        ({"consumer.override.group.id": "own"}, "own", None),
        ({"errors.tolerance": "all"}, "connect-search", "must confirm"),
    ],
)
def test_a_sink_is_done_only_by_its_own_group_and_where_nothing_leaves_doubt(office, settings, group, words):
    topic = office.topic("people", under("a", {"id": office.id}), config=COMPACT)
    office.declare(elastic(topic, **DELETING, **settings))
    office.erase()
    store = f"store:search/{topic}"
    office.cluster.seed("connect-search", {(topic, 0): 2})
    assert store in pending(office.status())
    office.cluster.seed(group, {(topic, 0): 2})
    step = pending(office.status()).get(store)
    assert (words in step.text and step.signable) if words else not step


@pytest.mark.parametrize("kind", ["store", "uncertain", "undecodable"])
def test_a_sign_off_goes_by_offsets_and_not_by_the_producers_times(office, kafka, kind):
    value = {"store": {"id": office.id}, "uncertain": {"other": office.id}, "undecodable": b"{"}[kind]
    ahead, earlier = ((value, {"timestamp": int(time.time() * 1000) + shift}) for shift in (1_800_000, -DAY_MS))
    topic = office.topic("events", {}, ahead)
    office.declare(elastic(topic), resource("Processor", "p", dialect="flink", sql=f"INSERT INTO {topic} SELECT ???"))
    request, step = office.erase().request, f"store:search/{topic}" if kind == "store" else f"{kind}:{topic}"
    assert kind == "store" or "partition 0, offset 1" in pending(office.status())[step].text
    office.erasures.sign_off(request, step, actor="ann")
    assert step not in pending(office.status())
    # As many records as before, so only their offsets tell.
    delete_records(office, topic)
    kafka.send(topic, earlier)
    assert step in pending(office.status())


def test_an_open_request_takes_the_earlier_day_of_receipt(office):
    office.topic("events", {"id": office.id})
    request = office.erase().request
    plan = office.plan(received=date(2020, 1, 1))
    assert (plan.resumes, plan.deadline, office.erasures.get(request).overdue) == (request, date(2020, 2, 1), False)
    for day in (date(2020, 1, 1), date(2021, 1, 1), None):
        office.erase(received=day)
        assert (office.status().received, office.status().overdue) == (date(2020, 1, 1), True)


def test_the_day_of_compaction_counts_from_the_tombstone(office, monkeypatch):
    topic = office.topic("people", under("a", {"id": office.id}), config=COMPACT | {"max.compaction.lag.ms": DAY_MS})
    assert "due within 1 day of a tombstone" in pending(office.plan())[f"topic:{topic}"].text
    office.erase()
    due = datetime.fromtimestamp((office.kafka.read(topic)[-1].timestamp()[1] + DAY_MS) / 1000, UTC)
    monkeypatch.setattr(assessment, "time", SimpleNamespace(time=lambda: 4e9))
    office.kafka.send(topic, under("a", None, timestamp=int(time.time() * 1000) + 1_800_000))
    assert f"due by {due:%Y-%m-%d %H:%M} UTC" in pending(office.status())[f"topic:{topic}"].text


def test_a_request_is_amended_and_once_complete_says_how_old_its_scan_is(office, cli):
    office.topic("events")
    request = office.erase(received=date(2020, 1, 1), reference="A").request
    for reference in ("B", "A", ""):
        office.erase(reference=reference)
    assert office.erasures.get(request).reference == "A and B"
    assert cli(*office.command("amend", request, "--received", "2021-01-01", "--reference", "C"))[0] == 0
    status = office.status()
    assert (status.received, status.reference, status.state) == (date(2021, 1, 1), "C", "complete")
    assert f"as of the scan of {status.checked:%Y-%m-%d %H:%M}" in cli(*office.command("status", request))[1]
