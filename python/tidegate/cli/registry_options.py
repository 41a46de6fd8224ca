"""The options that say where the schema registry is, and how to log in."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tidegate.cli.groups import OptionGroup
from tidegate.cli.options import option

if TYPE_CHECKING:
    from tidegate.kafka import KafkaSettings
    from tidegate.registry import Registry, RegistrySettings


@dataclass(frozen=True)
class RegistryOptions(OptionGroup):
    schema_registry: Annotated[
        str | None, option("--schema-registry", metavar="URL", help="The schema registry; several URLs take commas.")
    ] = None
    registry_auth: Annotated[
        str | None, option("--schema-registry-auth", metavar="USER:PASSWORD", help="Basic authentication.")
    ] = None
    registry_token: Annotated[
        str | None, option("--schema-registry-token", metavar="TOKEN", help="A bearer token.")
    ] = None
    registry_ca: Annotated[
        Path | None, option("--schema-registry-ca", metavar="FILE", help="Trust this CA, in PEM form.")
    ] = None

    def settings(self, kafka: "KafkaSettings | None" = None) -> "RegistrySettings | None":
        """The file that `kafka` was read from can name a registry too."""
        if not self.schema_registry:
            return None
        from tidegate.registry import RegistrySettings

        return RegistrySettings(self.schema_registry, self.registry_auth, self.registry_token, self.registry_ca)

    def open(self, kafka: "KafkaSettings | None" = None) -> "Registry | None":
        if not (settings := self.settings(kafka)):
            return None
        from tidegate.registry import Registry

        return Registry(settings)


@dataclass(frozen=True)
class RouteRegistryOptions(RegistryOptions):
    """For the commands that read or write a route's destination."""
