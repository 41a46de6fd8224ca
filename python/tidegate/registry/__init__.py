"""The schema registry: fetching writers' schemas, and registering them for a destination."""

from tidegate.registry.client import RegistrySettings
from tidegate.registry.schemas import Registry, SchemaSource, StaticSchemas, schema_lookup

__all__ = ["Registry", "RegistrySettings", "SchemaSource", "StaticSchemas", "schema_lookup"]
