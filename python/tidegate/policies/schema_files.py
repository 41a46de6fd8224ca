"""A writer's schema from a local .avsc or .proto file."""

import re
from pathlib import Path

import orjson

from tidegate._native import Schema
from tidegate.errors import Place, PolicyError, Problem
from tidegate.textfile import read_text

_KINDS = {".avsc": "AVRO", ".proto": "PROTOBUF"}
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")


def read_schema(path: Path, message: str | None = None, dependencies: set[Path] | None = None) -> Schema:
    """A .proto's imports are looked for from its own folder. `dependencies` collects the files that were read."""
    dependencies = set() if dependencies is None else dependencies
    dependencies.add(path)
    if not (kind := _KINDS.get(path.suffix.lower())):
        raise PolicyError([Problem("a schema file ends in .avsc or .proto", Place(str(path)))])
    text = read_text(path)
    imports: dict[str, str] = {}
    pending = [text] if kind == "PROTOBUF" else []
    while pending:
        for name in _IMPORT.findall(pending.pop()):
            if name not in imports and (path.parent / name).is_file():
                dependencies.add(path.parent / name)
                imports[name] = read_text(path.parent / name)
                pending.append(imports[name])
    source: dict[str, object] = {
        "kind": kind,
        "text": text,
        "references": list(imports.items()),
        "tags": {},
        "message": message,
    }
    try:
        return Schema(orjson.dumps(source))
    except ValueError as error:
        cause = str(error).replace("(schema)", path.name)
        raise PolicyError([Problem(f"invalid schema: {cause}", Place(str(path)))]) from None
