"""A query's sources, joins, conditions and unions. Each dialect then makes the rows that it selects."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from tidegate.gdpr.lineage.flow import Flow
from tidegate.gdpr.lineage.sql.equalities import equalities, equate, shared_columns
from tidegate.gdpr.lineage.sql.expressions import (
    ColumnReference,
    Evaluator,
    allow,
    conjuncts,
    function_of,
    name_of,
    not_followed,
    reference,
)
from tidegate.gdpr.lineage.sql.scope import QueryScope, Source
from tidegate.gdpr.lineage.sql.tokens import Dialect, UnreadableSql
from tidegate.gdpr.lineage.sql.values import (
    ANY_KEY,
    NOTHING,
    Path,
    Relation,
    Structure,
    Value,
    by_position,
    derive,
    merge,
)

_MAX_JOINS = 64
# A subquery in a condition is read more than once, so their number can grow exponentially with their depth.
_MAX_SELECTS = 1000


class Item(NamedTuple):
    expression: exp.Expr
    alias: str | None


class Join(NamedTuple):
    source: Source
    # The sides of each `=` that its condition needs.
    equalities: list[tuple[exp.Expr, exp.Expr]]
    has_condition: bool
    is_full: bool
    using: list[str]


@dataclass(frozen=True)
class Select:
    """One SELECT, with its conditions applied to its sources."""

    evaluator: Evaluator
    items: list[Item]
    joins: list[Join]
    grouped_by: list[exp.Expr] | None

    @property
    def scope(self) -> QueryScope:
        return self.evaluator.scope

    def starred(self, star: ColumnReference | None = None) -> list[tuple[str, Relation]]:
        """What `*`, `alias.*` or `struct.*` selects from, with the sources' aliases."""
        sources = self.scope.sources
        if star and star.path:
            sources = list(self.scope.named(star.path[0] if len(star.path) == 1 and not star.arrows else None))
            if not sources:
                return [("", Relation.of(self.scope.value(star.path)))]
        if not sources:
            raise UnreadableSql("* has no source")
        return [(source.alias, source.relation()) for source in sources]


