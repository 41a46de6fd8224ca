"""What an expression or a table holds, in terms of the fields that it came from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from tidegate.gdpr.lineage.flow import Column, Flow
from tidegate.gdpr.lineage.sql.tokens import UnreadableSql, quote

Path = tuple[str, ...]

ANY_KEY = "*"
# A few lines of SQL can double a row again and again.
MAX_FIELDS = 10_000


def _limit(count: int) -> None:
    if count > MAX_FIELDS:
        raise UnreadableSql(f"a row has more than {MAX_FIELDS:,} fields")


@dataclass(frozen=True)
class Structure:
    """The known members of a struct, in order. An array has its element's shape, and a map the one member `*`."""

    members: Mapping[str, "Structure"] = field(default_factory=dict)
    # There are no others.
    closed: bool = False
    # A JSON Schema's properties have no order, so nothing can be assigned from them by position.
    ordered: bool = True
    size: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", 1 + sum(member.size for member in self.members.values()))
        _limit(self.size)

    @classmethod
    def of(cls, paths: Iterable[Path], ordered: bool) -> "Structure":
        below: dict[str, list[Path]] = {}
        for path in filter(None, paths):
            below.setdefault(path[0], []).append(path[1:])
        # A JSON object with properties of its own that allows others is no map.
        extensible = len(below) > 1 and below.pop(ANY_KEY, None) is not None
        members = {name: cls.of(rest, ordered) for name, rest in below.items()}
        return cls(members, bool(members) and not extensible, ordered)

    def upper(self) -> "Structure":
        return replace(self, members={name.upper(): member.upper() for name, member in self.members.items()})

    def paths(self) -> list[Path]:
        """In order, which `==` ignores."""
        return [(name, *path) for name, member in self.members.items() for path in member.paths() or [()]]

    def spelling(self, name: str) -> str:
        """ksqlDB reads a field into the column of its name, or of its name in upper case."""
        return name if name in self.members else next((own for own in self.members if own.upper() == name), name)

    def __or__(self, other: "Structure") -> "Structure":
        members = {**self.members}
        for name, member in other.members.items():
            members[name] = members[name] | member if name in members else member
        return Structure(members, self.closed and other.closed, self.ordered and other.ordered)


UNKNOWN = Structure()
SCALAR = Structure(closed=True)


class PendingFlow(NamedTuple):
    """A flow that has no target yet, only a path within a value."""

    source: Column
    at: Path = ()
    kind: Literal["copy", "derived", "equated"] = "copy"
    without: frozenset[Path] = frozenset()

    @property
    def is_stray(self) -> bool:
        """It brings only what lies outside the known fields of its source."""
        return self.kind == "derived" and bool(self.without)


@dataclass(frozen=True)
class Value:
    links: frozenset[PendingFlow] = frozenset()
    shape: Structure = SCALAR

    def __post_init__(self) -> None:
        _limit(len(self.links))

    @classmethod
    def read(cls, column: Column, shape: Structure = UNKNOWN) -> "Value":
        return cls(frozenset({PendingFlow(column)}), shape)

    def member(self, name: str) -> "Value":
        links = set()
        for link in self.links:
            if link.at:
                if name == link.at[0] or ANY_KEY in (name, link.at[0]):
                    links.add(link._replace(at=link.at[1:]))
            elif link.kind == "derived":
                links.add(link)
            elif (name,) not in link.without:
                without = frozenset(path[1:] for path in link.without if path[0] == name)
                links.add(link._replace(source=replace(link.source, path=(*link.source.path, name)), without=without))
        members = self.shape.members
        return Value(frozenset(links), members.get(name) or members.get(ANY_KEY, UNKNOWN))

    def under(self, *path: str) -> "Value":
        shape = self.shape
        for name in reversed(path):
            shape = Structure({name: shape}, closed=True)
        return Value(frozenset(link._replace(at=(*path, *link.at)) for link in self.links), shape)

    def without(self, names: Iterable[str]) -> "Value":
        """What is left when these members are taken out."""
        paths = frozenset((name,) for name in names)
        links = (
            link._replace(without=link.without | paths) if link.kind == "copy" and not link.at else link
            for link in self.links
            if link.at[:1] not in paths
        )
        return Value(frozenset(links), UNKNOWN)

    def equated(self) -> "Value":
        """What another field gains by being equal to this one."""
        links = (
            link if link.kind == "derived" else PendingFlow(link.source, link.at, "equated") for link in self.links
        )
        return Value(frozenset(links))

    def as_type(self, shape: Structure, match: Literal["name", "any case", "position"]) -> "Value":
        """A declared struct keeps only its own members, under its own names."""
        own = self.shape.members
        same = shape == self.shape and (match != "position" or shape.paths() == self.shape.paths())
        if not shape.members or same or shape.members == {ANY_KEY: SCALAR}:
            return Value(self.links, shape if shape.members or not own else self.shape)
        names = [self.shape.spelling(name) if match == "any case" else name for name in shape.members]
        if match == "position" and ANY_KEY not in shape.members and not self._is_opaque():
            names = by_position(list(own), names, self.shape.ordered)
        members = [
            (declared, self.member(name).as_type(inner, match))
            for name, (declared, inner) in zip(names, shape.members.items(), strict=True)
        ]
        same_names = shape.closed and names == list(shape.members) == list(own)
        if same_names and all(value.links == self.member(name).links for name, value in members):
            # One flow for the whole struct keeps a tag on the struct where it is.
            return Value(self.links, shape)
        return struct(members) if shape.closed else merge([struct(members), self.without([*names, *shape.members])])

    def _is_opaque(self) -> bool:
        return all(link.kind == "derived" and not link.at for link in self.links)

    def flows(self, target: Column) -> Iterator[Flow]:
        for link in self.links:
            yield Flow(link.source, replace(target, path=(*target.path, *link.at)), link.kind, link.without)


