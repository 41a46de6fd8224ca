"""The options that say where the schema registry is, and how to log in."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tidegate.cli.groups import OptionGroup
from tidegate.cli.options import option
from tidegate.errors import UsageError

if TYPE_CHECKING:
    from tidegate.kafka import KafkaSettings
    from tidegate.registry import Registry, RegistrySettings


def _of_source(ending: str, metavar: str, help: str) -> Any:
    return option(f"--schema-registry{ending}", metavar=metavar, help=help)


def _of_destination(ending: str, metavar: str, help: str = "") -> Any:
    like = f"Like --schema-registry{ending}, for that registry."
    return option(f"--destination-schema-registry{ending}", metavar=metavar, help=help or like)


@dataclass(frozen=True)
class RegistryOptions(OptionGroup):
    schema_registry: Annotated[str | None, _of_source("", "URL", "The schema registry; several URLs take commas.")] = (
        None
    )
    registry_auth: Annotated[str | None, _of_source("-auth", "USER:PASSWORD", "Basic authentication.")] = None
    registry_token: Annotated[str | None, _of_source("-token", "TOKEN", "A bearer token.")] = None
    registry_ca: Annotated[Path | None, _of_source("-ca", "FILE", "Trust this CA, in PEM form.")] = None
    registry_cert: Annotated[Path | None, _of_source("-cert", "FILE", "A client certificate, in PEM form.")] = None
    registry_key: Annotated[Path | None, _of_source("-key", "FILE", "Its key, if that is in a file of its own.")] = None
    registry_key_password: Annotated[
        str | None, _of_source("-key-password", "PASSWORD", "The password of that key.")
    ] = None
    registry_oauth_url: Annotated[str | None, _of_source("-oauth-url", "URL", "OAuth's token endpoint.")] = None
    registry_client_id: Annotated[str | None, _of_source("-client-id", "ID", "OAuth's client id.")] = None
    registry_client_secret: Annotated[str | None, _of_source("-client-secret", "SECRET", "OAuth's client secret.")] = (
        None
    )
    registry_scope: Annotated[str | None, _of_source("-scope", "SCOPE", "OAuth's scope.")] = None
    registry_logical_cluster: Annotated[
        str | None, _of_source("-logical-cluster", "ID", "Confluent Cloud's id of the registry.")
    ] = None
    registry_identity_pool: Annotated[
        str | None, _of_source("-identity-pool", "ID", "Confluent Cloud's identity pool.")
    ] = None

    def settings(self, kafka: "KafkaSettings | None" = None) -> "RegistrySettings | None":
        """The file that `kafka` was read from can name a registry too."""
        if not (self.schema_registry or (kafka and kafka.registry_properties.get("schema.registry.url"))):
            return None
        from tidegate.registry import RegistrySettings

        given = RegistrySettings(
            self.schema_registry or "",
            self.registry_auth,
            self.registry_token,
            self.registry_ca,
            oauth_url=self.registry_oauth_url,
            client_id=self.registry_client_id,
            client_secret=self.registry_client_secret,
            scope=self.registry_scope,
            logical_cluster=self.registry_logical_cluster,
            identity_pool=self.registry_identity_pool,
            cert_file=self.registry_cert,
            key_file=self.registry_key,
            key_password=self.registry_key_password,
        )
        if not (kafka and kafka.registry_properties):
            return given
        from tidegate.registry.properties import combined

        return combined(given, kafka.registry_properties, kafka.properties)

    def open(self, kafka: "KafkaSettings | None" = None) -> "Registry | None":
        if not (settings := self.settings(kafka)):
            return None
        from tidegate.registry import Registry

        return Registry(settings)


@dataclass(frozen=True)
class RouteRegistryOptions(RegistryOptions):
    """For the commands that read or write a route's destination."""

    destination_schema_registry: Annotated[
        str | None, _of_destination("", "URL", "The registry that the destinations' readers use.")
    ] = None
    destination_registry_auth: Annotated[str | None, _of_destination("-auth", "USER:PASSWORD")] = None
    destination_registry_token: Annotated[str | None, _of_destination("-token", "TOKEN")] = None
    destination_registry_ca: Annotated[Path | None, _of_destination("-ca", "FILE")] = None
    destination_registry_cert: Annotated[Path | None, _of_destination("-cert", "FILE")] = None
    destination_registry_key: Annotated[Path | None, _of_destination("-key", "FILE")] = None
    destination_registry_key_password: Annotated[str | None, _of_destination("-key-password", "PASSWORD")] = None
    destination_registry_oauth_url: Annotated[str | None, _of_destination("-oauth-url", "URL")] = None
    destination_registry_client_id: Annotated[str | None, _of_destination("-client-id", "ID")] = None
    destination_registry_client_secret: Annotated[str | None, _of_destination("-client-secret", "SECRET")] = None
    destination_registry_scope: Annotated[str | None, _of_destination("-scope", "SCOPE")] = None
    destination_registry_logical_cluster: Annotated[str | None, _of_destination("-logical-cluster", "ID")] = None
    destination_registry_identity_pool: Annotated[str | None, _of_destination("-identity-pool", "ID")] = None

    def settings(self, kafka: "KafkaSettings | None" = None) -> "RegistrySettings | None":
        # Nothing is inherited, so that one registry's password is never sent to the other.
        other = RegistryOptions(*(getattr(self, f"destination_{each.name}") for each in fields(RegistryOptions)))
        source, destination = super().settings(kafka), other.settings(kafka.destination if kafka else None)
        if not destination:
            if other != RegistryOptions():
                raise UsageError("give the other registry's URL with --destination-schema-registry")
            return source
        if not source:
            raise UsageError("the destination has a schema registry, so give the source's too, with --schema-registry")
        return replace(source, destination=destination)
