"""The one way to change the keychain: together with an audit entry, and from what Kafka holds at that moment."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from tidegate._native import Wrapping
from tidegate.audit import AuditLog, Change, Event
from tidegate.audit.chain import KEYCHAIN_TARGET
from tidegate.errors import UsageError
from tidegate.kafka import Cluster
from tidegate.keychain import Keychain, MasterKey
from tidegate.keychain.kms import Kms, configured_kms
from tidegate.keychain.master import VARIABLE
from tidegate.keychain.records import BY_MASTER_KEY, SECRETS_KEY, Grant, Reader, Sealed, Secrets, Stage, grant_key
from tidegate.keychain.sealing import seal
from tidegate.storage import InternalTopic, Table, versioned
from tidegate.storage.topics import KEYCHAIN, REQUESTS
from tidegate.vault.erasures import erasures_table
from tidegate.vault.keys import Keys
from tidegate.vault.wrapping import AllKeyspaces, UnusableKeys

log = logging.getLogger("tidegate")

_AUDIT_ENTRIES = 1000


class OtherMasterKey(UsageError):
    """What the cluster holds was made with another."""


@dataclass
class Draft:
    secrets: Secrets
    stage: Stage
    # None keeps the secrets under the master key.
    kms: Kms | None


class Editor:
    def __init__(self, cluster: Cluster, master: MasterKey, actor: str, *, opener: Kms | None = None) -> None:
        """`opener` is the KMS key that the keychain is under, if that is not the configured one.

        It first mends a keychain that was restored from a backup.
        """
        self.keychain, self.audit = Keychain(cluster), AuditLog(cluster, master)
        self._cluster, self._master, self._actor, self._opener = cluster, master, actor, opener
        if not (sealed := self.keychain.read()):
            self._require_own_master_key()
        elif sealed.master != master.fingerprint:
            raise OtherMasterKey(f'"{self.keychain.name}" holds another master key; check {VARIABLE}, or unset it')
        else:
            self.change("keys.restore", self._make_up_for_lost_changes)

    def draft(self) -> Draft:
        if not (sealed := self.keychain.read()):
            return Draft(Secrets(master=self._master.secret), Stage(), None)
        configured = configured_kms()
        kms = self._opener if self._opener and self._opener.uri == sealed.wrapped_by else configured
        secrets = sealed.open(self._master, kms)
        return Draft(secrets, sealed.stage.model_copy(), None if sealed.wrapped_by == BY_MASTER_KEY else kms)

    def change(self, action: str, edit: Callable[[Draft], dict[str, Any] | None]) -> Draft:
        """`edit` returns the audit entry's details, or None to change nothing. It may be called more than once."""
        drafts: list[Draft] = []

        def prepare() -> Change:
            drafts.append(draft := self.draft())
            if (details := edit(draft)) is None:
                return Change()
            sealed = Sealed.of(draft.secrets, draft.stage, draft.kms)
            self.keychain.ensure()
            grants = {
                grant_key(each.key): self._grant(draft, name, each) for name, each in draft.secrets.readers.items()
            }
            records: list[tuple[InternalTopic, str, bytes | None]] = [(KEYCHAIN, SECRETS_KEY, sealed.encode())]
            records += ((KEYCHAIN, key, grants.get(key)) for key in grants.keys() | self.keychain.grants().keys())
            return Change([Event(self._actor, action, KEYCHAIN_TARGET + sealed.change, after=details)], records)

        self.audit.commit(prepare)
        # Once it shows here, it shows to every worker.
        self.keychain.refresh(settled=True)
        return drafts[-1]

    def wrapping(self, draft: Draft) -> Wrapping:
        """Generation 0 is always in it, since a program of an earlier release can have saved a key too late."""
        return Wrapping(self._master.digest_key, {0: self._master.wrapping_key} | draft.secrets.wrapping_keys)

    def _make_up_for_lost_changes(self, draft: Draft) -> dict[str, Any] | None:
        """A keychain from a backup lacks the changes that the audit log has after its own."""
        own = KEYCHAIN_TARGET + self.keychain.require().change
        if [each.target for each in self.audit.entries(1, search=KEYCHAIN_TARGET)] in ([own], []):
            return None
        found = self.audit.entries(_AUDIT_ENTRIES, search=KEYCHAIN_TARGET)
        changes = [
            each for each in found if each.target.startswith(KEYCHAIN_TARGET) and each.is_signed_with(self._master)
        ]
        lost = list(takewhile(lambda each: each.target != own, changes))[::-1]
        for each in lost:
            revokes = each.action == "keys.revoke"
            if revokes:
                draft.secrets.readers.pop(each.after["reader"], None)
            outcome = "so the reader is revoked again" if revokes else "and it is not made again"
            log.warning(
                'the keychain lacks "%s" of %s (audit entry %d), %s', each.action, each.time, each.sequence, outcome
            )
        return {"lostEntries": [each.sequence for each in lost]} if lost else None

    def _grant(self, draft: Draft, name: str, reader: Reader) -> bytes:
        wrapping, keyspace = self.wrapping(draft), reader.keyspace
        keys = {
            each: seal(reader.key, wrapping.key_for(each, keyspace), keyspace) for each in draft.secrets.wrapping_keys
        }
        return Grant(name=name, keyspace=keyspace, keys=keys).encode()

    def _require_own_master_key(self) -> None:
        """A keychain with another would lock every worker out, and hide every erasure and hold."""
        erasures, requests = erasures_table(self._cluster), Table(self._cluster, REQUESTS, versioned)
        for table in (erasures, requests):
            table.refresh(settled=True)
        found: dict[str, set[str | None]] = {
            "erasures": {each.master for each in erasures.whole().values()},
            "requests and holds": {each.get("masterKey") for each in requests.entries.values()},
            "signed audit entries": {each.signed_by for each in self.audit.entries(_AUDIT_ENTRIES) if each.signed_by},
        }
        for what, fingerprints in found.items():
            if fingerprints and self._master.fingerprint not in fingerprints:
                raise OtherMasterKey(f"this cluster's {what} were made with another master key; check {VARIABLE}")
        try:
            Keys(self._cluster, AllKeyspaces(self._cluster, self._master)).refresh()
        except UnusableKeys as error:
            raise OtherMasterKey(str(error)) from None
