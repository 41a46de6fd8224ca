"""The topics, connectors, processors and routes that hold personal data, or may."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tidegate.gdpr.lineage import Lineage, PersonalField, TopicInfo
from tidegate.gdpr.lineage.flow import ExternalStore
from tidegate.gdpr.lineage.graph import fields_as_json
from tidegate.gdpr.lineage.model import POSSIBLY, kind_of, name_of


def tags_of(fields: Iterable[PersonalField], possibly: bool) -> list[str]:
    return sorted({field.tag for field in fields if not field.possibly}) + [POSSIBLY] * possibly


@dataclass(frozen=True)
class Carrier:
    """A connector, processor or route."""

    node: str
    reads: Sequence[str]
    writes: Sequence[str]
    # What it writes.
    fields: Sequence[PersonalField]
    possibly_personal: bool
    stores: Sequence[ExternalStore]

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def tags(self) -> list[str]:
        return tags_of(self.fields, self.possibly_personal)


class Inventory:
    def __init__(self, lineage: Lineage) -> None:
        self.lineage = lineage
        self.topics = [topic for topic in lineage.topics.values() if topic.fields or topic.possibly_personal]
        # Nothing says whether these hold any.
        self.unannotated = [topic for topic in lineage.topics.values() if topic.unannotated]
        self.has_all_topics = bool(lineage.sources and lineage.sources.cluster)
        written: dict[str, set[PersonalField]] = defaultdict(set)
        for edge in lineage.edges:
            written[edge.via].add(edge.target)
        self.carriers = [
            Carrier(
                node,
                sorted({link.source for link in own}),
                sorted({link.target for link in own}),
                sorted(field for field in written[node] if not field.possibly),
                bool(lineage.reasons(node)) or any(field.possibly for field in written[node]),
                list(
                    filter(
                        None, map(lineage.store, sorted({end for each in own for end in (each.source, each.target)}))
                    )
                ),
            )
            for node, own in lineage.carriers.items()
        ]

    def of_kind(self, kind: str) -> list[Carrier]:
        return [carrier for carrier in self.carriers if kind_of(carrier.node) == kind]

    def as_json(self) -> dict[str, Any]:
        return {
            "version": 1,
            "topics": [_topic(topic) for topic in self.topics],
            "unannotated": [topic.name for topic in self.unannotated],
            "hasAllTopics": self.has_all_topics,
            **{
                f"{kind}s": list(map(self._carrier, self.of_kind(kind))) for kind in ("connector", "processor", "route")
            },
            "unresolved": [{"node": each.node, "reason": each.reason} for each in self.lineage.unresolved],
            "copies": self.lineage.remotes_as_json(),
        }

    def _carrier(self, carrier: Carrier) -> dict[str, Any]:
        return {
            "name": carrier.name,
            "reads": carrier.reads,
            "writes": carrier.writes,
            "tags": tags_of(carrier.fields, False),
            "possiblyPersonal": carrier.possibly_personal,
            "stores": [self.lineage.store_as_json(store) for store in carrier.stores],
        }


def _topic(topic: TopicInfo) -> dict[str, Any]:
    return {
        "name": topic.name,
        "exists": topic.exists,
        "cleanupPolicy": topic.config.get("cleanup.policy"),
        "compacted": topic.compacted,
        "retentionMs": topic.retention_ms,
        "retention": topic.retention,
        "quarantine": topic.is_quarantine,
        "fields": fields_as_json(topic.fields),
        "possiblyPersonal": topic.possibly_personal,
    }
