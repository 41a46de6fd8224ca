"""ksqlDB: a column lives in the key or in the value, never in both, and unquoted names are in upper case."""

from collections.abc import Mapping
from dataclasses import replace

from tidegate.gdpr.lineage.flow import Column, Part
from tidegate.gdpr.lineage.sql.engine import SqlEngine, Written
from tidegate.gdpr.lineage.sql.ksql_select import HEADERS, ROWKEY, project
from tidegate.gdpr.lineage.sql.model import Declared, Statement
from tidegate.gdpr.lineage.sql.positions import Positional, Record
from tidegate.gdpr.lineage.sql.queries import Select
from tidegate.gdpr.lineage.sql.tokens import UnreadableSql, quote
from tidegate.gdpr.lineage.sql.topics import column, is_legal
from tidegate.gdpr.lineage.sql.values import ANY_KEY, NOTHING, Path, Relation, Value, merge

_REGISTRY_FORMATS = ("AVRO", "PROTOBUF", "JSON_SR")
_POSITIONAL: dict[str, Positional] = {"DELIMITED": "csv", "PROTOBUF_NOSR": "protobuf"}


class Ksql(SqlEngine):
    def undeclared(self, name: Path) -> Relation:
        topics = self.topics.in_any_case(".".join(name))
        key = _inferred(merge(self.topics.read(topic, "key") for topic in topics))
        values = Relation.of(_inferred(merge(self.topics.read(topic, "value") for topic in topics)))
        headers = merge(self.topics.read(topic, "headers") for topic in topics)
        fields = {name: value for name, value in Relation.of(key).columns if name not in values.named}
        return replace(values, hidden={**fields, ROWKEY: key, HEADERS: headers}, keys=(ROWKEY,))

    def project(self, select: Select) -> Relation:
        return project(select)

    def run(self, statement: Statement) -> Written:
        if not statement.query:
            return Written(relation=self._declared(statement))
        if statement.names or {"key_schema_id", "value_schema_id"} & statement.options.keys():
            raise UnreadableSql("a query whose fields are named by a schema id or a list of columns is not followed")
        rows = self.query(statement, statement.query, None)
        target = self.declaration(statement, statement.name) if statement.verb == "insert" else statement
        topics = self._topics(statement.name, target)
        # A stream that is declared without a query inherits no format.
        formats = {**({} if target and not target.query else rows.formats), **_formats(target or statement)}
        parts = [part for topic in topics for part in self._parts(statement, topic, rows, formats)]
        return Written(parts, self._read_back(topics[0], rows, formats) if target is statement else None)

    def nodes(self, name: Path, declaration: Statement | None, writer: Statement | None = None) -> list[str]:
        return [f"topic:{topic}" for topic in self._topics(name, declaration) if is_legal(topic)]

    def _topics(self, name: Path, declaration: Statement | None) -> list[str]:
        if declaration and "kafka_topic" in declaration.options:
            return [declaration.options["kafka_topic"]]
        return [declaration.name[0]] if declaration and declaration.writes else self.topics.in_any_case(name[0])

    def _declared(self, statement: Statement) -> Relation:
        topic, formats = self._topics(statement.name, statement)[0], _formats(statement)
        key, value, headers = (self.topics.read(topic, part) for part in ("key", "value", "headers"))
        keys, values = ([each for each in statement.columns if each.role == role] for role in ("key", "value"))
        key_rows = self._columns(topic, "key", keys, formats)
        if not keys and (formats.get("key") in _REGISTRY_FORMATS or "key" in statement.options):
            # The key comes from the registry; or, with the option KEY, this is a version from before key columns.
            key_rows = _from_schema(key, ROWKEY if _is_bare_key(1, formats) else None)
            if not key_rows.closed:
                raise UnreadableSql("the columns of its key come from a schema that is not known")
        rows = self._columns(topic, "value", values, formats)
        if not values:
            rows = _from_schema(value, "ROWVAL" if _is_bare_value(1, formats) else None)
        from_headers = [
            (each.name, headers.member(each.header) if each.header else headers.member(ANY_KEY).under("VALUE"))
            for each in statement.columns
            if each.role == "headers"
        ]
        return replace(
            rows,
            columns=[*key_rows.columns, *rows.columns, *from_headers],
            hidden={HEADERS: headers},
            keys=tuple(key_rows.named),
            is_table=statement.verb == "table",
            formats=_inherited(formats),
        )

    def _columns(self, topic: str, part: Part, declared: list[Declared], formats: Mapping[str, str]) -> Relation:
        shapes = {each.name: each.shape for each in declared}
        if format := _POSITIONAL.get(formats.get(part, "")):
            return Relation(list(self.positions.read(Record(topic, part, format, shapes)).items()))
        whole = self.topics.read(topic, part)
        bare = (_is_bare_key if part == "key" else _is_bare_value)(len(shapes), formats)
        columns = []
        for name, shape in shapes.items():
            field = whole.shape.spelling(name)
            # A lone column that is named after the schema's only field can only mean that field.
            value = whole if bare and (shape.members or [field] != list(whole.shape.members)) else whole.member(field)
            columns.append((name, value.as_type(shape, "any case")))
        return Relation(columns)

    def _parts(
        self, writer: Statement, topic: str, rows: Relation, formats: Mapping[str, str]
    ) -> list[tuple[Column, Value]]:
        records = _records(topic, rows, formats)
        homes = _homes(topic, rows, formats)
        return [
            *((home, rows.named[name]) for name, home in homes.items() if home.part not in records),
            *(part for record in records.values() for part in self.positions.write(writer, record, rows.named)),
            (column(topic), rows.rest),
            (column(topic, "headers"), rows.hidden.get(HEADERS, NOTHING)),
        ]

    def _read_back(self, topic: str, rows: Relation, formats: Mapping[str, str]) -> Relation:
        """The same columns, now from the topic that they were written to."""
        read = {name: Value.read(home, rows.named[name].shape) for name, home in _homes(topic, rows, formats).items()}
        for record in _records(topic, rows, formats).values():
            read |= self.positions.read(record)
        hidden = {name: read.pop(name) for name in rows.hidden if name in read}
        return replace(
            rows,
            columns=list(read.items()),
            rest=NOTHING if rows.closed else Value.read(column(topic)).without(read),
            hidden={**hidden, HEADERS: self.topics.read(topic, "headers")},
            formats=_inherited(formats),
        )


