"""What an expression holds. Only the nodes named here are understood: sqlglot accepts much that it misreads."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlglot import exp

from tidegate.gdpr.lineage.sql.prepass import ARROW, NAME, STAR
from tidegate.gdpr.lineage.sql.scope import Member, QueryScope, member
from tidegate.gdpr.lineage.sql.tokens import UnreadableSql, quote
from tidegate.gdpr.lineage.sql.values import ANY_KEY, NOTHING, Path, Relation, Structure, Value, derive, merge, struct

_OPERATORS = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.DPipe, exp.And, exp.Or, exp.Not, exp.Is, exp.In),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Between, exp.Like),
    exp.Escape,
)
# Functions whose result is, or collects, some of their arguments unchanged. All others derive theirs.
_ANY_ARGUMENT = frozenset(
    {"COALESCE", "IFNULL", "NVL", "GREATEST", "LEAST", "ARRAY", "ARRAY_CONCAT", "ARRAY_UNION", "ARRAY_APPEND"}
    | {"ARRAY_PREPEND", "MAP_UNION", "AS_VALUE", "AS_NULLABLE", "AS_NON_NULLABLE"}
)
_FIRST_ARGUMENT = frozenset(
    {"LATEST_BY_OFFSET", "EARLIEST_BY_OFFSET", "FIRST_VALUE", "LAST_VALUE", "FIRST", "LAST", "MIN", "MAX", "NULLIF"}
    | {"COLLECT_LIST", "COLLECT_SET", "ARRAY_AGG", "TOPKDISTINCT", "MAXK", "MINK", "MAXK_UNIQUE", "MINK_UNIQUE"}
    | {"EXPLODE", "ELEMENT", "ELEMENT_OF", "FLATTEN", "FILTER", "SLICE", "ARRAY_SLICE", "ARRAY_DISTINCT", "ARRAY_SORT"}
    | {"ARRAY_REVERSE", "ARRAY_REMOVE", "ARRAY_EXCEPT", "ARRAY_INTERSECT", "ARRAY_MIN", "ARRAY_MAX"}
)
_JSON_PATH = re.compile(r"(?:lax |strict )?\$((?:\.\w+|\[\d+\])*)")
PSEUDO_COLUMNS = frozenset({"ROWTIME", "ROWOFFSET", "ROWPARTITION", "WINDOWSTART", "WINDOWEND"})


class ColumnReference(NamedTuple):
    path: Path
    # It ends in `.*`, or is `*`.
    star: bool
    # How many steps come after ksqlDB's `->`.
    arrows: int


def not_followed(node: exp.Expr) -> UnreadableSql:
    return UnreadableSql(f"{node.key.upper()} is not followed here")


def allow(node: exp.Expr, *arguments: str) -> None:
    for name, argument in node.args.items():
        if argument and name not in arguments:
            raise UnreadableSql(f"{name.strip('_').upper()} is not followed in a {node.key.upper()}")


def name_of(node: exp.Expr) -> str:
    if not isinstance(node, exp.Identifier) or not node.name.startswith((NAME, ARROW)):
        raise UnreadableSql("a name is missing")
    return node.name[1:]


def bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def reference(node: exp.Expr) -> ColumnReference | None:
    """For `a`, `t.a.b`, `a->b`, `t.*` and `*`."""
    parts: list[exp.Expr] = []
    node = bare(node)
    while isinstance(node, exp.Dot):
        parts.insert(0, node.expression)
        node = bare(node.this)
    if not isinstance(node, exp.Column):
        return None
    parts = [*node.parts, *parts]
    star = parts[-1].name in (STAR, ARROW + STAR)
    path = (Member(name_of(part)) if part.name[:1] == ARROW else name_of(part) for part in parts[: len(parts) - star])
    return ColumnReference(tuple(path), star, sum(part.name[:1] == ARROW for part in parts))


def function_of(node: exp.Expr) -> str:
    return name_of(node.this).upper() if isinstance(node, exp.Anonymous) else ""


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """What must hold for the condition to hold."""
    pending = [condition] if condition else []
    while pending:
        if isinstance(node := bare(pending.pop()), exp.And):
            pending += [node.expression, node.this]
        else:
            yield node


def _text(node: exp.Expr) -> str | None:
    return node.name if isinstance(node, exp.Literal) and node.is_string else None


@dataclass(frozen=True)
class Evaluator:
    scope: QueryScope
    casts: Sequence[Structure]
    # Reads a subquery inside a scope, given whether its equalities hold outside it.
    subquery: Callable[[exp.Expr, QueryScope, bool], Relation]

    def value(self, node: exp.Expr) -> Value:
        node = bare(node)
        if found := reference(node):
            return self._reference(found)
        match node:
            case exp.Literal() | exp.Null() | exp.Boolean():
                return NOTHING
            case exp.Dot() if not node.expression.name.endswith(STAR):
                return member(self.value(node.this), name_of(node.expression))
            case exp.Bracket(expressions=[index]):
                return self._element(self.value(node.this), index)
            case exp.Anonymous():
                return self._call(function_of(node), node.expressions)
            case exp.Case():
                branches = node.args["ifs"]
                tests = [node.this, *(branch.this for branch in branches)]
                return self._choice(tests, [node.args.get("default"), *(branch.args["true"] for branch in branches)])
            case exp.Filter(expression=exp.Where() as where):
                return self._choice([where.this], [node.this])
            case exp.Tuple():
                return self._call("ROW", node.expressions)
            case exp.Exists():
                return derive([self.subquery(node.this, self.scope, False).row()])
            case exp.Subquery() | exp.Select():
                return self.only_column(self.subquery(node, self.scope, False))
        if not isinstance(node, _OPERATORS):
            raise not_followed(node)
        # A chain of a thousand ORs is as deep as it is long.
        operands = node.walk(prune=lambda inner: not isinstance(inner, _OPERATORS))
        return derive(self.value(operand) for operand in operands if not isinstance(operand, _OPERATORS))

    def only_column(self, relation: Relation) -> Value:
        if len(relation.columns) != 1:
            raise UnreadableSql("a subquery does not give one known column")
        return relation.columns[0][1]

    def field_path(self, node: exp.Expr) -> Path | None:
        """The field whose own value this is, cast or not."""
        node = bare(node)
        if function_of(node) == "CAST":
            return self.field_path(node.expressions[0])
        if isinstance(node, exp.Bracket) and (key := _text(node.expressions[0])) is not None:
            return (path := self.field_path(node.this)) and (*path, Member(key))
        found = reference(node)
        return found.path if found and not found.star and not self._is_pseudo(found.path) else None

    def _is_pseudo(self, path: Path) -> bool:
        if self.scope.dialect == "ksql":
            return len(path) <= 2 and path[-1] in PSEUDO_COLUMNS
        if self.scope.dialect == "flink":
            return path[-1] == "$rowtime"
        return not {"_meta", "_metadata"}.isdisjoint(path[:2])

    def _reference(self, found: ColumnReference) -> Value:
        if found.star:
            # As an argument, such as that of a user's function.
            sources = self.scope.named(found.path[0]) if found.path else self.scope.sources
            if sources or not found.path:
                return derive(source.relation().row() for source in sources)
            return self.scope.value(found.path)
        columns = len(found.path) - found.arrows
        if self.scope.dialect == "ksql" and columns > 1 and not (columns == 2 and self.scope.named(found.path[0])):
            raise UnreadableSql(f"no source has the field {quote('.'.join(found.path))}")
        return NOTHING if not found.arrows and self._is_pseudo(found.path) else self.scope.value(found.path)

    def _element(self, collection: Value, index: exp.Expr) -> Value:
        if (key := _text(index)) is not None:
            return collection.member(key)
        chosen_by = derive([self.value(index)])
        if ANY_KEY in collection.shape.members and chosen_by.links:
            return self._beside(collection.member(ANY_KEY), chosen_by)
        if collection.shape.closed or not chosen_by.links:
            return self._beside(collection, chosen_by)
        return derive([collection, chosen_by])

    def _choice(self, tests: Sequence[exp.Expr | None], results: Sequence[exp.Expr | None]) -> Value:
        chosen = merge(self.value(result) for result in results if result)
        return self._beside(chosen, derive(self.value(test) for test in tests if test))

    def _beside(self, value: Value, derived: Value) -> Value:
        return Value(value.links | derived.links, value.shape)

    def _call(self, function: str, arguments: Sequence[exp.Expr]) -> Value:
        dialect = self.scope.dialect
        if function == "COUNT" and len(arguments) == 1 and (found := reference(arguments[0])) and found.star:
            return NOTHING
        if not arguments:
            return NOTHING
        if function in _FIRST_ARGUMENT or (function, dialect) == ("COLLECT", "lenses"):
            return self.value(arguments[0])
        if function in _ANY_ARGUMENT:
            return merge(map(self.value, arguments))
        match function, arguments:
            case "CAST", [operand, exp.Literal() as number]:
                return self._cast(self.value(operand), self.casts[int(number.name)])
            case "IF", [test, *results]:
                return self._choice([test], results)
            case "LAG" | "LEAD", [operand, *others]:
                return merge(map(self.value, [operand, *others[1:]]))
            case "TOPK", [operand, _]:
                return self.value(operand)
            case "MAP_VALUES", [operand]:
                return self.value(operand).member(ANY_KEY)
            case "ROW", _:
                return struct((f"EXPR${at}", self.value(argument)) for at, argument in enumerate(arguments))
            case "STRUCT" | "MAP" | "JSON_OBJECT", _ if len(arguments) % 2 == 0:
                return self._pairs(function, arguments)
            case "EXTRACTJSONFIELD" | "JSON_VALUE", [text, path] if steps := _JSON_PATH.fullmatch(_text(path) or ""):
                value = self.value(text)
                for name in re.findall(r"\.(\w+)", steps.group(1)):
                    value = value.member(name)
                return value
            case "TRANSFORM", [array, body] if function_of(body) == "=>" and len(body.expressions) == 2:
                return self._lambda(body, self.value(array))
        plain = derive(self.value(argument) for argument in arguments if function_of(argument) != "=>")
        return derive([plain, *(self._lambda(body, plain) for body in arguments if function_of(body) == "=>")])

    def _cast(self, value: Value, shape: Structure) -> Value:
        if value.shape.members and not shape.members:
            return derive([value])
        return value.as_type(shape, "position" if self.scope.dialect == "flink" else "name")

    def _pairs(self, function: str, arguments: Sequence[exp.Expr]) -> Value:
        names = [_text(name) for name in arguments[::2]]
        value = struct((name or ANY_KEY, self.value(each)) for name, each in zip(names, arguments[1::2], strict=True))
        value = self._beside(value, derive(map(self.value, arguments[::2])))
        # JSON_OBJECT gives text, in which no path reaches a field.
        return derive([value]) if function == "JSON_OBJECT" else value

    def _lambda(self, node: exp.Expr, argument: Value) -> Value:
        body, *parameters = node.expressions
        bound = self.scope.bound | {parameter.name: argument for parameter in parameters}
        return replace(self, scope=replace(self.scope, bound=bound)).value(body)
