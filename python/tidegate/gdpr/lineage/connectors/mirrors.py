"""Connectors that copy topics between Kafka clusters. Nothing says at which end the traced cluster is."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tidegate.gdpr.lineage.connectors.config import Config
from tidegate.gdpr.lineage.connectors.java import Regex, matches_any
from tidegate.gdpr.lineage.connectors.moves import EVERYTHING
from tidegate.gdpr.lineage.connectors.sinks import SinkDataset
from tidegate.gdpr.lineage.connectors.sources import SourceDataset, unlisted

COPY = "if the connector reads this cluster, that is a copy on another one, and needs an erasure of its own"
_ORIGINAL = "if the connector writes this cluster, that is the original on another one"


@dataclass(frozen=True)
class Mirror:
    # What the two clusters are called.
    source: str
    target: str
    # A copy's name, with `*` for the original's.
    pattern: str
    copies: Callable[[str], bool]
    # All the topics that it can copy, where the settings spell them out.
    listed: list[str] | None

    def renamed(self, topic: str) -> str:
        return self.pattern.replace("*", topic)

    def sink(self, _config: Config, topic: str) -> list[SinkDataset]:
        return [SinkDataset(f"{self.target}/{topic}", EVERYTHING, "keeps", COPY)]

    def original_of(self, topic: str) -> str | None:
        prefix, _, suffix = self.pattern.partition("*")
        original = topic.removeprefix(prefix).removesuffix(suffix)
        return f"{self.source}/{original}" if self.copies(original) else None


MirrorReader = Callable[[Config], Mirror]


def originals(read: MirrorReader, config: Config) -> list[SourceDataset]:
    mirror = read(config)
    if mirror.listed is None:
        origins = [SourceDataset(f"{mirror.source}/*", mirror.pattern, EVERYTHING, _ORIGINAL, mirror.original_of)]
    else:
        topics = filter(mirror.copies, mirror.listed)
        origins = [
            SourceDataset(f"{mirror.source}/{one}", mirror.renamed(one), EVERYTHING, _ORIGINAL) for one in topics
        ]
    # MirrorMaker copies these whatever its list says.
    return [*origins, unlisted("*heartbeats")]


def mirror_maker(config: Config) -> Mirror:
    config.simple_class("topic.filter.class", "DefaultTopicFilter")
    policy = config.simple_class("replication.policy.class", "DefaultReplicationPolicy", "IdentityReplicationPolicy")
    source, target = (config.topic(f"{end}.cluster.alias", default=end) for end in ("source", "target"))
    separator = config.topic("replication.policy.separator", default=".")
    renames = policy == "DefaultReplicationPolicy"
    exclude = config.current("topics.exclude", "topics.blacklist")

    def copies(topic: str) -> bool:
        # It does not hand back what came from the target.
        is_back = renames and topic.startswith(target + separator)
        return not is_back and matches_any(config, "topics", topic, ".*") and not matches_any(config, exclude, topic)

    items = config.items("topics", ".*")
    listed = items if all(re.fullmatch(r"[\w.-]+", item, re.ASCII) for item in items) else None
    return Mirror(source, target, f"{source}{separator}*" if renames else "*", copies, listed)


def replicator(config: Config) -> Mirror:
    listed, excluded = config.items("topic.whitelist"), config.items("topic.blacklist")
    regex = Regex(config, "topic.regex") if config.has("topic.regex") else None
    pattern = config.text("topic.rename.format", "${topic}").replace("${topic}", "*")
    if config.topic("topic.rename.format", pattern, wild=True).count("*") != 1 and regex:
        raise config.fault("topic.rename.format", "does not give each topic a name of its own")

    def copies(topic: str) -> bool:
        return topic not in excluded and (topic in listed or bool(regex and regex.matches(topic)))

    return Mirror("source", "destination", pattern, copies, None if regex else listed)


def bookkeeping(_config: Config) -> list[SourceDataset]:
    """MirrorMaker's checkpoints and heartbeats hold offsets and times, and nothing of a record."""
    return [unlisted("*")]
