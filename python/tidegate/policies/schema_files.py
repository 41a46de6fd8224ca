"""A writer's schema from a local file: an .avsc, a .proto, or a registry's answer as .json."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field, ValidationError

from tidegate._native import Schema
from tidegate.errors import Place, PolicyError, Problem
from tidegate.textfile import read_text

_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")
_ANSWER_HINT = "a .json schema file holds what a registry answers for a version: schema, schemaType and ruleSet"


class _Reference(BaseModel):
    name: str


class _Metadata(BaseModel):
    tags: dict[str, list[str]] | None = None


class _Version(BaseModel):
    """A registry gives the schema as text. A person may as well write it in place."""

    text: str | dict[str, Any] | list[Any] = Field(alias="schema")
    kind: Literal["AVRO", "PROTOBUF", "JSON"] = Field("AVRO", alias="schemaType")
    references: list[_Reference] | None = None
    metadata: _Metadata | None = None
    rule_set: dict[str, Any] | None = Field(None, alias="ruleSet")


def read_schema(path: Path, message: str | None = None, dependencies: set[Path] | None = None) -> Schema:
    """What it refers to is looked for from its own folder. `dependencies` collects the files that were read."""
    dependencies = set() if dependencies is None else dependencies
    dependencies.add(path)
    version = _read_version(path)
    text = version.text if isinstance(version.text, str) else orjson.dumps(version.text).decode()
    names = [reference.name for reference in version.references or ()]
    source = {
        "kind": version.kind,
        "text": text,
        "references": _references(path.parent, version.kind, text, names, dependencies),
        "tags": (version.metadata and version.metadata.tags) or {},
        "message": message,
        "rule_set": version.rule_set,
    }
    try:
        return Schema(orjson.dumps(source))
    except ValueError as error:
        cause = str(error).replace("(schema)", path.name)
        raise PolicyError([Problem(f"invalid schema: {cause}", Place(str(path)))]) from None


def _read_version(path: Path) -> _Version:
    suffix = path.suffix.lower()
    if suffix not in (".avsc", ".proto", ".json"):
        raise PolicyError([Problem("a schema file ends in .avsc, .proto or .json", Place(str(path)))])
    text = read_text(path)
    if suffix != ".json":
        return _Version(schema=text, schemaType="AVRO" if suffix == ".avsc" else "PROTOBUF", ruleSet=None)
    try:
        return _Version.model_validate(orjson.loads(text))
    except orjson.JSONDecodeError as error:
        problem = Problem(f"invalid JSON: {error.msg}", Place(str(path), error.lineno, error.colno))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f'"{first["loc"][0]}": {first["msg"].lower()}' if first["loc"] else "it holds no object"
        problem = Problem(f"invalid schema file: {cause}", Place(str(path)), _ANSWER_HINT)
    raise PolicyError([problem])


def _references(
    folder: Path, kind: str, text: str, names: Iterable[str], dependencies: set[Path]
) -> list[tuple[str, str]]:
    """Those that have a file. The compiler names any other that the schema needs."""
    found: dict[str, str] = {}
    pending = _IMPORT.findall(text) if kind == "PROTOBUF" else list(names)
    while pending:
        name = pending.pop(0)
        # An Avro reference has the name of a type.
        file = folder / (f"{name}.avsc" if kind == "AVRO" else name)
        if name not in found and file.is_file():
            dependencies.add(file)
            found[name] = read_text(file)
            pending += _IMPORT.findall(found[name]) if kind == "PROTOBUF" else []
    return list(found.items())
