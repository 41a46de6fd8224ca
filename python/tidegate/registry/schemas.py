"""Writers' schemas by id, each fetched and compiled once."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self
from urllib.parse import quote, urljoin

import orjson
from cachetools import LRUCache, TTLCache

from tidegate._native import Schema
from tidegate.http_client import Response
from tidegate.registry.client import RegistryClient, RegistrySettings

_SCHEMA_NOT_FOUND = 40403
_SUBJECT_OR_VERSION_NOT_FOUND = (40401, 40402)
_MAX_CACHED = 10_000
# Brief, because the id may be registered at any moment.
_UNKNOWN_SECONDS = 10
_MAX_REFERENCES = 1000
_DEFINITION = ("schema", "schemaType", "references", "metadata", "ruleSet")


class SchemaSource(Protocol):
    """A schema id is a number or a GUID, as text. The methods that ask may raise RegistryUnavailable."""

    def cached(self, schema_id: str) -> Schema | None: ...
    def schema(self, schema_id: str) -> Schema: ...
    def register(self, schema_id: str, subject: str) -> str | None: ...


def schema_lookup(source: SchemaSource) -> Callable[[str, str, str, bool], Schema | None]:
    """What the engine asks for a record's schema, where nothing is to be registered."""
    return lambda _topic, _part, schema_id, needed: source.schema(schema_id) if needed else None


@dataclass(frozen=True)
class _Entry:
    schema: Schema
    # What to post to register it again; None for an id that the registry does not know.
    definition: dict[str, Any] | None = None


@dataclass(frozen=True)
class Version:
    kind: str
    schema: Schema
    # The tags whose fields its data contract encrypts. None where a rule encrypts every field, or the whole record.
    encrypted: frozenset[str] | None

    @classmethod
    def of(cls, entry: _Entry) -> Self:
        definition = entry.definition or {}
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


def _error_code(response: Response) -> object:
    return response.json.get("error_code") if isinstance(response.json, dict) else None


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

    def __init__(self, settings: RegistrySettings | str) -> None:
        self._client = RegistryClient(RegistrySettings(settings) if isinstance(settings, str) else settings)
        self._lock = threading.Lock()
        self._known: LRUCache[str, _Entry] = LRUCache(_MAX_CACHED)
        self._unknown: TTLCache[str, _Entry] = TTLCache(_MAX_CACHED, _UNKNOWN_SECONDS)

    def cached(self, schema_id: str) -> Schema | None:
        entry = self._cached(schema_id)
        return entry.schema if entry else None

    def schema(self, schema_id: str) -> Schema:
        return self._entry(schema_id).schema

    def latest(self, subject: str) -> Schema | None:
        response = self._client.request(f"subjects/{quote(subject, safe='')}/versions/latest")
        if _error_code(response) in _SUBJECT_OR_VERSION_NOT_FOUND:
            return None
        return self._compile(self._definition(response)).schema

    def version(self, schema_id: str) -> Version:
        return Version.of(self._entry(schema_id))

    def versions(self, subject: str) -> list[Version]:
        """The soft-deleted ones too, since records may still be written in those."""
        path = f"subjects/{quote(subject, safe='')}/versions"
        response = self._client.request(f"{path}?deleted=true")
        if response.status != 200 or not isinstance(response.json, list):
            raise self._client.unavailable(f'it answered {response.status} to a request for the subject "{subject}"')
        answers = (self._client.request(f"{path}/{int(version)}?deleted=true") for version in response.json)
        return [Version.of(self._compile(self._definition(answer))) for answer in answers]

    def subjects(self) -> list[str]:
        """The soft-deleted ones too."""
        response = self._client.request("subjects?deleted=true")
        if response.status != 200 or not isinstance(response.json, list):
            raise self._client.unavailable(f"it answered {response.status} to a request for its subjects")
        return response.json

    def register(self, schema_id: str, subject: str) -> str | None:
        """Puts a schema under another subject too. Returns why not, if the registry refuses."""
        if (definition := self._entry(schema_id).definition) is None:
            return None
        response = self._client.request(f"subjects/{quote(subject, safe='')}/versions", definition)
        if response.status == 200:
            return None
        return f"{response.status} {response.json.get('message', '') if _error_code(response) else ''}".strip()[:300]

    def _cached(self, schema_id: str) -> _Entry | None:
        with self._lock:
            return self._known.get(schema_id) or self._unknown.get(schema_id)

    def _entry(self, schema_id: str) -> _Entry:
        if not (entry := self._cached(schema_id)):
            entry = self._fetch(schema_id)
            with self._lock:
                (self._known if entry.definition else self._unknown)[schema_id] = entry
        return entry

    def _fetch(self, schema_id: str) -> _Entry:
        is_guid = not schema_id.isdigit()
        # Ids are signed, and a registry answers a larger one with an error that is no verdict.
        if not is_guid and int(schema_id) >= 2**31:
            return _unknown(schema_id)
        response = self._client.request(f"schemas/{'guids' if is_guid else 'ids'}/{schema_id}")
        # Karapace has no GUIDs, and says so with a bare 404. From a registry that is well, that is an answer.
        if response.status == 404 and (_error_code(response) == _SCHEMA_NOT_FOUND or (is_guid and self._is_well())):
            return _unknown(schema_id)
        return self._compile(self._definition(response))

    def _is_well(self) -> bool:
        response = self._client.request("schemas/types")
        return response.status == 200 and isinstance(response.json, list)

    def _definition(self, response: Response) -> dict[str, Any]:
        if response.status in (401, 403):
            raise self._client.unavailable(f"it refuses the credentials ({response.status})")
        if response.status != 200 or not isinstance(response.json, dict) or "schema" not in response.json:
            raise self._client.unavailable(f"it answered {response.status}, with no schema; check the URL")
        return response.json

    def _compile(self, body: dict[str, Any]) -> _Entry:
        definition = {name: body[name] for name in _DEFINITION if body.get(name)}
        try:
            source = {
                "kind": body.get("schemaType") or "AVRO",
                "text": body["schema"],
                "references": self._references(body, {}),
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
        self, body: dict[str, Any], seen: dict[str, tuple[str, int]], parent: str = ""
    ) -> list[tuple[str, str]]:
        """Two files can each have a `common.json` beside them, so a name that is taken is joined to its parent's."""
        texts, own = [], {}
        for reference in body.get("references") or []:
            name, version = reference["name"], (reference["subject"], int(reference["version"]))
            if seen.get(name, version) != version and body.get("schemaType") == "JSON":
                name = urljoin(parent, name)
            if name not in seen:
                seen[name] = own[name] = version
        for name, (subject, number) in own.items():
            if len(seen) > _MAX_REFERENCES:
                raise ValueError(f"it has more than {_MAX_REFERENCES} references")
            response = self._client.request(f"subjects/{quote(subject, safe='')}/versions/{number}?deleted=true")
            if _error_code(response) in _SUBJECT_OR_VERSION_NOT_FOUND:
                raise LookupError(f'"{subject}"')
            referenced = self._definition(response)
            texts += [*self._references(referenced, seen, name), (name, referenced["schema"])]
        return texts
