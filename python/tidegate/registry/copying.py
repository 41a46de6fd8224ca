"""Putting a schema under a destination's subject, in its own registry or in another."""

import re
import uuid
from contextlib import suppress
from typing import Any

from tidegate.http_client import Response
from tidegate.registry.client import RegistryClient, error_code
from tidegate.registry.definitions import MAX_REFERENCES, Definition, subject_path, version_of

# A registry inherits these from a subject's latest version, unless they are given.
_INHERITED = ("metadata", "ruleSet")
# The registry sets it to the version's own number, so a copy that stated it would never be found again.
_VERSION_PROPERTY = "confluent:version"
_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|credential|token|jaas|user\.info|(private|api|access)[._-]?key", re.IGNORECASE
)


class Refused(Exception):
    """The registry is well, and does not have or take the schema."""


class Copy:
    """Of one schema, with all that it refers to. Unless it `registers`, it only looks them up."""

    def __init__(self, source: RegistryClient, target: RegistryClient, *, registers: bool) -> None:
        self._source, self._target, self._registers = source, target, registers
        self._versions: dict[tuple[str, int], int] = {}

    def place(self, definition: Definition, subject: str, *, upheld: bool, as_guid: bool) -> str:
        """Gives its id there. `upheld` says that the records were checked against its conditions."""
        try:
            answer = self._place(subject, self._body(definition, upheld=upheld))
        except RecursionError:
            raise Refused("its references nest too deeply") from None
        if as_guid:
            # Without GUIDs there, the header can hold the number.
            with suppress(ValueError):
                return str(uuid.UUID(str(answer.get("guid"))))
        return str(self._number(answer, "id"))

    def _body(self, definition: Definition, *, upheld: bool) -> dict[str, Any]:
        body = dict(definition.body)
        if "references" in body:
            body["references"] = [self._reference(*each) for each in definition.references]
        metadata = body.pop("metadata", {})
        sensitive = metadata.get("sensitive") or ()

        def public(values: dict[str, Any] | None) -> dict[str, Any]:
            return {
                name: value
                for name, value in (values or {}).items()
                if name != _VERSION_PROPERTY
                and (self._target is self._source or not (name in sensitive or _SECRET_NAME.search(name)))
            }

        properties = public(metadata.get("properties"))
        body["metadata"] = _given(
            metadata | {"properties": properties, "sensitive": [name for name in sensitive if name in properties]}
        )
        rule_set = body.get("ruleSet", {})
        checked = upheld and rule_set.get("enableAt") != "NONE"

        def is_kept(phase: str, rule: dict[str, Any]) -> bool:
            holds = checked and phase == "domainRules" and _is_enforced(rule)
            return holds or phase == "migrationRules" or rule.get("kind") != "CONDITION"

        rules = {
            phase: [
                rule | {"params": public(rule["params"])} if rule.get("params") else rule
                for rule in listed
                if is_kept(phase, rule)
            ]
            for phase, listed in rule_set.items()
            if isinstance(listed, list)
        }
        body["ruleSet"] = _given(rule_set | rules) if any(rules.values()) else None
        return _given(body)

    def _reference(self, name: str, subject: str, version: int) -> dict[str, Any]:
        there = subject.removeprefix(self._source.context)
        if self._target is self._source:
            return {"name": name, "subject": there, "version": version}
        if (subject, version) not in self._versions:
            if len(self._versions) >= MAX_REFERENCES:
                raise Refused(f"it has more than {MAX_REFERENCES} references")
            if not (referenced := version_of(self._source, subject, version)):
                raise Refused(f'it refers to "{subject}", which the source\'s registry lacks')
            body = self._body(referenced, upheld=False)
            try:
                answer = self._place(there, body)
            except Refused as refusal:
                raise Refused(f'its reference "{there}": {refusal}') from None
            # Older registries answer a registration with the id alone.
            found = answer if answer.get("version") else self._find(there, body) or {}
            self._versions[subject, version] = self._number(found, "version")
        return {"name": name, "subject": there, "version": self._versions[subject, version]}

    def _place(self, subject: str, body: dict[str, Any]) -> dict[str, Any]:
        """Adds to `body` what keeps the subject's earlier rules and metadata out of it."""
        latest = _answer(self._target.request(f"{subject_path(subject)}/versions/latest")) or {}
        body |= {name: {} for name in _INHERITED if latest.get(name) and name not in body}
        # First, because a key's id must not change, and since credentials that may only read are then enough.
        if found := self._find(subject, body):
            return found
        if not self._registers:
            raise Refused("it is not registered there, and the route has registerSchemas: false")
        response = self._target.request(f"{subject_path(subject)}/versions", body)
        if (answer := _answer(response)) is None:
            message = response.json.get("message", "") if error_code(response) else ""
            raise Refused(" ".join(f"{response.status} {message}".split())[:300])
        return answer

    def _find(self, subject: str, body: dict[str, Any]) -> dict[str, Any] | None:
        response = self._target.request(subject_path(subject), body)
        if response.status in (401, 403) and not self._registers:
            raise Refused(f"it refuses the credentials ({response.status})")
        return _answer(response)

    def _number(self, answer: dict[str, Any], name: str) -> int:
        if type(number := answer.get(name)) is not int or not 0 <= number < 2**31:
            raise self._target.unavailable(f"it gave no {name} for a schema that it took")
        return number


def _answer(response: Response) -> dict[str, Any] | None:
    return response.json if response.status == 200 and isinstance(response.json, dict) else None


def _given(members: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value}


def _is_enforced(rule: dict[str, Any]) -> bool:
    """Whether `enforce_schema_rules` rejects the records that break this domain rule."""
    on_write = str(rule.get("onFailure")).split(",")[0].strip()
    applies = rule.get("mode") in (None, "WRITE", "WRITEREAD") and not rule.get("disabled")
    return applies and str(rule.get("type")).upper() in ("CEL", "CEL_FIELD") and on_write != "NONE"
