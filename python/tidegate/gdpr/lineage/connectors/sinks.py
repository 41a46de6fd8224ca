"""Where each sink writes a topic's records, which of their fields, and what it does with a tombstone."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

from tidegate.gdpr.lineage.connectors.config import PLUGIN_VERSION, Config, UnreadableConfig
from tidegate.gdpr.lineage.connectors.java import Regex, hash_code
from tidegate.gdpr.lineage.connectors.moves import EVERYTHING, PARTS, move, select, then, within
from tidegate.gdpr.lineage.flow import Flow, Part

OnTombstone = Literal["deletes", "may delete", "keeps", "stops"]


@dataclass(frozen=True)
class SinkDataset:
    name: str
    moves: list[Flow]
    on_tombstone: OnTombstone
    note: str

    def but(self, on_tombstone: OnTombstone, note: str) -> Self:
        return replace(self, on_tombstone=on_tombstone, note=note)

    def doubted(self, why: str) -> Self:
        """A delete that is no longer sure. Any other outcome stands."""
        if self.on_tombstone == "may delete" and why not in self.note:
            return self.but("may delete", f"{self.note}; {why}")
        return self.but("may delete", why) if self.on_tombstone == "deletes" else self


# Takes the topic as the transforms left it.
Sink = Callable[[Config, str], list[SinkDataset]]
UNCERTAIN = "what a tombstone does to it is not known, so it may stop"
SKIPS_FAILURES = "lets it skip a delete that failed"
# The row of a change event, or a plain record as it is.
CHANGED_ROW = within("value", move("value", ("after",), ()), move("value", without=[("after",), ("before",)]))
_MAPPING = r"[^.]+\.[^.]+\.mapping"


def _row(config: Config, mode: str, key_fields: str, columns: list[Flow]) -> list[Flow]:
    """A table's columns, with those of its primary key."""
    parts: dict[str, Part] = {"record_key": "key", "record_value": "value", "record_header": "headers"}
    if (part := parts.get(mode)) is None:
        return columns
    # A key that is one string or number has no fields, and the setting only names its column.
    return columns + (select(part, config.items(key_fields)) if part == "value" else [move(part)])


def confluent_jdbc(config: Config, topic: str) -> list[SinkDataset]:
    name = config.text("table.name.format", "${topic}").replace("${topic}", topic)
    mode = config.choice("pk.mode", "none", "kafka", "record_key", "record_value")
    moves = _row(config, mode, "pk.fields", select("value", config.items("fields.whitelist")))
    if config.flag("delete.enabled") and mode == "record_key":
        return [SinkDataset(name, moves, "deletes", "delete.enabled is true")]
    return [
        SinkDataset(name, moves, "stops", "a tombstone fails it without delete.enabled=true and pk.mode=record_key")
    ]


def _debezium_table(config: Config, topic: str) -> str:
    template = config.text(config.current("collection.name.format", "table.name.format"), "${topic}")
    return re.sub(r"\$\{source\.\w+\}", "*", template.replace("${topic}", topic.replace(".", "_")))


def debezium_mongodb(config: Config, topic: str) -> list[SinkDataset]:
    name = f"{config.text('sink.database')}.{_debezium_table(config, topic)}"
    return [SinkDataset(name, then(CHANGED_ROW, [move("value"), move("key")]), "keeps", "it skips tombstones")]


def debezium_jdbc(config: Config, topic: str) -> list[SinkDataset]:
    def listed(setting: str) -> list[str]:
        entries = (item.rpartition(":") for item in config.items(setting))
        return [column.strip() for owner, _, column in entries if owner.strip() in ("", topic)]

    columns = [move("value", without=[(column,) for column in listed("field.exclude.list")])]
    if config.has("field.include.list") and not config.has("field.exclude.list"):
        columns = [move("value", (column,)) for column in listed("field.include.list")]
    mode = config.choice("primary.key.mode", "none", "kafka", "record_key", "record_value", "record_header")
    moves = then(CHANGED_ROW, _row(config, mode, "primary.key.fields", columns))
    target = SinkDataset(_debezium_table(config, topic), moves, "deletes", "delete.enabled is true")
    if not (config.flag("delete.enabled") and mode == "record_key"):
        return [target.but("keeps", "it skips tombstones without delete.enabled=true, primary.key.mode=record_key")]
    if (version := config.version(PLUGIN_VERSION)) is None or version < (2, 4):
        return [target.doubted("it is only known to delete from version 3.0.8 on, and may be older")]
    return [target if version >= (3, 0, 8) else target.but("keeps", "its versions 2.4 to 3.0.7 skip tombstones")]


