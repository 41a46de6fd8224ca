"""What a topic still holds of a person, read uncommitted."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from tidegate.gdpr.search import Gaps, Match, Search
from tidegate.kafka.cluster import TopicConfig


@dataclass
class Key:
    """One key on one partition of a compacted topic."""

    partition: int
    key: bytes
    schema_header: bytes | None = None
    # The offsets of the person's last record under it, and of the last tombstone or record of someone else.
    record: int = -1
    successor: int = -1
    # Someone else's data is under it too.
    shared: bool = False

    @property
    def covered(self) -> bool:
        """Compaction will remove the person's records."""
        return self.successor > self.record


@dataclass
class Holding:
    config: TopicConfig
    gaps: Gaps = field(default_factory=Gaps)
    records: int = 0
    tombstones: int = 0
    uncertain: int = 0
    # The latest timestamp among them.
    newest: int = -1
    # Those that the person has records under.
    keys: list[Key] = field(default_factory=list)


def survey(search: Search, name: str, config: TopicConfig, erased: Collection[bytes]) -> Holding:
    """`erased` are keys that got tombstones, by which those are known once the records are gone."""
    holding = _tally(search.topic(name, keys=erased), config, erased)
    # Who else is under a key shows only in a second pass, since their records can come first.
    if (keys := {each.key for each in holding.keys}) - set(erased):
        holding = _tally(search.topic(name, keys=keys.union(erased)), config, erased)
    holding.gaps = search.gaps[name]
    return holding


def _tally(findings: Iterable[Match], config: TopicConfig, erased: Collection[bytes]) -> Holding:
    holding, keys = Holding(config), dict[tuple[int, bytes], Key]()
    for finding in findings:
        certain, tombstone = finding["kind"] == "certain", finding["tombstone"]
        raw = None if finding["key"] is None else bytes.fromhex(finding["key"])
        if certain or (tombstone and raw in erased):
            holding.tombstones += tombstone
            holding.records += not tombstone
            holding.newest = max(holding.newest, finding["timestamp"])
        elif finding["kind"] == "uncertain":
            holding.uncertain += 1
        if raw is None or not config.compacted:
            continue
        key = keys.setdefault((finding["partition"], raw), Key(finding["partition"], raw))
        key.shared |= not tombstone and (finding["shared"] or not certain)
        if tombstone or not certain:
            key.successor = finding["offset"]
        else:
            key.record = finding["offset"]
            key.schema_header = bytes.fromhex(finding["key_schema"]) if finding["key_schema"] else None
    holding.keys = [key for key in keys.values() if key.record >= 0]
    return holding
