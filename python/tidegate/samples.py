"""Sample values, written as JSON, encoded and framed as a producer would do it."""

from typing import TYPE_CHECKING

from tidegate._native import Schema
from tidegate.errors import UsageError

if TYPE_CHECKING:
    from tidegate.registry import SchemaSource

_SCHEMA_ID = 1


class SampleEncoding:
    """With no schema, a sample stays as it is."""

    def __init__(self, schema: Schema | None) -> None:
        self._schema = schema
        self.schemas: SchemaSource | None = None
        if schema:
            from tidegate.registry import StaticSchemas

            self.schemas = StaticSchemas({_SCHEMA_ID: schema})

    def encode(self, json: bytes, place: str) -> bytes:
        try:
            return self._schema.encode(_SCHEMA_ID, json) if self._schema else json
        except ValueError as error:
            raise UsageError(f"{place}: the value cannot be written with the schema: {error}") from None

    def decode(self, value: bytes | None) -> bytes | None:
        return self._schema.to_json(value) if self._schema and value else value
