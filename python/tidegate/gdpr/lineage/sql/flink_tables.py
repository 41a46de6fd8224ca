"""Where the columns of a Flink table live, by its connector and formats."""

import re
from collections.abc import Collection, Mapping

from tidegate.gdpr.lineage.flow import Column, ExternalStore, Part
from tidegate.gdpr.lineage.sql.model import Statement
from tidegate.gdpr.lineage.sql.positions import Positional, Record
from tidegate.gdpr.lineage.sql.tokens import UnreadableSql, quote
from tidegate.gdpr.lineage.sql.topics import column
from tidegate.gdpr.lineage.sql.values import Path

_KAFKA = ("kafka", "upsert-kafka", "confluent")
_NOWHERE = ("datagen", "faker", "blackhole")
_STORE_NAMES = ("table-name", "table.name", "index", "collection", "path", "stream")
_REGISTRY_FORMATS = ("avro", "json", "proto")
_PLAIN_FORMATS = {"json", "avro", "avro-confluent", "protobuf", *(f"{f}-registry" for f in _REGISTRY_FORMATS)}
_DEBEZIUM_FORMATS = ("debezium-json", "debezium-avro-confluent", *(f"{f}-debezium-registry" for f in _REGISTRY_FORMATS))
# The fields of a change event that hold the row.
_ENVELOPES = {
    **dict.fromkeys((*_DEBEZIUM_FORMATS, "ogg-json"), ("before", "after")),
    **dict.fromkeys(("canal-json", "maxwell-json"), ("data", "old")),
}
# What Java and Python read alike. No group repeats and the choices are few, so that matching stays quick.
_PLAIN_PATTERN = re.compile(r"(?:(?:[\w.-]|\\[.dw-]|\[[\w.^-]+\])[*+?]?|[(|^$]|\)\??)*+")
_MAX_REPEATS, _MAX_CHOICES = 3, 10


def _connector(table: Statement) -> str:
    # Confluent Cloud's tables name no connector, and are the topics of their own names.
    default = table.options.get("connector.type", "kafka" if "topic" in table.options else "confluent")
    return table.options.get("connector", default).lower()


def store_of(table: Statement, processor: str) -> ExternalStore | None:
    connector = _connector(table)
    if connector in _KAFKA + _NOWHERE:
        return None
    name = next((table.options[option] for option in _STORE_NAMES if option in table.options), table.name[-1])
    # An address may hold a password.
    name = re.sub(r"(?<=://).*@", "", name).partition("?")[0]
    note = "Flink deletes a row only when its query retracts it, which a tombstone does not promise"
    return ExternalStore(processor, re.sub(r"-\d+$", "", connector), name, "sink", (), note=note)


def topics_of(table: Statement, known: Collection[str]) -> list[str]:
    options = table.options
    if _connector(table) in _NOWHERE:
        return []
    if pattern := options.get("topic-pattern"):
        repeats, choices = (sum(map(pattern.count, marks)) for marks in ("*+", "?|"))
        if not _PLAIN_PATTERN.fullmatch(pattern) or repeats > _MAX_REPEATS or choices > _MAX_CHOICES:
            raise UnreadableSql("its topic-pattern is too intricate to be followed")
        try:
            return sorted(topic for topic in known if re.fullmatch(pattern, topic))
        except re.error:
            raise UnreadableSql("its topic-pattern is no regular expression") from None
    if topics := options.get("topic", options.get("connector.topic")):
        return _listed(topics)
    if _connector(table) != "confluent":
        raise UnreadableSql("the table names no topic")
    return [table.name[-1]]


def places(table: Statement, topics: Collection[str]) -> tuple[dict[str, list[Column]], list[Record]]:
    """For each column that a record holds by name, its fields in these topics; and what is held by position."""
    options, connector = table.options, _connector(table)
    if connector in _NOWHERE:
        return {}, []
    keys = _listed(options.get("key.fields", "")) if connector == "kafka" else table.distributed_by or table.primary_key
    included = options.get("value.fields-include", "except_key" if connector == "confluent" else "all").lower()
    physical = {each.name: each.shape for each in table.columns if each.role == "value"}
    if not set(keys) <= set(physical):
        raise UnreadableSql("a key field is not one of the table's columns")
    values = [name for name in physical if included == "all" or name not in keys]
    parts: list[tuple[Part, list[str], str]] = [
        ("key", keys, options.get("key.fields-prefix", "")),
        ("value", values, ""),
    ]
    homes: dict[str, list[Column]] = {each.name: [] for each in table.columns}
    records = []
    for topic in topics:
        for part, names, prefix in parts:
            if names and (format := positional(options, part)):
                records.append(Record(topic, part, format, {name: physical[name] for name in names}))
                continue
            for name in names:
                paths = _paths(name.removeprefix(prefix), _format(options, part), options)
                homes[name] += [column(topic, part, path) for path in paths]
        for each in table.columns:
            homes[each.name] += [column(topic, "headers")] if each.role == "headers" else []
    return homes, records


def positional(options: Mapping[str, str], part: Part) -> Positional | None:
    format = _format(options, part)
    # Without a registry, Avro is read with the table's own schema. Only its JSON encoding has names.
    if format == "avro" and options.get(f"{part}.avro.encoding", options.get("avro.encoding", "")).lower() != "json":
        return "avro"
    return "csv" if format == "csv" else None


def _format(options: Mapping[str, str], part: Part) -> str:
    names = ("key.format",) if part == "key" else ("value.format", "format", "format.type")
    return next((options[name] for name in names if name in options), "json")


def _paths(name: str, format: str, options: Mapping[str, str]) -> list[Path]:
    if format == "raw":
        return [()]
    if format in _PLAIN_FORMATS:
        return [(name,)]
    if format not in _ENVELOPES:
        raise UnreadableSql(f"the format {quote(format)} is not followed")
    with_schema = any(options.get(f"{part}{format}.schema-include", "").lower() == "true" for part in ("", "value."))
    return [("payload",) * with_schema + (envelope, name) for envelope in _ENVELOPES[format]]


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(";") if name.strip()]
