"""MongoDB's own sink, with its post processors."""

import orjson

from tidegate.gdpr.lineage.connectors.config import Config
from tidegate.gdpr.lineage.connectors.moves import EVERYTHING, move, rename, then, within
from tidegate.gdpr.lineage.connectors.sinks import CHANGED_ROW, UNCERTAIN, SinkDataset
from tidegate.gdpr.lineage.flow import Flow


def sink(connector: Config, topic: str) -> list[SinkDataset]:
    config = connector.overridden(f"topic.override.{topic}.")
    name = f"{config.text('database')}.{config.text('collection', topic)}"
    if config.text("namespace.mapper", "DefaultNamespaceMapper").rpartition(".")[2] != "DefaultNamespaceMapper":
        name = "*.*"
    tolerant = config.text(config.current("mongo.errors.tolerance", "errors.tolerance"), "none").lower() != "none"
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
    if config.flag("delete.on.null.values"):
        return [SinkDataset(name, moves, "deletes", "delete.on.null.values is true")]
    note = "delete.on.null.values is false" + (", and errors are tolerated" if tolerant else "")
    return [SinkDataset(name, moves, "keeps" if tolerant else "stops", note)]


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
