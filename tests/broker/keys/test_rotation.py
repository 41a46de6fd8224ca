"""A rotation, with what can come in between at each of its steps."""

import base64
import hmac
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.broker.keys.conftest import MASKS, MASTER_KEY, person
from tests.support.kafka import eventually, values
from tests.support.resources import masking, route
from tidegate import Decryptor, KeyErased, MasterKey, TidegateError, Vault
from tidegate.errors import UsageError
from tidegate.keychain import kms
from tidegate.keys import key_status, rotation
from tidegate.keys.rotation import _Rotation
from tidegate.presence import HeartbeatPublisher, live_workers
from tidegate.presence.heartbeat import Heartbeat
from tidegate.vault.keys import Keys


def counts(people):
    return {"cards": 1, "customers": people, "staff": people}


class Interrupted(Exception):
    pass


def interrupt(*_):
    raise Interrupted


def test_afterwards_the_master_key_alone_opens_no_key(bank):
    sealed = bank.encrypt(range(20))
    bank.name_a_kms_key()
    with pytest.raises(UsageError, match="run `tidegate keys init` first"):
        bank.rotate()
    bank.move_under_kms()
    decryptor = Decryptor(bank.cluster)
    assert [bank.rotate().generation for _ in range(2)] == [1, 2]
    assert bank.in_force() == {2: counts(20)}
    sealed += bank.encrypt(range(10, 30))
    bank.assert_readable(sealed, decryptor=decryptor)
    bank.assert_readable(sealed)
    assert bank.in_force() == {2: counts(30)}

    old = AESGCM(hmac.digest(MASTER_KEY.encode(), b"tidegate wrap", "sha256"))
    for name, value in bank.latest(bank.keys_topic).items():
        wrapped = base64.urlsafe_b64decode(value["wrapped"])
        with pytest.raises(InvalidTag):
            old.decrypt(wrapped[:12], wrapped[12:], bytes.fromhex("".join(name.split("/")[:2])))
    bank.set(TIDEGATE_KMS_KEY=None, TIDEGATE_MASTER_KEY=MASTER_KEY)
    for use in (lambda: bank.assert_readable(sealed), lambda: bank.encrypt([99])):
        with pytest.raises(TidegateError, match="TIDEGATE_KMS_KEY is not set"):
            use()


@pytest.mark.parametrize("step", ["close", "rewrap", "retire"])
def test_it_resumes_from_each_step_and_keys_made_meanwhile_are_kept(bank, monkeypatch, step):
    sealed = bank.encrypt(range(5))
    with monkeypatch.context() as patch, pytest.raises(Interrupted):  # noqa: PT012
        patch.setattr(_Rotation, step, interrupt)
        bank.rotate()
    sealed += bank.encrypt(range(10))
    bank.assert_readable(sealed)
    assert "a rotation has not finished" in key_status(bank.cluster).problems[0]
    done = bank.rotate()
    assert (done.generation, done.resumed, done.keyspaces) == (1, True, counts(10))
    bank.assert_readable(sealed)


def test_two_at_once_make_one_rotation(bank, monkeypatch):
    monkeypatch.setattr(rotation, "_NOTICE_SECONDS", 2)
    sealed = bank.encrypt(range(300))
    with ThreadPoolExecutor(2) as pool:
        assert [each.generation for each in pool.map(lambda _: bank.rotate(), range(2))] == [1, 1]
    assert bank.in_force() == {1: counts(300)}
    bank.assert_readable(sealed)


def test_a_key_that_is_destroyed_after_its_copy_was_made_is_never_written(bank, monkeypatch):
    [erased, *others], copies = bank.encrypt(range(5)), _Rotation._copies

    def erase_in_between(*arguments):
        monkeypatch.setattr(_Rotation, "_copies", copies)
        change = copies(*arguments)
        if not bank.latest(bank.keys_topic).get(digest):
            assert any(name.startswith(digest) and value for _, name, value in change.records)
            Vault(bank.cluster).destroy_key("customers", "0")
        return change

    digest = MasterKey.from_environment().digest("key:customers", "0")
    monkeypatch.setattr(_Rotation, "_copies", erase_in_between)
    bank.rotate()
    own = [
        each for each in bank.kafka.read(bank.keys_topic, "read_uncommitted") if each.key().startswith(digest.encode())
    ]
    assert [each.value() and b"wrapped" in each.value() for each in own] == [True, False, None]
    with pytest.raises(KeyErased):
        Decryptor(bank.cluster).decrypt(erased["email"])
    bank.assert_readable(others)


