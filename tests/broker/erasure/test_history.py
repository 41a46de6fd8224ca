"""Records are searched as they were written, whatever the files say today."""

import orjson
import pytest

from tests.broker.erasure.conftest import COMPACT, DELETING, copied, delete_records, elastic, pending, tombstones, under
from tests.conftest import HASH_KEY, hashed
from tests.support.kafka import values
from tests.support.resources import cel, mask, masking, policy, route
from tests.support.topology import held
from tidegate import Record
from tidegate.gdpr.lineage import Sources, trace


@pytest.fixture
def routed(office, kafka):
    """A source with one record of the person's, and a route's destination."""
    raw = office.topic("raw", under("a", {"id": office.id, "email": "a@b"}), config=COMPACT, **PEOPLE)
    office.declare(
        route("r", raw, clean := f"clean{office.number}", quarantine=f"blocked{office.number}", passthrough=True)
    )
    return raw, clean


PEOPLE = {"identifiers": {"id": "customerId"}, "personal": {"email": "PII"}}


def remask(office, topic, *masks):
    office.withdraw("MaskingPolicy")
    office.declare(masking("m", topic, *masks))


def live(office):
    return trace(Sources([office.file], office.cluster))


@pytest.mark.parametrize("has_run", [False, True])
def test_a_tighter_mask_does_not_hide_what_went_out_in_clear(office, kafka, routed, has_run):
    raw, clean = routed
    stale = live(office)
    office.run()
    remask(office, clean, mask("id", "redact"), mask("email", "redact"))
    if has_run:
        kafka.send(raw, under("b", {"id": 7, "email": "c@d"}))
        office.run()
    assert held(live(office), clean) == ["email: PII", "id: identifier customerId"]
    assert copied(office.export()[1], clean) == [{"id": office.id, "email": "a@b"}]
    assert pending(office.erasures.plan(office.subject, stale))[f"topic:{clean}"].action == "tombstone"
    office.erase()
    assert (tombstones(kafka, clean), office.status().state) == ([(0, b"a")], "pending")


def test_what_a_topic_has_lost_is_not_searched_there_but_is_wherever_it_went(office, kafka, routed):
    raw, clean = routed
    kafka.create(clean)
    office.declare(route("on", clean, copy := f"copy{office.number}", passthrough=True), elastic(clean))
    office.run()
    remask(office, raw, mask("id", "redact"), mask("email", "redact"))
    kafka.send(raw, under("b", {"id": 7}))
    office.run()
    delete_records(office, clean, before=2)
    assert (held(live(office), clean), held(live(office), copy)) == ([], ["email: PII", "id: identifier customerId"])
    assert pending(office.plan()).keys() == {"workers", f"topic:{raw}", f"topic:{copy}", f"store:search/{clean}"}


def test_a_sink_keeps_the_rows_that_a_rebuild_took_from_its_topic(office, cli, kafka, routed):
    _, clean = routed
    office.declare(elastic(clean, **DELETING))
    office.run()
    remask(office, clean, mask("id", "hash"), mask("$", "hash", "key"))
    rebuild = [
        "route",
        "rebuild",
        "r",
        "--yes",
        "-f",
        office.file,
        "-b",
        kafka.broker.address,
        "--group",
        f"g{office.number}",
    ]
    assert cli(*rebuild)[0] == 0
    assert held(live(office), clean) == ["email: PII", "id: customerId, hashed"]
    assert pending(office.plan())[f"store:search/{clean}"].action == "manual"


@pytest.mark.parametrize("gone", [(), ("Topic",)])
def test_a_deleted_routes_hashed_copy_and_its_sink_are_still_there(office, kafka, routed, gone):
    raw, clean = routed
    remask(office, clean, mask("id", "hash", normalize=["trim"]), mask("email", "remove"))
    office.run()
    office.withdraw("Route", "MaskingPolicy", *gone)
    kafka.delete(*[raw] * len(gone))
    office.topic("other")
    office.declare(elastic(clean, **DELETING))
    steps = pending(office.erase())
    assert steps.keys() >= {f"{'uncertain' if gone else 'topic'}:{clean}", f"store:search/{clean}"}
    assert tombstones(kafka, clean) == ([] if gone else [(0, b"a")])


def test_records_from_before_a_rekey_need_the_old_key_or_a_person(office, kafka, routed, monkeypatch):
    raw, clean = routed
    remask(office, clean, mask("id", "hash"))
    office.run()
    monkeypatch.setenv("TIDEGATE_HASH_KEY", "a new key")
    kafka.send(raw, under("b", {"id": office.id}))
    office.run("--rekey")
    result, files = office.export()
    assert (copied(files, clean), result.complete) == ([{"id": hashed(str(office.id), "a new key")}], False)
    step = pending(office.erase())[f"hash-key:{clean}"]
    assert (step.signable, "TIDEGATE_OLD_HASH_KEY" in step.text, tombstones(kafka, clean)) == (True, True, [(0, b"b")])
    (file := office.folder / "old.key").write_text(HASH_KEY + "\n")
    monkeypatch.setenv("TIDEGATE_OLD_HASH_KEY_2025_FILE", str(file))
    assert f"hash-key:{clean}" not in pending(office.erase())
    assert {*tombstones(kafka, clean)} == {(0, b"a"), (0, b"b")}


