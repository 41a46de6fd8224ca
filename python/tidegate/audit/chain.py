"""Audit entries, and the check of their chain."""

import hashlib
import hmac
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

import orjson
from pydantic import BaseModel, ConfigDict

from tidegate.keychain import MasterKey

FORMAT_VERSION = 1
# How the target of an entry starts that was stored with a change of the keychain. The change's id follows.
KEYCHAIN_TARGET = "Keychain/"


@dataclass(frozen=True)
class Event:
    """`before` and `after` are JSON data, with no secret and no personal data."""

    actor: str
    action: str
    target: str
    before: Any = None
    after: Any = None


class AuditEntry(BaseModel):
    # Strict, and with the fields of later releases, so that the hash covers exactly what was stored.
    model_config = ConfigDict(frozen=True, strict=True, extra="allow")

    version: int
    sequence: int
    time: str
    actor: str
    action: str
    target: str
    before: Any
    after: Any
    previous: str
    hash: str

    @classmethod
    def following(
        cls, last: "AuditEntry | None", event: Event, master: MasterKey | None = None, topic_id: str | None = None
    ) -> Self:
        """A signature covers the topic's id, so that the start of a log cannot be copied into a new topic."""
        fields = {
            "version": FORMAT_VERSION,
            "sequence": last.sequence + 1 if last else 1,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            **vars(event),
            "previous": last.hash if last else "",
        }
        fields = orjson.loads(orjson.dumps(fields))
        if master:
            fields |= {"signedBy": master.fingerprint, "topicId": topic_id}
            fields["signature"] = master.sign(_canonical(fields))
        return cls(**fields, hash=_digest(fields))

    @classmethod
    def decode(cls, value: bytes | None) -> Self | None:
        try:
            entry = cls.model_validate(orjson.loads(value or b""))
            entry.encode()
        except (ValueError, TypeError):
            return None
        return entry if entry.version == FORMAT_VERSION and 0 < entry.sequence < 2**62 else None

    def encode(self) -> bytes:
        return orjson.dumps(dict(self))

    @property
    def intact(self) -> bool:
        return self.hash == _digest({name: value for name, value in self if name != "hash"})

    @property
    def signed_by(self) -> str | None:
        """The fingerprint of the master key, as the entry claims it."""
        return str(found) if (found := dict(self).get("signedBy")) else None

    def is_signed_with(self, master: MasterKey) -> bool:
        fields = {name: value for name, value in self if name != "hash"}
        signature = str(fields.pop("signature", ""))
        return hmac.compare_digest(signature.encode(), master.sign(_canonical(fields)).encode())


def _canonical(fields: dict[str, Any]) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)


def _digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(_canonical(fields)).hexdigest()


@dataclass
class Verification:
    entries: int = 0
    # The last entry's hash. Kept elsewhere, it shows later that the log was neither cut short nor written anew.
    head: str | None = None
    problems: list[str] = field(default_factory=list)
    # The entries whose signature was checked and holds.
    signed: int = 0
    # What the signatures cannot show.
    caveats: list[str] = field(default_factory=list)


class Signatures:
    """Checks them entry by entry. A signature also vouches for the chain before it, as that was then."""

    def __init__(self, master: MasterKey, topic_id: str | None) -> None:
        self._master, self._topic_id = master, topic_id
        self._first: AuditEntry | None = None
        # Runs of entries that nothing vouches for: the first, the last, and why.
        self._doubted: list[tuple[int, int, str]] = []
        self._count = 0
        # The id of each change of the keychain that a signed entry names, in order.
        self.keychain_changes: list[str] = []

    def check(self, entry: AuditEntry, *, is_known_head: bool) -> None:
        if doubt := self._doubt(entry):
            extends = self._doubted and self._doubted[-1][1:] == (entry.sequence - 1, doubt)
            self._doubted.append((self._doubted.pop()[0] if extends else entry.sequence, entry.sequence, doubt))
        if is_known_head:
            self._doubted = []

    def conclude(self, result: Verification) -> None:
        result.signed = self._count
        for first, last, doubt in self._doubted:
            result.problems.append(
                f"entry {first} is {doubt}" if first == last else f"entries {first} to {last} are {doubt}"
            )
        if self._doubted:
            result.caveats.append(
                "if you know those entries to be good, give the hash of a later one as the known head"
            )
        if not self._first:
            result.caveats.append("no entry is signed, so only a known head can show that the log was not rewritten")
        elif self._first.sequence > 1:
            result.caveats.append(
                f"signing began with entry {self._first.sequence} at {self._first.time}, so the entries before it "
                "are known to be unchanged only since then"
            )

    def _doubt(self, entry: AuditEntry) -> str | None:
        if not entry.signed_by:
            return "not signed: forged, or written by a process that lacked the master key" if self._first else None
        if entry.signed_by != self._master.fingerprint:
            return "signed with another master key"
        if not entry.is_signed_with(self._master):
            return "rewritten: the signature does not match"
        self._first, self._count = self._first or entry, self._count + 1
        if entry.target.startswith(KEYCHAIN_TARGET):
            self.keychain_changes.append(entry.target.removeprefix(KEYCHAIN_TARGET))
        if dict(entry).get("topicId") != self._topic_id:
            return "copied from another topic, so later entries may have been left out"
        return None


def verify(
    records: Iterable[tuple[int, bytes | None]], known_head: str | None = None, signatures: Signatures | None = None
) -> Verification:
    """`records` are offsets and values, in order."""
    result, sequence, head_seen = Verification(), 0, known_head is None
    for offset, value in records:
        if not (entry := AuditEntry.decode(value)):
            result.problems.append(f"the record at offset {offset} is not an audit entry of version {FORMAT_VERSION}")
            continue
        if not entry.intact:
            result.problems.append(f"entry {entry.sequence} was altered: it does not match its hash")
        if entry.sequence == sequence + 2:
            result.problems.append(f"entry {sequence + 1} is missing")
        elif entry.sequence > sequence + 2:
            result.problems.append(f"entries {sequence + 1} to {entry.sequence - 1} are missing")
        elif entry.sequence <= sequence:
            result.problems.append(f"entry {entry.sequence} is repeated or out of order: it follows entry {sequence}")
        elif entry.previous != (result.head or ""):
            result.problems.append(f"entry {entry.sequence} does not follow from the one before: either was altered")
        if signatures:
            signatures.check(entry, is_known_head=entry.hash == known_head)
        head_seen |= entry.hash == known_head
        result.entries, result.head, sequence = result.entries + 1, entry.hash, entry.sequence
    if signatures:
        signatures.conclude(result)
    else:
        result.caveats.append("there is no master key here to check signatures, so only a known head shows a rewrite")
    if not result.entries:
        result.problems.append("the log has no entries: nothing was ever recorded, or all of it is missing")
    elif not head_seen:
        result.problems.append("no entry has the given hash: entries are missing at the end, or the log was rewritten")
    return result
