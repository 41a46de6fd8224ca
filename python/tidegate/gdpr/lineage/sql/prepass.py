"""Rewrites a query of any dialect into the plain SQL that sqlglot reads right.

Only the keywords listed here reach sqlglot. Every other word is quoted and prefixed, so that it can take no field for a
keyword and no function for one of its own. Clauses that move no field, such as windows, are left out.
"""

import re
from collections.abc import Mapping, Sequence

import sqlglot
from sqlglot import exp

from tidegate.gdpr.lineage.sql.tokens import Cursor, Dialect, Token, UnreadableSql, split
from tidegate.gdpr.lineage.sql.types import read_type
from tidegate.gdpr.lineage.sql.values import Structure

# The first character of each name in the tree: a plain name, one after ksqlDB's `->`, or `*`.
NAME, ARROW, STAR = "_", ">", "*"
# Between the steps of a Lenses alias such as `_key.id`.
STEP = "\x1f"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_KEYWORDS = _words(
    "SELECT DISTINCT ALL FROM WHERE GROUP BY HAVING LIMIT AS ON USING JOIN INNER LEFT RIGHT FULL OUTER CROSS NATURAL "
    "WITH UNION AND OR NOT IN IS NULL TRUE FALSE BETWEEN LIKE ESCAPE EXISTS CASE WHEN THEN ELSE END"
)
_FLINK_KEYWORDS = _KEYWORDS | _words("INTERSECT EXCEPT LATERAL UNNEST VALUES")
_SYMBOLS = _words(", . + - * / % = < > <= >= <> != == ||")
_REFUSED = _words("MATCH_RECOGNIZE PIVOT UNPIVOT TABLESAMPLE")
_CLOCKS = _words("CURRENT_TIMESTAMP CURRENT_DATE CURRENT_TIME LOCALTIME LOCALTIMESTAMP")
_UNITS = _words("MILLISECOND SECOND MINUTE HOUR DAY WEEK MONTH QUARTER YEAR")
_UNITS |= {f"{unit}S" for unit in _UNITS}
_UNIT_FIRST = _words("EXTRACT TIMESTAMPADD TIMESTAMPDIFF TIMESTAMPSUB DATEADD DATESUB TIMEADD TIMESUB")
_WINDOW_TABLES = _words("TUMBLE HOP CUMULATE SESSION")
# Words that stand between a function's arguments, and those after which only options follow.
_SEPARATORS = {
    "EXTRACT": ("FROM",),
    "SUBSTRING": ("FROM", "FOR"),
    "TRIM": ("BOTH", "LEADING", "TRAILING", "FROM"),
    "POSITION": ("IN", "FROM"),
    "OVERLAY": ("PLACING", "FROM", "FOR"),
    "JSON_OBJECT": ("KEY", "VALUE"),
    "JSON_OBJECTAGG": ("KEY", "VALUE"),
    "MAP": (":=",),
}
_OPTIONS = re.compile(r" (TO \w+|RETURNING \w+|(NULL|ABSENT) ON NULL|(NULL|ERROR) ON (EMPTY|ERROR))$")
_LENSES_DURATION = re.compile(r"\d+[a-zA-Z]+")
# sqlglot backtracks exponentially over joins that have no condition.
_MAX_BARE_JOINS = 6
_MAX_STEPS = 100


def parse_query(
    tokens: Sequence[Token], dialect: Dialect, types: Mapping[str, Structure]
) -> tuple[exp.Expr, list[Structure]]:
    """The tree, and the types of its casts, to which `CAST(x, n)` refers by number."""
    rewriter = _Rewriter(dialect, types)
    try:
        return sqlglot.parse_one(rewriter.text(tokens)), rewriter.casts
    except sqlglot.errors.SqlglotError:
        raise UnreadableSql("the query's syntax is not understood") from None


def _name(text: str, prefix: str = NAME) -> str:
    return '"' + prefix + text.replace('"', '""') + '"'


