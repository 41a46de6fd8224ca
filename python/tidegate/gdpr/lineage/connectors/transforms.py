"""What each single message transform does to a record's fields, its topic and a tombstone."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from tidegate.gdpr.lineage.connectors.config import Config, UnreadableConfig
from tidegate.gdpr.lineage.connectors.java import Regex
from tidegate.gdpr.lineage.connectors.moves import EVERYTHING, Path, move, rename, select, then, within
from tidegate.gdpr.lineage.flow import Flow, Part


@dataclass(frozen=True)
class Input:
    """A record as one transform meets it."""

    config: Config
    # The one that its class names, as in ReplaceField$Key.
    part: Part
    topic: str
    # The part's leaves, or None where they are not known.
    fields: Callable[[], list[Path] | None]


@dataclass(frozen=True)
class TransformEffect:
    moves: list[Flow] = field(default_factory=lambda: EVERYTHING)
    # What the topic can become, with `*` for what depends on the record. None leaves it, and none at all drops it.
    topics: Sequence[str] | None = None
    # filled: it gets a value, and so is a tombstone no longer. may drop: that depends on Debezium's version.
    tombstone: Literal["passes", "dropped", "filled", "fails", "may drop", "unknown"] = "passes"


def _needs(part: Part) -> Literal["passes", "fails"]:
    return "fails" if part == "value" else "passes"


def _replace_field(record: Input) -> TransformEffect:
    config, part = record.config, record.part
    excluded = [(name,) for name in config.items(config.current("exclude", "blacklist"))]
    included = select(part, config.items(config.current("include", "whitelist")))
    kept = within(part, *then(included, [move(part, without=excluded)]))
    return TransformEffect(then(kept, rename(part, {(old,): (new,) for old, new in config.pairs("renames")})))


def _mask_field(record: Input) -> TransformEffect:
    masked = [(name,) for name in record.config.items("fields", None)]
    return TransformEffect(within(record.part, move(record.part, without=masked)), tombstone=_needs(record.part))


def _extract_field(record: Input) -> TransformEffect:
    path: Path = (record.config.text("field"),)
    if record.config.choice("field.syntax.version", "v1", "v2") == "v2":
        path = tuple(quoted or plain for quoted, plain in re.findall(r"`(.+?)`(?=\.|$)|([^.]+)", path[0]))
    return TransformEffect(within(record.part, move(record.part, path, ())))


def _hoist_field(record: Input) -> TransformEffect:
    moves = within(record.part, move(record.part, (), (record.config.text("field"),)))
    return TransformEffect(moves, tombstone="filled" if record.part == "value" else "passes")


def _flatten(record: Input) -> TransformEffect:
    part, joined = record.part, record.config.text("delimiter", ".").join
    if (fields := record.fields()) is None:
        return TransformEffect(within(part, move(part, kind="derived")))
    nested = [path for path in fields if len(path) > 1]
    moves = [move(part, path, (joined(path),)) for path in nested]
    # Flatten leaves an array whole. Paths do not show arrays, but a later transform that names one does.
    stems = {path[:size] for path in nested for size in range(1, len(path))}
    moves += [move(part, stem, (joined(stem),)) for stem in sorted(stems) if record.config.mentions(joined(stem))]
    return TransformEffect(within(part, move(part, without=nested), *moves))


def _value_to_key(record: Input) -> TransformEffect:
    keys = [move("value", (name,), into="key") for name in record.config.items("fields", None)]
    return TransformEffect(within("key", *keys), tombstone="fails")


def _header_from(record: Input) -> TransformEffect:
    config, part = record.config, record.part
    fields, headers = [(name,) for name in config.items("fields", None)], config.items("headers", None)
    if len(fields) != len(headers):
        raise config.fault("headers", 'is not as long as "fields"')
    moved = fields if config.choice("operation", "copy", "move") == "move" else []
    copies = [move(part, path, (name,), into="headers") for path, name in zip(fields, headers, strict=True)]
    return TransformEffect(within(part, move(part, without=moved), *copies), tombstone=_needs(part))


def _drop_headers(record: Input) -> TransformEffect:
    return TransformEffect(
        within("headers", move("headers", without=[(name,) for name in record.config.items("headers")]))
    )


def _timestamp_router(record: Input) -> TransformEffect:
    template = record.config.text("topic.format", "${topic}-${timestamp}")
    return TransformEffect(topics=[template.replace("${topic}", record.topic).replace("${timestamp}", "*")])


def _router(regex: str, replacement: str) -> Callable[[Input], TransformEffect]:
    return lambda record: TransformEffect(topics=Regex(record.config, regex).rename(record.topic, replacement))


def _unwrap(record: Input, *, is_legacy: bool = False) -> TransformEffect:
    config = record.config
    tombstone: Literal["passes", "dropped", "may drop"] = "dropped"
    if config.has(setting := "delete.tombstone.handling.mode") and not is_legacy:
        # Even the mode `tombstone` drops a real one: it makes its own out of the change event that deletes.
        mode = config.choice(setting, "tombstone", "drop", "rewrite", "rewrite-with-tombstone", "delete-to-tombstone")
        tombstone = "passes" if mode == "rewrite-with-tombstone" else "dropped"
    else:
        mode = config.choice("delete.handling.mode", "drop", "none", "rewrite")
        if not config.flag("drop.tombstones", True):
            version = (0,) if is_legacy else config.version("plugin.version")
            tombstone = "may drop" if version is None else "passes" if version < (3, 2) else "dropped"
    rows = [("after",), ("before",)] if mode.startswith("rewrite") else [("after",)]
    # What is no change event passes as it is.
    moves = [move("value", row, ()) for row in rows] + [move("value", without=[("after",), ("before",)])]
    added: list[tuple[str, Part]] = [("add.fields", "value"), ("add.headers", "headers")]
    for setting, into in added:
        for old, _, new in (item.partition(":") for item in config.items(setting)):
            if (path := tuple(old.split(".")))[0] in ("before", "after"):
                name = config.text(f"{setting}.prefix", "__") + (new or "_".join(path))
                moves.append(move("value", path, (name,), into=into))
    return TransformEffect(within("value", *moves), ["*"] if config.has("route.by.field") else None, tombstone)


def _unwrap_document(record: Input) -> TransformEffect:
    effect = _unwrap(record)
    # An update without its whole document gives the fields that changed.
    moves = then(rename("value", {("updateDescription", "updatedFields"): ("after",)}), effect.moves)
    if record.config.flag("flatten.struct"):
        moves = then(moves, within("value", move("value", kind="derived")))
    return replace(effect, moves=moves)


def _outbox_router(record: Input) -> TransformEffect:
    template = record.config.text("route.topic.replacement", "outbox.event.${routedByValue}")
    moves = [move("value", into=part, kind="derived") for part in ("value", "key", "headers")]
    return TransformEffect(moves, [re.sub(r"\$(\{\w+\}|\d+)", "*", template)], "dropped")


def _tombstone_handler(record: Input) -> TransformEffect:
    return TransformEffect(tombstone="fails" if record.config.text("behavior", "").lower() == "fail" else "dropped")


def _keeps_fields(_: Input) -> TransformEffect:
    return TransformEffect()


_APACHE: dict[str, Callable[[Input], TransformEffect]] = {
    "Cast": _keeps_fields,
    "DropHeaders": _drop_headers,
    "ExtractField": _extract_field,
    "Filter": lambda _: TransformEffect(topics=[], tombstone="dropped"),
    "Flatten": _flatten,
    "HeaderFrom": _header_from,
    "HoistField": _hoist_field,
    "InsertField": _keeps_fields,
    "InsertHeader": _keeps_fields,
    "MaskField": _mask_field,
    "RegexRouter": _router("regex", "replacement"),
    "ReplaceField": _replace_field,
    "SetSchemaMetadata": _keeps_fields,
    "TimestampConverter": _keeps_fields,
    "TimestampRouter": _timestamp_router,
    "ValueToKey": _value_to_key,
}
_TRANSFORMS: dict[str, Callable[[Input], TransformEffect]] = {
    **{f"org.apache.kafka.connect.transforms.{name}": read for name, read in _APACHE.items()},
    "io.confluent.connect.transforms.Filter": lambda _: TransformEffect(tombstone="unknown"),
    "io.confluent.connect.transforms.TombstoneHandler": _tombstone_handler,
    "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState": _unwrap_document,
    "io.debezium.transforms.ByLogicalTableRouter": _router("topic.regex", "topic.replacement"),
    "io.debezium.transforms.ToLogicalTopicRouter": _router("topic.regex", "topic.replacement"),
    "io.debezium.transforms.ExtractNewRecordState": _unwrap,
    "io.debezium.transforms.UnwrapFromEnvelope": partial(_unwrap, is_legacy=True),
    "io.debezium.transforms.openlineage.OpenLineage": _keeps_fields,
    "io.debezium.transforms.outbox.EventRouter": _outbox_router,
}


def step_of(config: Config, topic: str, fields: Callable[[Part], list[Path] | None]) -> TransformEffect:
    name, _, variant = (written := config.java_class("type")).partition("$")
    if name not in _TRANSFORMS or variant not in ("", "Key", "Value"):
        raise UnreadableConfig(f"the transform {written} is not known")
    part: Part = "key" if variant == "Key" else "value"
    return _TRANSFORMS[name](Input(config, part, topic, lambda: fields(part)))
