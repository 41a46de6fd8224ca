"""What a topic still holds of a person, read uncommitted."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from tidegate.gdpr.search import Gaps, Match, Search
from tidegate.kafka.cluster import TopicConfig

_LISTED_UNCERTAIN = 20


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
    # The tag and text of the other identifiers under it, and whether a record there has no identifier at all.
    others: set[tuple[str, str]] = field(default_factory=set, repr=False)
    has_unnamed: bool = False
    # One of those people is under a legal hold, or may be.
    held: bool = False
    # The timestamp of the first record that superseded the person's last.
    covered_at: int = -1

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
    # For each partition: the offsets that were read, and the one after the person's last record and the last uncertain.
    offsets: Mapping[int, range] = field(default_factory=dict)
    ends: dict[int, int] = field(default_factory=dict)
    uncertain_ends: dict[int, int] = field(default_factory=dict)
    # The partition and offset of the first uncertain records.
    uncertain_at: list[tuple[int, int]] = field(default_factory=list)
    topic_id: str = ""

    def inherit(self, below: "Holding", *, is_copy: bool) -> None:
        """A tombstone is handed on, so a key is shared or held here if it is so further down."""
        own = {key.key for key in self.keys}
        for mark in ("shared", "held"):
            here, there = ({key.key for key in each.keys if getattr(key, mark)} for each in (self, below))
            # A route can mask keys. If it then has more such keys than this topic explains, any may lead to one.
            unexplained = is_copy and len(there - own) > len(here - there)
            for key in self.keys:
                setattr(key, mark, getattr(key, mark) or key.key in there or unexplained)

    def by_id(self, ends: Mapping[int, int]) -> dict[str, int]:
        """A topic that was made again has the same offsets for other records."""
        return {f"{self.topic_id}/{number}": end for number, end in ends.items()}


def survey(search: Search, name: str, config: TopicConfig, erased: Collection[bytes]) -> Holding:
    """`erased` are keys that got tombstones, by which those are known once the records are gone."""
    holding = _tally(search.topic(name, keys=erased), config, erased)
    # Who else is under a key shows only in a second pass, since their records can come first.
    if (keys := {each.key for each in holding.keys}) - set(erased):
        holding = _tally(search.topic(name, keys=keys.union(erased)), config, erased)
    holding.gaps, holding.offsets = search.gaps[name], search.offsets.get(name, {})
    return holding


def _tally(findings: Iterable[Match], config: TopicConfig, erased: Collection[bytes]) -> Holding:
    holding, keys = Holding(config), dict[tuple[int, bytes], Key]()
    for finding in findings:
        certain, tombstone = finding["kind"] == "certain", finding["tombstone"]
        partition, offset = finding["partition"], finding["offset"]
        raw = None if finding["key"] is None else bytes.fromhex(finding["key"])
        if certain or (tombstone and raw in erased):
            holding.tombstones += tombstone
            holding.records += not tombstone
            holding.newest = max(holding.newest, finding["timestamp"])
            if not tombstone:
                holding.ends[partition] = offset + 1
        elif finding["kind"] == "uncertain" or (raw in erased and not finding["others"]):
            holding.uncertain += 1
            holding.uncertain_ends[partition] = offset + 1
            if len(holding.uncertain_at) < _LISTED_UNCERTAIN:
                holding.uncertain_at.append((partition, offset))
        if raw is None or not config.compacted:
            continue
        key = keys.setdefault((partition, raw), Key(partition, raw))
        if not tombstone:
            key.shared |= finding["shared"] or not certain
            key.others.update(finding["others"])
            key.has_unnamed |= not certain and not finding["others"]
        if tombstone or not certain:
            key.covered_at = key.covered_at if key.covered else finding["timestamp"]
            key.successor = offset
        else:
            key.record = offset
            key.schema_header = bytes.fromhex(finding["key_schema"]) if finding["key_schema"] else None
    holding.keys = [key for key in keys.values() if key.record >= 0]
    return holding
