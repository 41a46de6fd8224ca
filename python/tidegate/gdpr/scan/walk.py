"""One part of a topic's sampled records, looked at path by path."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import orjson

from tidegate.gdpr.lineage.flow import Part
from tidegate.gdpr.scan import names
from tidegate.gdpr.scan.findings import Finding
from tidegate.gdpr.scan.keys import field_names
from tidegate.gdpr.scan.values import kinds_in
from tidegate.policies import paths

_MAX_DEPTH = 64
Found = tuple[paths.Steps, Finding]


@dataclass(frozen=True)
class _Place:
    steps: paths.Steps = ()
    # Unlike the steps it shows arrays, since `*` would take an array's elements for a map's entries.
    path: str = ""
    name: str = ""
    depth: int = 0

    def member(self, step: str, name: str) -> Self:
        spelt = paths.spell((step,))
        path = self.path + ("." if self.path and not spelt.startswith("[") else "") + spelt
        return replace(self, steps=(*self.steps, step), path=path, name=name, depth=self.depth + 1)

    def element(self) -> Self:
        return replace(self, path=f"{self.path or '$'}[*]", depth=self.depth + 1)


@dataclass(frozen=True)
class Field:
    """One path of a sample. It holds the records' contents, which must never be shown."""

    steps: paths.Steps
    path: str
    # Its strings, numbers and booleans.
    values: Sequence[Any] = dataclasses.field(default=(), repr=False)
    # Which of dict and list it is in other records.
    containers: frozenset[type] = frozenset()
    is_annotated: bool = False
    # For the entries of a map, how many different keys they have.
    keys: int = 0


def _leaves(values: Sequence[Any]) -> list[str]:
    """Booleans count as empty."""
    texts, pending = [], list(values)
    while pending:
        if isinstance(value := pending.pop(), dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif value not in (None, ""):
            texts.append("" if isinstance(value, bool) else str(value))
    return texts


class Walk:
    def __init__(self, part: Part, declared: Collection[paths.Steps], unread: Counter[str]) -> None:
        self._part, self._declared, self._unread = part, declared, unread
        # Every path that it has come by, each before those below it.
        self.fields: list[Field] = []

    def findings(self, documents: Sequence[Any], topic: str) -> list[Found]:
        # A topic named for people says that its `name` is a person's, but not what a bare key is.
        return list(self._visit(documents, _Place(), names.describes_a_person(topic, ())))

    def _found(
        self, place: _Place, kinds: Collection[str], by: Literal["name", "values", "keys"], matches: int, sampled: int
    ) -> Found:
        return place.steps, Finding(self._part, place.path or "$", tuple(kinds), by, matches, sampled)

    def _visit(self, values: Sequence[Any], place: _Place, is_person: bool = False) -> Iterator[Found]:
        if place.depth > _MAX_DEPTH:
            self._unread[f"{self._part}: it nests deeper than {_MAX_DEPTH}"] += len(values)
            return
        own = [value for value in values if isinstance(value, str | int | float)]
        containers = frozenset(map(type, values)) & {dict, list}
        self.fields.append(Field(place.steps, place.path or "$", own, containers))
        scalars = [str(value) for value in values if isinstance(value, str | int)]
        if kinds := dict(kinds_in(set(scalars), place.name)) | dict(self._in_json_texts(scalars, place)):
            matching = set().union(*kinds.values())
            yield self._found(place, kinds, "values", sum(text in matching for text in scalars), len(scalars))
        if elements := [element for value in values if isinstance(value, list) for element in value]:
            yield from self._visit(elements, place.element(), is_person)
        if objects := [value for value in values if isinstance(value, dict)]:
            yield from self._members(objects, place, is_person)

    def _in_json_texts(self, texts: Sequence[str], place: _Place) -> Iterator[tuple[str, set[str]]]:
        """A string that holds a document can only be masked whole."""
        documents = {}
        for text in texts:
            if text.startswith(("{", "[{")):
                with suppress(orjson.JSONDecodeError):
                    documents[text] = orjson.loads(text)
        if documents:
            within = Walk(self._part, self._declared, self._unread)
            for _, finding in within._visit(list(documents.values()), place.element()):
                yield from ((kind, set(documents)) for kind in finding.kinds if kind != "identifier")

    def _members(self, objects: Sequence[dict[str, Any]], place: _Place, is_person: bool) -> Iterator[Found]:
        members: dict[str, list[Any]] = defaultdict(list)
        for each in objects:
            for key, value in each.items():
                members[key].append(value)
        fields = field_names(objects, place.steps, self._declared)
        if len(place.steps) <= 2 and "after" in members and members.keys() & {"before", "op"}:
            # A sample of inserts shows no `before`, which the first update fills.
            members["before"] = members["after"] = members["before"] + members["after"]
            fields |= {"before", "after"}
        # Debezium's `source` may have a `user_name`, but its `name` is the connector's.
        is_origin = place.name == "source" and "connector" in members
        is_person = not is_origin and (is_person or names.describes_a_person(place.name, members))
        for key in filter(fields.__contains__, members):
            passes_on = is_person and key in ("before", "after", "payload")
            kind = names.kind_of(key, of_a_person=is_person)
            yield from self._field(members[key], place.member(key, key), kind, passes_on)
        if entries := {key: values for key, values in members.items() if key not in fields}:
            yield from self._entries(entries, place.member(paths.ANY, place.name))

    def _field(self, values: Sequence[Any], place: _Place, kind: str | None, is_person: bool) -> Iterator[Found]:
        within = list(self._visit(values, place, is_person))
        texts = _leaves(values) if kind else []
        matches = sum(names.fits(kind, text) for text in texts) if kind else 0
        is_emptied = {} in values and all(value in ({}, None) for value in values)
        # Where the sample has only nulls, the name is all there is to go by.
        if not kind or is_emptied or (texts and not matches) or (kind == "identifier" and within):
            yield from within
            return
        by_form = [each.kinds for _, each in within if each.by == "values"]
        if len(within) == len(by_form) == 1 and within[0][1].path == place.path:
            yield from within
        else:
            yield self._found(place, [kind], "name", matches, len(texts))
            yield from (each for each in within if each[1].by == "keys")

    def _entries(self, entries: dict[str, list[Any]], place: _Place) -> Iterator[Found]:
        if kinds := dict(kinds_in(entries.keys(), "")):
            self.fields.append(Field(place.steps, place.path, keys=len(entries)))
            yield self._found(place, kinds, "keys", len(set().union(*kinds.values())), len(entries))
            return
        first = len(self.fields)
        within = list(self._visit([value for values in entries.values() for value in values], place))
        self.fields[first : first + 1] = [replace(each, keys=len(entries)) for each in self.fields[first : first + 1]]
        named = {
            kind: matches
            for key, values in entries.items()
            if (kind := names.kind_of(key)) and kind != "identifier"
            if (matches := sum(names.fits(kind, text) for text in _leaves(values)))
        }
        if named and not any(each.path == place.path for _, each in within):
            yield self._found(place, named, "name", sum(named.values()), sum(map(len, entries.values())))
        yield from within