def elasticsearch(config: Config, topic: str) -> list[SinkDataset]:
    # Version 11 dropped this setting, so with no version either index may be the one.
    mapped, version = dict(config.pairs("topic.index.map")).get(topic, topic), config.version(PLUGIN_VERSION)
    indexes = [topic, mapped] if version is None else [mapped if version < (11,) else topic]
    return [_index(config, topic, index) for index in dict.fromkeys(indexes)]


def _index(config: Config, topic: str, index: str) -> SinkDataset:
    kind, dataset = config.text("data.stream.type", "none").lower(), config.text("data.stream.dataset", "")
    usage = config.text("external.resource.usage", "disabled").lower()
    is_stream = "datastream" in usage if usage != "disabled" else kind != "none" and bool(dataset)
    if usage != "disabled":
        if (name := dict(config.pairs("topic.to.external.resource.mapping")).get(topic)) is None:
            raise config.fault("topic.to.external.resource.mapping", f'lacks the topic "{topic}"')
    elif is_stream:
        namespace = config.text("data.stream.namespace", "${topic}").replace("${topic}", topic.lower())
        name = f"{kind}-{dataset}-{namespace[:100]}"
    else:
        name = re.sub("^[-_]", "", index.lower())
    keyless = config.flag("key.ignore") or config.flag("use.autogenerated.ids")
    keyless |= topic in config.items("topic.key.ignore")
    moves = [move("value")] if keyless else [move("value"), move("key")]
    behavior = config.choice("behavior.on.null.values", "fail", "ignore", "delete")
    note = f"behavior.on.null.values is {behavior}"
    if behavior == "delete" and is_stream:
        return SinkDataset(name, moves, "stops", f"it writes a data stream, and {UNCERTAIN}")
    if behavior == "delete" and keyless:
        return SinkDataset(name, moves, "keeps", f"{note}, but a document's id is not its record's key")
    if behavior == "fail" and config.flag("drop.invalid.message"):
        return SinkDataset(name, moves, "keeps", f"{note}, but drop.invalid.message is true")
    outcomes: dict[str, OnTombstone] = {"fail": "stops", "ignore": "keeps", "delete": "deletes"}
    return SinkDataset(name, moves, outcomes[behavior], note)


def cassandra_row(name: str, moves: list[Flow], deletes_enabled: bool) -> SinkDataset:
    """As DataStax's sink writes it."""
    if not any(each.source.part == "key" for each in moves):
        return SinkDataset(name, moves, "stops", "no column comes from the key, so a tombstone names no row")
    if not deletes_enabled:
        return SinkDataset(name, moves, "keeps", "deletesEnabled is false")
    return SinkDataset(
        name, moves, "deletes", "deletesEnabled is true; the mapping must cover every column of the table"
    )


def datastax(connector: Config, topic: str) -> list[SinkDataset]:
    parts: dict[str, Part] = {"value": "value", "key": "key", "header": "headers"}
    tables = connector.section(f"topic.{topic}.")
    targets = []
    for name in [each.removesuffix(".mapping") for each in tables.names() if re.fullmatch(_MAPPING, each)]:
        config, moves = tables.section(f"{name}."), []
        for column, field in config.pairs("mapping", "="):
            origin, _, path = field.replace('"', "").partition(".")
            if column.startswith(("__ttl", "__timestamp")) or origin == "now()":
                continue
            if origin not in parts:
                raise config.fault("mapping", "has a field that is not of the key, the value or a header")
            # A dot may be part of a field's name.
            paths = {(path,), tuple(path.split("."))} if path else {()}
            moves += [move(parts[origin], each, (column.strip('"'),), into="value") for each in sorted(paths)]
        targets.append(cassandra_row(name, moves, config.flag("deletesEnabled", True)))
    if not targets:
        raise UnreadableConfig(f'no mapping names the topic "{topic}"')
    return targets


def confluent_cassandra(config: Config, topic: str) -> list[SinkDataset]:
    name = f"{config.text('cassandra.keyspace')}.{topic}"
    return [SinkDataset(name, [move("value"), move("key")], "stops", UNCERTAIN)]


def _bucket(config: Config, setting: str, topic: str) -> tuple[str, list[Flow]]:
    name = f"{config.text(setting)}/{config.text('topics.dir', 'topics').strip('/')}/{topic}"
    stored = [True, config.flag("store.kafka.keys"), config.flag("store.kafka.headers")]
    return name, [move(part) for part, is_stored in zip(PARTS, stored, strict=True) if is_stored]


