"""The statements around queries: what each declares, and where it writes."""

import re
from collections.abc import Iterator, Mapping, Sequence

from tidegate.gdpr.lineage.sql.connectors import CREATES, read_connector
from tidegate.gdpr.lineage.sql.model import Declared, SqlSource, Statement
from tidegate.gdpr.lineage.sql.tokens import Cursor, Token, UnreadableSql, nest, quote, split, statements
from tidegate.gdpr.lineage.sql.types import read_type
from tidegate.gdpr.lineage.sql.values import Structure

MAX_CHARACTERS = 200_000
MAX_STATEMENTS = 500

# These change where, or in what layout, every statement writes.
_LAYOUT_SETTING = re.compile(
    r"ksql\.persistence\.(wrap\.single\.values|default\.format)|ksql\.output\.topic\.name\.prefix"
    r"|table\.column-expansion-strategy"
)
# These move no data, unless a missing semicolon has joined another statement to them.
_HARMLESS = (
    *("SET", "UNSET", "RESET", "USE", "SHOW", "LIST", "DESCRIBE", "DESC", "DROP", "PRINT", "TERMINATE", "PAUSE"),
    *("RESUME", "ASSERT", "DEFINE", "UNDEFINE", "END", "ADD JAR", "LOAD MODULE", "EXECUTE STATEMENT SET BEGIN"),
    *("BEGIN STATEMENT SET", "STATEMENT SET BEGIN"),
    *("CREATE DATABASE", "CREATE FUNCTION", "CREATE TEMPORARY FUNCTION", "CREATE TEMPORARY SYSTEM FUNCTION"),
)
_STARTS = ("INSERT INTO", "INSERT OVERWRITE", "CREATE STREAM", "CREATE TABLE", "CREATE OR", *CREATES)
_CONNECTOR = re.compile(r"\bCREATE\s+(\w+\s+)?CONNECTOR\b", re.IGNORECASE)
_UNQUOTED = "it cannot be read, and is not quoted since a connector's settings hold passwords"


def read_types(processors: Sequence[SqlSource]) -> dict[str, Structure]:
    """ksqlDB's CREATE TYPE, from any processor. An unreadable one is reported where its processor is read."""
    definitions = [
        tokens
        for processor in processors
        if processor.dialect == "ksql" and "TYPE" in processor.sql[:MAX_CHARACTERS].upper()
        for tokens in statements(processor.sql[:MAX_CHARACTERS], "ksql")
        if Cursor(tokens).accept("CREATE TYPE")
    ]
    types: dict[str, Structure] = {}
    # A type may use one that comes later.
    for tokens in definitions * 4:
        try:
            types |= _custom_type(Cursor(nest(tokens)[2:]), types)
        except UnreadableSql:
            continue
    return types


def _custom_type(cursor: Cursor, types: Mapping[str, Structure]) -> dict[str, Structure]:
    cursor.accept("IF NOT EXISTS")
    name = cursor.name().upper()
    cursor.expect("AS")
    shape = read_type(cursor, types)
    cursor.end()
    return {name: shape}


def read_statements(processor: SqlSource, types: Mapping[str, Structure]) -> Iterator[Statement]:
    script = statements(processor.sql[:MAX_CHARACTERS], processor.dialect)
    pieces = [piece for tokens in script for piece in _pieces(tokens)]
    refusal = None
    if len(processor.sql) > MAX_CHARACTERS or len(pieces) > MAX_STATEMENTS:
        refusal = UnreadableSql(
            f"the SQL has more than {MAX_CHARACTERS:,} characters or {MAX_STATEMENTS} statements", 1
        )
    elif setting := _LAYOUT_SETTING.search(processor.sql):
        refusal = UnreadableSql(f"the setting {setting.group()} is not followed", 1)
    is_ksql, hushed = processor.dialect == "ksql", False
    variables = {piece[1].key for piece in pieces if piece[0].key == "DEFINE" and len(piece) > 1}
    for piece in pieces[:MAX_STATEMENTS]:
        statement = Statement(processor, piece)
        try:
            if not (is_ksql and read_connector(statement, variables)):
                # The head comes first, so that a statement whose brackets do not match still has its name.
                _head(statement, cursor := Cursor(piece))
                _body(statement, Cursor(nest(piece[cursor.at :])), types)
        except UnreadableSql as problem:
            statement.problem = problem
            statement.options |= _salvaged_options(piece)
        # After a misplaced quote, a password can turn up as words of this statement or of any later one.
        if is_ksql and (statement.problem or statement.verb != "connector"):
            hushed |= bool(_CONNECTOR.search(statement.spelling))
        if hushed and statement.problem:
            statement.problem = UnreadableSql(_UNQUOTED, statement.problem.line)
        statement.problem = refusal or statement.problem
        yield statement


