"""Decrypting the person's own fields, and nobody else's."""

import base64
from collections import Counter

import orjson

from tidegate.errors import KeyErased, TidegateError
from tidegate.gdpr.export.model import TopicCopy
from tidegate.gdpr.scope import Scope
from tidegate.gdpr.search import Copy
from tidegate.kafka import Cluster
from tidegate.policies.resources import key_scope, shared_scope
from tidegate.vault import Decryptor, MasterKey

_PREFIX = b"tg1:"


class Unlocker:
    def __init__(self, scope: Scope, cluster: Cluster, master: MasterKey | None) -> None:
        self._decryptor = Decryptor(cluster, master) if master else None
        # A ciphertext starts with the digest of the person whose key made it.
        self._own = {
            master.digest(key_scope(name), text) for name in scope.keyspaces for text in scope.key_texts(name) if master
        }
        # Such a field is only listed for unlocking where the record shows it to be the person's.
        shared = {field.keyspace for field in scope.fields if field.form == "sealed"}
        self._own.update(master.digest(shared_scope(name), "") for name in shared if master)

    def unlock(self, copy: Copy, topic: TopicCopy, locked: Counter[str]) -> bytes:
        """The copy's JSON. Counts in `locked`, by reason, what stays encrypted."""
        text = copy["json"].encode()
        for literal, is_bytes in copy["encrypted"]:
            sealed = str(orjson.loads(literal))
            try:
                if (plain := self._open(base64.b64decode(sealed) if is_bytes else sealed.encode())) is None:
                    shown = "[withheld]"
                    topic.withheld.add("fields under someone else's key")
                else:
                    shown = (base64.b64encode(plain) if is_bytes else plain).decode()
            except KeyErased:
                shown = "[erased]"
            except (TidegateError, ValueError) as error:
                locked[str(error) if isinstance(error, TidegateError) else "not as the encrypt mask writes it"] += 1
                continue
            text = text.replace(literal.encode(), orjson.dumps(shown))
        return text

    def _open(self, sealed: bytes) -> bytes | None:
        if self._decryptor is None:
            raise TidegateError("no master key is set")
        if not sealed.startswith(_PREFIX):
            raise ValueError
        person = base64.urlsafe_b64decode(sealed.removeprefix(_PREFIX)[:24])[:16].hex()
        return self._decryptor.decrypt(sealed) if person in self._own else None