def _homes(topic: str, rows: Relation, formats: Mapping[str, str]) -> dict[str, Column]:
    values = [name for name, _ in rows.columns if name not in rows.keys]
    # A hidden key is an undeclared topic's, which passes as it is.
    bare_key = _is_bare_key(len(rows.keys), formats) or all(name in rows.hidden for name in rows.keys)
    bare_value = rows.closed and _is_bare_value(len(values), formats)
    return {
        **{name: column(topic, "key", () if bare_key else (name,)) for name in rows.keys},
        **{name: column(topic, "value", () if bare_value else (name,)) for name in values},
    }


def _records(topic: str, rows: Relation, formats: Mapping[str, str]) -> dict[Part, Record]:
    """What a query writes by position."""
    records: dict[Part, Record] = {}
    if formats.get("value") in _POSITIONAL and not (rows.closed and rows.ordered):
        raise UnreadableSql(f"{quote(topic)} is written by position, from columns whose order is not known")
    parts: dict[Part, list[str]] = {
        "key": [name for name in rows.keys if name not in rows.hidden],
        "value": [name for name, _ in rows.columns if name not in rows.keys],
    }
    for part, names in parts.items():
        if names and (format := _POSITIONAL.get(formats.get(part, ""))):
            records[part] = Record(topic, part, format, {name: rows.named[name].shape for name in names})
    return records


def _inherited(formats: Mapping[str, str]) -> dict[str, str]:
    return {name: format for name, format in formats.items() if name != "wrap"}


def _from_schema(part: Value, only_column: str | None) -> Relation:
    return Relation([(only_column, _inferred(part))]) if only_column else Relation.of(_inferred(part))


def _formats(statement: Statement) -> dict[str, str]:
    options = statement.options
    formats = {
        "key": options.get("key_format", options.get("format")),
        "value": options.get("value_format", options.get("format")),
        "wrap": options.get("wrap_single_value"),
    }
    return {name: value.upper() for name, value in formats.items() if value}


def _is_bare_key(columns: int, formats: Mapping[str, str]) -> bool:
    return columns == 1 and not formats.get("key", "").startswith("PROTOBUF")


def _is_bare_value(columns: int, formats: Mapping[str, str]) -> bool:
    return columns == 1 and (formats.get("wrap") == "FALSE" or formats.get("value") == "KAFKA")


def _inferred(value: Value) -> Value:
    inferred = value.as_type(value.shape.upper(), "any case")
    return replace(inferred, shape=replace(inferred.shape, ordered=value.shape.ordered))
