"""One connector's settings into flows and stores."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from tidegate.gdpr.lineage.connectors.chain import Chain
from tidegate.gdpr.lineage.connectors.classes import MIRRORS, SINKS, SOURCES, class_of
from tidegate.gdpr.lineage.connectors.config import DEAD_LETTERS, PLUGIN_VERSION, Config, UnreadableConfig
from tidegate.gdpr.lineage.connectors.converters import PAYLOAD, as_written, may_have_payload
from tidegate.gdpr.lineage.connectors.java import Regex
from tidegate.gdpr.lineage.connectors.mirrors import COPY, MirrorReader
from tidegate.gdpr.lineage.connectors.moves import EVERYTHING, UNKNOWN, between, move, then
from tidegate.gdpr.lineage.connectors.sinks import UNCERTAIN, Sink, SinkDataset
from tidegate.gdpr.lineage.connectors.sources import SourceDataset
from tidegate.gdpr.lineage.connectors.tombstones import settled
from tidegate.gdpr.lineage.flow import ExternalStore, FieldsOf, Flow, Reading


def read_connector(
    name: str,
    config: Mapping[str, object],
    topics: Collection[str],
    fields_of: FieldsOf,
    *,
    active_topics: Collection[str] | None = None,
    version: str | None = None,
) -> Reading:
    """`active_topics` are those that Connect has seen it use, and `version` is its plugin's.

    What cannot be read is unresolved, and never raises.
    """
    settings = {**config, PLUGIN_VERSION: version} if version else config
    return _ConnectorReader(name, Config(settings), topics, fields_of, active_topics).read()


class _ConnectorReader:
    def __init__(
        self, name: str, config: Config, topics: Collection[str], fields_of: FieldsOf, active: Collection[str] | None
    ) -> None:
        self._name, self._config, self._fields_of, self._active = name, config, fields_of, active
        self._known, self._topics = set(topics), sorted({*topics, *(active or ())})
        self._system, self._group, self._is_mirror = "unknown", "", False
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
            self._group = self._consumer_group()
            for topic in self._subscription():
                self._read_sink(topic, SINKS[kind][1] if kind else None)
                self._read_dead_letters(topic)
        else:
            if kind in MIRRORS:
                self._is_mirror = True
                self._read_copies(MIRRORS[kind])
            self._read_source(kind)
        flows, unresolved = list(dict.fromkeys(self._flows)), list(dict.fromkeys(self._unresolved))
        return Reading(flows, list(self._stores.values()), unresolved)

    def _any_topic(self, pattern: str = "*") -> list[str]:
        """Where the settings do not say: those that Connect has seen it use, or else all."""
        topics = self._topics if self._active is None else sorted(self._active)
        return [topic for topic in topics if fnmatchcase(topic, pattern)]

    def _is_here(self, topic: str) -> bool:
        """A mirror also names the topics of another cluster."""
        return not self._is_mirror or topic in self._known

    def _add(self, store: ExternalStore, moves: list[Flow]) -> None:
        topic = f"topic:{store.topics[0]}"
        if not self._is_here(store.topics[0]):
            return
        self._flows += between(topic, store.node, moves) if store.role == "sink" else between(store.node, topic, moves)
        if earlier := self._stores.get(store.name):
            store = replace(
                max(earlier, store, key=lambda each: (each.stops_on_tombstone, not each.deletes, not each.may_delete)),
                topics=tuple(dict.fromkeys(earlier.topics + store.topics)),
            )
        self._stores[store.name] = store

    def _consumer_group(self) -> str:
        config = self._config
        with suppress(UnreadableConfig):
            # Confluent Cloud names the group after an id of its own.
            if not (config.has("kafka.auth.mode") or config.has("kafka.api.key")):
                return config.text("consumer.override.group.id", "") or f"connect-{config.text('name', self._name)}"
        return ""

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
            targets = self._targets(topic, sink, topic) if sink else targets
        except UnreadableConfig as cause:
            self._unresolved.append(str(cause))
        for target in targets:
            self._add_target(topic, target)

    def _add_target(self, topic: str, target: SinkDataset) -> None:
        if not self._group:
            target = target.doubted("its consumer group is not known, so nothing shows that it has read a tombstone")
        deletes, stops, may_delete = (target.on_tombstone == each for each in ("deletes", "stops", "may delete"))
        store = ExternalStore(self._name, self._system, target.name, "sink", (topic,), deletes, stops, target.note)
        self._add(replace(store, may_delete=may_delete, group=self._group), target.moves)

    def _targets(self, topic: str, sink: Sink, seen_as: str) -> list[SinkDataset]:
        """`seen_as` is the topic's name as the transforms meet it."""
        chain, fields = Chain(self._config, self._unresolved), self._fields_of(topic)
        plain, tombstone = chain.record(seen_as, fields), chain.tombstone(seen_as, fields)
        enveloped = chain.record(seen_as, fields, PAYLOAD) if may_have_payload(self._config, fields) else {}
        targets = []
        for routed, moves in plain.items():
            for target in sink(self._config, routed):
                stored = then(moves, target.moves)
                if move("value") not in stored:
                    stored += then(enveloped.get(routed, []), target.moves)
                targets.append(replace(settled(self._config, target, routed, plain, tombstone), moves=stored))
        return targets

    def _read_copies(self, read: MirrorReader) -> None:
        """What a mirror takes from this cluster, if that is the one that it reads."""
        try:
            mirror = read(self._config)
            copied, active = list(filter(mirror.copies, sorted(self._known))), set(self._active or ())
            # All that Connect has seen it write is here, and is the copy of nothing here: so it reads elsewhere.
            is_inbound = active and active <= self._known and active.isdisjoint(map(mirror.renamed, copied))
            if is_inbound and not self._config.has("transforms"):
                return
            for topic in copied:
                for target in self._targets(topic, mirror.sink, mirror.renamed(topic)):
                    self._add_target(topic, target)
        except UnreadableConfig as cause:
            self._unresolved.append(str(cause))
            for topic in sorted(self._known):
                self._add_target(topic, SinkDataset("*/*", EVERYTHING + UNKNOWN, "keeps", COPY))

    def _read_dead_letters(self, topic: str) -> None:
        """They are the records as they were consumed, before any transform."""
        try:
            if self._config.has(DEAD_LETTERS):
                self._flows += between(f"topic:{topic}", f"topic:{self._config.topic(DEAD_LETTERS)}", EVERYTHING)
        except UnreadableConfig as cause:
            self._unresolved.append(str(cause))

    def _read_source(self, kind: str) -> None:
        own = ["__*"]
        try:
            if kind:
                chain = Chain(self._config, self._unresolved)
                for origin in SOURCES[kind][1](self._config):
                    # A router writes a single `*`, so a pattern that it made is never taken for the source's own.
                    for routed, moves in chain.record(origin.topic.replace("*", "**"), None, origin.moves).items():
                        if origin.name:
                            self._add_origin(origin, routed, moves)
                        else:
                            own.append(routed)
        except UnreadableConfig as cause:
            self._unresolved.append(str(cause))
            kind = ""
        strays = self._strays(own) if kind else self._guessed_topics()
        if strays and not self._unresolved:
            self._unresolved.append(f'Connect has seen it write "{strays[0]}", which its settings do not explain')
        for topic in strays:
            self._add(ExternalStore(self._name, self._system, "*", "source", (topic,)), UNKNOWN)

    def _strays(self, own: list[str]) -> list[str]:
        """The topics that Connect has seen it write, and that nothing accounts for."""
        reached = {topic for store in self._stores.values() for topic in store.topics}
        strays = (topic for topic in self._active or () if topic not in reached and self._is_here(topic))
        return sorted(topic for topic in strays if not any(fnmatchcase(topic, each) for each in own))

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
        fold = str.lower if origin.any_case else str
        known = [topic for topic in self._topics if fnmatchcase(fold(topic), fold(routed))]
        tables: dict[str, str | None] = dict.fromkeys(known or [routed], origin.name)
        if origin.table_of and routed == origin.topic.replace("*", "**"):
            tables = {topic: origin.table_of(topic) for topic in known}
        elif "*" in routed:
            tables = dict.fromkeys(self._any_topic(routed), origin.name)
            if not self._active:
                like = re.sub(r"\*+", "*", routed)
                self._unresolved.append(f'its settings do not say which topics like "{like}" it writes')
                moves = UNKNOWN
        for topic, table in tables.items():
            if table:
                store = ExternalStore(self._name, self._system, table, "source", (topic,), note=origin.note)
                self._add(store, as_written(self._config, moves, self._fields_of(topic)))
