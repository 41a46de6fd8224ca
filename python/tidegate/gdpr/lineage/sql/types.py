"""Declared types, of which lineage needs only the names of nested fields."""

from collections.abc import Mapping

from tidegate.gdpr.lineage.sql.tokens import MAX_DEPTH, Cursor, UnreadableSql
from tidegate.gdpr.lineage.sql.values import ANY_KEY, SCALAR, Structure

_SUFFIXES = (
    *("NOT NULL", "NULL", "ARRAY", "MULTISET", "PRECISION", "VARYING"),
    *("WITH LOCAL TIME ZONE", "WITHOUT TIME ZONE", "WITH TIME ZONE"),
)


def read_type(cursor: Cursor, custom: Mapping[str, Structure], depth: int = 0) -> Structure:
    """`custom` has the types of ksqlDB's CREATE TYPE."""
    if depth > MAX_DEPTH:
        raise UnreadableSql(f"a type is nested more than {MAX_DEPTH} deep", cursor.peek().line)
    name = cursor.name().upper()
    shape = custom.get(name, SCALAR)
    if name == "ROW" and cursor.peek().key == "(":
        inner = Cursor(cursor.group())
        shape = _members(inner, custom, depth)
        inner.end()
    elif name in ("ROW", "STRUCT", "ARRAY", "MULTISET", "MAP") and not cursor.accept("<>"):
        cursor.expect("<")
        shape = _members(cursor, custom, depth) if name in ("ROW", "STRUCT") else read_type(cursor, custom, depth + 1)
        if name == "MAP":
            cursor.expect(",")
            shape = Structure({ANY_KEY: read_type(cursor, custom, depth + 1)}, closed=True)
        cursor.expect(">")
    while cursor.accept("(", *_SUFFIXES):
        pass
    return shape


def _members(cursor: Cursor, custom: Mapping[str, Structure], depth: int) -> Structure:
    members = {}
    while cursor.peek().is_name:
        name = cursor.name()
        members[name] = read_type(cursor, custom, depth + 1)
        if cursor.peek().kind == "string":
            cursor.take()
        if not cursor.accept(","):
            break
    return Structure(members, closed=True)
