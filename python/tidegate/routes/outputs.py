"""The topics that a route writes: what they take, and making sure that they exist."""

import logging
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from tidegate.kafka import Cluster, ClusterError, KafkaSettings, NewTopic, Topic
from tidegate.kafka.cluster import TopicConfig
from tidegate.policies import PolicySet
from tidegate.policies.routing import RouteSource
from tidegate.storage.topics import DAY_MS

log = logging.getLogger("tidegate")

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
    "message.timestamp.after.max.ms",
}
# A record is older when it is copied than when the source took it, so the source's limit on its age would refuse it.
_LIFTED = {"message.timestamp.before.max.ms", "message.timestamp.difference.max.ms"}
_NO_LIMIT = 2**63 - 1
_ROOM_FOR_REASONS = 32 * 1024
_CONFIG_SECONDS = 30
_MAX_RECORD_BYTES = 48 * 1024 * 1024
_BATCH_BYTES, _BATCH_HEADER_BYTES = 1_000_000, 128


def producer_settings(settings: KafkaSettings, max_batch_bytes: int | None) -> dict[str, Any]:
    """A writer's arguments for a route's records. A broker applies a topic's size limit to whole batches."""
    given = settings.for_role("producer")
    defaults: dict[str, Any] = {"message.max.bytes": _MAX_RECORD_BYTES, "queue.buffering.max.kbytes": 64 * 1024}
    fixed: dict[str, Any] = {"partitioner": "murmur2_random"}
    if "compression.codec" not in given:
        # Or a record that fits its source only compressed would not fit the destination.
        defaults["compression.type"] = "lz4"
    if max_batch_bytes:
        wanted = int(given.get("batch.size", _BATCH_BYTES))
        fixed["batch.size"] = max(1, min(wanted, max_batch_bytes - _BATCH_HEADER_BYTES))
    return {"defaults": defaults, "fixed": fixed, "for_route": True}


@dataclass(frozen=True)
class OutputTopics:
    destination: Topic
    destination_config: TopicConfig
    quarantine: Topic
    quarantine_config: TopicConfig

    @property
    def max_batch_bytes(self) -> int:
        return min(self.destination_config.max_bytes, self.quarantine_config.max_bytes)

    def obstacle(self, policies: PolicySet, source: RouteSource) -> str | None:
        for name in sorted(source.selection.masking) if self.destination_config.compacted else ():
            for mask in policies.masking[name].spec.masks:
                if mask.part == "key" and (mask.when or mask.normalize or not mask.is_keyed):
                    return (
                        f'the destination is compacted, and the {mask.method} mask of "{name}" would merge its keys; '
                        "only hash and token may mask them, without when or normalize"
                    )
        if self.quarantine_config.compacted:
            quarantine = source.route.spec.quarantine
            return f'the quarantine "{quarantine}" is compacted, and would lose records; set cleanup.policy=delete'
        return None

    def for_engine(self, settings: KafkaSettings, source: RouteSource) -> dict[str, Any]:
        spec, given, values = source.route.spec, settings.for_role("producer"), self.destination_config.values
        compression = given.get("compression.type", given.get("compression.codec", "lz4"))
        foreseeable = compression == "none" or (compression == "lz4" and "compression.level" not in given)
        either = values.get("message.timestamp.difference.max.ms", _NO_LIMIT)
        limits = [int(values.get(f"message.timestamp.{side}.max.ms", either)) for side in ("before", "after")]
        return {
            "route": source.route_name,
            "destination": source.destination,
            "max_bytes": self.destination_config.max_bytes,
            "compression": compression if foreseeable else "other",
            "client_max_bytes": int(given.get("message.max.bytes", _MAX_RECORD_BYTES)),
            "timestamp_limits": None if values.get("message.timestamp.type") == "LogAppendTime" else limits,
            "compacted": self.destination_config.compacted,
            "tombstone_on_drop": spec.on_drop == "tombstone",
            "partition_by_key": spec.partitioning == "key",
            "quarantine": spec.quarantine,
            "quarantine_max_bytes": self.quarantine_config.max_bytes,
            "quarantine_partitions": self.quarantine.partitions,
        }


