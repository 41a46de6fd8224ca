"""What each source reads, and the topics that it writes before its transforms."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tidegate.gdpr.lineage.connectors.config import Config
from tidegate.gdpr.lineage.connectors.java import Regex, matches_any
from tidegate.gdpr.lineage.connectors.kcql import read_kcql
from tidegate.gdpr.lineage.connectors.moves import EVERYTHING, Path, move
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
    # The database spells the topic, and the settings may have another case.
    any_case: bool = False


Source = Callable[[Config], list[SourceDataset]]
_NO_TOMBSTONE = "deleting there writes no tombstone"
MADE_UP = "it makes its records up, so nothing is kept there"
# What Debezium turns into `_` in a topic's name, as a pattern spells it.
_ILLEGAL = re.compile(r"\\[s$/# ]|[/#@%~' ]|[^\x00-\x7f]")


def unlisted(topic: str) -> SourceDataset:
    """A topic that a source writes for its own ends, with none of the data."""
    return SourceDataset("", topic, [], "")


def one_topic(
    config: Config,
    *,
    topic: str,
    origins: str = "",
    name: str = "",
    note: str = _NO_TOMBSTONE,
) -> list[SourceDataset]:
    """`topic` and `origins` are settings. A source that no setting names without a URL gets a fixed `name`."""
    # A queue's name can be followed by options, as in a URL.
    names = [name] if name else [each.partition("?")[0] for each in config.items(origins, None)]
    return [SourceDataset(each, config.topic(topic), EVERYTHING, note) for each in names]


def jdbc(config: Config) -> list[SourceDataset]:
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


def debezium(config: Config) -> list[SourceDataset]:
    kind = config.text("connector.class").lower()
    # Each database's own default. The other would leave out or swap a part of the name.
    own = "Default" if re.search("mysql|mariadb|mongodb", kind) else "Schema"
    config.simple_class("topic.naming.strategy", f"{own}TopicNamingStrategy")
    delimiter = config.text("topic.delimiter", ".")
    server = config.topic(config.current("topic.prefix", "database.server.name", "mongodb.name"))
    include, exclude = (
        config.current(*(f"{unit}.{name}" for name in names for unit in ("table", "collection")))
        for names in (("include.list", "whitelist"), ("exclude.list", "blacklist"))
    )
    tombstones = config.flag("tombstones.on.delete", True)
    note = (
        "deleting a row writes a change event that holds it, " + ("then a" if tombstones else "and no") + " tombstone"
    )
    rows: list[Path] = [("after",), ("before",)]
    rows += [("updateDescription", "updatedFields"), ("patch",), ("filter",)] if "mongodb" in kind else []
    moves = [*(move("value", (), row) for row in rows), move("value", into="key", kind="derived")]
    items = config.items(include)
    literals = list(filter(None, map(_literal, items)))
    # The lists of Informix and of early Oracle versions also name the database, which their topics leave out.
    if re.search("informix|oracle", kind):
        literals = [".".join(name.split(".")[-2:]) for name in literals]
    catalogs = ["", f"{config.text('database.dbname', '')}."] if "informix" in kind else [""]
    spellings = [each for item in items if not _literal(item) for each in (item, _ILLEGAL.sub("_", item))]
    patterns = [Regex(config, include, each, re.IGNORECASE) for each in spellings]

    def topic_of(*parts: str) -> str:
        return re.sub(r"[^\w.-]", "_", delimiter.join(filter(None, [server, *parts])), flags=re.ASCII)

    def table_of(database: str, topic: str) -> str | None:
        parts = topic[len(topic_of(database) + delimiter) :].split(delimiter)
        # A schema's or table's own name may hold the delimiter.
        for table in (f"{delimiter.join(parts[:at])}.{delimiter.join(parts[at:])}" for at in range(1, len(parts))):
            is_included = not items or any(each.matches(head + table) for each in patterns for head in catalogs)
            if is_included and not matches_any(config, exclude, table, flags=re.IGNORECASE):
                return f"{database}.{table}".lstrip(".")
        return None

    heartbeats = config.text("topic.heartbeat.prefix", "__debezium-heartbeat") + delimiter + server
    transactions = topic_of(config.text("topic.transaction", "transaction"))
    origins = list(map(unlisted, [server, heartbeats, transactions, *config.items("notification.sink.topic.name")]))
    # SQL Server's topics also name the database, which its lists leave out.
    for database in config.items("database.names") or [""]:
        for table in literals:
            topic = topic_of(database, *table.split(".", 1))
            origins.append(SourceDataset(f"{database}.{table}".lstrip("."), topic, moves, note, any_case=True))
        if patterns or not items:
            pattern = f"{topic_of(database)}{delimiter}*"
            origins.append(SourceDataset("*", pattern, moves, note, partial(table_of, database), any_case=True))
    return origins


def _literal(pattern: str) -> str:
    """The one name that a pattern stands for, taking a dot for a dot. Empty if there are more."""
    found = re.fullmatch(r"\^?((?:[^\\^$*+?()\[\]{}|]|\\\W)+)\$?", pattern)
    return re.sub(r"\\(\W)", r"\1", found[1]) if found else ""


def lenses_mqtt(config: Config) -> list[SourceDataset]:
    origins = []
    for each in read_kcql(config, "connect.mqtt.kcql"):
        # The target $ is the MQTT topic itself.
        own = re.sub("[+#]", "*", re.sub("/+", "_", re.sub(r"^(\$share/[^/]*)?/", "", each.source)))
        topic = config.topic("connect.mqtt.kcql", own if each.target == "$" else each.target, wild=True)
        keys = [move("value", path, (), into="key", kind="derived") for path in each.paths("WITHKEY")]
        origins.append(SourceDataset(each.source, topic, [move("value"), *keys], _NO_TOMBSTONE))
    return origins


def voluble(config: Config) -> list[SourceDataset]:
    named = {name: found[1] for name in config.names() if (found := re.match(r"gen[kv]p?\.([^.]+)\.", name))}
    return [SourceDataset("generator", config.topic(*each), EVERYTHING, MADE_UP) for each in named.items()]


def twitter(config: Config) -> list[SourceDataset]:
    # Older versions give the notices of deletion a topic of their own.
    settings = ["kafka.status.topic", *filter(config.has, ["kafka.delete.topic"])]
    return [SourceDataset("statuses", config.topic(each), EVERYTHING, "it reads public posts") for each in settings]


def rest(config: Config) -> list[SourceDataset]:
    config.simple_class("rest.source.topic.selector", "SimpleTopicSelector")
    first = config.text(setting := "rest.source.destination.topics").partition(",")[0].strip()
    return [SourceDataset("endpoint", config.topic(setting, first), EVERYTHING, _NO_TOMBSTONE)]


def file(config: Config) -> list[SourceDataset]:
    return [SourceDataset(config.text("file", "standard input"), config.topic("topic"), [move("value")], _NO_TOMBSTONE)]
