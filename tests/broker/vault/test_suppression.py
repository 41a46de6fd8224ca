import orjson
import pytest

from tests.support.kafka import eventually, values
from tests.support.resources import cel, mask, masking, policy, route
from tidegate import MasterKey, Record, TidegateError, Vault
from tidegate.vault import ERASURES, Place


@pytest.fixture
def erase(vault, site):
    def suppress(*places, text="42"):
        return vault.suppress(site.group, site.group, [text], [Place(site.raw, *place) for place in places])

    return suppress


def test_a_running_worker_drops_later_records_and_lets_deletes_through(site, kafka, vault, erase):
    site.configure(
        route("r", site.raw, site.clean), cel("no", "!has(value.bad)"), policy("p", ["no"], site.raw, "block")
    )
    kafka.create(site.raw, config={"cleanup.policy": "compact"})
    site.start().ready()
    offset = erase(("value", "id"), ("value", "before.id"), ("value", "friends"), ("key", "$"))
    assert vault.workers_behind(offset + 1)
    eventually(lambda: not vault.workers_behind(offset))
    records = {
        b"number": {"id": 42},
        b"string": {"id": "42"},
        b"would be blocked": {"id": 42, "bad": True},
        b"enveloped": {"schema": {}, "payload": {"id": 42}},
        b'"42"': {},
        b"in a list": {"id": 7, "friends": [1, 42]},
        b"tombstone": None,
        b"deleted": {"op": "d", "before": {"id": 42}, "after": None},
        b"another": {"id": 420},
    }
    kafka.send(site.raw, *((value, {"key": key}) for key, value in records.items()))
    forwarded = kafka.wait_for(site.clean, 3)
    assert [message.key() for message in forwarded] == [b"tombstone", b"deleted", b"another"]
    assert values(forwarded) == [None, None, {"id": 420}]
    assert kafka.read(site.quarantine) == []
    assert eventually(lambda: site.total("records") == 9)
    assert site.total("dropped") == 6
    [entry] = values([message for message in kafka.read(ERASURES) if message.key() == site.group.encode()])
    assert "42" not in entry["digests"]


def test_a_record_that_cannot_be_told_is_blocked_with_nothing_of_it(site, enforcer, vault, erase):
    erase(("value", "id"), ("key", "$"))
    guarded = enforcer(masking("m", "other", mask("a", "redact")), vault=vault)
    unreadable_key = b"\0" * 8
    records = [(b"{", None), (b'{"id":7}', unreadable_key), (b"{", b"42"), (b"{}", None)]
    verdicts = guarded.evaluate([Record(site.raw, value, key) for value, key in records])
    assert [verdict.outcome for verdict in verdicts] == ["block", "forward", "drop", "forward"]
    assert (verdicts[0].value, verdicts[2].key) == (None, None)


def test_a_resumed_erasure_keeps_its_earlier_places(site, enforcer, vault, erase):
    erase(("value", "id"))
    erase(("value", "buyer"), text="a hash of 42")
    guarded = enforcer(masking("m", "other", mask("a", "redact")), vault=vault)
    assert guarded.evaluate([Record(site.raw, b'{"id":42}')])[0].outcome == "drop"


def test_replay_drops_them_too(site, kafka, erase, cli):
    rules = [route("r", site.raw, site.clean), cel("never", "false")]
    site.configure(*rules, policy("p", ["never"], site.raw, "block"))
    kafka.send(kafka.create(site.raw), {"id": 42}, {"id": 7})
    site.run()
    erase(("value", "id"))
    site.configure(*rules, policy("p", ["never"], site.raw))
    code, _, errors = cli("quarantine", "replay", "-f", site.file, "-b", kafka.broker.address, "--group", site.group)
    assert code == 0, errors
    assert values(kafka.wait_for(site.clean, 1)) == [{"id": 7}]


@pytest.mark.parametrize(("key", "cause"), [("", "TIDEGATE_MASTER_KEY is not set"), ("x" * 32, "another master key")])
def test_a_worker_that_cannot_tell_the_erased_pauses_only_their_topics(site, kafka, erase, monkeypatch, key, cause):
    erase(("value", "id"))
    monkeypatch.setenv("TIDEGATE_MASTER_KEY", key)
    other, copy = kafka.create(site.topic("other")), site.topic("copy")
    site.configure(route("r", site.raw, site.clean, passthrough=True), route("o", other, copy, passthrough=True))
    for topic in (kafka.create(site.raw), other):
        kafka.send(topic, {"id": 42})
    site.start().logs(cause)
    assert orjson.loads(kafka.wait_for(copy, 1)[0].value()) == {"id": 42}
    assert kafka.read(site.clean) == []


def test_an_erasure_under_another_master_key_is_refused(settings, erase):
    erase(("value", "id"))
    with pytest.raises(TidegateError, match="another master key"):
        Vault(settings, MasterKey(b"x" * 32)).suppress("other", "tag", ["1"], [])
