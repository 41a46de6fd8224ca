"""Which statement declares a name. A dialect's processors share their declarations, in any order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tidegate.gdpr.lineage.sql.model import Statement
from tidegate.gdpr.lineage.sql.tokens import UnreadableSql, quote
from tidegate.gdpr.lineage.sql.values import Path


class Declarations:
    def __init__(self, statements: Sequence[Statement]) -> None:
        self._position = {statement: at for at, statement in enumerate(statements)}
        self._declared: dict[tuple[str, str], list[Statement]] = defaultdict(list)
        for statement in statements:
            if statement.declares:
                self._declared[statement.processor.dialect, statement.name[-1]].append(statement)

    def candidates(self, user: Statement, name: Path) -> list[Statement]:
        """A processor's own declaration comes first: the last one before the user, or else any."""
        dialect = user.processor.dialect
        found = self._declared.get((dialect, name[-1]), [])
        if dialect == "ksql" and not found:
            found = self._declared.get((dialect, name[-1].upper()), [])
        # `orders` may mean `shop.orders`, but `archive.orders` does not.
        found = [each for each in found if all(a == b for a, b in zip(each.name[::-1], name[::-1], strict=False))]
        found = [each for each in found if each.tokens is not user.tokens]
        altered = [each for each in found if each.verb == "alter"]
        found = [each for each in found if each.name == name and each.verb != "alter"] or found
        own = [each for each in found if each.processor == user.processor]
        earlier = [each for each in own if self._position[each] < self._position.get(user, len(self._position))]
        if dialect == "lenses":
            return earlier[-1:]
        distinct = {each.spelling: each for each in earlier[-1:] or own or found}
        return list(dict.fromkeys([*distinct.values(), *altered]))

    def declaration(self, user: Statement, name: Path) -> Statement | None:
        found = self.candidates(user, name)
        if len(found) > 1:
            raise UnreadableSql(f"{quote(name[-1])} is altered, or declared in more than one way")
        return found[0] if found else None


def mentions(statement: Statement) -> Iterator[tuple[Path, bool]]:
    """Every name but the statement's own, and whether it stands where a source does. The syntax may be broken."""
    tokens = statement.tokens
    own = next((at for at, token in enumerate(tokens) if token.is_name and (token.text,) == statement.name[-1:]), None)
    keys = [*(token.key for token in tokens), ""]
    # For each open bracket, whether a FROM in it is a query's and not a function's.
    in_query = [True]
    source_next = False
    for at, token in enumerate(tokens):
        key, before, following = keys[at], keys[at - 1], keys[at + 1]
        if token.is_name and at != own:
            yield (token.text,), source_next and following not in ("(", ".")
        if key == "(":
            in_query.append(following in ("SELECT", "WITH", "("))
        elif key == ")" and len(in_query) > 1:
            in_query.pop()
        if "." not in (key, following):
            is_from = key == "FROM" and in_query[-1] and before != "DISTINCT"
            source_next = is_from or key == "JOIN" or (key == "TABLE" and before in ("(", "=>"))
