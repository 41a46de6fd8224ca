"""A backup must not undo an erasure or a revocation."""

import pytest

from tidegate import Decryptor, KeyErased, TidegateError, Vault
from tidegate.audit import AuditLog
from tidegate.keychain import Keychain
from tidegate.keys import grant, key_status, revoke


def restore(bank, topic, backup):
    bank.kafka.delete(*bank.cluster.topics().keys() & {topic})
    bank.kafka.create(topic, config={"cleanup.policy": "compact"})
    bank.kafka.send(topic, *((each.value(), {"key": each.key()}) for each in backup))


def test_keys_that_were_destroyed_after_the_backup_are_destroyed_again(bank):
    [erased, *others] = bank.encrypt(range(3))
    backup = bank.kafka.read(bank.keys_topic)
    Vault(bank.cluster).destroy_key("customers", "0")
    restore(bank, bank.keys_topic, backup)
    assert "Destroyed 1 key of erased people again" in bank.command("accept-loss", bank.keys_topic, "--yes")[0]
    with pytest.raises(KeyErased):
        Decryptor(bank.cluster).decrypt(erased["email"])
    assert not Vault(bank.cluster).has_key("customers", "0")
    bank.assert_readable(others)


def test_a_reader_that_was_revoked_after_the_backup_is_revoked_again(bank):
    bank.drop_variables()
    bank.move_under_kms()
    sealed, topic = bank.encrypt([1]), bank.keychain_topic
    for name in ("billing", "crm"):
        grant(bank.cluster, name, "cards", actor="ops")
    backup = bank.kafka.read(topic)
    revoke(bank.cluster, "billing", actor="ops")
    bank.kafka.delete(topic)
    assert "restore" in bank.command("accept-loss", topic, "--yes", exit_code=1)[1]
    with pytest.raises(TidegateError, match="was deleted"):
        Decryptor(bank.cluster)

    restore(bank, topic, backup)
    assert "so the reader is revoked again" in bank.command("accept-loss", topic, "--yes")[1]
    assert key_status(bank.cluster).readers == {"crm": "cards"}
    bank.assert_readable(sealed)
    log = AuditLog(bank.cluster)
    assert ([each.action for each in log.entries(2)], log.verify().problems) == (["keys.restore", "accept-loss"], [])

    # Put back in place, by someone who may write the topic.
    bank.kafka.send(topic, *((each.value(), {"key": each.key()}) for each in backup))
    bank.rotate()
    assert key_status(bank.cluster).readers == {"crm": "cards"}
    restore(bank, topic, backup)
    assert Keychain(bank.cluster).is_lost()