def _string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class _Rewriter:
    def __init__(self, dialect: Dialect, types: Mapping[str, Structure]) -> None:
        self.dialect = dialect
        self.types = types
        self.casts: list[Structure] = []
        self.bare_joins = 0
        self.keywords = _FLINK_KEYWORDS if dialect == "flink" else _KEYWORDS
        self.clause = {"lenses": self._lenses, "ksql": self._ksql, "flink": self._flink}[dialect]

    def text(self, tokens: Sequence[Token]) -> str:
        cursor = Cursor(tokens)
        words = ["("]
        joining, steps = False, 0
        while cursor:
            after_dot = words[-1] == "."
            word = None if after_dot else self.clause(cursor)
            word = self._common(cursor, words[-1]) if word is None else word
            self.bare_joins += joining and word == "JOIN"
            joining = words[-1] != "CROSS" if word == "JOIN" else joining and word not in ("ON", "USING")
            if self.bare_joins > _MAX_BARE_JOINS:
                raise UnreadableSql("too many joins have no condition")
            steps = steps + 1 if "." in (word, words[-1]) or word[:1] in (".", "[") else 0
            if steps > _MAX_STEPS:
                raise UnreadableSql("a path is too long")
            words += [word] if word else []
        return " ".join(words[1:])

    def _common(self, cursor: Cursor, previous: str) -> str:
        token = cursor.take()
        key, following = token.key, cursor.peek()
        if token.kind in ("string", "number"):
            return _string(token.text) if token.kind == "string" else token.text
        if key == "*" and previous in ("(", ",", ".", "SELECT", "DISTINCT", "ALL"):
            return _name("", STAR)
        if key in _SYMBOLS:
            return key
        if key == "(":
            return f"({self.text(token.items)})"
        if key == "[":
            subscript = previous[-1] in '")]'
            return f"[{self.text(token.items)}]" if subscript else self._call("ARRAY", token.items)
        if not token.is_name:
            raise token.unexpected()
        if previous == ".":
            return _name(token.text)
        if key in _REFUSED and following.key == "(":
            raise UnreadableSql(f"{key} is not followed", token.line)
        if key in ("DATE", "TIME", "TIMESTAMP") and following.kind == "string":
            return ""
        if key in self.keywords and not (key in ("LEFT", "RIGHT") and following.key == "("):
            return key
        if following.key == "(" or (following.key == "[" and key in ("ARRAY", "MAP")):
            return self._call(token.text, cursor.group())
        return _name(token.text)

    def _call(self, name: str, items: Sequence[Token]) -> str:
        """A function's call. An alias with its columns looks the same, and comes out the same."""
        function = name.upper()
        if function in ("CAST", "TRY_CAST"):
            cursor = Cursor(items)
            operand = self.text(cursor.until("AS"))
            cursor.expect("AS")
            plain = cursor.peek().key not in ("BOOLEAN", "DATE", "TIME", "TIMESTAMP", "TIMESTAMP_LTZ", "BYTES")
            self.casts.append(read_type(cursor, self.types))
            cursor.end()
            return f"{_name('CAST')}({operand}, {len(self.casts) - 1})" if plain else f"{_name('CONVERT')}({operand})"
        if items and items[0].key in ("SELECT", "WITH"):
            return f"{_name(name)}(({self.text(items)}))"
        if function in ("FLOOR", "CEIL", "CEILING") or function.startswith("JSON_"):
            while option := _OPTIONS.search(" " + " ".join(token.key or "?" for token in items[-4:])):
                items = items[: -len(option.group().split())]
        arguments = split(items, ",", *_SEPARATORS.get(function, ()))
        if function in _UNIT_FIRST and arguments and len(arguments[0]) == 1 and self.dialect != "lenses":
            del arguments[0]
        return f"{_name(name)}({', '.join(map(self._argument, arguments))})"

    def _argument(self, tokens: Sequence[Token]) -> str:
        marker = tokens[1].key if len(tokens) > 2 and self.dialect == "ksql" else ""
        if marker == ":=" and tokens[0].is_name:
            return f"{_string(tokens[0].text)}, {self.text(tokens[2:])}"
        if marker == "=>":
            names = Cursor(tokens).names() if tokens[0].key == "(" else [Cursor(tokens).name()]
            return f"{_name('=>')}({self.text(tokens[2:])}, {', '.join(map(_string, names))})"
        return self.text(tokens[1:] if tokens[0].key == "DISTINCT" else tokens)

    def _ksql(self, cursor: Cursor) -> str | None:
        if cursor.accept("->"):
            return "." + _name(cursor.accept(STAR) or cursor.name(), ARROW)
        if cursor.accept("PARTITION BY"):
            # Both make the key, and a query cannot have both.
            return "GROUP BY"
        if cursor.accept("WINDOW"):
            if cursor.peek(1).key != "(":
                cursor.name()
            cursor.expect("TUMBLING (", "HOPPING (", "SESSION (")
        elif cursor.accept("WITHIN", "GRACE PERIOD"):
            if not cursor.accept("("):
                cursor.take("number")
                cursor.expect(*_UNITS)
        elif cursor.accept("AT TIME ZONE"):
            cursor.take("string")
        elif not cursor.accept("EMIT CHANGES", "EMIT FINAL"):
            return None
        return ""

    def _lenses(self, cursor: Cursor) -> str | None:
        if cursor.accept("SELECT STREAM", "SELECT TABLE"):
            return "SELECT"
        if cursor.peek().key == "AS" and cursor.peek(2).key == ".":
            cursor.take()
            return f"AS {_name(STEP.join(cursor.dotted()))}"
        if cursor.accept("LATERAL"):
            array = self.text(cursor.until("AS"))
            cursor.expect("AS")
            return f"CROSS JOIN UNNEST({array}) AS {_name('')}({_name(cursor.name())})"
        if cursor.accept("EVENTTIME BY"):
            cursor.dotted()
            cursor.accept("(")
        elif cursor.accept("WITHIN", "GRACE BY", "WINDOW BY TUMBLE", "WINDOW BY HOP", "WINDOW BY SESSION"):
            while not cursor.accept("("):
                if cursor.peek().kind == "number":
                    cursor.at += 2
                elif not _LENSES_DURATION.fullmatch(cursor.take().text):
                    raise cursor.peek(-1).unexpected()
                if not cursor.accept(","):
                    break
        else:
            return None
        return ""

    def _flink(self, cursor: Cursor) -> str | None:
        token, following = cursor.peek(), cursor.peek(1)
        if token.key in _WINDOW_TABLES and following.key == "(" and cursor.peek(-1).key in ("FROM", "JOIN"):
            return self._window_table(cursor)
        if cursor.accept("LATERAL TABLE"):
            return f"UNNEST({_name('TABLE')}({self.text(cursor.group())}))"
        if token.key == "TABLE" and following.key == "(":
            cursor.take()
            return self._window_table(Cursor(cursor.group()))
        if token.key == "FILTER" and following.items and following.items[0].key == "WHERE":
            return cursor.take().key
        if cursor.accept(*_CLOCKS):
            cursor.accept("(")
            return "0"
        if cursor.accept("INTERVAL"):
            cursor.take("string", "number")
            while cursor.accept(*_UNITS, "TO", "("):
                pass
            return "0"
        if cursor.accept("WITH ORDINALITY"):
            return "WITH ORDINALITY"
        if cursor.accept("SIMILAR TO"):
            return "LIKE"
        if cursor.accept("FOR SYSTEM_TIME AS OF"):
            cursor.dotted()
            cursor.accept("(")
        elif cursor.accept("OVER"):
            cursor.take("group", "word", "quoted")
        elif cursor.accept("ORDER BY") or (cursor.peek(2).key == "AS" and cursor.accept("WINDOW")):
            cursor.until("UNION", "INTERSECT", "EXCEPT", "SELECT", "FROM", "INSERT")
        elif token.key == "GROUPING" and following.key == "SETS":
            cursor.take()
        elif not cursor.accept("IGNORE NULLS", "RESPECT NULLS"):
            return None
        return ""

    def _window_table(self, cursor: Cursor) -> str:
        """`TUMBLE(TABLE t, DESCRIPTOR(time), ...)` is `t` and three more columns."""
        if not cursor.accept(*_WINDOW_TABLES):
            raise UnreadableSql("of table functions, only windows and LATERAL TABLE are followed", cursor.peek().line)
        table = time = ""
        for argument in map(Cursor, split(cursor.group(), ",")):
            argument.accept("DATA =>", "TIMECOL =>")
            if argument.accept("DESCRIPTOR"):
                time = self.text(argument.group())
            elif not table and (argument.accept("TABLE") or argument.peek().key == "("):
                table = self.text(argument.until("PARTITION"))
        bounds = (f"{_name('WINDOW')}({time}) AS {_name(f'window_{name}')}" for name in ("start", "end", "time"))
        return f"(SELECT {_name('', STAR)}, {', '.join(bounds)} FROM {table})"
