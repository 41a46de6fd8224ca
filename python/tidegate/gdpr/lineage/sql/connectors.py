"""ksqlDB's CREATE and DROP CONNECTOR, as the settings that Kafka Connect gets."""

import re
from collections.abc import Collection, Iterator, Sequence

from tidegate.gdpr.lineage.sql.model import Statement
from tidegate.gdpr.lineage.sql.tokens import Cursor, nest, quote

CREATES = ("CREATE SINK CONNECTOR", "CREATE SOURCE CONNECTOR", "CREATE CONNECTOR")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_JDBC_SOURCE = "io.confluent.connect.jdbc.JdbcSourceConnector"
_TRANSFORMS = "org.apache.kafka.connect.transforms"


def read_connector(statement: Statement, variables: Collection[str]) -> bool:
    """Gives whether the statement is about a connector. `variables` are the names that DEFINE gives values."""
    cursor = Cursor(statement.tokens)
    verb = cursor.accept(*CREATES, "DROP CONNECTOR")
    if not verb:
        return False
    if verb in CREATES:
        statement.verb = "connector"
        # Until its settings are read, it may use any topic.
        statement.settings = {} if "SOURCE" in verb else {"topics.regex": ".*"}
    cursor.accept("IF NOT EXISTS", "IF EXISTS")
    statement.name = (cursor.name(),)
    if verb not in CREATES:
        cursor.end()
        statement.verb = "drop"
        return True
    cursor = Cursor(nest(cursor.until()))
    cursor.expect("WITH")
    settings = _settings(Cursor(cursor.group()), variables)
    cursor.end()
    statement.settings = _with_key(settings) | {"name": statement.name[0]}
    return True


def _settings(cursor: Cursor, variables: Collection[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    while cursor:
        name = cursor.take("word", "quoted", "string").text
        if name in settings:
            raise cursor.peek(-1).unexpected()
        cursor.expect("=")
        if word := cursor.accept("TRUE", "FALSE", "NULL"):
            text = "" if word == "NULL" else word.lower()
        else:
            text = cursor.accept("-") + cursor.take("string", "number").text
        # Spelt like a config provider's value, a variable leaves unresolved just what depends on it.
        settings[name] = _VARIABLE.sub(lambda use: "${ksql:}" if use[1].upper() in variables else use[0], text)
        if cursor:
            cursor.expect(",")
    return settings


def _with_key(settings: dict[str, str]) -> dict[str, str]:
    """ksqlDB turns a JDBC source's `key` into two transforms."""
    if settings.get("connector.class") != _JDBC_SOURCE or not (key := settings.pop("key", "")):
        return settings
    return settings | {
        "transforms": ",".join(filter(None, [settings.get("transforms"), "ksqlCreateKey", "ksqlExtractString"])),
        "transforms.ksqlCreateKey.type": f"{_TRANSFORMS}.ValueToKey",
        "transforms.ksqlCreateKey.fields": key,
        "transforms.ksqlExtractString.type": f"{_TRANSFORMS}.ExtractField$Key",
        "transforms.ksqlExtractString.field": key,
    }


class Connectors:
    """Every connector that was ever created counts, since its store keeps what it wrote."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self._last = {each.name: each for each in statements if each.verb == "connector" and each.name}

    def created(self, script: Sequence[Statement]) -> dict[str, dict[str, str]]:
        return {self._name(each): each.settings for each in script if each.verb == "connector"}

    def doubts(self, script: Sequence[Statement]) -> Iterator[str]:
        """A connector that no longer runs deletes nothing, whatever its settings say."""
        for at, each in enumerate(script):
            if each.verb == "connector" and each.name and self._name(each) != each.name[0]:
                fate = "is also created with other settings"
            elif each.verb == "drop" and not any((s.verb, s.name) == ("connector", each.name) for s in script[at:]):
                fate = "is dropped"
            else:
                continue
            yield f"line {each.tokens[0].line}: the connector {quote(each.name[0])} {fate}, and its data may remain"

    def _name(self, statement: Statement) -> str:
        if statement.name and self._last[statement.name].settings == statement.settings:
            return statement.name[0]
        return " ".join([*statement.name, f"at line {statement.tokens[0].line} of {statement.processor.name}"])
