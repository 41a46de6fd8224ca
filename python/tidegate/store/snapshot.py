"""The stored format, and what the topic holds at one revision."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from tidegate._native import Record
from tidegate.errors import Place, PolicyError, Problem
from tidegate.storage import encode, topics, versioned

RESOURCES = topics.RESOURCES.default_name


def iso(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


class Stored(BaseModel):
    """One record. Times are in milliseconds since the epoch."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True)

    data: dict[str, Any]
    created_at: int
    created_by: str
    updated_at: int
    updated_by: str
    # The offset after its record: a reader with at least this revision has it.
    revision: int = 0

    def encode(self) -> bytes:
        return encode(self.model_dump(by_alias=True, exclude={"revision"}))

    @classmethod
    def decode(cls, record: Record) -> "Stored":
        return cls.model_validate(versioned(record) | {"revision": record.offset + 1})


@dataclass(frozen=True)
class Snapshot:
    """Never part of a change: all of it, or none."""

    # The offset up to which the topic was read.
    revision: int = 0
    # By key, which is `Kind/name`.
    entries: Mapping[str, Stored] = field(default_factory=dict)
    # The keys whose latest record is not in this format.
    unreadable: frozenset[str] = frozenset()
    topic: str = RESOURCES

    def all(self, kind: str) -> dict[str, Stored]:
        prefix = f"{kind}/"
        return {key.removeprefix(prefix): self.entries[key] for key in sorted(self.entries) if key.startswith(prefix)}

    def documents(self) -> list[dict[str, Any]]:
        """For `policies.load(stored=...)`. Raises PolicyError if a record is unreadable: it may have been a mask."""
        if self.unreadable:
            message, hint = f"is not in version {topics.FORMAT_VERSION}", "apply or delete it as an admin"
            raise PolicyError(
                Problem(f"the record for {key!r} {message}", Place(self.topic), hint) for key in sorted(self.unreadable)
            )
        return [self.entries[key].data for key in sorted(self.entries)]
