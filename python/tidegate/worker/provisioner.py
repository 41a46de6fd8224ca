"""Making sure that the topics a route writes exist, and are fit for it."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tidegate.kafka import Cluster, NewTopic, Topic
from tidegate.kafka.cluster import TopicConfig
from tidegate.policies.routing import Pair
from tidegate.worker.internal_topics import DAY_MS, INTERNAL_TOPICS
from tidegate.worker.status import log

_INHERITED = {
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "max.message.bytes",
    "min.compaction.lag.ms",
    "max.compaction.lag.ms",
    "delete.retention.ms",
    "min.cleanable.dirty.ratio",
    "segment.ms",
    "segment.bytes",
    "min.insync.replicas",
}
_ROOM_FOR_REASONS = 32 * 1024
_CONFIG_SECONDS = 30
_APPEARANCE_SECONDS = 5


@dataclass(frozen=True)
class Outputs:
    destination: Topic
    destination_config: TopicConfig
    quarantine: Topic
    quarantine_config: TopicConfig


class Provisioner:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.topics: dict[str, Topic] = {}
        self._configs: dict[str, TopicConfig] = {}
        self._configs_read = 0.0
        # Why a topic could not be created, grown or described.
        self.errors: dict[str, str] = {}

    def refresh(self) -> None:
        self.topics = self._cluster.topics()
        self._configs = {name: config for name, config in self._configs.items() if name in self.topics}

    def provide(self, pairs: Sequence[Pair]) -> None:
        self.errors = {}
        writing = [(pair, pair.destination) for pair in pairs if pair.destination]
        # A chain's later sources are created by its earlier pairs.
        while self._create(writing):
            pass
        wanted: dict[str, int] = {}
        for pair, destination in writing:
            if pair.route.spec.partitioning == "source" and {pair.source, destination} <= self.topics.keys():
                wanted[destination] = max(wanted.get(destination, 0), self.topics[pair.source].partitions)
        if short := {name: count for name, count in wanted.items() if self.topics[name].partitions < count}:
            self.errors |= self._cluster.grow(short)
            self._await({name: count for name, count in short.items() if name not in self.errors})
        written = {name for pair, destination in writing for name in (destination, pair.route.spec.quarantine)}
        if time.monotonic() - self._configs_read > _CONFIG_SECONDS:
            self._configs_read = time.monotonic()
            self._describe(written)
        else:
            self._describe(written - self._configs.keys())

    def outputs(self, pair: Pair, destination: str) -> Outputs | str:
        """The pair's destination and quarantine, or why it has none."""
        quarantine = pair.route.spec.quarantine
        for name in (destination, quarantine):
            if name not in self._configs:
                if name not in self.errors and (cause := self.errors.get(pair.source)):
                    return f'"{name}" is missing or this user lacks Write on it, and it cannot be created: {cause}'
                return self.errors.get(name, f'"{name}" is not there yet')
        if self._configs[quarantine].compacted:
            return f'the quarantine "{quarantine}" is compacted, and would lose records; set cleanup.policy=delete'
        return Outputs(
            self.topics[destination],
            self._configs[destination],
            self.topics[quarantine],
            self._configs[quarantine],
        )

    def _create(self, writing: Sequence[tuple[Pair, str]]) -> bool:
        def is_missing(name: str) -> bool:
            return name not in self.topics and name not in self.errors

        lacking = [(pair, name) for pair, name in writing if is_missing(name) or is_missing(pair.route.spec.quarantine)]
        self._describe({pair.source for pair, _ in lacking})
        new = dict(INTERNAL_TOPICS)
        for pair, destination in lacking:
            if config := self._configs.get(pair.source):
                new.setdefault(destination, _like(self.topics[pair.source], config))
                new.setdefault(pair.route.spec.quarantine, _quarantine_for(self.topics[pair.source], config))
        new = {name: topic for name, topic in new.items() if is_missing(name)}
        self.errors |= self._cluster.create(new)
        created = {name: 1 for name in new if name not in self.errors}
        self._await(created)
        for name in created.keys() & self.topics.keys():
            log.info('created the topic "%s"', name)
        return bool(created.keys() & self.topics.keys())

    def _await(self, partitions: dict[str, int]) -> None:
        """Brokers learn of a new topic or partition a moment after the controller."""
        deadline = time.monotonic() + _APPEARANCE_SECONDS
        while partitions and time.monotonic() < deadline:
            self.refresh()
            if all(name in self.topics and self.topics[name].partitions >= count for name, count in partitions.items()):
                return
            time.sleep(0.05)

    def _describe(self, names: Collection[str]) -> None:
        # On a failure the settings that were read before stay, so that a running route goes on.
        configs, errors = self._cluster.configs([name for name in names if name in self.topics])
        self._configs |= configs
        self.errors |= errors


def _like(source: Topic, config: TopicConfig) -> NewTopic:
    inherited = {name: config.values[name] for name in _INHERITED & config.overridden}
    # LogAppendTime would overwrite the timestamps that the records keep.
    return NewTopic(source.partitions, source.replicas, inherited | {"message.timestamp.type": "CreateTime"})


def _quarantine_for(source: Topic, config: TopicConfig) -> NewTopic:
    settings = {
        "cleanup.policy": "delete",
        "retention.ms": str(30 * DAY_MS),
        "max.message.bytes": str(min(config.max_bytes + _ROOM_FOR_REASONS, 2**31 - 1)),
    }
    return NewTopic(source.partitions, source.replicas, settings)
