"""Schemas as a registry states them, and the contexts that they lie in."""

import re
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

from tidegate.http_client import Response
from tidegate.registry.client import RegistryClient, error_code

MAX_REFERENCES = 1000
_SUBJECT_OR_VERSION_NOT_FOUND = (40401, 40402)
_MEMBERS = ("schema", "schemaType", "references", "metadata", "ruleSet")


def context_of(subject: str) -> str:
    """As it is written before a subject, such as `:.team:`. The default context is written as nothing."""
    return found[0] if (found := re.match(r":\.[^:]*:", subject)) else ""


def without_context(subject: str) -> str:
    return subject.removeprefix(context_of(subject))


def subject_path(subject: str) -> str:
    return f"subjects/{quote(subject, safe='')}"


@dataclass(frozen=True)
class Definition:
    # What to post to register it again.
    body: dict[str, Any]
    # That of the references which name none.
    context: str

    @classmethod
    def of(cls, client: RegistryClient, response: Response, asked: str = "") -> Self:
        """`asked` is the subject of the request. The registry may have found it in another context."""
        if response.status in (401, 403):
            raise client.unavailable(f"it refuses the credentials ({response.status})")
        if response.status != 200 or not isinstance(answer := response.json, dict) or "schema" not in answer:
            raise client.unavailable(f"it answered {response.status}, with no schema; check the URL")
        body = {name: answer[name] for name in _MEMBERS if answer.get(name)} | {"schema": answer["schema"]}
        return cls(body, context_of(answer.get("subject") or asked) if "references" in body else "")

    @property
    def references(self) -> list[tuple[str, str, int]]:
        """The name, the subject with its context, and the version of each."""
        return [
            (
                each["name"],
                ("" if context_of(each["subject"]) else self.context) + each["subject"],
                int(each["version"]),
            )
            for each in self.body.get("references", ())
        ]


def version_of(client: RegistryClient, subject: str, version: int | str) -> Definition | None:
    """A numbered one may be soft-deleted, since records may still be written in it."""
    query = "" if version == "latest" else "?deleted=true"
    response = client.request(f"{subject_path(subject)}/versions/{version}{query}")
    return None if error_code(response) in _SUBJECT_OR_VERSION_NOT_FOUND else Definition.of(client, response, subject)
