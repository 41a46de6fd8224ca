"""The person that a request is about."""

import re
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Self

from tidegate.errors import UsageError

if TYPE_CHECKING:
    from tidegate.vault import MasterKey

_MAX_CHARACTERS = 1000
MAX_REFERENCE_CHARACTERS = 80


@dataclass(frozen=True)
class Subject:
    """`tag` is an identifier's `gdpr` annotation, and `value` the identifier as text."""

    tag: str
    value: str = field(repr=False)

    def __post_init__(self) -> None:
        # The text is not quoted, because it may be the identifier.
        if not self.tag or not self.value or not (self.tag + self.value).isprintable():
            raise UsageError("a subject is TAG=VALUE in printable text, such as customerId=42")
        if len(self.tag) + len(self.value) > _MAX_CHARACTERS:
            raise UsageError(f"a subject has at most {_MAX_CHARACTERS:,} characters")

    @classmethod
    def parse(cls, text: str) -> Self:
        tag, _, value = text.partition("=")
        return cls(tag.strip(), value.strip())

    def digest(self, master: "MasterKey") -> str:
        """What stands for the person in anything that is kept."""
        return digest_of(master, self.tag, self.value)

    def scrub(self, text: str) -> str:
        """A note without the identifier, fit to be kept."""
        return re.sub(rf"(?<![^\W_]){re.escape(self.value)}(?![^\W_])", "[identifier]", text, flags=re.IGNORECASE)

    def is_in(self, text: str) -> bool:
        """Whether `scrub` would change it."""
        return self.scrub(text) != text

    def checked_reference(self, reference: str, *, verbatim: bool) -> str:
        """A case's reference is kept for good, so only a `verbatim` one may read like the identifier."""
        reference = reference.strip()
        if len(reference) > MAX_REFERENCE_CHARACTERS or not reference.isprintable():
            raise UsageError(f"a reference has at most {MAX_REFERENCE_CHARACTERS} printable characters")
        if self.is_in(reference) and not verbatim:
            raise UsageError(
                "the reference has the person's identifier in it, and would keep that after the erasure;"
                " choose another, or ask to keep it verbatim"
            )
        return reference


def digest_of(master: "MasterKey", tag: str, identifier: str) -> str:
    return master.digest(f"subject:{tag.lower()}", identifier)


def archive_name(reference: str, distinction: str) -> str:
    return "-".join(["export", *re.findall(r"[A-Za-z0-9]+", reference), distinction]) + ".zip"


def new_request_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d}-{secrets.token_hex(4)}"
