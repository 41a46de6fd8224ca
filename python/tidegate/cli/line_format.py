"""How `check` turns a JSON line into a record, and a result back into a line."""

from pathlib import Path
from typing import TYPE_CHECKING

from tidegate._native import Schema
from tidegate.errors import UsageError
from tidegate.policies.schema_files import read_schema

if TYPE_CHECKING:
    from tidegate.registry import Registry, SchemaSource

_SCHEMA_ID = 1


class LineFormat:
    """With a schema file or a registry, each line is encoded and framed as a producer would do it."""

    def __init__(self, topic: str, file: Path | None, registry: "Registry | None") -> None:
        self._schema: Schema | None = None
        self.schemas: SchemaSource | None = None
        if file:
            self._schema = read_schema(file)
        elif registry:
            if not (latest := registry.latest(f"{topic}-value")):
                raise UsageError(f'the registry has no subject "{topic}-value"; name a schema with --schema')
            self._schema = latest[1]
        if self._schema:
            from tidegate.registry import StaticSchemas

            self.schemas = StaticSchemas({_SCHEMA_ID: self._schema})

    def encode(self, line: bytes, place: str) -> bytes:
        try:
            return self._schema.encode(_SCHEMA_ID, line) if self._schema else line
        except ValueError as error:
            raise UsageError(f"{place}: the line cannot be written with the schema: {error}") from None

    def decode(self, value: bytes | None) -> bytes | None:
        return self._schema.to_json(value) if self._schema and value else value
