"""The topics that a route writes: what they take, and making sure that they exist."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tidegate.kafka import Cluster, ClusterError, KafkaSettings, NewTopic, Topic
from tidegate.kafka.cluster import TopicConfig
from tidegate.kafka.failures import Unsupported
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
# What a destination can do without, if a broker refuses it, and what that costs. Its policy and retention it cannot.
_DISPENSABLE = {
    "max.message.bytes": "a record that is too large for it goes to the quarantine",
    "min.insync.replicas": "the broker's default decides how many replicas must have a record before it counts",
    "max.compaction.lag.ms": "the source's deadline for compaction does not hold for it, so an erasure may take longer",
    "min.compaction.lag.ms": "a reader that lags may miss a value that the source would still show",
    "delete.retention.ms": "it keeps tombstones for the broker's default time",
    "message.timestamp.type": "records lose their timestamps if the broker's default is LogAppendTime",
    **dict.fromkeys(
        ["segment.ms", "segment.bytes", "min.cleanable.dirty.ratio"],
        "old records may leave it later than they leave the source",
    ),
    **dict.fromkeys(
        [*_LIFTED, "message.timestamp.after.max.ms"], "a record whose timestamp it refuses goes to the quarantine"
    ),
}
_DISPENSABLE_IN_QUARANTINE = {
    "max.message.bytes": "a blocked record that does not fit is kept without its largest part, and says so",
    "retention.ms": "the broker's limit decides how long blocked records are kept",
}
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
        config = self.destination_config
        for name in sorted(source.selection.masking) if config.compacted or not config.known else ():
            for mask in policies.masking[name].spec.masks:
                if mask.part == "key" and (mask.when or mask.normalize or not mask.is_keyed):
                    return (
                        f"the destination {'is' if config.known else 'may be'} compacted, "
                        f'and the {mask.method} mask of "{name}" would merge its keys; '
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


class _Side:
    """The topics of one cluster, as last seen."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.topics: dict[str, Topic] = {}
        self.configs: dict[str, TopicConfig] = {}
        # Why a topic could not be created, grown or described.
        self.errors: dict[str, str] = {}

    def refresh(self) -> None:
        self.topics = self.cluster.topics()
        self.configs = {name: config for name, config in self.configs.items() if name in self.topics}

    def lacks(self, name: str) -> bool:
        return name not in self.topics and name not in self.errors

    def create(self, wanted: Mapping[str, NewTopic]) -> bool:
        if not (new := {name: topic for name, topic in wanted.items() if self.lacks(name)}):
            return False
        self.errors |= self.cluster.create(new)
        self.refresh()
        for name in new.keys() & self.topics.keys():
            log.info('created the topic "%s"%s', name, self.cluster.where)
        return bool(new.keys() & self.topics.keys())

    def grow(self, wanted: Mapping[str, int]) -> None:
        if short := {name: count for name, count in wanted.items() if self.topics[name].partitions < count}:
            self.errors |= self.cluster.grow(short)
            self.cluster.await_partitions({name: count for name, count in short.items() if name not in self.errors})
            self.refresh()

    def read_configs(self, names: Collection[str]) -> None:
        # On a failure the settings that were read before stay, so that a running route goes on.
        configs, errors = self.cluster.read_configs([name for name in names if name in self.topics])
        self.configs |= configs
        for name, error in errors.items():
            if not isinstance(error, Unsupported):
                self.errors[name] = str(error)
            elif name not in self.configs:
                log.warning(
                    'the settings of "%s" are unknown, as the broker has no DescribeConfigs; '
                    "it is taken to be not compacted, and to take records of 1 MiB",
                    name,
                )
                self.configs[name] = TopicConfig({}, known=False)


