"""Getting from a decoded value to where a mask's paths start."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import orjson

ROWS = ("before", "after")


def payload_of(document: Any) -> Any:
    """Paths start inside Connect's envelope."""
    return document["payload"] if isinstance(document, dict) and document.keys() == {"schema", "payload"} else document


def are_change_events(documents: Sequence[Any]) -> bool:
    """Whether most are Debezium's."""
    return 2 * sum(map(_is_change_event, documents)) > len(documents)


def rows_of(documents: Sequence[Any]) -> Iterator[Any]:
    for row in (event[name] for event in filter(_is_change_event, documents) for name in ROWS if event.get(name)):
        # MongoDB's are JSON in a string.
        with suppress(orjson.JSONDecodeError):
            yield orjson.loads(row) if isinstance(row, str) else row


def _is_change_event(document: Any) -> bool:
    has_rows = isinstance(document, dict) and bool(document.keys() & ROWS)
    return has_rows and document.get("op") in ("c", "r", "u", "d", "t", "m")
