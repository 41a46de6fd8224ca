"""Formats whose records hold no names, so that only its position decides what a column holds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from tidegate.gdpr.lineage.flow import Column, Flow, Part
from tidegate.gdpr.lineage.sql.tokens import UnreadableSql, quote
from tidegate.gdpr.lineage.sql.topics import Topics, column
from tidegate.gdpr.lineage.sql.values import Path, PendingFlow, Structure, Value

Positional = Literal["csv", "avro", "protobuf"]
# The fields of a key or value in their order. The empty path is the whole of it.
Layout = Mapping[Path, Structure]

# As a source's path: any of its fields. No statement can name it.
UNPLACED = ("\0unplaced",)


class Record(NamedTuple):
    """A topic's keys or values, as one stream or table declares them."""

    topic: str
    part: Part
    format: Positional
    columns: Mapping[str, Structure]


class Positions:
    """A topic's fields have the names and order of its schema, or else of the first statement that writes it."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._written: dict[tuple[str, Part], dict[object, Layout]] = defaultdict(dict)
        # The ways in which tables lay out a store, such as a folder of CSV files, by its system and name.
        self.of_stores: dict[tuple[str, str], set[tuple[Path, ...]]] = defaultdict(set)

    def read(self, record: Record) -> dict[str, Value]:
        whole = column(record.topic, record.part)
        layout = self._layout(record)
        if not layout and record.part == "key" and _is_whole(record):
            layout = _own(record)
        # What is annotated or written under a name that has no position can be in any column.
        strays = {PendingFlow(whole, kind="derived", without=frozenset(layout))} if () not in layout else set()
        try:
            values = {
                name: Value.read(replace(whole, path=path), layout[path]).as_type(record.columns[name], "position")
                for name, path in _paired(record, layout)
            }
        except UnreadableSql:
            values, strays = {}, {PendingFlow(replace(whole, path=UNPLACED), kind="derived")}
        return {name: Value(values.get(name, Value()).links | strays, shape) for name, shape in record.columns.items()}

    def write(self, writer: object, record: Record, values: Mapping[str, Value]) -> list[tuple[Column, Value]]:
        written = self._written[record.topic, record.part]
        written[writer] = _own(record)
        layout = self._schema(record) or next(iter(written.values()))
        self._topics.close(record.topic, record.part)
        return [
            (column(record.topic, record.part, path), values[name].as_type(layout[path], "position"))
            for name, path in _paired(record, layout)
            if name in values
        ]

    def _layout(self, record: Record) -> Layout:
        written = self._written[record.topic, record.part]
        all_known = self._topics.writers(record.topic, record.part) <= written.keys()
        return self._schema(record) or (next(iter(written.values()), {}) if all_known else {})

    def _schema(self, record: Record) -> Layout:
        schema = self._topics.schema(record.topic, record.part)
        # Protobuf goes by the fields' numbers, which are not known here. Columns of the same names vouch for them.
        if record.format == "protobuf" and list(schema.upper().members) != [name.upper() for name in record.columns]:
            return {}
        return {(name,): shape for name, shape in schema.members.items()} if schema.ordered else {}


def placed(flow: Flow) -> Sequence[Flow]:
    """A column that has no known position gets all that is personal in its source, and may be an identifier too."""
    if flow.source.path != UNPLACED:
        return [flow]
    source = replace(flow.source, path=())
    return [Flow(source, flow.target, "derived"), Flow(source, flow.target, "unknown")]


def _is_whole(record: Record) -> bool:
    return record.format == "csv" and len(record.columns) == 1


def _own(record: Record) -> Layout:
    return {() if _is_whole(record) else (name,): shape for name, shape in record.columns.items()}


def _paired(record: Record, layout: Layout) -> list[tuple[str, Path]]:
    if len(layout) != len(record.columns):
        raise UnreadableSql(f"{quote(record.topic)} is written by position, and has another number of fields")
    return list(zip(record.columns, layout, strict=True))
