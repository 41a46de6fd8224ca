"""The schema id that a record's part carries."""

import uuid
from typing import Literal

SCHEMA_HEADERS: dict[Literal["value", "key"], str] = {"value": "__value_schema_id", "key": "__key_schema_id"}


def split_id(framed: bytes) -> tuple[str, bytes] | None:
    """The id at the start of a part or of its header, and the rest. None where there is none."""
    size = {b"\0": 5, b"\1": 17}.get(framed[:1])
    if not size or len(framed) < size:
        return None
    return str(uuid.UUID(bytes=framed[1:size]) if framed[0] else int.from_bytes(framed[1:size])), framed[size:]
