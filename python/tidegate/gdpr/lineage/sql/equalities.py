"""A field that must equal an identifier is one. Only what a whole condition needs counts: nothing under OR or NOT."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from tidegate.gdpr.lineage.flow import Flow
from tidegate.gdpr.lineage.sql.expressions import Evaluator, conjuncts
from tidegate.gdpr.lineage.sql.scope import QueryScope, Source, SourceField
from tidegate.gdpr.lineage.sql.tokens import UnreadableSql
from tidegate.gdpr.lineage.sql.values import Value

_MAX_ROUNDS = 32
_MAX_PAIRS = 400


class Equality(NamedTuple):
    place: SourceField
    # It is asked again and again, since it gains from other equalities.
    other: Callable[[], Value]
    # The other side, where it is a field too.
    partners: Sequence[SourceField] = ()


def equalities(condition: exp.Expr | None, evaluator: Evaluator) -> Iterator[Equality]:
    for term in conjuncts(condition):
        if isinstance(term, exp.Exists):
            evaluator.subquery(term.this, evaluator.scope, True)
        elif isinstance(term, exp.In) and (query := term.args.get("query")):
            rows = Source("", evaluator.subquery(query, evaluator.scope, True))
            operands = term.this.expressions if isinstance(term.this, exp.Tuple) else [term.this]
            if len(rows.declared.columns) != len(operands):
                raise UnreadableSql("the columns of a subquery are unknown or do not fit")
            for operand, (name, _) in zip(operands, rows.declared.columns, strict=True):
                other = SourceField(rows, (name,))
                yield from (Equality(place, other.value, [other]) for place in _places(operand, evaluator))
        elif isinstance(term, exp.EQ | exp.NullSafeEQ):
            yield from _one_way(term.this, term.expression, evaluator)
            yield from _one_way(term.expression, term.this, evaluator)


def shared_columns(scope: QueryScope, joined: Source, names: Sequence[str]) -> Iterator[Equality]:
    """As in USING."""
    earlier = replace(scope, outer=None, sources=scope.sources[: scope.sources.index(joined)])
    for name in names:
        places = [*earlier.places((name,)), SourceField(joined, (name,))]
        yield from (Equality(place, other.value, [other]) for place in places for other in places if other != place)


def equate(pairs: Sequence[Equality], scope: QueryScope) -> set[Flow]:
    """Adds to each field what it equals. Gives the same for the topics themselves, where two sources are joined."""
    pairs = [pair for pair in pairs if scope.owns(pair.place.source)]
    if len(pairs) > _MAX_PAIRS:
        raise UnreadableSql("it has too many equalities")
    joined = {
        Flow(source, target, "equated")
        for pair in pairs
        for partner in pair.partners
        if partner.source is not pair.place.source
        for one in pair.place.copies()
        for other in partner.copies()
        for source, target in ((one, other), (other, one))
        if one != other
    }
    for _ in range(_MAX_ROUNDS):
        news = [pair.place.equate(pair.other()) for pair in pairs]
        if not any(news):
            return joined
    raise UnreadableSql("its equalities do not settle")


def _one_way(side: exp.Expr, other: exp.Expr, evaluator: Evaluator) -> Iterator[Equality]:
    places, partners = _places(side, evaluator), _places(other, evaluator)
    # Without schemas, a bare name may be of several sources, and marking them all would invent fields.
    certain = partners if len(places) == len(partners) == 1 else ()
    return (Equality(place, lambda: evaluator.value(other), certain) for place in places)


def _places(node: exp.Expr, evaluator: Evaluator) -> list[SourceField]:
    path = evaluator.field_path(node)
    places = evaluator.scope.places(path) if path else []
    # Where `t.a` can be a column of the source `t`, it is.
    return places[:1] if path and len(places[0].path) < len(path) and path[0] == places[0].source.alias else places
