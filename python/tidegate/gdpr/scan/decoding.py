"""A sampled record's key and value as plain data, read as a route would read them."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import orjson

from tidegate._native import Schema
from tidegate.gdpr.lineage import Encoding
from tidegate.gdpr.lineage.flow import Part
from tidegate.registry import SchemaSource
from tidegate.registry.framing import split_id

_FRAMING = bytes(5)


class Undecodable(Exception):
    """Its message holds nothing of the record."""


class Text(str):
    """A value that is text, and not JSON."""


def decode(
    data: bytes,
    part: Part,
    header: bytes | None,
    encodings: Sequence[Encoding],
    schemas: SchemaSource | None,
    parse: Callable[[bytes], Any] = orjson.loads,
) -> tuple[Any, Schema | None]:
    """With the schema that it was read by. JSON, also from a schema, goes to `parse`. Raises RegistryUnavailable."""
    formats = {each.key_format if part == "key" else each.format for each in encodings}
    if (len(data) == 8 and "long" in formats) or (len(data) == 4 and "int" in formats):
        return int.from_bytes(data, signed=True), None
    if len(data) == 16 and "uuid" in formats:
        return str(uuid.UUID(bytes=data)), None
    for each in encodings:
        if schema := each.key_schema if part == "key" else each.value_schema:
            with suppress(ValueError):
                return parse(schema.to_json(_FRAMING + data)), schema
    if part == "key" and not header and len(data) == 8 and data[0] == 0 and "registry" not in formats:
        raise Undecodable("8 bytes that start with zero could be a Java long or a framed key; set keyFormat")
    if header or (data[:1] == b"\0" and len(data) >= len(_FRAMING)):
        return _framed(header + data if header else data, schemas, parse)
    if "string" not in formats and (part == "value" or data.lstrip().startswith(b"{")):
        with suppress(orjson.JSONDecodeError):
            return parse(data), None
    text = as_text(data)
    return text if part == "key" or "string" in formats else Text(text), None


def as_text(data: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if min(data.translate(None, b"\t\r\n\x1b"), default=32) >= 32:
            return data.decode()
    raise Undecodable("it is binary, with no schema id")


def _framed(data: bytes, schemas: SchemaSource | None, parse: Callable[[bytes], Any]) -> tuple[Any, Schema]:
    if not (found := split_id(data)):
        raise Undecodable("its schema id header is malformed")
    if schemas is None:
        raise Undecodable("it has a schema id, and no schema registry was given")
    schema = schemas.schema(found[0])
    if schema.cause:
        raise Undecodable(schema.cause)
    try:
        return parse(schema.to_json(_FRAMING + found[1])), schema
    except ValueError:
        raise Undecodable("its schema does not read it") from None