def confluent_s3(config: Config, topic: str) -> list[SinkDataset]:
    behavior = config.choice("behavior.on.null.values", "fail", "ignore", "write")
    note = f"it never deletes, and behavior.on.null.values is {behavior}"
    return [SinkDataset(*_bucket(config, "s3.bucket.name", topic), "stops" if behavior == "fail" else "keeps", note)]


def confluent_gcs(config: Config, topic: str) -> list[SinkDataset]:
    return [SinkDataset(*_bucket(config, "gcs.bucket.name", topic), "stops", f"it never deletes, and {UNCERTAIN}")]


def hdfs(config: Config, topic: str) -> list[SinkDataset]:
    folder = config.text("topics.dir", "topics").replace("${topic}", topic)
    if config.has("topic.capture.groups.regex"):
        for number, group in enumerate(Regex(config, "topic.capture.groups.regex").groups(topic)):
            folder = folder.replace(f"${{{number}}}", group)
    note = "it never deletes, and has no setting to skip tombstones, which its writers may fail on"
    return [SinkDataset(f"{folder.rstrip('/')}/{topic}", [move("value")], "stops", note)]


def snowflake(config: Config, topic: str, *, sanitizes: bool = True) -> list[SinkDataset]:
    setting = "snowflake.topic2table.map"
    tables = {pattern.strip('"'): table for pattern, table in config.pairs(setting)}
    matching = (pattern for pattern in tables if Regex(config, setting, pattern).matches(topic))
    if pattern := topic if topic in tables else next(matching, None):
        table = tables[pattern]
        if config.flag(f"{setting}.regex.replacement"):
            table = Regex(config, setting, pattern).rename(topic, setting, table)[-1]
        table = table.strip('"') if table.startswith('"') else table.upper()
    elif not config.flag("snowflake.compatibility.enable.autogenerated.table.name.sanitization", sanitizes):
        table = topic
    elif re.fullmatch(r"[a-zA-Z_*][\w$*]+", topic):
        table = topic.upper()
    else:
        safe = re.sub(r"[^\w$*]", "_", topic if re.match("[a-zA-Z_]", topic) else f"_{topic}").upper()
        table = f"{safe}_{'*' if '*' in topic else abs(hash_code(topic))}"
    name = f"{config.text('snowflake.database.name')}.{config.text('snowflake.schema.name')}.{table}"
    # The key and headers go into the column RECORD_METADATA.
    return [SinkDataset(name, EVERYTHING, "keeps", "it never deletes")]


def bigquery(config: Config, topic: str) -> list[SinkDataset]:
    if config.has("topicsToTables"):
        raise config.fault("topicsToTables", "is not followed")
    dataset, _, table = topic.rpartition(":")
    if config.has("topic2TableMap"):
        dataset, table = "", dict(config.pairs("topic2TableMap")).get(topic, topic)
    elif config.flag("sanitizeTopics"):
        table = re.sub(r"^(?=\d)|[^\w*]", "_", table)
    # Version 1 picks the dataset by a pattern.
    patterns = [] if config.has("defaultDataset") else config.pairs("datasets", "=")
    matching = (name for pattern, name in patterns if Regex(config, "datasets", pattern).matches(topic))
    name = f"{config.text('project')}.{dataset or next(matching, '') or config.text('defaultDataset')}.{table}"
    moves = [move("value"), move("key")] if config.has("kafkaKeyFieldName") else [move("value")]
    if patterns or not config.flag("deleteEnabled"):
        return [SinkDataset(name, moves, "keeps", "it skips tombstones without deleteEnabled=true")]
    target = SinkDataset(name, moves, "deletes", "deleteEnabled is true")
    is_batched = topic in config.items("enableBatchLoad")
    return [target.doubted("enableBatchLoad takes its records past the merge that deletes") if is_batched else target]


def iceberg(config: Config, _topic: str) -> list[SinkDataset]:
    tables = ["*"] if config.flag("iceberg.tables.dynamic-enabled") else config.items("iceberg.tables", None)
    return [SinkDataset(table, [move("value")], "keeps", "it only appends, and skips tombstones") for table in tables]


def neo4j(config: Config, topic: str) -> list[SinkDataset]:
    name = config.text("neo4j.database", "default database")
    if not config.has(setting := f"neo4j.topic.cypher.{topic}"):
        return [SinkDataset(name, [move("value"), move("key")], "stops", UNCERTAIN)]
    # A use of the event that names no field takes all of it.
    used = re.findall(r"\bevent\b(?:\.(\w+))?", config.text(setting))
    return [SinkDataset(name, select("value", used if all(used) else []), "keeps", "its Cypher never sees a tombstone")]


def file(config: Config, _topic: str) -> list[SinkDataset]:
    return [SinkDataset(config.text("file", "standard output"), [move("value")], "keeps", "it only appends")]
