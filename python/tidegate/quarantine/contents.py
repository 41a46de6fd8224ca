"""A quarantined record as the quarantine holds it: masked, and without the parts that could not be."""

import base64
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tidegate.quarantine.entries import Entry, Headers
from tidegate.registry import SchemaSource, schemas_of

_FRAME_BYTES = 5


@dataclass(frozen=True)
class Contents:
    entry: Entry
    key: bytes | None = field(repr=False)
    value: bytes | None = field(repr=False)
    # Without those that Tidegate added.
    headers: Headers = field(repr=False)

    def to_json(self, schemas: SchemaSource | None = None) -> dict[str, Any]:
        """Each part is text or null. Its encoding is `text`, `base64`, or `schema` for JSON decoded by the registry."""
        shown = self.entry.to_json()
        for name, part in [("key", self.key), ("value", self.value)]:
            own = schemas and schemas_of(schemas, self.entry.topic or self.entry.id.topic, name)
            shown[name], shown[f"{name}Encoding"] = _as_text(part, own)
        shown["headers"] = [
            dict(zip(("name", "value", "encoding"), (name, *_as_text(value, None)), strict=True))
            for name, value in self.headers
        ]
        return shown


def _as_text(part: bytes | None, schemas: SchemaSource | None) -> tuple[str | None, str]:
    if part is None:
        return None, "text"
    if part.startswith(b"\0") and len(part) >= _FRAME_BYTES:
        if schemas:
            with suppress(ValueError):
                return schemas.schema(str(int.from_bytes(part[1:_FRAME_BYTES]))).to_json(part).decode(), "schema"
    else:
        with suppress(UnicodeDecodeError):
            return part.decode(), "text"
    return base64.b64encode(part).decode(), "base64"
