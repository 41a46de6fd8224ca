"""MongoDB's own connectors: the sink, with its post processors, and the source."""

import re

import orjson

from tidegate.gdpr.lineage.connectors.config import DEAD_LETTERS, Config
from tidegate.gdpr.lineage.connectors.moves import EVERYTHING, move, rename, then, within
from tidegate.gdpr.lineage.connectors.sinks import CHANGED_ROW, SKIPS_FAILURES, UNCERTAIN, SinkDataset
from tidegate.gdpr.lineage.connectors.sources import SourceDataset
from tidegate.gdpr.lineage.flow import Flow

_IDS_FROM_KEY = ("FullKeyStrategy", "PartialKeyStrategy", "ProvidedInKeyStrategy")
_WRITES_BY_ID = (
    "DefaultWriteModel",
    "InsertOneDefault",
    "ReplaceOneDefault",
    "UpdateOneDefault",
    "UpdateOneTimestamps",
)
_AS_TEXT = [move("value", kind="derived"), move("key", kind="derived")]
_DOCUMENTS = [
    ("fullDocument",),
    ("fullDocumentBeforeChange",),
    ("documentKey",),
    ("updateDescription", "updatedFields"),
]


def sink(connector: Config, topic: str) -> list[SinkDataset]:
    config = connector.overridden(f"topic.override.{topic}.")
    name = f"{config.text('database')}.{config.text('collection', topic)}"
    if config.text("namespace.mapper", "DefaultNamespaceMapper").rpartition(".")[2] != "DefaultNamespaceMapper":
        name = "*.*"
    if handler := config.java_class("change.data.capture.handler", ""):
        if ".debezium.rdbms." not in handler:
            return [SinkDataset(name, [move("value", kind="derived"), move("key")], "stops", UNCERTAIN)]
        moves = then(CHANGED_ROW, [move("value"), move("key")])
        return [SinkDataset(name, moves, "keeps", "change.data.capture.handler skips tombstones")]
    strategy = config.java_class("document.id.strategy", "BsonOidStrategy").rpartition(".")[2]
    moves = [move("value"), move("key")] if "Key" in strategy else [move("value")]
    for processor in config.items("post.processor.chain"):
        moves = then(moves, _post_processor(config, processor.rpartition(".")[2]))
    if "Value" in strategy:
        # The id is taken before any field is left out.
        listed = config.items("document.id.strategy.partial.value.projection.list")
        allows = config.text("document.id.strategy.partial.value.projection.type", "").lower() == "allowlist"
        for path in ["_id"] if strategy == "ProvidedInValueStrategy" else listed if allows else [""]:
            moves.append(move("value", tuple(step for step in path.split("*")[0].split(".") if step)))
    target = _on_tombstone(config, strategy, SinkDataset(name, moves, "deletes", "delete.on.null.values is true"))
    tolerance = config.current("mongo.errors.tolerance", "errors.tolerance")
    if config.text(tolerance, "none").lower() == "none":
        return [target]
    if target.on_tombstone == "stops":
        return [target.but("keeps", f"{target.note}, and errors are tolerated")]
    return [target.doubted(f"{tolerance} {SKIPS_FAILURES}")]


def _on_tombstone(config: Config, ids: str, target: SinkDataset) -> SinkDataset:
    if not config.flag("delete.on.null.values"):
        return target.but("stops", "delete.on.null.values is false")
    writes, deletes = (
        config.java_class(setting, default).rpartition(".")[2].removesuffix("Strategy")
        for setting, default in [
            ("writemodel.strategy", "DefaultWriteModel"),
            ("delete.writemodel.strategy", "DeleteOneDefault"),
        ]
    )
    if (deletes, ids) == ("DeleteOneTombstoneBusinessKey", "PartialKeyStrategy"):
        return target.doubted("a tombstone deletes one document, and only if that holds the fields of the key")
    if deletes != "DeleteOneDefault":
        return target.but("stops", f"it has its own delete.writemodel.strategy, and {UNCERTAIN}")
    if ids not in _IDS_FROM_KEY:
        return target.but("stops", "document.id.strategy does not take the id from the key")
    if "BusinessKey" in writes:
        return target.but("keeps", "writemodel.strategy does not store the _id that a tombstone deletes by")
    if writes not in _WRITES_BY_ID or config.has("timeseries.timefield"):
        return target.doubted("it may not write one document for each _id, and a tombstone deletes only one")
    if not config.flag("document.id.strategy.overwrite.existing"):
        return target.doubted(
            "without document.id.strategy.overwrite.existing=true, a tombstone can miss a record that had its own _id"
        )
    return target


