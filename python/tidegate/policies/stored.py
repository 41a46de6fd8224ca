"""Resources that come from a server. No variable is expanded in them, and their places are fields, not lines."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import orjson

from tidegate.errors import Place, PolicyError, Problem
from tidegate.policies.documents import MAX_DEPTH, Document, Location, _File, _Node
from tidegate.textfile import MAX_FILE_BYTES

_LABEL_CHARACTERS = 240


@dataclass(frozen=True)
class StoredDocument(Document):
    """Its relative paths start from the working directory."""

    label: str

    @classmethod
    def of(cls, data: Any) -> Self:
        label = _label(data)
        try:
            text = orjson.dumps(data)
        except orjson.JSONEncodeError as error:
            raise PolicyError([Problem(f"the resource is not JSON: {error}", Place(label))]) from None
        if len(text) > MAX_FILE_BYTES:
            message = f"the resource is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"
            raise PolicyError([Problem(message, Place(label))])
        if _depth(data := orjson.loads(text)) > MAX_DEPTH:
            raise PolicyError([Problem(f"the resource nests deeper than the limit of {MAX_DEPTH}", Place(label))])
        return cls(_File(Path("stored"), ""), _Node(data, (0, 0), (0, 0)), label)

    def place(self, *location: str | int, of_key: bool = False) -> Place:
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
        return Place(f"{self.label} {field[1:]}".rstrip())

    def place_within(self, location: Location, start: int, end: int) -> Place:
        """Lines and columns count within the string."""
        value, place = self.data, self.place(*location)
        try:
            for step in location:
                value = value[step]
        except LookupError:
            return place
        if not isinstance(value, str):
            return place
        before, token = value.encode()[:start].decode(), value.encode()[start:end].decode()
        line = before.count("\n")
        return Place(place.file, line + 1, len(before) - before.rfind("\n"), len(token), value.split("\n")[line])


def field_of(place: Place) -> tuple[str, list[str | int]]:
    """The `Kind/name` of a stored resource's place, and the way to its field."""
    label, _, field = place.file.partition(" ")
    return label, [int(index) if index else step for index, step in re.findall(r"\[(\d+)]|([^.[]+)", field)]


def located(problem: Problem, document: Document) -> Problem:
    """A stored resource's problem, at its place in the text that the resource was read from."""
    place, (_, location) = problem.place, field_of(problem.place)
    if not place.line:
        return replace(problem, place=document.place(*location))
    text = document.data
    for step in location:
        text = text[step]
    start = sum(len(line) + 1 for line in text.split("\n")[: place.line - 1]) + place.column - 1
    span = (len(text[:end].encode()) for end in (start, start + place.width))
    return replace(problem, place=document.place_within(location, *span))


def _label(data: Any) -> str:
    match data:
        case {"kind": str(kind), "metadata": {"name": str(name)}}:
            return f"{kind}/{name}"[:_LABEL_CHARACTERS]
        case {"kind": str(kind)}:
            return kind[:_LABEL_CHARACTERS]
    return "a resource"


def _depth(data: Any) -> int:
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return 1 + max(map(_depth, children), default=0)
