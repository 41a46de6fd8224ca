"""Flink SQL: a table's options say where each column lives, and an INSERT fills the columns by position."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from tidegate.gdpr.lineage.flow import Column
from tidegate.gdpr.lineage.sql.engine import SqlEngine, Written
from tidegate.gdpr.lineage.sql.expressions import reference
from tidegate.gdpr.lineage.sql.flink_tables import places, positional, store_of, topics_of
from tidegate.gdpr.lineage.sql.model import Declared, Statement
from tidegate.gdpr.lineage.sql.positions import Record
from tidegate.gdpr.lineage.sql.queries import Select, renamed
from tidegate.gdpr.lineage.sql.tokens import Token, UnreadableSql, quote
from tidegate.gdpr.lineage.sql.topics import column, is_legal
from tidegate.gdpr.lineage.sql.values import Path, Relation, Structure, Value, merge

_MAX_LIKES = 16
_HINTED_TOPIC = re.compile(r"'topic'\s*=\s*'([^']*)'")


class Flink(SqlEngine):
    def undeclared(self, name: Path) -> Relation:
        return Relation.of(self.topics.read(name[-1], "value"))

    def project(self, select: Select) -> Relation:
        columns: list[tuple[str, Value]] = []
        starred: list[Relation] = []
        for at, (expression, alias) in enumerate(select.items):
            found = reference(expression)
            if found and found.star:
                relations = [relation for _, relation in select.starred(found)]
                starred += relations
                columns += [each for relation in relations for each in relation.columns] if found.path else _all(select)
            else:
                name = alias if alias is not None else found.path[-1] if found else f"EXPR${at}"
                columns.append((name, select.evaluator.value(expression)))
        return Relation(
            _numbered(columns),
            merge(relation.rest for relation in starred),
            closed=all(relation.closed for relation in starred),
            ordered=all(relation.ordered for relation in starred),
        )

    def run(self, statement: Statement) -> Written:
        if not statement.query:
            return Written(relation=self._read(self._inherited(statement)))
        rows = self.query(statement, statement.query, None)
        if statement.verb == "view":
            return Written(relation=renamed(rows, statement.names))
        if statement.verb == "table":
            if statement.columns or not rows.closed:
                raise UnreadableSql("CREATE TABLE AS is followed only with known columns, all from its query")
            table = replace(statement, columns=[Declared(name, value.shape) for name, value in rows.columns])
            return Written(self._write(table, rows, statement), self._read(table))
        target = self.declaration(statement, statement.name)
        if target is None:
            return Written([(column(statement.name[-1]), self._undeclared_row(statement, rows))])
        table = self._inherited(target)
        constants = statement.options.get("partition", "").split(";")
        names = statement.names or [
            each.name for each in table.columns if not each.virtual and each.name not in constants
        ]
        if target.problem or target.query or not names:
            raise UnreadableSql(f"the columns of {quote(target.name[-1])} are not known")
        return Written(self._write(table, renamed(rows, names), statement))

    def nodes(self, name: Path, declaration: Statement | None, writer: Statement | None = None) -> list[str]:
        # A hint before the query may send the rows to other topics.
        head = takewhile(lambda token: token.key != "SELECT", writer.tokens if writer else ())
        hinted = [topic for token in head if token.kind == "hint" for topic in _HINTED_TOPIC.findall(token.text)]
        return [*self._nodes(name, declaration, writer), *(f"topic:{topic}" for topic in hinted if is_legal(topic))]

    def _nodes(self, name: Path, declaration: Statement | None, writer: Statement | None) -> list[str]:
        if declaration is None:
            return [f"topic:{name[-1]}"] if is_legal(name[-1]) else []
        if declaration.verb != "table":
            return []
        try:
            table = self._inherited(declaration)
            if store := self._store(table, writer):
                return [store]
            return [f"topic:{topic}" for topic in topics_of(table, self.topics.names) if is_legal(topic)]
        except UnreadableSql:
            return []

    def _inherited(self, table: Statement, depth: int = 0) -> Statement:
        if not table.like:
            return table
        base = self.declaration(table, table.like)
        if base is None or base.problem or base.query or depth > _MAX_LIKES:
            raise UnreadableSql(f"the table {quote(table.like[-1])} of its LIKE is not known")
        base = self._inherited(base, depth + 1)
        everything = table.like_excludes != "ALL"
        columns = [each for each in base.columns if everything or each.role == "value"]
        return replace(
            table,
            columns=columns + table.columns,
            primary_key=table.primary_key or (base.primary_key if everything else []),
            options=({} if table.like_excludes else base.options) | table.options,
        )

    def _store(self, table: Statement, writer: Statement | None) -> str | None:
        if store := store_of(table, (writer or table).processor.name):
            self.stores[store.node] = store
            if positional(table.options, "value") or table.options.get("format") == "raw":
                row = Structure({each.name: each.shape for each in table.columns if each.role == "value"})
                self.positions.of_stores[store.system, store.name].add(tuple(row.paths()))
        return store.node if store else None

    def _places(self, table: Statement, writer: Statement | None) -> tuple[dict[str, list[Column]], list[Record]]:
        if store := self._store(table, writer):
            return {each.name: [Column(store, path=(each.name,))] for each in table.columns if each.role == "value"}, []
        return places(table, topics_of(table, self.topics.names))

    def _read(self, table: Statement) -> Relation:
        if not table.columns:
            raise UnreadableSql("a table without columns is not followed")
        homes, records = self._places(table, None)
        stored = {
            each.name: merge(map(Value.read, homes.get(each.name, ()))).as_type(each.shape, "name")
            for each in table.columns
            if each.role != "computed"
        }
        for record in records:
            stored |= {name: merge([stored[name], value]) for name, value in self.positions.read(record).items()}
        physical = Relation(list(stored.items()))
        computed = {
            each.name: self._computed(table, each, physical) for each in table.columns if each.name not in stored
        }
        return Relation([(each.name, stored.get(each.name) or computed[each.name]) for each in table.columns])

    def _computed(self, table: Statement, declared: Declared, physical: Relation) -> Value:
        select, from_, itself = Token("word", "SELECT", 0), Token("word", "FROM", 0), Token("quoted", "", 0)
        return merge(self.query(table, [select, *declared.expression, from_, itself], physical).named.values())

    def _write(self, table: Statement, rows: Relation, writer: Statement) -> list[tuple[Column, Value]]:
        homes, records = self._places(table, writer)
        declared = {each.name: each for each in table.columns}
        if unknown := [name for name, _ in rows.columns if name not in declared]:
            raise UnreadableSql(f"the target has no column {quote(unknown[0])}")
        values = {name: value.as_type(declared[name].shape, "position") for name, value in rows.columns}
        return [
            *((place, value) for name, value in values.items() for place in homes.get(name, ())),
            *(part for record in records for part in self.positions.write(writer, record, values)),
        ]

    def _undeclared_row(self, statement: Statement, rows: Relation) -> Value:
        """The query's own names, unless the target's schema has others."""
        schema = self.topics.schema(statement.name[-1], "value")
        if statement.names or not schema.members or all(name in schema.members for name, _ in rows.columns):
            return renamed(rows, statement.names).row()
        return renamed(replace(rows, ordered=rows.ordered and schema.ordered), list(schema.members)).row()


def _all(select: Select) -> list[tuple[str, Value]]:
    """The columns of `*`. Those of a USING come first, and once."""
    columns = list(select.scope.sources[0].relation().columns)
    for join in select.joins:
        columns += join.source.relation().columns
        shared = [(name, values) for name in join.using if (values := [each for own, each in columns if own == name])]
        others = [(name, value) for name, value in columns if name not in join.using]
        columns = [*((name, merge(values)) for name, values in shared), *others]
    return columns


def _numbered(columns: Sequence[tuple[str, Value]]) -> list[tuple[str, Value]]:
    """A second `id` is called `id0`."""
    named: dict[str, Value] = {}
    repeats: dict[str, int] = {}
    for name, value in columns:
        unique = name
        while unique in named:
            repeats[name] = repeats.get(name, -1) + 1
            unique = f"{name}{repeats[name]}"
        named[unique] = value
    return list(named.items())
