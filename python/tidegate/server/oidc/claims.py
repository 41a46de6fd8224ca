"""From an ID token's claims to a name and rights."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from tidegate.server.oidc.settings import OidcSettings


@dataclass(frozen=True)
class Rights:
    admin: bool = False
    privacy: bool = False
    groups: tuple[str, ...] = ()
    # Set if there are none.
    why_none: str | None = None


def rights_of(claims: Mapping[str, Any], settings: OidcSettings, known_groups: Collection[str]) -> Rights:
    name, found = f'the claim "{settings.claim}"', _find(claims, settings.claim)
    # Entra's two ways of saying that the groups did not fit.
    if found is None and (_find(claims, f"_claim_names.{settings.claim}") or claims.get("hasgroups")):
        advice = "have it send only the groups that are assigned to this application, or use roles"
        return Rights(why_none=f"the provider left out {name}, because you are in too many groups; {advice}")
    if found is None:
        return Rights(why_none=f"the ID token lacks {name}, so you are in no group or the provider does not send it")
    values = [found] if isinstance(found, str) else found
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        return Rights(why_none=f"{name} is neither text nor a list of texts")
    # Keycloak writes its top-level group crm as /crm. A subgroup, /sales/crm, stays another value.
    held = {*values, *(value.removeprefix("/") for value in values)}
    mapping = settings.groups or {group: [group] for group in known_groups}
    groups = tuple(sorted(group for group in known_groups if not held.isdisjoint(mapping.get(group, ()))))
    rights = Rights(not held.isdisjoint(settings.admins), not held.isdisjoint(settings.privacy), groups)
    return rights if rights != Rights() else Rights(why_none=f"no value of {name} gives you access to Tidegate")


def name_of(claims: Mapping[str, Any], settings: OidcSettings) -> str:
    """A valid user name, with room for an ending. It is only a label: another user may have it already."""
    for claim in (settings.name_claim, "email", "sub"):
        text = _find(claims, claim)
        if isinstance(text, str) and (name := re.sub(r"[^0-9a-z_.@+-]+", "-", text.lower())[:150].strip(".-")):
            return name
    return "user"


def full_name_of(claims: Mapping[str, Any]) -> str:
    name = claims.get("name")
    return "".join(filter(str.isprintable, name))[:200] if isinstance(name, str) else ""


def _find(data: object, path: str) -> object:
    """A dot leads into an object, unless it is part of a name, as in https://example.org/groups."""
    if not isinstance(data, Mapping):
        return None
    if path in data:
        return data[path]
    inner = (_find(data[name], path[len(name) + 1 :]) for name in data if path.startswith(f"{name}."))
    return next((found for found in inner if found is not None), None)
