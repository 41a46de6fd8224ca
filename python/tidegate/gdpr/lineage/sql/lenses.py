"""Lenses SQL: a record has the facets `_key` and `_value`, and one that no projection names passes unchanged."""

from dataclasses import replace

from sqlglot import exp

from tidegate.gdpr.lineage.sql.engine import SqlEngine, Written
from tidegate.gdpr.lineage.sql.expressions import reference
from tidegate.gdpr.lineage.sql.model import Statement
from tidegate.gdpr.lineage.sql.prepass import STEP
from tidegate.gdpr.lineage.sql.queries import Item, Select
from tidegate.gdpr.lineage.sql.tokens import UnreadableSql
from tidegate.gdpr.lineage.sql.topics import column, is_legal
from tidegate.gdpr.lineage.sql.values import NOTHING, Path, Relation, Value, derive, merge, struct

KEY, VALUE, HEADERS = "_key", "_value", "_headers"


class Lenses(SqlEngine):
    def undeclared(self, name: Path) -> Relation:
        topic = ".".join(name)
        hidden = {KEY: self.topics.read(topic, "key"), HEADERS: self.topics.read(topic, "headers")}
        return replace(Relation.of(self.topics.read(topic, "value")), hidden=hidden)

    def project(self, select: Select) -> Relation:
        if select.joins:
            select.scope.bound[KEY] = _joined_key(select)
        facets: dict[str, list[Value]] = {KEY: [], VALUE: []}
        for at, item in enumerate(select.items):
            value, path = _projection(select, item, at)
            facet, path = (path[0], path[1:]) if path[:1] in ((KEY,), (VALUE,)) else (VALUE, path)
            facets[facet].append(value.under(*path))
        if select.grouped_by is not None:
            facets[KEY].append(_grouped_key(select, select.grouped_by))
        key = merge(facets[KEY] or [select.scope.value((KEY,))])
        row = merge(facets[VALUE] or [relation.row() for _, relation in select.starred()])
        # Kafka Streams hands on a record's headers.
        headers = merge(source.declared.hidden.get(HEADERS, NOTHING) for source in select.scope.sources)
        return replace(Relation.of(row), hidden={KEY: key, HEADERS: headers})

    def run(self, statement: Statement) -> Written:
        if statement.names:
            raise UnreadableSql("an INSERT with a list of columns is not followed")
        rows = self.query(statement, statement.query, None)
        if statement.verb == "view":
            return Written(relation=rows)
        topic = statement.name[0]
        key, headers = rows.hidden.get(KEY, NOTHING), rows.hidden.get(HEADERS, NOTHING)
        return Written([(column(topic), rows.row()), (column(topic, "key"), key), (column(topic, "headers"), headers)])

    def nodes(self, name: Path, declaration: Statement | None, writer: Statement | None = None) -> list[str]:
        return [f"topic:{name[0]}"] if is_legal(name[0]) and (writer or not declaration) else []


def _projection(select: Select, item: Item, at: int) -> tuple[Value, Path]:
    """Its value and its target."""
    found = reference(item.expression)
    alias = tuple(item.alias.split(STEP)) if item.alias is not None else None
    if found and found.star:
        return merge(relation.row() for _, relation in select.starred(found)), alias or ()
    value = select.evaluator.value(item.expression)
    if alias or (found and found.path[-1] == VALUE):
        return value, alias or ()
    if not found and value.links:
        raise UnreadableSql(f"column {at + 1} has no alias, and Lenses does not document the name that it gets")
    return value, (VALUE, found.path[-1] if found else f"#{at + 1}")


def _joined_key(select: Select) -> Value:
    """A join rekeys both sides by what it equates."""
    key = select.scope.sources[0].column(KEY)
    for join in select.joins:
        sides = [select.evaluator.value(side) for equality in join.equalities for side in equality]
        if len(join.equalities) == 1:
            key = merge(sides)
        elif join.has_condition:
            key = derive([key, *sides, join.source.column(KEY)])
        elif join.source.knows(KEY):
            key = merge([key, join.source.column(KEY)])
    return key


def _grouped_key(select: Select, expressions: list[exp.Expr]) -> Value:
    values = [select.evaluator.value(expression) for expression in expressions]
    if len(values) == 1:
        return values[0]
    members = []
    for expression, value in zip(expressions, values, strict=True):
        found = reference(expression)
        steps = (
            [step for step in found.path if step not in (KEY, VALUE) and not select.scope.named(step)] if found else []
        )
        if value.links and len(steps) != 1:
            raise UnreadableSql(
                "Lenses does not document where a nested field or an expression goes in a composite key"
            )
        members += [(step, value) for step in steps[:1]]
    return struct(members)
