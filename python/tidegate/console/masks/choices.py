"""A method for each field, as a change to one masking policy."""

from collections.abc import Collection, Mapping
from typing import Any

from tidegate.server.refusals import Invalid

# A part and a path.
FieldName = tuple[str, str]

CLEAR, UNLISTED = "clear", "unlisted"
# Each with its label. The methods that need more than this are written in the policy's YAML.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "redact": ("Redact", {"with": "redact"}),
    "remove": ("Remove", {"with": "remove"}),
    "nullify": ("Nullify", {"with": "nullify"}),
    "hash": ("Hash", {"with": "hash"}),
    "token": ("Token of the same form", {"with": "token"}),
    "email": ("Email: a****@example.org", {"with": "email"}),
    "last-4": ("Keep the last 4 characters", {"with": "partial", "keepLast": 4}),
    "first-3": ("Keep the first 3 characters", {"with": "truncate", "length": 3}),
    "year": ("Keep only the year", {"with": "truncate", "to": "year"}),
    "scrub": ("Scrub the text", {"with": "scrub"}),
}


def with_choices(
    spec: Mapping[str, Any], chosen: Mapping[FieldName, str], passing: Collection[str] | None
) -> dict[str, Any]:
    """A choice replaces the masks that have just its path. A policy without `keep` gets `passing` as that list."""
    masks, keep = list(spec.get("masks", [])), spec.get("keep", None if passing is None else list(passing))
    for (part, path), choice in chosen.items():
        if choice not in (CLEAR, UNLISTED, *METHODS):
            raise Invalid(f'"{path}" has no method "{choice}"')
        if choice == UNLISTED and keep is None:
            raise Invalid(
                f'"{path}" would pass in clear, since this policy does not hide unlisted fields', field="spec"
            )
        masks = [each for each in masks if (each.get("in", "value"), each.get("path")) != (part, path)]
        if choice in METHODS:
            masks.append({"path": path, **({} if part == "value" else {"in": part}), **METHODS[choice][1]})
        if keep is not None and part == "value":
            keep = [each for each in keep if each != path] + [path] * (choice == CLEAR)
    if not masks and keep is None:
        raise Invalid(
            "a masking policy must hide something; choose a method for a field, or delete the policy", field="spec"
        )
    rest = {name: value for name, value in spec.items() if name not in ("masks", "keep")}
    return rest | ({} if keep is None else {"keep": keep}) | ({"masks": masks} if masks else {})