class Provisioner:
    """Its methods raise ClusterError when Kafka cannot be reached."""

    def __init__(self, cluster: Cluster) -> None:
        # A quarantine stays beside its source.
        self._sources = _Side(cluster)
        self.destinations = _Side(cluster.elsewhere) if cluster.elsewhere else self._sources
        self._configs_read = 0.0

    @property
    def topics(self) -> dict[str, Topic]:
        """Those of the source's cluster."""
        return self._sources.topics

    def refresh(self) -> None:
        self._sources.refresh()

    def provide(self, sources: Sequence[RouteSource]) -> None:
        near, far = self._sources, self.destinations
        writing = [(each, each.destination) for each in sources if each.destination]
        if writing and far is not near:
            far.refresh()
        near.errors, far.errors = {}, {}
        # A chain's later sources are created by its earlier routes.
        while self._create(writing):
            pass
        wanted: dict[str, int] = {}
        for each, destination in writing:
            if each.route.spec.partitioning == "source" and each.source in near.topics and destination in far.topics:
                wanted[destination] = max(wanted.get(destination, 0), near.topics[each.source].partitions)
        far.grow(wanted)
        if due := time.monotonic() - self._configs_read > _CONFIG_SECONDS:
            self._configs_read = time.monotonic()
        quarantines = {each.route.spec.quarantine for each, _ in writing}
        for side, names in (far, {destination for _, destination in writing}), (near, quarantines):
            side.read_configs(names if due else names - side.configs.keys())

    def outputs(self, source: RouteSource, destination: str) -> OutputTopics:
        def find(side: _Side, name: str) -> tuple[Topic, TopicConfig]:
            if name in side.configs:
                return side.topics[name], side.configs[name]
            if name not in side.errors and (cause := self._sources.errors.get(source.source)):
                cause = f'"{name}" is missing or this user lacks Write on it, and it cannot be created: {cause}'
                raise ClusterError(cause)
            raise ClusterError(side.errors.get(name, f'"{name}" has not been seen yet'))

        return OutputTopics(*find(self.destinations, destination), *find(self._sources, source.route.spec.quarantine))

    def _create(self, writing: Sequence[tuple[RouteSource, str]]) -> bool:
        near, far = self._sources, self.destinations
        lacking = [(each, name) for each, name in writing if far.lacks(name) or near.lacks(each.route.spec.quarantine)]
        near.read_configs({each.source for each, _ in lacking})
        destinations: dict[str, NewTopic] = {}
        quarantines: dict[str, NewTopic] = {}
        for each, destination in lacking:
            if config := near.configs.get(each.source):
                source = near.topics[each.source]
                if config.known:
                    destinations.setdefault(destination, _like(source, config, elsewhere=far is not near))
                elif far.lacks(destination):
                    far.errors[destination] = (
                        f'create "{destination}" yourself: it must be like its source, whose settings are unknown'
                    )
                quarantines.setdefault(each.route.spec.quarantine, _quarantine_for(source, config))
        return far.create(destinations) | near.create(quarantines)


def _like(source: Topic, config: TopicConfig, *, elsewhere: bool) -> NewTopic:
    """Another cluster has its own number of brokers, and so its own ideas of replication."""
    kept = (_INHERITED - {"min.insync.replicas"} if elsewhere else _INHERITED) & config.overridden
    settings = {name: config.values[name] for name in kept} | dict.fromkeys(_LIFTED & config.overridden, str(_NO_LIMIT))
    if elsewhere:
        # Its defaults may be others too, and under these a record that the source keeps would be refused or lost.
        settings |= {
            name: config.values[name] for name in ("cleanup.policy", "max.message.bytes") if name in config.values
        }
    # LogAppendTime would overwrite the timestamps that the records keep.
    settings["message.timestamp.type"] = "CreateTime"
    return NewTopic(source.partitions, -1 if elsewhere else source.replicas, settings, _DISPENSABLE)


def _quarantine_for(source: Topic, config: TopicConfig) -> NewTopic:
    settings = {
        "cleanup.policy": "delete",
        "retention.ms": str(30 * DAY_MS),
        "max.message.bytes": str(min(config.max_bytes + _ROOM_FOR_REASONS, 2**31 - 1)),
    }
    return NewTopic(source.partitions, source.replicas, settings, _DISPENSABLE_IN_QUARANTINE)
