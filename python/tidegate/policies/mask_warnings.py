"""Masks that load, but probably miss what they were written for."""

import re
from collections.abc import Iterator, Sequence

from tidegate._native import Schema
from tidegate.errors import Problem
from tidegate.policies.catalog import Catalog
from tidegate.policies.resources import MaskingPolicy, Route

_WITH_FIELDS = ("auto", "json", "registry")
_OF_AN_EVENT = ("payload", "before", "after", "row")
_COLUMN_OF_VALUE = re.compile(r"(?<![\w.])value\.(?!(?:payload|before|after|source|op|ts_\w+|transaction)\b)(\w+)")


def path_warnings(catalog: Catalog, policy: MaskingPolicy, routes: Sequence[Route]) -> Iterator[Problem]:
    """`routes` are those that the policy meets."""
    spec = policy.spec
    paths: list[tuple[str, str, tuple[str | int, ...]]] = [
        (mask.path, mask.part, ("masks", position, "path")) for position, mask in enumerate(spec.masks) if mask.path
    ]
    paths += ((path, "value", ("keep", position)) for position, path in enumerate(spec.keep or ()))
    for path, part, location in paths:
        from_row = bool(spec.envelope) and part == "value"
        if part != "headers" and (doubt := _misspelt(path, part, from_row=from_row) or _fieldless(path, part, routes)):
            yield catalog.problem(policy, doubt[0], "spec", *location, hint=doubt[1])
    for position, mask in enumerate(spec.masks):
        if mask.method == "encrypt" and not mask.subject and not mask.named_keyspace:
            message = "with no subject, everyone shares one key, so erasing a person leaves this field readable"
            hint = 'add "subject", or name a "keyspace" if that is meant'
            yield catalog.problem(policy, message, "spec", "masks", position, "with", hint=hint)
    for position, mask in enumerate(spec.masks if spec.envelope else ()):
        if column := _COLUMN_OF_VALUE.search(mask.when or ""):
            message = f'value is the whole event, which has no field "{column[1]}"'
            yield catalog.problem(policy, message, "spec", "masks", position, "when", hint=f"write row.{column[1]}")


def _misspelt(path: str, part: str, *, from_row: bool) -> tuple[str, str] | None:
    if path.startswith("/"):
        return f'"{path}" is one name, and no JSON Pointer', f'write "{path.strip("/").replace("/", ".")}"'
    if from_row and path.startswith("source."):
        hint = f'for the event\'s own field, use a second policy with no envelope; for a column, write "$.{path}"'
        return f'"{path}" starts at the row, so it does not reach the event\'s source', hint
    rest = path
    while "." in rest and rest.partition(".")[0] in (part, *(_OF_AN_EVENT if from_row else ())):
        rest = rest.partition(".")[2]
    if rest == path:
        return None
    start = "row" if from_row else part
    hint = f'write "{rest}"; or "$.{path}", if the {start} has a field "{path.partition(".")[0]}"'
    return f'"{path}" starts outside the {start}, but paths start inside it', hint


def _fieldless(path: str, part: str, routes: Sequence[Route]) -> tuple[str, str] | None:
    for route in routes:
        format = route.spec.format if part == "value" else route.spec.key_format
        if format not in _WITH_FIELDS and Schema.steps(path):
            cause = f'the route "{route.name}" reads the {part} as {format}, which has no fields'
            return f'"{path}" names a field, but {cause}', f"$ is the whole {part}"
    return None