def _pieces(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """A statement can start with no semicolon before it: in a statement set, after Lenses' WITH, or by mistake."""
    start = depth = 0
    for at, token in enumerate(tokens if tokens[0].key not in ("EXPLAIN", "SHOW") else ()):
        following = Cursor(tokens[at : at + 4])
        starts = token.key in ("INSERT", "CREATE") and following.accept(*_STARTS)
        next_view = token.key in (",", "WITH") and (following.peek(2).key, following.peek(3).key) == ("AS", "(")
        if at > start and (starts or (next_view and not depth and tokens[start].key in ("WITH", ",", "SET"))):
            yield tokens[start:at]
            start, depth = at, 0
        depth += (token.key == "(") - (token.key == ")")
    yield tokens[start:]


def _head(statement: Statement, cursor: Cursor) -> None:
    dialect = statement.processor.dialect
    if cursor.accept("INSERT INTO", "INSERT OVERWRITE"):
        statement.verb = "insert"
    elif dialect == "lenses":
        if not cursor.accept("WITH", ","):
            return
        statement.verb = "view"
    elif cursor.accept("ALTER STREAM", "ALTER TABLE", "ALTER VIEW"):
        statement.verb = "alter"
    else:
        start = cursor.at
        created = cursor.accept("CREATE OR REPLACE", "CREATE", "REPLACE")
        cursor.accept("TEMPORARY", "SOURCE")
        kind = cursor.accept("TABLE", "STREAM" if dialect == "ksql" else "VIEW")
        if not (created and kind):
            cursor.at = start
            return
        statement.verb = "table" if kind == "TABLE" else "stream" if kind == "STREAM" else "view"
    cursor.accept("IF NOT EXISTS", "IF EXISTS")
    statement.name = cursor.dotted() if dialect == "flink" else (cursor.name(),)


def _body(statement: Statement, cursor: Cursor, types: Mapping[str, Structure]) -> None:
    if statement.verb == "alter":
        if cursor.accept("MODIFY WATERMARK", "ADD WATERMARK", "DROP WATERMARK"):
            statement.verb = "other"
            return None
        raise UnreadableSql("ALTER is not followed")
    if statement.verb == "other":
        return _other(statement, cursor, types)
    if statement.verb == "insert":
        return _insert(statement, cursor)
    if cursor.peek().key == "(" and statement.verb == "view":
        statement.names = cursor.names()
    elif cursor.peek().key == "(":
        _elements(statement, Cursor(cursor.group()), types)
    while clause := cursor.accept("WITH", "COMMENT", "PARTITIONED BY", "DISTRIBUTED", "LIKE"):
        if clause == "WITH":
            statement.options |= _options(Cursor(cursor.group()))
        elif clause == "LIKE":
            _like(statement, cursor)
        elif clause == "DISTRIBUTED":
            if cursor.accept("BY HASH", "BY RANGE", "BY"):
                statement.distributed_by = cursor.names()
            cursor.until("WITH", "AS", "LIKE", "PARTITIONED", "SELECT")
        else:
            cursor.take("string", "group")
    if statement.verb == "view" or cursor:
        cursor.expect("AS")
        statement.query = [cursor.take(), *cursor.until()]
    return None


def _other(statement: Statement, cursor: Cursor, types: Mapping[str, Structure]) -> None:
    if cursor.accept("CREATE TYPE"):
        _custom_type(cursor, types)
    elif cursor.peek().key == "SELECT":
        raise UnreadableSql("the query does not say where it writes")
    elif cursor.accept(*_HARMLESS) or (statement.processor.dialect == "lenses" and cursor.accept("CREATE TABLE")):
        for token in cursor.until():
            if token.key in ("SELECT", "INSERT") or (token.key, statement.processor.dialect) == ("CREATE", "ksql"):
                raise UnreadableSql(f"a semicolon is missing before {token.key}", token.line)
    elif not cursor.accept("EXPLAIN") and [token.key for token in cursor.tokens] != ["EXECUTE"]:
        words = " ".join(token.key for token in cursor.tokens[:3] if token.kind == "word")
        raise UnreadableSql(f"a statement that starts with {quote(words)} is not followed")


def _insert(statement: Statement, cursor: Cursor) -> None:
    if cursor.accept("STORE"):
        while cursor.accept("KEY AS", "VALUE AS"):
            cursor.name()
    if cursor.peek().key == "WITH" and cursor.peek(1).key == "(":
        cursor.at += 2
    constants = []
    if cursor.accept("PARTITION"):
        constants = [item[0].text for item in split(cursor.group(), ",") if len(item) > 1]
        statement.options["partition"] = ";".join(constants)
    listed = cursor.peek().items
    if listed and listed[0].key not in ("SELECT", "WITH", "("):
        if cursor.peek(1).key == "VALUES":
            cursor.take()
        else:
            statement.names = cursor.names()
    if cursor.peek().key == "VALUES" and not any(token.key == "SELECT" for token in statement.tokens):
        statement.verb = "other"
    statement.query = [cursor.take(), *cursor.until()]


def _options(cursor: Cursor) -> dict[str, str]:
    options = {}
    while cursor:
        name = cursor.take("word", "quoted", "string").text.lower()
        cursor.expect("=")
        cursor.accept("-")
        options[name] = cursor.take("word", "string", "number").text
        if cursor:
            cursor.expect(",")
    return options


def _salvaged_options(tokens: Sequence[Token]) -> dict[str, str]:
    """Enough to tell where an unreadable declaration keeps its rows."""
    triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
    found = [
        (name.text.lower(), value.text) for name, sign, value in triples if (sign.key, value.kind) == ("=", "string")
    ]
    return dict(reversed(found))


def _like(statement: Statement, cursor: Cursor) -> None:
    statement.like = cursor.dotted()
    if cursor.peek().key == "(":
        inner = Cursor(cursor.group())
        inner.accept("INCLUDING ALL")
        statement.like_excludes = inner.accept("EXCLUDING ALL", "EXCLUDING OPTIONS").removeprefix("EXCLUDING ")
        while not statement.like_excludes and inner.accept("OVERWRITING OPTIONS", "EXCLUDING WATERMARKS"):
            pass
        inner.end()


def _elements(statement: Statement, cursor: Cursor, types: Mapping[str, Structure]) -> None:
    while cursor:
        if cursor.accept("CONSTRAINT"):
            cursor.name()
        if cursor.accept("WATERMARK FOR", "PERIOD FOR"):
            cursor.until(",")
        elif cursor.accept("PRIMARY KEY"):
            statement.primary_key = cursor.names()
            cursor.accept("NOT ENFORCED")
        else:
            statement.columns.append(_column(statement, cursor, types))
        if cursor:
            cursor.expect(",")


def _column(statement: Statement, cursor: Cursor, types: Mapping[str, Structure]) -> Declared:
    name = cursor.name()
    if cursor.accept("AS"):
        column = Declared(name, role="computed", virtual=True, expression=cursor.until(",", "COMMENT"))
    else:
        shape = read_type(cursor, types)
        constraint = cursor.accept("PRIMARY KEY", "KEY", "HEADERS", "HEADER", "METADATA")
        column = Declared(name, shape)
        if constraint == "METADATA":
            key = cursor.take("string").text if cursor.accept("FROM") else name
            column = Declared(
                name, shape, "headers" if key == "headers" else "metadata", None, bool(cursor.accept("VIRTUAL"))
            )
        elif constraint.startswith("HEADER"):
            header = Cursor(cursor.group()).take("string").text if constraint == "HEADER" else None
            column = Declared(name, shape, "headers", header)
        elif constraint and statement.processor.dialect == "flink":
            cursor.accept("NOT ENFORCED")
            statement.primary_key = [name]
        elif constraint:
            column = Declared(name, shape, "key")
    if cursor.accept("COMMENT"):
        cursor.take("string")
    return column
