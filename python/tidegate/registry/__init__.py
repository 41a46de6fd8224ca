"""The schema registry: fetching writers' schemas, and registering them for a destination."""

from tidegate.registry.schemas import (
    Registry,
    SchemaSource,
    StaticSchemas,
    destination_registry,
    schema_lookup,
    schemas_of,
)
from tidegate.registry.settings import RegistrySettings

__all__ = [
    "Registry",
    "RegistrySettings",
    "SchemaSource",
    "StaticSchemas",
    "destination_registry",
    "schema_lookup",
    "schemas_of",
]