NOTHING = Value()


def by_position(own: list[str], wanted: Sequence[str], ordered: bool) -> list[str]:
    """Which of a row's fields fills each of the wanted ones."""
    if set(own) == set(wanted) and not ordered:
        return list(wanted)
    if len(own) != len(wanted) or (len(own) > 1 and not ordered):
        raise UnreadableSql(
            f"{quote(', '.join(wanted))} is filled by position, from fields that are unknown or do not fit"
        )
    return own


def merge(values: Iterable[Value]) -> Value:
    """Any one of the values."""
    links: set[PendingFlow] = set()
    shape = SCALAR
    for value in values:
        links |= value.links
        shape = shape if value.shape is SCALAR else shape | value.shape
    return Value(frozenset(links), shape)


def derive(values: Iterable[Value]) -> Value:
    links = (link for value in values for link in value.links)
    derived = (link._replace(at=()) if link.is_stray else PendingFlow(link.source, kind="derived") for link in links)
    return Value(frozenset(derived), UNKNOWN)


def struct(members: Iterable[tuple[str, Value]]) -> Value:
    merged = _by_name(members)
    links = frozenset(link._replace(at=(name, *link.at)) for name, value in merged.items() for link in value.links)
    return Value(links, Structure({name: value.shape for name, value in merged.items()}, closed=True))


def _by_name(members: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    merged: dict[str, Value] = {}
    for name, value in members:
        merged[name] = merge([merged[name], value]) if name in merged else value
    return merged


@dataclass(frozen=True)
class Relation:
    """The rows of a topic, table or query."""

    columns: Sequence[tuple[str, Value]] = ()
    # A struct of the columns whose names are unknown.
    rest: Value = NOTHING
    # Columns that `*` leaves out, such as Lenses' `_key`.
    hidden: Mapping[str, Value] = field(default_factory=dict)
    # Naming any other column is a mistake.
    closed: bool = True
    ordered: bool = True
    # ksqlDB: the key's columns, whether it is a table, and the formats that a query inherits.
    keys: tuple[str, ...] = ()
    is_table: bool = False
    formats: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _limit(len(self.columns))

    @classmethod
    def of(cls, row: Value) -> "Relation":
        names = [name for name in row.shape.members if name != ANY_KEY]
        closed = row.shape.closed and ANY_KEY not in row.shape.members
        below: dict[Path, set[PendingFlow]] = {}
        for link in row.links:
            below.setdefault(link.at[:1], set()).add(link)
        # Each column looks only at its own links, or a wide row would take quadratic time.
        shared = below.get((), set()) | below.get((ANY_KEY,), set())
        columns = [
            (name, Value(frozenset(shared | below.get((name,), set())), row.shape).member(name)) for name in names
        ]
        return cls(columns, row.without(names), closed=closed, ordered=row.shape.ordered)

    @cached_property
    def named(self) -> Mapping[str, Value]:
        return {**self.hidden, **_by_name(self.columns)}

    def row(self) -> Value:
        row = struct(self.columns)
        return Value(row.links | self.rest.links, Structure(row.shape.members, self.closed, self.ordered))
