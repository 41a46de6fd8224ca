"""One connector's settings into flows and stores."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from tidegate.gdpr.lineage.connectors.chain import Chain, Fields, Routed, Tombstone
from tidegate.gdpr.lineage.connectors.classes import SINKS, SOURCES, class_of
from tidegate.gdpr.lineage.connectors.config import Config, UnreadableConfig
from tidegate.gdpr.lineage.connectors.java import Regex
from tidegate.gdpr.lineage.connectors.moves import EVERYTHING, UNKNOWN, between, move, then, within
from tidegate.gdpr.lineage.connectors.sinks import UNCERTAIN, Sink, SinkDataset
from tidegate.gdpr.lineage.connectors.sources import SourceDataset
from tidegate.gdpr.lineage.flow import ExternalStore, FieldsOf, Flow, Reading

_DEAD_LETTERS = "errors.deadletterqueue.topic.name"
_PAYLOAD = within("value", move("value", ("payload",), ()))


def read_connector(
    name: str,
    config: Mapping[str, object],
    topics: Collection[str],
    fields_of: FieldsOf,
    *,
    active_topics: Collection[str] | None = None,
    version: str | None = None,
) -> Reading:
    """`active_topics` are those that Connect has seen it use. What cannot be read is unresolved, and never raises."""
    return _ConnectorReader(name, Config(config), topics, fields_of, active_topics).read()


class _ConnectorReader:
    def __init__(
        self, name: str, config: Config, topics: Collection[str], fields_of: FieldsOf, active: Collection[str] | None
    ) -> None:
        self._name, self._config, self._fields_of, self._active = name, config, fields_of, active
        self._topics = sorted({*topics, *(active or ())})
        self._system = "unknown"
        self._flows: list[Flow] = []
        self._stores: dict[str, ExternalStore] = {}
        self._unresolved: list[str] = []

    def read(self) -> Reading:
        kind = ""
        try:
            kind = class_of(self._config)
            self._system = (SINKS.get(kind) or SOURCES[kind])[0]
        except UnreadableConfig as cause:
            self._unresolved.append(str(cause) if self._config.names() else "its settings cannot be had")
        # Connect refuses a sink that has neither.
        if kind in SINKS or (not kind and (self._config.has("topics") or self._config.has("topics.regex"))):
            for topic in self._subscription():
                self._read_sink(topic, SINKS[kind][1] if kind else None)
                self._read_dead_letters(topic)
        else:
            self._read_source(kind)
        flows, unresolved = list(dict.fromkeys(self._flows)), list(dict.fromkeys(self._unresolved))
        return Reading(flows, list(self._stores.values()), unresolved)

    def _any_topic(self, pattern: str = "*") -> list[str]:
        """Where the settings do not say: those that Connect has seen it use, or else all."""
        topics = self._topics if self._active is None else sorted(self._active)
        return [topic for topic in topics if fnmatchcase(topic, pattern)]

    def _add(self, store: ExternalStore, moves: list[Flow]) -> None:
        topic = f"topic:{store.topics[0]}"
        self._flows += between(topic, store.node, moves) if store.role == "sink" else between(store.node, topic, moves)
        if earlier := self._stores.get(store.name):
            store = replace(
                max(earlier, store, key=lambda each: (each.stops_on_tombstone, not each.deletes)),
                topics=tuple(dict.fromkeys(earlier.topics + store.topics)),
            )
        self._stores[store.name] = store

    def _subscription(self) -> list[str]:
        config = self._config
        try:
            if config.has("topics.regex"):
                return list(filter(Regex(config, "topics.regex").matches, self._topics))
            return [config.topic("topics", topic) for topic in config.items("topics", None)]
        except UnreadableConfig as cause:
            self._unresolved.append(str(cause))
            for topic in self._any_topic():
                self._add_target(topic, SinkDataset("*", EVERYTHING + UNKNOWN, "stops", UNCERTAIN))
                self._read_dead_letters(topic)
            return []

    def _read_sink(self, topic: str, sink: Sink | None) -> None:
        targets = [SinkDataset(topic, EVERYTHING + UNKNOWN, "stops", UNCERTAIN)]
        try:
            targets = self._targets(topic, sink) if sink else targets
        except UnreadableConfig as cause:
            self._unresolved.append(str(cause))
        for target in targets:
            self._add_target(topic, target)

    def _add_target(self, topic: str, target: SinkDataset) -> None:
        deletes, stops = target.on_tombstone == "deletes", target.on_tombstone == "stops"
        store = ExternalStore(self._name, self._system, target.name, "sink", (topic,), deletes, stops, target.note)
        self._add(replace(store, group=f"connect-{self._name}"), target.moves)

    def _targets(self, topic: str, sink: Sink) -> list[SinkDataset]:
        chain, fields = Chain(self._config, self._unresolved), self._fields_of(topic)
        plain, tombstone = chain.record(topic, fields), chain.tombstone(topic, fields)
        enveloped = chain.record(topic, fields, _PAYLOAD) if self._may_have_envelope(fields) else {}
        targets = []
        for routed, moves in plain.items():
            for target in sink(self._config, routed):
                stored = then(moves, target.moves)
                if move("value") not in stored:
                    stored += then(enveloped.get(routed, []), target.moves)
                targets.append(replace(self._after_transforms(target, routed, plain, tombstone), moves=stored))
        return targets

    def _may_have_envelope(self, fields: Fields) -> bool:
        """The JSON converter hands on only the `payload` of {schema, payload}. It may be the worker's own."""
        converter, schemas = "JsonConverter", True
        with suppress(UnreadableConfig):
            converter = self._config.text("value.converter", converter)
            schemas = self._config.flag("value.converter.schemas.enable", True)
        has_payload = fields is None or any(path[:1] == ("payload",) for path in fields.get("value", [("payload",)]))
        return converter.endswith("JsonConverter") and schemas and has_payload

    def _after_transforms(self, target: SinkDataset, routed: str, record: Routed, tombstone: Tombstone) -> SinkDataset:
        """What a tombstone does, given what the transforms do to it first."""
        fates = tombstone.fates
        if "fails" in fates and self._config.text("errors.tolerance", "none").lower() != "all":
            return replace(target, on_tombstone="stops", note=f'the transform "{fates["fails"]}" fails on a tombstone')
        if target.on_tombstone == "stops" and tombstone.routed:
            return target
        if "unknown" in fates:
            return replace(
                target, on_tombstone="stops", note=f'it has the transform "{fates["unknown"]}", and {UNCERTAIN}'
            )
        for fate, alias in fates.items():
            verb = {"filled": "gives a tombstone a value", "may drop": "may drop tombstones"}.get(
                fate, "drops tombstones"
            )
            return replace(target, on_tombstone="keeps", note=f'the transform "{alias}" {verb}')
        keys = [
            {each for each in moves.get(routed, []) if each.target.part == "key"}
            for moves in (record, tombstone.routed)
        ]
        if target.on_tombstone == "deletes" and ("*" in routed + target.name or keys[0] != keys[1]):
            return replace(target, on_tombstone="keeps", note="a tombstone gets another target or key than its record")
        return target

    def _read_dead_letters(self, topic: str) -> None:
        """They are the records as they were consumed, before any transform."""
        try:
            if self._config.has(_DEAD_LETTERS):
                self._flows += between(f"topic:{topic}", f"topic:{self._config.topic(_DEAD_LETTERS)}", EVERYTHING)
        except UnreadableConfig as cause:
            self._unresolved.append(str(cause))

    def _read_source(self, kind: str) -> None:
        try:
            if kind:
                chain = Chain(self._config, self._unresolved)
                for origin in SOURCES[kind][1](self._config, self._topics):
                    for routed, moves in chain.record(origin.topic, None, origin.moves).items():
                        self._add_origin(origin, routed, moves)
        except UnreadableConfig as cause:
            self._unresolved.append(str(cause))
            kind = ""
        # A transform that could not be read may have sent records elsewhere.
        strays = self._guessed_topics() if not kind else sorted(self._active or ()) if self._unresolved else []
        reached = {topic for store in self._stores.values() for topic in store.topics} if kind else set()
        for topic in (topic for topic in strays if topic not in reached):
            self._add(ExternalStore(self._name, self._system, "*", "source", (topic,)), UNKNOWN)

    def _guessed_topics(self) -> list[str]:
        """Of a source that could not be read."""
        config = self._config
        with suppress(UnreadableConfig):
            if not config.has("transforms"):
                if config.has(setting := config.current("kafka.topic", "topic")):
                    return list(dict.fromkeys([config.topic(setting), *(self._active or ())]))
                if config.has("topic.prefix"):
                    prefix = config.topic("topic.prefix")
                    return [
                        topic for topic in self._topics if topic.startswith(prefix) or topic in (self._active or ())
                    ]
        return self._any_topic()

    def _add_origin(self, origin: SourceDataset, routed: str, moves: list[Flow]) -> None:
        tables: dict[str, str | None] = {routed: origin.name}
        if origin.table_of and routed == origin.topic:
            tables = {topic: origin.table_of(topic) for topic in self._topics if fnmatchcase(topic, routed)}
        elif "*" in routed:
            tables = dict.fromkeys(self._any_topic(routed), origin.name)
            if self._active is None:
                self._unresolved.append(f'its settings do not say which topics like "{routed}" it writes')
                moves = UNKNOWN
        for topic, table in tables.items():
            if table:
                self._add(ExternalStore(self._name, self._system, table, "source", (topic,), note=origin.note), moves)