def _post_processor(config: Config, name: str) -> list[Flow]:
    if name in ("DocumentIdAdder", "KafkaMetaAdder", "NullFieldValueRemover") or name.endswith("KeyProjector"):
        return EVERYTHING
    if name.endswith("ValueProjector") and "*" not in config.text("value.projection.list", ""):
        paths = [tuple(item.split(".")) for item in config.items("value.projection.list")]
        if name.lower().startswith(("allowlist", "whitelist")):
            return within("value", *(move("value", path) for path in [("_id",), *paths]))
        if name.lower().startswith(("blocklist", "blacklist")):
            return within("value", move("value", without=paths))
    if name == "RenameByMapping":
        try:
            entries = orjson.loads(config.text("field.renamer.mapping", "[]"))
            names = {tuple(entry["oldName"].split(".")): str(entry["newName"]) for entry in entries}
        except (ValueError, TypeError, KeyError, AttributeError):
            raise config.fault("field.renamer.mapping", "is not a JSON list of oldName and newName") from None
        return rename("value", {old[1:]: (*old[1:-1], new) for old, new in names.items() if old[0] == "value"})
    raise config.fault("post.processor.chain", "has a processor or a wildcard that Tidegate cannot follow")


def source(config: Config) -> list[SourceDataset]:
    config.simple_class("topic.mapper", "DefaultTopicMapper")
    moves = [move("value", (), path) for path in _DOCUMENTS]
    if config.flag("publish.full.document.only"):
        moves = [move("value")]
    if re.search(r"\$(addFields|project|replaceRoot|replaceWith|set)\b", pipeline := config.text("pipeline", "")):
        if re.search(r"\bns\b", pipeline):
            raise config.fault("pipeline", "may change the namespace that gives the topic")
        moves = [move("value", kind="derived")]
    moves.append(move("value", into="key", kind="derived"))
    separator = config.text("topic.separator", ".")
    namespace = [config.text("database", "*"), config.text("collection", "*")]
    prefix, suffix = config.text("topic.prefix", ""), config.text("topic.suffix", "")
    topic = separator.join(filter(None, [prefix, *_mapped(config, *namespace), suffix]))

    def table_of(topic: str) -> str:
        return topic.removeprefix(prefix + separator).removesuffix(separator + suffix).replace(separator, ".", 1)

    name, note = ".".join(namespace), "it reads the change stream there"
    topic = config.topic("collection", topic, wild=True)
    origins = [SourceDataset(name, topic, moves, note, table_of if "*" in topic[1:] and topic[0] != "*" else None)]
    if config.has(setting := config.current("mongo.errors.deadletterqueue.topic.name", DEAD_LETTERS)):
        origins.append(SourceDataset(name, config.topic(setting), then(moves, _AS_TEXT), note))
    return origins


def _mapped(config: Config, database: str, collection: str) -> list[str]:
    """The parts of a topic's name between its prefix and its suffix."""
    try:
        names = {key: str(name) for key, name in orjson.loads(config.text("topic.namespace.map", "{}")).items() if name}
    except (ValueError, AttributeError):
        raise config.fault("topic.namespace.map", "is not a JSON object") from None
    if exact := names.get(f"{database}.{collection}"):
        return [exact]
    if any(key.startswith("/") or ("*" in (database, collection) and key != "*") for key in names):
        raise config.fault(
            "topic.namespace.map", "depends on a pattern, or on collections that only the database knows"
        )
    if database in names:
        return [names[database], collection]
    return [names["*"]] if "*" in names else [database, collection]