def test_a_key_whose_erasure_was_cut_short_is_destroyed_and_not_copied(bank):
    bank.encrypt(range(2))
    digest = MasterKey.from_environment().digest("key:customers", "0")
    bank.kafka.send(bank.keys_topic, {"version": 1, "erased": True}, key=digest)
    assert bank.rotate().keyspaces == counts(2) | {"customers": 1}
    assert [name for name in bank.latest(bank.keys_topic) if name.startswith(digest)] == [digest]


@pytest.mark.parametrize("until", ["retire", None])
def test_a_key_that_is_saved_too_late_is_used_by_nobody_until_it_is_saved_again(bank, monkeypatch, until):
    frozen, other, put = bank.enforcer(), bank.enforcer(), Keys.put
    sealed = bank.encrypt([1], frozen)

    def rotate_first(*arguments):
        monkeypatch.setattr(Keys, "put", put)
        with monkeypatch.context() as patch:
            if until:
                patch.setattr(_Rotation, until, lambda _: ({}, None))
            bank.rotate()
        put(*arguments)

    monkeypatch.setattr(Keys, "put", rotate_first)
    with pytest.raises(TidegateError, match="wrapping key 0 was replaced"):
        bank.encrypt([2], frozen)
    sealed += bank.encrypt([2], other)
    late = [name for name in bank.latest(bank.keys_topic) if name.count("/") == 1]
    assert len(late) == 2
    assert base64.urlsafe_b64decode(sealed[-1]["email"][4:32])[:20].hex() not in [
        each.replace("/", "") for each in late
    ]

    frozen._guarded_at = 0
    sealed += bank.encrypt([2], frozen)
    assert bank.in_force() == {1: counts(3)}
    bank.assert_readable(sealed)


def test_it_waits_for_a_worker_that_cannot_get_the_new_key_while_that_worker_goes_on(bank, site):
    site.configure(route("r", site.raw, site.clean), masking("m", site.raw, *MASKS))
    site.kafka.send(site.kafka.create(site.raw), person(1))
    worker = site.start().ready()
    eventually(lambda: [each for each in live_workers(bank.cluster) if each.marks["wrappingKey"] == 0])
    bank.move_under_kms()
    with pytest.raises(TidegateError, match=f"have not taken up wrapping key 1, and their logs say why: {site.group}/"):
        bank.rotate(wait=1)
    sealed = bank.encrypt([2])
    worker.logs("wrapping key 1 is not at hand")
    site.kafka.send(site.raw, person(2), person(3))
    sealed += values(site.kafka.wait_for(site.clean, 3))
    assert worker.get("/readyz")[0] == 200
    worker.stop()
    assert bank.rotate().resumed
    bank.assert_readable(sealed)


def test_a_reader_that_met_an_outage_gets_the_keys_that_it_had_to_leave_out(bank, monkeypatch):
    monkeypatch.setattr("tidegate.vault.wrapping._KMS_RETRY_SECONDS", 0)
    bank.move_under_kms()
    decryptor, sealed, token = Decryptor(bank.cluster), bank.encrypt([1]), os.environ["VAULT_TOKEN"]
    bank.assert_readable(sealed, decryptor=decryptor)
    bank.command("keys", "rotate")
    later = bank.encrypt([2])
    kms._unwrapped.cache_clear()
    bank.set(VAULT_TOKEN="revoked")
    bank.assert_readable(sealed, decryptor=decryptor)
    with pytest.raises(TidegateError, match="wrapping key 1 is not at hand: cannot decrypt with the KMS key"):
        bank.assert_readable(later, decryptor=decryptor)
    bank.set(VAULT_TOKEN=token)
    bank.assert_readable(later, decryptor=decryptor)


def test_it_does_not_begin_beside_a_worker_of_an_earlier_release_or_under_another_master_key(bank):
    bank.encrypt([1])
    publisher = HeartbeatPublisher(bank.cluster, lambda: Heartbeat(group="g", id="old", time=0))
    publisher.start()
    eventually(lambda: live_workers(bank.cluster))
    with pytest.raises(TidegateError, match=r"upgrade these workers first.*: g/old"):
        bank.rotate()
    publisher.stop(clean=True)
    bank.set(TIDEGATE_MASTER_KEY="x" * 32)
    with pytest.raises(UsageError, match="another master key"):
        bank.rotate()
    assert key_status(bank.cluster).wrapped_by is None
