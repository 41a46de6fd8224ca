"""The schemas and identifiers that a Topic resource declares."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from tidegate._native import Schema
from tidegate.errors import PolicyError, Problem
from tidegate.policies import paths
from tidegate.policies.documents import Document, read_documents
from tidegate.policies.schema_files import read_schema

# A part, a path as a mask writes it, and a tag.
Identifier = tuple[str, str, str]

_AVRO_ONLY = re.compile(r"record|error|enum|fixed|map|int|long|float|double|bytes")
_JSON_SUFFIXES = (".json", ".yaml", ".yml")
_LISTS = {"value": "identifiers", "key": "keyIdentifiers", "headers": "headerIdentifiers"}


def declared_identifiers(document: Document) -> Iterator[Identifier]:
    """Raises PolicyError for a Topic that cannot be read."""
    try:
        spec = document.data["spec"]
        for part, name in _LISTS.items():
            for path, tag in spec.get(name, {}).items():
                Schema.steps(path)
                yield part, path, tag.strip()
            if (written := spec.get(f"{part}Schema")) is not None:
                yield from annotated(part, declared_schema(document, part, written, spec.get(f"{part}Message"))[0])
    except (AttributeError, LookupError, TypeError, ValueError):
        problem = Problem("the identifiers of this Topic cannot be read", document.place("spec", of_key=True))
        raise PolicyError([problem]) from None


def annotated(part: str, schema: Schema) -> Iterator[Identifier]:
    for steps, tags, _, _ in schema.fields():
        yield from ((part, paths.spell(tuple(steps)), tag) for tag, identifies in tags if identifies)


def declared_schema(document: Document, part: str, written: Any, message: str | None) -> tuple[Schema, bool]:
    """A Topic's schema, from a file or inline, and whether it is binary: Avro or Protobuf."""
    folder = document.path.parent
    try:
        if isinstance(written, str) and written.lower().endswith((".avsc", ".proto")):
            return read_schema(folder / written, message), True
        if isinstance(written, str) and written.lower().endswith(_JSON_SUFFIXES):
            return _from_data(_read(folder / written), (folder / written).parent)
        if isinstance(written, str) and re.search(r"\bmessage\s+\w+\s*\{", written) and written.lstrip()[0] != "{":
            return _compile("PROTOBUF", written, message=message), True
        if isinstance(written, str) and written.lstrip().startswith(("{", "[", '"')):
            return _from_data(orjson.loads(written), folder)
        if isinstance(written, str) and not re.fullmatch(f"string|boolean|{_AVRO_ONLY.pattern}", written):
            raise ValueError("it is neither a schema nor a file that ends in .avsc, .proto or .json")
        return _from_data(written, folder)
    except ValueError as error:
        label = f'Topic "{document.data["metadata"]["name"]}"'
        place = document.place("spec", f"{part}Schema")
        raise PolicyError([Problem(f"{label}: invalid {part}Schema: {error}", place)]) from None


def _read(path: Path) -> Any:
    documents = read_documents(path, variables=False)
    if len(documents) != 1:
        raise ValueError(f"{path} must hold one schema")
    return documents[0].data


def _is_avro(data: Any) -> bool:
    if not isinstance(data, dict):
        return isinstance(data, str | list)
    kind = data.get("type")
    if kind == "array":
        return "$schema" not in data and isinstance(data.get("items"), str | dict) and _is_avro(data["items"])
    return isinstance(kind, dict) or "logicalType" in data or bool(_AVRO_ONLY.fullmatch(str(kind)))


def _from_data(data: Any, folder: Path) -> tuple[Schema, bool]:
    if _is_avro(data):
        return _compile("AVRO", orjson.dumps(data).decode()), True
    if isinstance(data, dict) and "fields" in data and "properties" not in data:
        raise ValueError('it has "fields", but not "type": "record"')
    references: dict[str, str] = {}
    pending, seen = [(data, folder)], set()
    while pending:
        schema, beside = pending.pop()
        for name in _referenced(schema):
            if (path := beside / name).is_file() and (name, os.path.realpath(path)) not in seen:
                seen.add((name, os.path.realpath(path)))
                text = orjson.dumps(referenced := _read(path)).decode()
                if references.setdefault(name, text) != text:
                    raise ValueError(f'"{name}" refers to two different files')
                pending.append((referenced, path.parent))
    return _compile("JSON", orjson.dumps(data).decode(), references), False


def _referenced(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(schema.get("$ref"), str):
        yield schema["$ref"].partition("#")[0]
    for child in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _referenced(child)


def _compile(kind: str, text: str, references: Mapping[str, str] = {}, message: str | None = None) -> Schema:
    source = {"kind": kind, "text": text, "references": list(references.items()), "message": message}
    return Schema(orjson.dumps({**source, "tags": {}}))
