"""The columns of a ksqlDB query: what they are called, and which of them make its key."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from tidegate.gdpr.lineage.sql.expressions import PSEUDO_COLUMNS, bare, name_of, reference
from tidegate.gdpr.lineage.sql.queries import Item, Select
from tidegate.gdpr.lineage.sql.scope import Source, SourceField
from tidegate.gdpr.lineage.sql.tokens import UnreadableSql
from tidegate.gdpr.lineage.sql.values import NOTHING, Relation, Value, merge

ROWKEY = "ROWKEY"
# No statement can name it.
HEADERS = "\0headers"


class _Key(NamedTuple):
    value: Value
    # The first of these that the query selects becomes the key's column.
    selected_as: list[Hashable]
    # What it is called if none is.
    name: str = ROWKEY


class _Selected(NamedTuple):
    name: str
    value: Value
    identity: Hashable


@dataclass
class _Names:
    """ksqlDB numbers the names that it makes up, past those that the sources have."""

    taken: set[str]
    _numbers: dict[str, Iterator[int]] = field(default_factory=dict)

    def make(self, wanted: str) -> str:
        stem = re.sub(r"_\d+$", "", wanted)
        numbers = self._numbers.setdefault(stem, count())
        names = (f"{stem}_{number}" if number or stem == "KSQL_COL" else stem for number in numbers)
        return next(name for name in names if name not in self.taken)


def project(select: Select) -> Relation:
    sources = select.scope.sources
    names = _Names({name for source in sources for name, _ in source.declared.columns})
    keys, synthetic = _source_keys(select, names)
    if select.grouped_by is not None:
        grouped = [bare(node) for node in select.grouped_by]
        grouped = [each for node in grouped for each in (node.expressions if isinstance(node, exp.Tuple) else [node])]
        key_names = _Names(names.taken)
        unnamed = [_column(select, Item(node, None), key_names) for node in grouped if not isinstance(node, exp.Null)]
        keys = [_Key(each.value, [each.identity], each.name) for each in unnamed]
    columns: list[_Selected] = []
    rests = []
    for item in select.items:
        found = reference(item.expression)
        if not (found and found.star):
            columns.append(_column(select, item, names))
            continue
        if synthetic and not found.path and select.grouped_by is None:
            columns.append(_Selected(synthetic, keys[0].value, synthetic))
        for alias, relation in select.starred(found):
            prefix = f"{alias}_" if alias and select.joins else ""
            if prefix and not relation.closed:
                raise UnreadableSql("* in a join renames every column, and those of a source are unknown")
            source = next(iter(select.scope.named(alias)), None)
            # After PARTITION BY, the old key's columns come last.
            last = relation.keys if select.grouped_by is not None else ()
            columns += [
                _Selected(prefix + name, value, source and SourceField(source, (name,)))
                for name, value in sorted(relation.columns, key=lambda column: column[0] in last)
            ]
            rests.append(relation)
    return _keyed(select, columns, rests, keys)


def _keyed(select: Select, columns: list[_Selected], rests: list[Relation], keys: list[_Key]) -> Relation:
    sources = select.scope.sources
    # Kafka Streams hands on a record's headers.
    hidden = {HEADERS: merge(source.declared.hidden.get(HEADERS, NOTHING) for source in sources)}
    rest = merge(relation.rest for relation in rests)
    values = {column.name: column.value for column in columns}
    if len(values) < len(columns):
        raise UnreadableSql("two columns have the same name")
    names = []
    for key in keys:
        name = next((column.name for each in key.selected_as for column in columns if column.identity == each), None)
        if name is None:
            # Either `*` selected it from unknown columns, or it has no column.
            name = key.name if key.name not in values else f"{key.name}_KEY"
            places = (each for each in key.selected_as if isinstance(each, SourceField))
            rest = rest.without(place.path[0] for place in places if len(place.path) == 1)
        (hidden if name == ROWKEY and name not in values else values)[name] = key.value
        names.append(name)
    left = sources[0].declared
    closed = all(relation.closed for relation in rests)
    rows = replace(left, columns=list(values.items()), rest=rest, hidden=hidden, closed=closed, keys=tuple(names))
    return replace(rows, ordered=all(relation.ordered for relation in rests))


def _column(select: Select, item: Item, names: _Names) -> _Selected:
    node = bare(item.expression)
    found = reference(node)
    if item.alias is not None:
        name = item.alias
    elif found and not found.arrows:
        name = found.path[-1]
        holders = sum(source.knows(name) or name in source.equal for source in select.scope.sources)
        if len(found.path) == 2 and select.joins and (holders > 1 or name in PSEUDO_COLUMNS):
            name = "_".join(found.path)
    else:
        name = names.make(
            found.path[-1] if found else name_of(node.expression) if isinstance(node, exp.Dot) else "KSQL_COL"
        )
    return _Selected(name, select.evaluator.value(node), _identity(select, node))


def _identity(select: Select, node: exp.Expr) -> Hashable:
    """Equal for two spellings of one expression, such as `id` and `o.id`."""
    node = bare(node)
    found = reference(node)
    if found and found.path and found.path[0] in select.scope.bound:
        return found.path[0]
    if found and (path := select.evaluator.field_path(node)):
        return select.scope.places(path)[0]
    return node


def _own_keys(source: Source) -> list[_Key]:
    return [_Key(source.column(name), [SourceField(source, (name,))], name) for name in source.declared.keys]


def _source_keys(select: Select, names: _Names) -> tuple[list[_Key], str | None]:
    """The key before any GROUP BY, and its name if it is a join's key that is no source's column."""
    first = select.scope.sources[0]
    keys = _own_keys(first)
    equivalent: list[Hashable] = []
    synthetic = False
    for join in select.joins:
        if len(join.equalities) != 1:
            raise UnreadableSql("a ksqlDB join is followed only with one equality, which makes its key")
        values = [select.evaluator.value(side) for side in join.equalities[0]]
        sides = [_identity(select, side) for side in join.equalities[0]]
        if isinstance(sides[0], SourceField) and sides[0].source is join.source:
            sides.reverse()
        on_key = len(keys) == 1 and sides[0] in keys[0].selected_as
        if first.declared.is_table and join.source.declared.is_table and not on_key and len(select.joins) == 1:
            # A foreign-key join keeps the left table's key.
            continue
        same_key = any(side in equivalent for side in sides)
        equivalent = [] if join.is_full else [*equivalent, *sides] if same_key else sides
        columns: list[Hashable] = [each for each in equivalent if isinstance(each, SourceField) and len(each.path) == 1]
        keys = [_Key(merge([keys[0].value, *values] if same_key else values), columns)]
        synthetic = not columns
    if not synthetic:
        return keys, None
    name = names.make(ROWKEY)
    select.scope.bound[name] = keys[0].value
    return [_Key(keys[0].value, [name])], name