def test_a_token_and_an_identifier_count_only_at_the_offsets_that_have_them(office, kafka, routed, enforcer):
    (raw, clean), token = routed, mask("id", "token")
    [verdict] = enforcer(masking("m", "t", token)).evaluate([Record("t", f'{{"id": {office.id}}}')])
    namesake = orjson.loads(verdict.value)
    kafka.send(raw, under("namesake", namesake))
    office.declare(route("on", clean, copy := f"copy{office.number}", passthrough=True))
    office.run()
    remask(office, raw, token)
    kafka.send(raw, under("b", {"id": office.id}))
    office.run()
    assert values(kafka.read(clean))[1:] == [namesake, namesake]
    steps = pending(office.erase())
    assert (tombstones(kafka, clean), f"uncertain:{clean}" in steps) == ([(0, b"a"), (0, b"b")], False)
    # The second route wrote both forms in one period, so there a person must tell them apart.
    assert (tombstones(kafka, copy), steps[f"uncertain:{copy}"].records) == ([], 3)


def test_a_chain_hashes_once(office, kafka, routed):
    _, clean = routed
    office.declare(
        route("on", clean, copy := f"copy{office.number}", passthrough=True), masking("m", clean, mask("id", "token"))
    )
    office.run()
    office.withdraw("Route", "MaskingPolicy")
    assert copied(office.export()[1], copy) == values(kafka.read(clean))


def test_records_with_no_identifier_are_not_covered_by_those_that_have_one(office, kafka, routed):
    raw, clean = routed
    remask(office, clean, mask("id", "remove"))
    office.run()
    remask(office, clean, mask("id", "hash"))
    kafka.send(raw, under("b", {"id": 7}))
    office.run()
    steps = {step.id: step for step in office.plan().steps}
    assert (steps[f"unsearchable:{clean}"].text.endswith("email"), f"topic:{clean}" in steps) == (True, False)


@pytest.mark.parametrize(
    ("hiding", "people", "doubted"),
    [
        (mask("id", "remove", when="value.id > 7"), {}, True),
        (mask("id", "remove"), {}, True),
        (mask("agent", "remove"), {"customer": ["id", "email"]}, False),
    ],
)
def test_nor_are_fields_whose_own_identifier_a_mask_hid(office, hiding, people, doubted):
    identifiers = dict.fromkeys(["id"] if "when" in hiding else ["id", "agent"], "customerId")
    record = {"id": office.id, "agent": 7, "email": "a@b"}
    raw = office.topic("raw", record, identifiers=identifiers, personal={"email": "PII"}, people=people)
    office.declare(route("r", raw, f"{raw}.out"), masking("m", raw, hiding))
    office.run()
    assert (f"unsearchable:{raw}.out" in pending(office.plan())) == doubted


def test_a_quarantine_is_searched_as_it_was_written(office, kafka, routed):
    _, clean = routed
    office.declare(cel("no", "false"), policy("p", ["no"], clean, "block"))
    office.run()
    office.withdraw("Route", "DataQualityPolicy")
    blocked = f"blocked{office.number}"
    assert copied(office.export()[1], blocked) == [{"id": office.id, "email": "a@b"}]
    kafka.recreate(blocked)
    assert held(live(office), blocked) == [
        "the headers: possibly personal",
        "the key: possibly personal",
        "the value: possibly personal",
    ]


def test_records_from_before_the_history_are_a_doubt_until_they_are_gone(office, kafka, routed):
    _, clean = routed
    kafka.create(clean)
    kafka.send(clean, {"id": office.id}, {"id": "hashed somehow"})
    remask(office, clean, mask("id", "redact"), mask("email", "redact"))
    office.run()
    steps = pending(office.plan())
    assert (steps[f"history:{clean}"].signable, steps[f"topic:{clean}"].records) == (True, 1)
    assert ["history began" in reason for reason in live(office).reasons(f"topic:{clean}")] == [True]
    delete_records(office, clean, before=2)
    assert not [step for step in pending(office.plan()) if step.endswith(clean)]


def test_a_record_that_kept_only_the_persons_key_is_uncertain(office, kafka, routed):
    raw, clean = routed
    remask(office, clean, mask("id", "remove"), mask("email", "remove"))
    office.run()
    remask(office, clean, mask("$", "hash", "key"))
    kafka.send(raw, under("b", {"id": 7}))
    office.run()
    office.erase()
    assert "partition 0, offset 0" in pending(office.status())[f"uncertain:{clean}"].text


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_chain_from_a_source_that_nothing_describes_is_followed_through_both_hashes(office, kafka, routed, is_gone):
    (raw, clean), copy = routed, f"copy{office.number}"
    office.declare(route("on", clean, copy), *(masking(each, each, mask("id", "hash")) for each in (clean, copy)))
    office.run()
    office.withdraw("Route", "MaskingPolicy", "Topic")
    office.topic("other")
    kafka.delete(*[raw, clean] * is_gone)
    steps = pending(office.plan())
    assert (f"uncertain:{copy}" in steps, f"source:{copy}" in steps) == (True, is_gone)