@dataclass(frozen=True)
class Query:
    dialect: Dialect
    casts: Sequence[Structure]
    table: Callable[[Path], Relation]
    project: Callable[[Select], Relation]
    views: Mapping[str, Relation]
    # Receives the flows between the inputs themselves, which its joins show.
    joined: set[Flow]
    selects: Iterator[int] = field(default_factory=count)

    def rows(self, node: exp.Expr, outer: QueryScope | None = None, binds_outer: bool = False) -> Relation:
        query = self
        if with_ := node.args.get("with_"):
            allow(with_, "expressions")
            for view in with_.expressions:
                allow(view, "this", "alias")
                name, columns = _alias(view)
                query = replace(query, views={**query.views, name: renamed(query.rows(view.this, outer), columns)})
        match node:
            case exp.Subquery() | exp.Paren():
                allow(node, "this", "alias", "with_", "limit")
                return query.rows(node.this, outer, binds_outer)
            case exp.Select():
                return query._select(node, QueryScope(self.dialect, outer, binds_outer))
            case exp.Values():
                evaluator = Evaluator(QueryScope(self.dialect, outer), self.casts, query.rows)
                return _union([Relation.of(evaluator.value(row)) for row in node.expressions])
            case exp.Union() | exp.Intersect() | exp.Except() if self.dialect == "flink":
                allow(node, "this", "expression", "distinct", "with_", "limit")
                left, right = query.rows(node.this, outer), query.rows(node.expression, outer)
                # sqlglot gives INTERSECT no precedence, but taking both of its sides is right under any.
                return left if isinstance(node, exp.Except) else _union([left, right])
        raise not_followed(node)

    def _select(self, node: exp.Select, scope: QueryScope) -> Relation:
        allow(node, "expressions", "from_", "joins", "where", "group", "having", "limit", "distinct", "with_")
        if next(self.selects) > _MAX_SELECTS or len(node.args.get("joins") or ()) > _MAX_JOINS:
            raise UnreadableSql("it has too many subqueries or joins")
        evaluator = Evaluator(scope, self.casts, self.rows)
        if not node.expressions or not (node.args.get("from_") or self.dialect == "flink"):
            raise UnreadableSql("a SELECT lacks its columns or its source")
        if from_ := node.args.get("from_"):
            scope.sources.append(self._source(from_.this, evaluator))
        joins = [self._join(join, evaluator) for join in node.args.get("joins") or ()]
        conditions = [join.args.get("on") for join in node.args.get("joins") or ()]
        conditions += [where.this for where in [node.args.get("where")] if where]
        pairs = [pair for condition in conditions for pair in equalities(condition, evaluator)]
        pairs += [pair for join in joins for pair in shared_columns(scope, join.source, self._shared(join))]
        self.joined.update(equate(pairs, scope))
        if group := node.args.get("group"):
            allow(group, "expressions")
        items = [
            Item(item.this, name_of(item.args["alias"])) if isinstance(item, exp.Alias) else Item(item, None)
            for item in node.expressions
        ]
        if sum(found.star for item in items if (found := reference(item.expression))) > _MAX_JOINS:
            raise UnreadableSql("it has too many *")
        return self.project(Select(evaluator, items, joins, group.expressions if group else None))

    def _shared(self, join: Join) -> list[str]:
        # Lenses joins on the keys unless it is told otherwise.
        by_key = self.dialect == "lenses" and not join.has_condition and join.source.knows("_key")
        return ["_key"] if by_key else join.using

    def _source(self, node: exp.Expr, evaluator: Evaluator) -> Source:
        alias, columns = _alias(node)
        match node:
            case exp.Table():
                allow(node, "this", "db", "catalog", "alias")
                name = tuple(map(name_of, node.parts))
                relation = self.views[name[0]] if len(name) == 1 and name[0] in self.views else self.table(name)
                return Source(alias or name[-1], renamed(relation, columns))
            case exp.Unnest(expressions=[collection]):
                allow(node, "expressions", "alias", "offset")
                relation = self._unnest(collection, evaluator.value(collection), columns, alias)
                # sqlglot takes the name of WITH ORDINALITY's column off the alias.
                if position := node.args.get("offset"):
                    counter = name_of(position) if isinstance(position, exp.Identifier) else "ordinality"
                    relation = replace(relation, columns=[*relation.columns, (counter, NOTHING)])
                return Source(alias, relation)
            case exp.Lateral(this=exp.Unnest() | exp.Subquery() as inner):
                allow(node, "this", "alias")
                if isinstance(inner, exp.Unnest):
                    return self._source(inner, evaluator)
                alias, columns = (alias, columns) if alias else _alias(inner)
                return Source(alias, renamed(self.rows(inner, evaluator.scope, True), columns))
        return Source(alias, renamed(self.rows(node, evaluator.scope.outer), columns))

    def _unnest(self, collection: exp.Expr, element: Value, names: list[str], alias: str) -> Relation:
        members = element.shape.members
        if function_of(collection) == "TABLE":
            # A user's table function, of which only the arguments are known.
            return Relation([(name, element) for name in names], derive([element] * (not names)), closed=bool(names))
        if self.dialect == "flink" and ANY_KEY in members and len(names) in (0, 2):
            entry = [("KEY", element.without([ANY_KEY])), ("VALUE", element.member(ANY_KEY))]
            return renamed(Relation(entry), names)
        if len(names) == 1 and not (self.dialect == "flink" and len(members) == 1):
            return Relation([(names[0], element)])
        if not names and not members:
            # The alias names a lone column. But an unknown element may be a row.
            known = element.shape.closed
            return Relation([(alias or "EXPR$0", element)], NOTHING if known else element, closed=known)
        return renamed(Relation.of(element), names)

    def _join(self, node: exp.Join, evaluator: Evaluator) -> Join:
        allow(node, "this", "on", "side", "kind", "using", "method")
        source = self._source(node.this, evaluator)
        earlier = evaluator.scope.sources
        using = [name_of(name.this if isinstance(name, exp.Column) else name) for name in node.args.get("using") or ()]
        if node.method:
            if not all(each.declared.closed for each in [*earlier, source]):
                raise UnreadableSql("a NATURAL JOIN needs the columns of both sides")
            using = [name for name, _ in source.declared.columns if any(each.knows(name) for each in earlier)]
        earlier.append(source)
        sides = [(term.this, term.expression) for term in conjuncts(node.args.get("on")) if type(term) is exp.EQ]
        is_full = node.side == "FULL" or (node.kind == "OUTER" and not node.side)
        return Join(source, sides, bool(node.args.get("on") or using), is_full, using)


def _alias(node: exp.Expr) -> tuple[str, list[str]]:
    alias = node.args.get("alias")
    return (name_of(alias.this), list(map(name_of, alias.columns))) if alias else ("", [])


def renamed(relation: Relation, names: Sequence[str]) -> Relation:
    """The columns under these names, by position."""
    if not names:
        return relation
    own = by_position([name for name, _ in relation.columns], names, relation.ordered)
    return Relation([(name, relation.named[each]) for name, each in zip(names, own, strict=True)])


def _union(branches: Sequence[Relation]) -> Relation:
    first = branches[0]
    names = [name for name, _ in first.columns]
    if not names:
        raise UnreadableSql("the columns of a union are unknown")
    rows = [renamed(replace(branch, ordered=branch.ordered and first.ordered), names).named for branch in branches]
    columns = [(name, merge(row[name].as_type(own.shape, "position") for row in rows)) for name, own in first.columns]
    return replace(first, columns=columns, rest=merge(branch.rest for branch in branches))
