"""Writers' schemas by id, each fetched and compiled once."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self
from urllib.parse import quote, urljoin

import orjson
from cachetools import LRUCache, TTLCache

from tidegate._native import Schema
from tidegate.errors import RegistryUnavailable
from tidegate.registry.client import RegistryClient, error_code
from tidegate.registry.copying import Copy, Refused
from tidegate.registry.definitions import (
    MAX_REFERENCES,
    Definition,
    context_of,
    subject_path,
    version_of,
    without_context,
)
from tidegate.registry.settings import RegistrySettings

_SCHEMA_NOT_FOUND = 40403
_MAX_CACHED = 10_000
# Brief, because the id may be registered at any moment.
_UNKNOWN_SECONDS = 10


class SchemaSource(Protocol):
    """A schema id is a number or a GUID, as text. The methods that ask may raise RegistryUnavailable."""

    def cached(self, schema_id: str) -> Schema | None: ...
    def schema(self, schema_id: str) -> Schema: ...
    def register(self, schema_id: str, subject: str) -> str | None: ...


def schemas_of(source: SchemaSource, topic: str, part: str) -> SchemaSource:
    """The schemas of a topic's keys or values. An id is unique only within a context, which the subject decides."""
    return source.under(f"{topic}-{part}") if isinstance(source, Registry) else source


def destination_registry(source: SchemaSource | None) -> tuple[str, ...]:
    """The URLs of the second registry, if schemas go to one."""
    return source.destination._client.addresses if isinstance(source, Registry) and source.destination else ()


def schema_lookup(source: SchemaSource) -> Callable[[str, str, str, bool], Schema | None]:
    """What the engine asks for a record's schema, where nothing is to be registered."""
    return lambda topic, part, schema_id, needed: schemas_of(source, topic, part).schema(schema_id) if needed else None


@dataclass(frozen=True)
class _Entry:
    schema: Schema
    # None for an id that the registry does not know, or whose references it lacks.
    definition: Definition | None = None


@dataclass(frozen=True)
class Version:
    kind: str
    schema: Schema
    # The tags whose fields its data contract encrypts. None where a rule encrypts every field, or the whole record.
    encrypted: frozenset[str] | None

    @classmethod
    def of(cls, entry: _Entry) -> Self:
        definition = entry.definition.body if entry.definition else {}
        listed = (
            rule for rules in (definition.get("ruleSet") or {}).values() if isinstance(rules, list) for rule in rules
        )
        # A rule that is disabled today may have been at work.
        tags = [rule.get("tags") for rule in listed if str(rule.get("type")).upper().startswith("ENCRYPT")]
        encrypted = frozenset(tag for each in tags for tag in each) if all(tags) else None
        return cls(definition.get("schemaType") or "AVRO", entry.schema, encrypted)


def _unknown(schema_id: str) -> _Entry:
    # The id is the record's own first bytes, which in an unframed record are its contents.
    return _Entry(Schema.unusable(f"the registry does not know its schema {'GUID' if '-' in schema_id else 'id'}"))


class StaticSchemas:
    """A fixed set of schemas in place of a registry."""

    def __init__(self, schemas: Mapping[int, Schema]) -> None:
        self._schemas = {str(schema_id): schema for schema_id, schema in schemas.items()}

    def schema(self, schema_id: str) -> Schema:
        return self._schemas.get(schema_id) or _unknown(schema_id).schema

    def cached(self, schema_id: str) -> Schema:
        return self.schema(schema_id)

    def register(self, schema_id: str, subject: str) -> None:
        """There are no subjects to keep."""


