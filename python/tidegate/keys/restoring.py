"""Doing again, after a topic was restored from a backup, what the backup has undone."""

import logging

from tidegate.errors import TidegateError
from tidegate.kafka import Cluster
from tidegate.kafka.spans import spans_of
from tidegate.kafka.writer import Writer
from tidegate.keychain import Keychain, MasterKey, kms
from tidegate.keys.editor import Editor
from tidegate.storage.topics import KEYCHAIN, KEYS
from tidegate.vault.erasures import DESTROYED, erasures_table
from tidegate.vault.vault import ERASED, keys_on_disk

log = logging.getLogger("tidegate")


def destroy_again(cluster: Cluster) -> int:
    """Returns how many keys had come back. It runs while the topic still counts as lost, so nothing has read them."""
    (erasures := erasures_table(cluster)).refresh()
    people = {key.removeprefix(DESTROYED) for key in erasures.whole() if key.startswith(DESTROYED)}
    if not people:
        return 0
    KEYS.ensure(cluster)
    topic, (back, _) = KEYS.on(cluster), keys_on_disk(cluster, people)
    with Writer(cluster.settings, topic) as writer:
        for key, value in (dict.fromkeys(people, ERASED) | dict.fromkeys(filter(back.get, back))).items():
            writer.produce(topic, value, key, 0)
        writer.commit()
    return sum(back.values())


def require_restored_keychain(cluster: Cluster) -> None:
    topic = KEYCHAIN.on(cluster)
    if kms.configured_kms() and not (cluster.topics().get(topic) and any(spans_of(cluster, [topic]).values())):
        raise TidegateError(f'restore "{topic}" first; to give its secrets up for ever, unset {kms.VARIABLE}')


def take_up_keychain(cluster: Cluster, actor: str) -> None:
    """Revokes again the readers that were revoked after the backup."""
    if not (keychain := Keychain(cluster)).read():
        return
    keychain.remember()
    if master := MasterKey.if_configured(cluster):
        Editor(cluster, master, actor)
    else:
        log.warning("a reader that was revoked after the backup is back, until a `keys` command changes the keychain")
