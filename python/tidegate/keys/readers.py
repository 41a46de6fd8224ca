"""Readers that may decrypt one keyspace."""

import re
from dataclasses import dataclass, field
from typing import Any

from tidegate.errors import TidegateError, UsageError
from tidegate.kafka import Cluster
from tidegate.keychain import MasterKey
from tidegate.keychain.records import Reader
from tidegate.keychain.sealing import new_key
from tidegate.keys.census import KeyCensus
from tidegate.keys.editor import Draft, Editor


@dataclass(frozen=True)
class Granted:
    reader_key: str = field(repr=False)
    # The keys that it opens now, and those that it does not open because they record no keyspace.
    keys: int
    keys_without_keyspace: int


def grant(cluster: Cluster, name: str, keyspace: str, *, actor: str) -> Granted:
    """A second grant to one name gives the same key."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
        raise UsageError("a reader's name has up to 100 letters, digits, dots, hyphens and underscores")
    if not keyspace or not keyspace.isprintable():
        raise UsageError("--keyspace takes the name of a keyspace")

    def edit(draft: Draft) -> dict[str, Any]:
        if draft.stage.oldest == 0:
            raise TidegateError("one key still wraps all keyspaces; run `tidegate keys rotate`, which parts them")
        reader = draft.secrets.readers.get(name) or Reader(keyspace=keyspace, key=new_key())
        if reader.keyspace != keyspace:
            raise UsageError(f'the reader "{name}" has the keyspace "{reader.keyspace}"; choose another name')
        draft.secrets.readers = draft.secrets.readers | {name: reader}
        return {"reader": name, "keyspace": keyspace}

    (census := KeyCensus(cluster)).refresh()
    draft = Editor(cluster, MasterKey.from_environment(cluster), actor).change("keys.grant", edit)
    counts = census.by_keyspace()
    return Granted(draft.secrets.readers[name].key.hex(), counts.get(keyspace, 0), counts.get("", 0))


def revoke(cluster: Cluster, name: str, *, actor: str) -> None:
    def edit(draft: Draft) -> dict[str, Any]:
        if not (reader := draft.secrets.readers.pop(name, None)):
            raise TidegateError(f"there is no reader {name!r}; `tidegate keys status` lists the readers")
        return {"reader": name, "keyspace": reader.keyspace}

    Editor(cluster, MasterKey.from_environment(cluster), actor).change("keys.revoke", edit)
