"""What each source reads, and the topics that it writes before its transforms."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from tidegate.gdpr.lineage.connectors.config import Config
from tidegate.gdpr.lineage.connectors.java import Regex
from tidegate.gdpr.lineage.connectors.kcql import read_kcql
from tidegate.gdpr.lineage.connectors.moves import move
from tidegate.gdpr.lineage.flow import Flow


@dataclass(frozen=True)
class SourceDataset:
    name: str
    # With a `*` where only the database knows the tables.
    topic: str
    moves: list[Flow]
    note: str
    # For such a pattern: the table that a topic comes from, if it is one of this source's.
    table_of: Callable[[str], str | None] | None = None


# Takes the known topics.
Source = Callable[[Config, Collection[str]], list[SourceDataset]]
_NO_TOMBSTONE = "deleting there writes no tombstone"


def jdbc(config: Config, _topics: Collection[str]) -> list[SourceDataset]:
    prefix, moves = config.text("topic.prefix", ""), [move("value")]
    if config.has("query") or config.has("query.masked"):
        return [SourceDataset("query", config.topic("topic.prefix"), moves, _NO_TOMBSTONE)]

    def tables(setting: str) -> list[str]:
        return [re.sub(r'["`\[\]]', "", name) for name in config.items(setting)]

    if listed := tables("table.whitelist"):
        topics = [config.topic("table.whitelist", prefix + name.rpartition(".")[2]) for name in listed]
        return [SourceDataset(name, topic, moves, _NO_TOMBSTONE) for name, topic in zip(listed, topics, strict=True)]
    # A topic's name lacks the schema that table.include.list and a qualified name are matched against.
    excluded = {prefix + name for name in tables("table.blacklist") if "." not in name}

    def table_of(topic: str) -> str | None:
        return None if topic in excluded else topic.removeprefix(prefix)

    return [
        SourceDataset(
            "*",
            config.topic("topic.prefix", f"{prefix}*", wild=True),
            moves,
            _NO_TOMBSTONE,
            table_of if prefix else None,
        )
    ]


def debezium(config: Config, topics: Collection[str]) -> list[SourceDataset]:
    strategy = config.java_class("topic.naming.strategy", "SchemaTopicNamingStrategy").rpartition(".")[2]
    if strategy not in ("SchemaTopicNamingStrategy", "DefaultTopicNamingStrategy"):
        raise config.fault("topic.naming.strategy", "is not known")
    delimiter = config.text("topic.delimiter", ".")
    prefix = config.topic(config.current("topic.prefix", "database.server.name", "mongodb.name")) + delimiter
    include = config.current("table.include.list", "collection.include.list", "table.whitelist")
    exclude = config.current("table.exclude.list", "collection.exclude.list", "table.blacklist")
    tombstones = config.flag("tombstones.on.delete", True)
    note = (
        "deleting a row writes a change event that holds it, " + ("then a" if tombstones else "and no") + " tombstone"
    )
    moves = [move("value", (), ("after",)), move("value", (), ("before",)), move("value", into="key", kind="derived")]

    def is_listed(setting: str, table: str) -> bool:
        return any(Regex(config, setting, item, re.IGNORECASE).matches(table) for item in config.items(setting))

    def table_of(topic: str) -> str | None:
        name = topic.removeprefix(prefix).replace(delimiter, ".")
        # SQL Server's topics also name the database, which its lists leave out.
        table = name.partition(".")[2] if config.has("database.names") else name
        is_included = not config.has(include) or is_listed(include, table)
        return name if "." in table and is_included and not is_listed(exclude, table) else None

    origins, spelling = [], {topic.lower(): topic for topic in topics}
    items = [item.replace(r"\.", ".").removeprefix("^").removesuffix("$") for item in config.items(include)]
    literals = [item for item in items if re.fullmatch(r"[\w.-]+", item, re.ASCII)]
    for database in config.items("database.names") or [""]:
        for name in (f"{database}.{table}".lstrip(".") for table in literals):
            topic = prefix + name.replace(".", delimiter)
            origins.append(
                SourceDataset(name, topic if topic in topics else spelling.get(topic.lower(), topic), moves, note)
            )
    if not items or len(literals) < len(items):
        origins.append(SourceDataset("*", f"{prefix}*", moves, note, table_of))
    return origins


def confluent_mqtt(config: Config, _topics: Collection[str]) -> list[SourceDataset]:
    topic = config.topic("kafka.topic")
    return [SourceDataset(name, topic, [move("value")], _NO_TOMBSTONE) for name in config.items("mqtt.topics", None)]


def lenses_mqtt(config: Config, _topics: Collection[str]) -> list[SourceDataset]:
    origins = []
    for each in read_kcql(config, "connect.mqtt.kcql"):
        # The target $ is the MQTT topic itself.
        own = re.sub("[+#]", "*", re.sub("/+", "_", re.sub(r"^(\$share/[^/]*)?/", "", each.source)))
        topic = config.topic("connect.mqtt.kcql", own if each.target == "$" else each.target, wild=True)
        keys = [move("value", path, (), into="key", kind="derived") for path in each.paths("WITHKEY")]
        origins.append(SourceDataset(each.source, topic, [move("value"), *keys], _NO_TOMBSTONE))
    return origins


def file(config: Config, _topics: Collection[str]) -> list[SourceDataset]:
    return [SourceDataset(config.text("file", "standard input"), config.topic("topic"), [move("value")], _NO_TOMBSTONE)]
