"""The sources of one SELECT: which of them a name means, and which of their fields are equal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tidegate.gdpr.lineage.flow import Column
from tidegate.gdpr.lineage.sql.tokens import Dialect, UnreadableSql, quote
from tidegate.gdpr.lineage.sql.values import ANY_KEY, NOTHING, Path, Relation, Value, merge


class Member(str):
    """A step after ksqlDB's `->`. What comes before it is a column, even where a source has the same name."""


@dataclass(eq=False)
class Source:
    alias: str
    declared: Relation
    # What conditions have added, by column.
    equal: dict[str, Value] = field(default_factory=dict)

    def knows(self, name: str) -> bool:
        return name in self.declared.named

    def column(self, name: str) -> Value:
        value = self.declared.named[name] if self.knows(name) else self.declared.rest.member(name)
        return self._with_equals(name, value)

    def relation(self) -> Relation:
        declared = self.declared
        unnamed = (value.under(name) for name, value in self.equal.items() if not self.knows(name))
        return replace(
            declared,
            columns=[(name, self._with_equals(name, value)) for name, value in declared.columns],
            rest=Value(merge([declared.rest, *unnamed]).links, declared.rest.shape),
            hidden={name: self._with_equals(name, value) for name, value in declared.hidden.items()},
        )

    def _with_equals(self, name: str, value: Value) -> Value:
        return Value(value.links | self.equal[name].links, value.shape) if name in self.equal else value


class SourceField(NamedTuple):
    """A field of a source. The empty path is its whole row."""

    source: Source
    path: Path

    def value(self) -> Value:
        if not self.path:
            return self.source.relation().row()
        value = self.source.column(self.path[0])
        for name in self.path[1:]:
            value = member(value, name)
        return value

    def copies(self) -> list[Column]:
        """The fields of topics that this is, if it is nothing else."""
        links = [link for link in self.value().links if link.kind != "equated" and not link.is_stray]
        plain = all(link.kind == "copy" and not link.at for link in links)
        return [link.source for link in links if plain and link.source.node.startswith("topic:")]

    def equate(self, other: Value) -> bool:
        """Gives whether that is news."""
        if not self.path:
            return False
        name, equal = self.path[0], self.source.equal
        before = equal.get(name, NOTHING)
        equal[name] = merge([before, other.equated().under(*self.path[1:])])
        return equal[name].links != before.links


def member(value: Value, name: str) -> Value:
    members = value.shape.members
    if value.shape.closed and members and name not in members and ANY_KEY not in members:
        raise UnreadableSql(f"no struct has the field {quote(name)}")
    return value.member(name)


@dataclass
class QueryScope:
    dialect: Dialect
    outer: "QueryScope | None" = None
    # The outer query keeps only rows that this one matches, so that equalities here hold there too.
    binds_outer: bool = False
    sources: list[Source] = field(default_factory=list)
    # Names that belong to no one source: a join's key, or a lambda's parameters.
    bound: dict[str, Value] = field(default_factory=dict)

    def value(self, path: Path) -> Value:
        if path[0] not in self.bound:
            return merge(place.value() for place in self.places(path))
        value = self.bound[path[0]]
        for name in path[1:]:
            value = member(value, name)
        return value

    def places(self, path: Path) -> list[SourceField]:
        """Without a schema, several sources may have the field. Only one really does, so taking all adds nothing."""
        if places := self._places(path):
            return places
        raise UnreadableSql(f"no source has the field {quote('.'.join(path))}")

    def owns(self, source: Source) -> bool:
        return source in self.sources or bool(self.binds_outer and self.outer and self.outer.owns(source))

    def named(self, alias: str | None) -> Sequence[Source]:
        return [source for source in self.sources if source.alias == alias]

    def _places(self, path: Path) -> list[SourceField]:
        alias = path[0] if len(path) > 1 and not isinstance(path[1], Member) else None
        qualified = [self._place(source, path[1:]) for source in self.named(alias)]
        bare = [self._place(source, path) for source in self.sources if self.dialect != "ksql" or alias is None]
        guesses = [place for place in bare if not qualified or place.source.alias == alias]
        outer = self.outer._places(path) if self.outer else []
        if self.outer and not qualified and self.outer.named(alias):
            return outer
        # `t.a` can be a column of the source `t`, or a field of the column `t`.
        for places in (qualified, bare):
            if known := [place for place in places if not place.path or place.source.knows(place.path[0])]:
                return known
        return [place for place in qualified + guesses if not place.source.declared.closed] + outer

    def _place(self, source: Source, path: Path) -> SourceField:
        if self.dialect == "lenses" and path[0] == "_value":
            return SourceField(source, path[1:])
        if self.dialect == "lenses" and path[0] == "_header":
            return SourceField(source, ("_headers", *path[1:]))
        if self.dialect == "ksql" and not source.knows(path[0]) and source.knows(path[0].upper()):
            return SourceField(source, (path[0].upper(), *path[1:]))
        return SourceField(source, path)
