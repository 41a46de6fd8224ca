"""Readers that are given one keyspace."""

import base64

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.support.kafka import eventually
from tidegate import Decryptor, KeyErased, TidegateError, Vault
from tidegate.audit import AuditLog
from tidegate.errors import UsageError
from tidegate.keychain.sealing import unseal
from tidegate.keys import grant, revoke


def reader(bank, keyspace):
    return Decryptor(bank.cluster, reader_key=grant(bank.cluster, keyspace, keyspace, actor="ops").reader_key)


def refuses(decryptor, text):
    try:
        decryptor.decrypt(text)
    except TidegateError as error:
        return error


def test_a_reader_decrypts_its_keyspace_and_no_other_until_it_is_revoked(bank, tmp_path, monkeypatch):
    sealed = bank.encrypt(range(5))
    bank.move_under_kms()
    command = ["keys", "grant", "billing", "--keyspace", "customers"]
    assert "run `tidegate keys rotate`" in bank.command(*command, exit_code=1)[1]
    bank.rotate()
    key, warnings = bank.command(*command)
    assert (grant(bank.cluster, "billing", "customers", actor="ops").reader_key, warnings) == (key.strip(), "")
    with pytest.raises(UsageError, match='has the keyspace "customers"'):
        grant(bank.cluster, "billing", "staff", actor="ops")
    cards, vault = reader(bank, "cards"), Vault(bank.cluster)

    monkeypatch.setenv("TIDEGATE_READER_KEY", "")
    with pytest.raises(UsageError, match="64 hex digits"):
        Decryptor(bank.cluster)
    (tmp_path / "key").write_text(f"\ufeff{key.strip()}\r\n")
    bank.set(TIDEGATE_READER_KEY_FILE=str(tmp_path / "key"))
    billing = Decryptor(bank.cluster)
    for _ in range(2):
        bank.assert_readable(sealed, ["email"], billing)
        bank.assert_readable(sealed, ["card"], cards)
        for field in ("agent", "card"):
            assert 'keyspace "customers", the only one' in str(refuses(billing, sealed[0][field]))
        bank.rotate()
        sealed += bank.encrypt([len(sealed)])

    # Not only by the library's leave: nothing that the reader's key opens fits another keyspace's keys.
    [own] = [each for each in bank.latest(bank.keychain_topic).values() if each.get("name") == "billing"]
    [cipher] = [AESGCM(unseal(bytes.fromhex(key), each, "customers")) for each in own["keys"].values()]
    opened = set()
    for name, value in bank.latest(bank.keys_topic).items():
        wrapped = base64.urlsafe_b64decode(value["wrapped"])
        try:
            cipher.decrypt(wrapped[:12], wrapped[12:], bytes.fromhex("".join(name.split("/")[:2])))
            opened.add((value["keyspace"], True))
        except InvalidTag:
            opened.add((value["keyspace"], False))
    assert opened == {("customers", True), ("staff", False), ("cards", False)}

    vault.destroy_key("customers", "0")
    vault.destroy_key("cards", "")
    eventually(lambda: isinstance(refuses(billing, sealed[0]["email"]), KeyErased))
    bank.assert_readable(sealed, ["card"], reader(bank, "cards"))
    assert "reader billing: keyspace customers" in bank.command("keys", "status")[0]
    bank.command("keys", "revoke", "billing")
    eventually(lambda: "revoked" in str(refuses(billing, sealed[1]["email"])))
    with pytest.raises(TidegateError, match="there is no reader 'billing'"):
        revoke(bank.cluster, "billing", actor="ops")
    entries = AuditLog(bank.cluster).entries()
    assert (entries[0].action, entries[0].after) == ("keys.revoke", {"reader": "billing", "keyspace": "customers"})
    assert key.strip() not in repr(entries)


def test_keys_that_record_no_keyspace_go_only_where_they_are_put(bank, tmp_path):
    sealed = bank.encrypt(range(3))
    for name, value in bank.latest(bank.keys_topic).items():
        # As the first release wrote them, or as someone would who wants another keyspace's keys.
        claim = {"keyspace": "customers", "proof": value["proof"]} if value["keyspace"] == "staff" else {}
        bank.kafka.send(bank.keys_topic, {"version": 1, "wrapped": value["wrapped"], **claim}, key=name)
    assert bank.rotate().keyspaces == {"": 7}
    warnings = bank.command("keys", "grant", "a", "--keyspace", "customers")[1]
    assert "has no keys yet" in warnings
    assert "no reader can use the 7 keys with no recorded keyspace" in warnings

    assert "cannot read nowhere.txt" in bank.command("keys", "rotate", "--subjects=a=nowhere.txt", exit_code=2)[1]
    (tmp_path / "ids").write_bytes("\ufeff0\r\n\r\n1 \r\n2\r\n99".encode())
    subjects = [f"--subjects={keyspace}={tmp_path / 'ids'}" for keyspace in ("customers", "staff")]
    output, warning = bank.command("keys", "rotate", *subjects, "--assume-keyspace", "cards")
    assert "  cards: 1 key\n  customers: 3 keys\n  staff: 3 keys\n" in output
    assert "there is no KMS key" in warning
    bank.assert_readable(sealed, ["email"], reader(bank, "customers"))
    bank.assert_readable(sealed)