class Registry:
    """Threads may share one."""

    def __init__(self, settings: RegistrySettings | str, *, name: str = "the schema registry") -> None:
        settings = RegistrySettings(settings) if isinstance(settings, str) else settings
        self._client = RegistryClient(settings, name)
        # The registry whose ids the records in routes' destinations carry, where that is another one.
        self.destination: Registry | None = None
        if settings.destination:
            other = Registry(settings.destination, name="the destination's schema registry")
            # Two clusters' files often name one registry.
            self.destination = None if set(other._client.addresses) & set(self._client.addresses) else other
        self._subject = ""
        self._lock = threading.Lock()
        # By subject and id.
        self._known: LRUCache[tuple[str, str], _Entry] = LRUCache(_MAX_CACHED)
        self._unknown: TTLCache[tuple[str, str], _Entry] = TTLCache(_MAX_CACHED, _UNKNOWN_SECONDS)
        # By context and definition, so that topics which share a schema share its compiled form.
        self._compiled: LRUCache[tuple[str, bytes], _Entry] = LRUCache(_MAX_CACHED)

    def under(self, subject: str) -> Self:
        """The same registry and caches, with each id meaning what it does to a reader of this subject."""
        # The URL has chosen the context. Within one, the registry denies an id that the subject asked for lacks.
        if self._client.context:
            return self
        view = object.__new__(type(self))
        vars(view).update(vars(self), _subject=subject)
        return view

    def cached(self, schema_id: str) -> Schema | None:
        entry = self._cached(schema_id)
        return entry.schema if entry else None

    def schema(self, schema_id: str) -> Schema:
        return self._entry(schema_id).schema

    def latest(self, subject: str) -> Schema | None:
        definition = version_of(self._client, subject, "latest")
        return self._compile(definition).schema if definition else None

    def version(self, schema_id: str) -> Version:
        return Version.of(self._entry(schema_id))

    def versions(self, subject: str) -> list[Version]:
        """The soft-deleted ones too, since records may still be written in those."""
        response = self._client.request(f"{subject_path(subject)}/versions?deleted=true")
        if response.status == 200 and isinstance(response.json, list):
            found = [version_of(self._client, subject, int(version)) for version in response.json]
            if all(found):
                return [Version.of(self._compile(definition)) for definition in found if definition]
        raise self._client.unavailable(f'it does not give the subject "{subject}" ({response.status})')

    def subjects(self) -> list[str]:
        """The soft-deleted ones too, each with its context."""
        response = self._client.request("subjects?deleted=true")
        if response.status != 200 or not isinstance(response.json, list):
            raise self._client.unavailable(f"it answered {response.status} to a request for its subjects")
        return response.json

    def names(self) -> set[str]:
        """The subjects without their contexts, in which `latest` finds them by itself."""
        return set(map(without_context, self.subjects()))

    def register(self, schema_id: str, subject: str) -> str | None:
        """Puts a schema under another subject too. Returns why not, if the registry refuses."""
        return self.copy(schema_id, subject)[1] if self.can_copy(schema_id) else None

    def can_copy(self, schema_id: str) -> bool:
        """It can even where Tidegate cannot read the schema."""
        return self._entry(schema_id).definition is not None

    def keeps_meaning(self, schema_id: str, subject: str) -> bool:
        """Whether the readers of a destination's subject take this very id for the same schema."""
        if self.destination:
            return False
        return self.under(subject)._entry(schema_id).definition == self._entry(schema_id).definition

    def copy(
        self, schema_id: str, subject: str, *, registers: bool = True, upheld: bool = False
    ) -> tuple[str, str | None]:
        """The id that means this schema to the readers of a destination's subject, and any refusal to put it there.

        Raises RegistryUnavailable while no id does. `upheld` says that the records keep the schema's conditions.
        """
        definition, target = self._entry(schema_id).definition, self.destination or self
        if not definition:
            raise self._client.unavailable("it no longer knows a schema")
        if not registers and self.keeps_meaning(schema_id, subject):
            return schema_id, None
        try:
            copy = Copy(self._client, target._client, registers=registers)
            return copy.place(definition, subject, upheld=upheld, as_guid=not schema_id.isdigit()), None
        except Refused as refusal:
            if self.keeps_meaning(schema_id, subject):
                return schema_id, str(refusal)
            cause = f'{target._client} has no id for schema {schema_id} under "{subject}": {refusal}'
            raise RegistryUnavailable(cause) from None

    def _cached(self, schema_id: str) -> _Entry | None:
        with self._lock:
            return self._known.get(key := (self._subject, schema_id)) or self._unknown.get(key)

    def _entry(self, schema_id: str) -> _Entry:
        if not (entry := self._cached(schema_id)):
            entry = self._compile(found) if (found := self._fetch(schema_id)) else _unknown(schema_id)
            with self._lock:
                (self._known if entry.definition else self._unknown)[self._subject, schema_id] = entry
        return entry

    def _fetch(self, schema_id: str) -> Definition | None:
        is_guid = not schema_id.isdigit()
        # Ids are signed, and a registry answers a larger one with an error that is no verdict.
        if not is_guid and int(schema_id) >= 2**31:
            return None
        query = f"?subject={quote(self._subject, safe='')}" if self._subject else ""
        response = self._client.request(f"schemas/guids/{schema_id}" if is_guid else f"schemas/ids/{schema_id}{query}")
        # Karapace has no GUIDs, and says so with a bare 404. From a registry that is well, that is an answer.
        if response.status == 404 and (error_code(response) == _SCHEMA_NOT_FOUND or (is_guid and self._is_well())):
            return None
        definition = Definition.of(self._client, response)
        if "references" not in definition.body or response.json.get("subject"):
            return definition
        # The answer for a GUID names no subject, and nor does that of an older registry.
        if is_guid:
            return replace(definition, context=self._context_of_guid(schema_id))
        versions = self._listed(f"schemas/ids/{schema_id}/versions{query}{'&' if query else '?'}deleted=true")
        return replace(definition, context=context_of(versions[0]["subject"]) if versions else "")

    def _context_of_guid(self, guid: str) -> str:
        """One text can lie in several contexts, and its references then name other schemas in each."""
        ids = {each["context"]: each["id"] for each in self._listed(f"schemas/guids/{guid}/ids")}
        contexts = {"" if name == "." else f":{name}:": number for name, number in sorted(ids.items())}
        if len(contexts) > 1:
            for context, number in contexts.items():
                subject = context + self._subject
                response = self._client.request(f"schemas/ids/{int(number)}?subject={quote(subject, safe='')}")
                if isinstance(response.json, dict) and response.json.get("subject") == subject:
                    return context
        return self._client.context if self._client.context in contexts else next(iter(contexts), "")

    def _listed(self, path: str) -> list[dict[str, Any]]:
        """Nothing from a registry that lacks the path, since such a one has no contexts either."""
        response = self._client.request(path)
        if response.status in (401, 403):
            raise self._client.unavailable(f"it refuses to say which context a schema is in ({response.status})")
        return response.json if response.status == 200 and isinstance(response.json, list) else []

    def _is_well(self) -> bool:
        response = self._client.request("schemas/types")
        return response.status == 200 and isinstance(response.json, list)

    def _compile(self, definition: Definition) -> _Entry:
        key = definition.context, orjson.dumps(definition.body)
        with self._lock:
            if known := self._compiled.get(key):
                return known
        if (entry := self._read(definition)).definition:
            with self._lock:
                self._compiled[key] = entry
        return entry

    def _read(self, definition: Definition) -> _Entry:
        body = definition.body
        try:
            source = {
                "kind": body.get("schemaType") or "AVRO",
                "text": body["schema"],
                "references": self._references(definition, {}),
                "tags": (body.get("metadata") or {}).get("tags") or {},
            }
            if rules := body.get("ruleSet"):
                source["rule_set"] = rules
            return _Entry(Schema(orjson.dumps(source)), definition)
        except LookupError as missing:
            return _Entry(Schema.unusable(f"its schema refers to {missing}, which the registry lacks"))
        except (ValueError, RecursionError) as error:
            return _Entry(Schema.unusable(f"its schema cannot be read: {error}"), definition)

    def _references(
        self, definition: Definition, seen: dict[str, tuple[str, int]], parent: str = ""
    ) -> list[tuple[str, str]]:
        """Two files can each have a `common.json` beside them, so a name that is taken is joined to its parent's."""
        texts, own = [], {}
        for written, subject, number in definition.references:
            name, version = written, (subject, number)
            if seen.get(name, version) != version and definition.body.get("schemaType") == "JSON":
                name = urljoin(parent, name)
            if name not in seen:
                seen[name] = own[name] = version
        for name, (subject, number) in own.items():
            if len(seen) > MAX_REFERENCES:
                raise ValueError(f"it has more than {MAX_REFERENCES} references")
            if not (referenced := version_of(self._client, subject, number)):
                raise LookupError(f'"{subject}"')
            texts += [*self._references(referenced, seen, name), (name, referenced.body["schema"])]
        return texts
