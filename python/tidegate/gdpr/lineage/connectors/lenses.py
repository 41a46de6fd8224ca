"""The sinks of Lenses' Stream Reactor, which take KCQL."""

import re
from fnmatch import fnmatchcase

from tidegate.gdpr.lineage.connectors.config import Config
from tidegate.gdpr.lineage.connectors.kcql import KcqlStatement, read_kcql
from tidegate.gdpr.lineage.connectors.moves import PARTS, Path, move, then, within
from tidegate.gdpr.lineage.connectors.sinks import UNCERTAIN, SinkDataset, cassandra_row
from tidegate.gdpr.lineage.flow import Flow, Part

_PREFIXES: dict[str, Part] = {"_value": "value", "_key": "key", "_header": "headers"}


def _statements(config: Config, name: str, topic: str) -> list[KcqlStatement]:
    found = [each for each in read_kcql(config, name) if each.source == "*" or fnmatchcase(each.source, topic)]
    if not found:
        raise config.fault(name, f'has no statement for the topic "{topic}"')
    return found


def _column(path: Path, alias: str | None, keeps_structure: bool = False) -> Flow:
    part, path = (_PREFIXES[path[0]], path[1:]) if path[0] in _PREFIXES else ("value", path)
    if path[-1:] == ("*",):
        return move(part, path[:-1], path[:-1] if keeps_structure else (), into="value")
    name = (alias,) if alias else path[-1:]
    return move(part, path, path[:-1] + name if keeps_structure else name, into="value")


def _columns(statement: KcqlStatement) -> list[Flow]:
    return [_column(path, alias, "WITHSTRUCTURE" in statement.clauses) for path, alias in statement.fields]


def _identity(statement: KcqlStatement, keyword: str = "PK") -> list[Flow]:
    """The fields that make a document's id or an object's name, which are stored even if they are not selected."""
    columns = (_column(path, None) for path in statement.paths(keyword) if path)
    return [move(each.source.part, each.source.path, (), into="key", kind="derived") for each in columns]


def cassandra_json(config: Config, topic: str) -> list[SinkDataset]:
    keyspace, deletes = config.text("connect.cassandra.key.space"), config.flag("connect.cassandra.delete.enabled")
    note = f"connect.cassandra.delete.enabled is {str(deletes).lower()}"
    return [
        SinkDataset(f"{keyspace}.{each.target}", _columns(each), "deletes" if deletes else "stops", note)
        for each in _statements(config, "connect.cassandra.kcql", topic)
    ]


def cassandra(config: Config, topic: str) -> list[SinkDataset]:
    return [
        cassandra_row(each.target, _columns(each), each.properties.get("deletesenabled", "").lower() != "false")
        for each in _statements(config, "connect.cassandra.kcql", topic)
    ]


def elasticsearch(config: Config, topic: str) -> list[SinkDataset]:
    targets = []
    for each in _statements(config, "connect.elastic.kcql", topic):
        suffix = "".join(each.clauses.get("WITHINDEXSUFFIX", [])).strip("`")
        name = each.target + re.sub(r"\{[^}]*\}", "*", suffix)
        name = "*" if name.startswith(("_key", "_value", "_header")) else name
        fails = each.properties.get("behavior.on.null.values", "").upper() == "FAIL"
        # Even under DELETE: it takes no primary key from a tombstone, so the id that it deletes is the offset's.
        note = "behavior.on.null.values is FAIL" if fails else "a tombstone does not find the person's document"
        targets.append(SinkDataset(name, _columns(each) + _identity(each), "stops" if fails else "keeps", note))
    return targets


def mongodb(config: Config, topic: str) -> list[SinkDataset]:
    targets = []
    for each in _statements(config, "connect.mongo.kcql", topic):
        # The one sink whose writer heeds IGNORE.
        moves = then(within("value", move("value", without=each.paths("IGNORE"))), _columns(each)) + _identity(each)
        name = f"{config.text('connect.mongo.db')}.{each.target}"
        targets.append(SinkDataset(name, moves, "stops", "it never deletes, and fails on a tombstone"))
    return targets


def s3(config: Config, topic: str) -> list[SinkDataset]:
    targets = []
    for each in _statements(config, "connect.s3.kcql", topic):
        properties = {name: text.lower() for name, text in each.properties.items()}
        # It writes whole values, whatever is selected.
        moves = [move("value")]
        if enveloped := properties.get("store.envelope") == "true":
            moves = [move(part) for part in PARTS if properties.get(f"store.envelope.fields.{part}") != "false"]
        name = f"{each.target.replace(':', '/', 1).rstrip('/')}/{'*' if 'PARTITIONBY' in each.clauses else topic}"
        moves += _identity(each, "PARTITIONBY")
        if enveloped or config.flag("connect.s3.skip.null.values"):
            targets.append(SinkDataset(name, moves, "keeps", "it never deletes"))
        else:
            targets.append(SinkDataset(name, moves, "stops", f"it never deletes, and {UNCERTAIN}"))
    return targets
