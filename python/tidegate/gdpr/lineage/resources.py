"""The resources of a topology file, version v1."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, cast

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator

from tidegate.errors import PolicyError, Problem
from tidegate.gdpr.lineage.flow import Part
from tidegate.policies import paths
from tidegate.policies.documents import Document
from tidegate.policies.model import invalid, problems_of
from tidegate.policies.resources import Described, Format, KeyFormat, Metadata, Resource, Text, TopicName


def _listed(texts: Any) -> Any:
    return [texts] if isinstance(texts, str) else texts


def _setting(value: Any) -> Any:
    """Kafka's settings are text, which YAML reads as numbers, booleans and lists."""
    if isinstance(value, list):
        return ",".join(str(_setting(each)) for each in value)
    return str(value).lower() if isinstance(value, int | float) else value


def _paths(tags: dict[str, str]) -> dict[str, str]:
    for path in tags:
        try:
            paths.parse(path)
        except ValueError as error:
            raise invalid(f"a bad path: {error}", field=path) from None
    return tags


def parse_label(label: str) -> tuple[Part, paths.Steps]:
    """A path in the value, or after `key:` or `headers:` in that part. Raises ValueError."""
    part, _, path = label.partition(":")
    if part in ("key", "headers"):
        return cast(Part, part), paths.parse(path)
    return "value", paths.parse(label)


Texts = Annotated[list[Text], BeforeValidator(_listed), Field(default_factory=list)]
Setting = Annotated[str, BeforeValidator(_setting)]
TagsByPath = Annotated[dict[str, Text], AfterValidator(_paths), Field(default_factory=dict)]


class Processing(Described):
    """What Article 30 asks, and only people can know."""

    purposes: Texts
    legal_basis: Texts
    data_subjects: Texts
    recipients: Texts
    transfers: Texts
    security_measures: Texts
    retention: Text | None = None
    controller: Text | None = None
    data_protection_officer: Text | None = None


class TopicSpec(Processing):
    value_schema: Any = None
    value_message: Text | None = None
    key_schema: Any = None
    key_message: Text | None = None
    format: Format = "auto"
    key_format: KeyFormat = "auto"
    configs: dict[str, Setting] = Field(default_factory=dict)
    identifiers: TagsByPath
    key_identifiers: TagsByPath
    header_identifiers: TagsByPath
    personal: TagsByPath
    # For records that name several people: the fields of each, one of which is that person's identifier.
    people: dict[Text, list[Text]] = Field(default_factory=dict)
    # Those of the registry that are not named after the topic.
    subjects: Texts
    # What the report says of the copies that routes make of it on other clusters.
    copies: Processing | None = None

    @field_validator("people")
    @classmethod
    def _gives_each_field_one_person(cls, people: dict[str, list[str]]) -> dict[str, list[str]]:
        seen: dict[object, str] = {}
        for person, labels in people.items():
            for label in labels:
                try:
                    other = seen.setdefault(parse_label(label), person)
                except ValueError as error:
                    raise invalid(f'a bad path "{label}": {error}', field=person) from None
                if other != person:
                    raise invalid(f'"{label}" is listed under "{other}" too', field=person)
        return people

    @field_validator("configs")
    @classmethod
    def _has_a_number_for_retention(cls, configs: dict[str, str]) -> dict[str, str]:
        if not re.fullmatch(r"-?[0-9]{1,19}", configs.get("retention.ms", "0")):
            raise invalid("not a whole number of milliseconds", field="retention.ms")
        return configs


class TopicMetadata(Metadata):
    name: TopicName


class TopicResource(Resource):
    metadata: TopicMetadata
    spec: TopicSpec


class ProcessorSpec(Processing):
    dialect: Literal["lenses", "ksql", "flink"]
    sql: Text


class Processor(Resource):
    spec: ProcessorSpec


class ConnectorSpec(Processing):
    # Left out, or only its name, where the resource adds purposes to a connector that Kafka Connect lists.
    config: dict[str, Setting | None] = Field(default_factory=dict)


class Connector(Resource):
    spec: ConnectorSpec


TOPOLOGY_MODELS: dict[str, type[Resource]] = {"Topic": TopicResource, "Processor": Processor, "Connector": Connector}


class Topology:
    def __init__(self, documents: Iterable[Document]) -> None:
        self.topics: dict[str, TopicResource] = {}
        self.processors: dict[str, Processor] = {}
        self.connectors: dict[str, Connector] = {}
        self.documents: dict[tuple[str, str], Document] = {}
        if problems := [problem for document in documents for problem in self._add(document)]:
            raise PolicyError(problems)

    def _add(self, document: Document) -> list[Problem]:
        by_kind: dict[str, dict[str, Any]] = {
            "Topic": self.topics,
            "Processor": self.processors,
            "Connector": self.connectors,
        }
        kind, metadata = document.data["kind"], document.data.get("metadata")
        model, known = TOPOLOGY_MODELS[kind], by_kind[kind]
        label = f'{kind} "{metadata["name"]}"' if isinstance(metadata, dict) and "name" in metadata else kind
        try:
            resource = model.model_validate(document.data)
        except ValidationError as error:
            return problems_of(error, document, label)
        if (first := self.documents.setdefault((kind, resource.name), document)) is not document:
            hint = f"first at {first.place('metadata', 'name')}"
            return [Problem(f"{label} is defined twice", document.place("metadata", "name"), hint)]
        known[resource.name] = resource
        return []
