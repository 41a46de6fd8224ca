"""Topics as SQL sees them: their names, and their fields from a schema or from the SQL that writes them."""

import re
from collections.abc import Collection, Iterable, Set
from dataclasses import replace
from functools import cache

from tidegate.gdpr.lineage.flow import Column, FieldsOf, Part
from tidegate.gdpr.lineage.sql.tokens import UnreadableSql
from tidegate.gdpr.lineage.sql.values import UNKNOWN, Path, Structure, Value

_LEGAL_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


def is_legal(topic: str) -> bool:
    return bool(_LEGAL_NAME.fullmatch(topic))


def column(topic: str, part: Part = "value", path: Path = ()) -> Column:
    if not is_legal(topic):
        raise UnreadableSql("a topic's name is not a legal one")
    return Column(f"topic:{topic}", part, path)


class Topics:
    def __init__(self, names: Collection[str], fields_of: FieldsOf) -> None:
        self.names: set[str] = set()
        self._by_upper: dict[str, set[str]] = {}
        self._fields_of = cache(fields_of)
        self._written: dict[tuple[str, Part], dict[tuple[object, Path], Structure]] = {}
        self._closed: set[tuple[str, Part]] = set()
        self.add(names)

    def add(self, names: Iterable[str]) -> None:
        for name in names:
            self.names.add(name)
            self._by_upper.setdefault(name.upper(), set()).add(name)

    def in_any_case(self, name: str) -> list[str]:
        """The topics that an undeclared name means in ksqlDB, where an unquoted name is in upper case."""
        return [name] if name in self.names else sorted(self._by_upper.get(name, [name]))

    def record(self, writer: object, parts: Iterable[tuple[Column, Value]]) -> None:
        for target, value in parts:
            shapes = self._written.setdefault((target.node, target.part), {})
            shapes[writer, target.path] = value.under(*target.path).shape

    def writers(self, topic: str, part: Part) -> set[object]:
        return {writer for writer, _ in self._written.get((f"topic:{topic}", part), ())}

    def close(self, topic: str, part: Part) -> None:
        """Its records hold no names, so a name that no writer gives can mean any field, and is a mistake."""
        self._closed.add((topic, part))

    def schema(self, topic: str, part: Part) -> Structure:
        paths: Collection[Path] = (self._fields_of(topic) or {}).get(part, ())
        return (
            Structure.of(sorted(paths), ordered=False) if isinstance(paths, Set) else Structure.of(paths, ordered=True)
        )

    def read(self, topic: str, part: Part) -> Value:
        shape = self.schema(topic, part)
        if not shape.members:
            # Others may write the topic too, so these are not all its fields.
            for written in self._written.get((f"topic:{topic}", part), {}).values():
                shape = shape | written
            shape = replace(shape, closed=(topic, part) in self._closed)
        return Value.read(column(topic, part), shape if shape.members else UNKNOWN)
