"""Audit entries, and the check of their chain."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

import orjson
from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1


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
    def following(cls, last: "AuditEntry | None", event: Event) -> Self:
        fields = {
            "version": FORMAT_VERSION,
            "sequence": last.sequence + 1 if last else 1,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            **vars(event),
            "previous": last.hash if last else "",
        }
        fields = orjson.loads(orjson.dumps(fields))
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


def _digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)).hexdigest()


@dataclass
class Verification:
    entries: int = 0
    # The last entry's hash. Kept elsewhere, it shows later that the log was neither cut short nor written anew.
    head: str | None = None
    problems: list[str] = field(default_factory=list)


def verify(records: Iterable[tuple[int, bytes | None]], known_head: str | None = None) -> Verification:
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
        head_seen |= entry.hash == known_head
        result.entries, result.head, sequence = result.entries + 1, entry.hash, entry.sequence
    if not result.entries:
        result.problems.append("the log has no entries: nothing was ever recorded, or all of it is missing")
    elif not head_seen:
        result.problems.append("no entry has the given hash: entries are missing at the end, or the log was rewritten")
    return result
