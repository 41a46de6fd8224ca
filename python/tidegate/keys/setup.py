"""Putting the secrets under a KMS key."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tidegate.errors import UsageError
from tidegate.kafka import Cluster
from tidegate.keychain import Keychain, MasterKey, kms, master
from tidegate.keychain.sealing import new_key
from tidegate.keys.editor import Draft, Editor, OtherMasterKey
from tidegate.policies.compiler import fingerprint
from tidegate.policies.hash_keys import OLD_KEY_VARIABLE, old_keys
from tidegate.policies.resources import HASH_KEY_VARIABLE
from tidegate.routes.history import Histories


@dataclass
class SetUp:
    kms_key: str
    changed: bool = False
    # Each secret is named by its variable.
    made: list[str] = field(default_factory=list)
    taken_over: list[str] = field(default_factory=list)
    # The routes that have hashed with a key which the keychain does not hold.
    routes_with_other_keys: list[str] = field(default_factory=list)


def set_up(
    cluster: Cluster, *, actor: str, variables: Sequence[str] = (), rekey: bool = False, moved_from: str | None = None
) -> SetUp:
    """Stores the secrets that variables hold, and makes those that nothing has used yet. It can be repeated.

    `variables` are further ones with hash keys. `moved_from` is the KMS key that the keychain is under until now.
    """
    if not (target := kms.configured_kms()):
        raise UsageError(f"set {kms.VARIABLE} to the KMS key, such as hashivault://tidegate")
    opener = kms.kms_named(moved_from, "--from-kms-key") if moved_from else None
    given = {name: os.fsencode(os.environ.get(name, "")) for name in (HASH_KEY_VARIABLE, *variables)}
    for name in (name for name in variables if not given[name]):
        raise UsageError(f"--key-env names {name}, which is not set")
    given = {name: key for name, key in given.items() if key} | dict(map(_as_old, old_keys()))
    known, sealed = MasterKey.in_variables(), Keychain(cluster).read()
    if sealed and not known:
        master_key = MasterKey(sealed.open(kms=opener if opener and sealed.wrapped_by != target.uri else target).master)
    else:
        master_key = known or MasterKey(_new_secret())
    try:
        editor = Editor(cluster, master_key, actor, opener=opener)
    except OtherMasterKey:
        if known:
            raise
        raise UsageError(
            f"this cluster has a master key already; set {master.VARIABLE} to it, to take it over"
        ) from None
    used, results = _used_by_routes(cluster), list[SetUp]()

    def edit(draft: Draft) -> dict[str, Any] | None:
        if draft.secrets.master != master_key.secret:
            raise UsageError("another `tidegate keys init` has just stored the secrets; run this one again")
        results.append(result := SetUp(target.uri))
        if not draft.kms:
            (result.taken_over if known else result.made).append(master.VARIABLE)
        if not draft.kms and not known:
            # Nothing is wrapped yet, so there is nothing to rotate before keyspaces are apart.
            draft.stage.generation, draft.secrets.wrapping_keys = 1, {1: new_key()}
        _store_hash_keys(draft, given, result, rekey=rekey)
        held = set(map(fingerprint, draft.secrets.hash_keys.values()))
        result.routes_with_other_keys = sorted(name for name, keys in used.items() if keys - held)
        if not draft.kms and used and not rekey and held.isdisjoint(set[str]().union(*used.values())):
            raise UsageError(
                f'the route "{result.routes_with_other_keys[0]}" hashes with a key that no variable here holds; set '
                f"{HASH_KEY_VARIABLE} to it, or pass --rekey if the routes' keys stay in files, or are to change"
            )
        result.changed, draft.kms = bool(draft.kms != target or result.made or result.taken_over), target
        return {"kmsKey": target.uri, "made": result.made, "takenOver": result.taken_over} if result.changed else None

    editor.change("keys.init", edit)
    return results[-1]


def _store_hash_keys(draft: Draft, given: dict[str, bytes], result: SetUp, *, rekey: bool) -> None:
    stored = dict(draft.secrets.hash_keys)
    for name, key in given.items():
        if (earlier := stored.get(name)) == key:
            continue
        if earlier and not rekey:
            raise UsageError(
                f"{name} is not the key that the keychain holds; unset it, or pass --rekey to replace that"
            )
        # A search still needs it, for the records that it hashed.
        stored |= dict([_as_old(earlier)] if earlier else []) | {name: key}
        result.taken_over.append(name)
    if HASH_KEY_VARIABLE not in stored:
        stored[HASH_KEY_VARIABLE] = _new_secret()
        result.made.append(HASH_KEY_VARIABLE)
    draft.secrets.hash_keys = stored


def _used_by_routes(cluster: Cluster) -> dict[str, set[str]]:
    (histories := Histories(cluster)).refresh()
    used: dict[str, set[str]] = {}
    for route in histories.all():
        for masks in filter(None, route.hash_keys.values()):
            used.setdefault(route.name, set()).update(masks.values())
    return used


def _as_old(key: bytes) -> tuple[str, bytes]:
    return f"{OLD_KEY_VARIABLE}_{fingerprint(key)}", key


def _new_secret() -> bytes:
    """Text, as a variable would hold it."""
    return secrets.token_hex(32).encode()