class Provisioner:
    """Its methods raise ClusterError when Kafka cannot be reached."""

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

    def provide(self, sources: Sequence[RouteSource]) -> None:
        self.errors = {}
        writing = [(each, each.destination) for each in sources if each.destination]
        # A chain's later sources are created by its earlier routes.
        while self._create(writing):
            pass
        wanted: dict[str, int] = {}
        for each, destination in writing:
            if each.route.spec.partitioning == "source" and {each.source, destination} <= self.topics.keys():
                wanted[destination] = max(wanted.get(destination, 0), self.topics[each.source].partitions)
        if short := {name: count for name, count in wanted.items() if self.topics[name].partitions < count}:
            self.errors |= self._cluster.grow(short)
            self._cluster.await_partitions({name: count for name, count in short.items() if name not in self.errors})
            self.refresh()
        written = {name for each, destination in writing for name in (destination, each.route.spec.quarantine)}
        if time.monotonic() - self._configs_read > _CONFIG_SECONDS:
            self._configs_read = time.monotonic()
            self._describe(written)
        else:
            self._describe(written - self._configs.keys())

    def outputs(self, source: RouteSource, destination: str) -> OutputTopics:
        quarantine = source.route.spec.quarantine
        for name in (destination, quarantine):
            if name not in self._configs:
                if name not in self.errors and (cause := self.errors.get(source.source)):
                    cause = f'"{name}" is missing or this user lacks Write on it, and it cannot be created: {cause}'
                    raise ClusterError(cause)
                raise ClusterError(self.errors.get(name, f'"{name}" is not there yet'))
        return OutputTopics(
            self.topics[destination], self._configs[destination], self.topics[quarantine], self._configs[quarantine]
        )

    def _create(self, writing: Sequence[tuple[RouteSource, str]]) -> bool:
        def is_missing(name: str) -> bool:
            return name not in self.topics and name not in self.errors

        lacking = [(each, name) for each, name in writing if is_missing(name) or is_missing(each.route.spec.quarantine)]
        self._describe({each.source for each, _ in lacking})
        new: dict[str, NewTopic] = {}
        for each, destination in lacking:
            if config := self._configs.get(each.source):
                new.setdefault(destination, _like(self.topics[each.source], config))
                new.setdefault(each.route.spec.quarantine, _quarantine_for(self.topics[each.source], config))
        if not (new := {name: topic for name, topic in new.items() if is_missing(name)}):
            return False
        self.errors |= self._cluster.create(new)
        self.refresh()
        for name in new.keys() & self.topics.keys():
            log.info('created the topic "%s"', name)
        return bool(new.keys() & self.topics.keys())

    def _describe(self, names: Collection[str]) -> None:
        # On a failure the settings that were read before stay, so that a running route goes on.
        configs, errors = self._cluster.configs([name for name in names if name in self.topics])
        self._configs |= configs
        self.errors |= errors


def _like(source: Topic, config: TopicConfig) -> NewTopic:
    inherited = {name: config.values[name] for name in _INHERITED & config.overridden}
    inherited |= dict.fromkeys(_LIFTED & config.overridden, str(_NO_LIMIT))
    # LogAppendTime would overwrite the timestamps that the records keep.
    return NewTopic(source.partitions, source.replicas, inherited | {"message.timestamp.type": "CreateTime"})


def _quarantine_for(source: Topic, config: TopicConfig) -> NewTopic:
    settings = {
        "cleanup.policy": "delete",
        "retention.ms": str(30 * DAY_MS),
        "max.message.bytes": str(min(config.max_bytes + _ROOM_FOR_REASONS, 2**31 - 1)),
    }
    return NewTopic(source.partitions, source.replicas, settings)
