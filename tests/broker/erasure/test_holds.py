import pytest

from tests.broker.erasure.conftest import COMPACT, pending, tombstones, under
from tests.support.entries import entered
from tests.support.resources import mask, masking, route
from tidegate.errors import UsageError
from tidegate.gdpr.erasure import LegalHold
from tidegate.gdpr.subject import Subject
from tidegate.vault import Vault

TWO = {"identifiers": {"id": "customerId", "other": "customerId"}, "keyIdentifiers": {"$": "customerId"}}


def test_each_hold_needs_its_own_release(office, kafka, cli):
    topic = office.topic("people", under("a", {"id": office.id}), config=COMPACT)
    first, second, again = (
        office.erasures.hold(office.subject, each, actor="ann") for each in ("tax", "fraud", "fraud")
    )
    assert (again, office.erasures.holds()) == (second, [second, first])
    person = ["--subject", f"customerId={office.id}"]
    code, _, errors = cli(*office.command("release", *person))
    assert (code, first.id in errors, second.id in errors) == (2, True, True)
    assert "still held" in cli(*office.command("release", second.id))[1]
    with pytest.raises(UsageError, match="released already"):
        office.erasures.release(second.id, actor="ann")
    with pytest.raises(LegalHold, match=r"tax\. Nothing was erased"):
        office.erase()
    assert cli(*office.command("release", *person))[0] == 0
    status = office.erasures.latest(office.subject)
    assert (status.carried_out, "nothing has been erased" in pending(status)["workers"].text) == (False, True)
    assert (office.status().state, tombstones(kafka, topic)) == ("pending", [])


@pytest.mark.parametrize("method", ["hash", "token"])
def test_no_tombstone_takes_a_held_persons_record(office, kafka, method):
    held, free = office.id + 1000, office.id + 2000
    records = [under("family", {"id": held}), under("family", {"id": office.id})]
    records += [under("flat", {"id": free}), under("flat", {"id": office.id})]
    records += [under(str(office.id), {"id": office.id, "other": held})]
    raw, clean = office.topic("people", *records, config=COMPACT, **TWO), f"clean{office.number}"
    masks = [mask("id", method), mask("other", method), mask("$", "hash", "key")]
    office.declare(route("r", raw, clean), masking("m", clean, *masks))
    office.run()
    hold = office.erasures.hold(Subject("customerId", str(held)), "a case", actor="ann")
    steps = pending(office.erase("shared-keys"))
    assert [len(tombstones(kafka, topic)) for topic in (raw, clean)] == [1, 1]
    assert tombstones(kafka, raw) == [(0, b"flat")]
    assert all(
        "2 keys shared with someone who is under a legal hold" in steps[f"held:{each}"].text for each in (raw, clean)
    )
    office.erasures.release(hold.id, actor="ann")
    office.erase("shared-keys")
    assert [len({*tombstones(kafka, topic)}) for topic in (raw, clean)] == [3, 3]


def test_nor_does_one_that_a_route_hands_on_under_a_hashed_key(office, kafka):
    own = office.topic("eu", under("k", {"id": office.id}), config=COMPACT)
    other, merged = office.topic("us", under("k", {"id": 7}), config=COMPACT), f"all{office.number}"
    office.declare(route("us", other, merged), masking("m", merged, mask("$", "hash", "key")))
    office.run()
    office.declare(route("eu", own, merged))
    office.run()
    assert f"shared:{own}" in pending(office.erase())
    office.erasures.hold(Subject("customerId", "7"), "a case", actor="ann")
    assert (f"held:{own}" in pending(office.erase("shared-keys")), tombstones(kafka, own)) == (True, [])


def test_a_hold_on_someone_else_in_mid_scan_is_not_overlooked(office, kafka):
    topic = office.topic("people", under("k", {"id": 7}), under("k", {"id": office.id}), config=COMPACT)
    with pytest.raises(LegalHold, match="someone else"):
        office.erase(
            "shared-keys", progress=lambda *_: office.erasures.hold(Subject("customerId", "7"), "x", actor="a")
        )
    [(_, _, details)] = entered(kafka, "gdpr.erase.stopped", office.subject.digest(office.master))
    assert details["cause"] == "a legal hold was placed meanwhile"
    assert tombstones(kafka, topic) == []


def test_no_override_destroys_a_held_persons_key(office):
    customers = office.topic("customers", {"id": office.id, "email": "a@b"})
    staff = office.topic("staff", {"id": office.id, "email": "c@d"}, identifiers={"id": "employeeId"})
    office.declare(*(route(name, name, f"{name}.out") for name in (customers, staff)))
    office.declare(masking("m", [customers, staff], mask("email", "encrypt", subject="id")))
    office.run()
    office.erasures.hold(Subject("employeeId", str(office.id)), "a case", actor="ann")
    assert "legal hold" in pending(office.erase("shared-keyspace"))["keyspace:id"].text
    assert Vault(office.cluster, office.master).has_key("id", str(office.id))


def test_a_late_hold_says_what_is_done_and_what_it_still_stops(office, cli):
    topic = office.topic("people", under("a", {"id": office.id}), config=COMPACT)
    office.erase()
    person = ["--subject", f"customerId={office.id}"]
    for command in (["hold", "--reason", "late"], ["status"]):
        output = cli(*office.command(*command, *person))[1]
        assert (f"tombstones are written to {topic}" in output, "still stops further" in output) == (True, True)


def test_a_late_hold_names_anothers_request_that_took_a_shared_record(office, cli):
    office.topic("people", under("k", {"id": office.id, "other": 7}), config=COMPACT, **TWO)
    request = office.erase("shared-keys").request
    outputs = [cli(*office.command("hold", "--subject", f"customerId={each}", "--reason", "x"))[1] for each in (7, 8)]
    assert [request in each for each in outputs] == [True, False]


def test_a_rebuild_warns_of_holds(office, kafka, cli):
    raw = office.topic("raw", {"id": 7})
    office.declare(route("r", raw, f"{raw}.out", passthrough=True))
    office.run()
    plan = ["route", "rebuild", "r", "-f", office.file, "-b", kafka.broker.address, "--group", f"g{office.number}"]
    assert "legal hold" not in "".join(cli(*plan)[1:])
    office.erasures.hold(office.subject, "a case", actor="ann")
    assert "legal hold" in "".join(cli(*plan)[1:])


def test_a_reason_that_reads_like_the_identifier_gets_a_warning_or_is_kept(office, cli):
    office.topic("people")
    hold = office.command("hold", "--subject", "customerId=44", "--reason", "case 44/2026")
    code, _, errors = cli(*hold, "--connect", "http://127.0.0.1:1")
    assert (code, '"case [identifier]/2026"; --verbatim' in errors, "could not be checked" in errors) == (0, True, True)
    assert cli(*hold, "--verbatim")[::2] == (0, "")
    assert [each.reason for each in office.erasures.holds()] == ["case 44/2026", "case [identifier]/2026"]
