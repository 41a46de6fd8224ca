"""What an export found, which is also its archive's manifest."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from tidegate.gdpr.lineage.flow import ExternalStore

FORMAT_VERSION = 1


@dataclass
class TopicCopy:
    name: str
    records: int = 0
    # Records with the identifier's text in a field that is not known to be an identifier. They are not handed over.
    uncertain: int = 0
    # Where something was left out as being someone else's, as `<part>:<path>`.
    withheld: set[str] = field(default_factory=set)
    # What could not be read.
    problems: list[str] = field(default_factory=list)
    # Nothing of it, or only some, could be fetched.
    failed: bool = False
    # The fields of a Topic's `people` that none of the records had. A misspelt one withholds nothing.
    unmet: list[str] = field(default_factory=list)
    # False where none of it was read, so that its counts say nothing.
    searched: bool = True
    # It is a route's destination on another cluster, where whatever reads it may hold more.
    elsewhere: bool = False


@dataclass(frozen=True)
class Export:
    id: str
    time: datetime
    tag: str
    topics: Sequence[TopicCopy]
    # Tables, indexes and buckets that may hold more.
    stores: Sequence[ExternalStore]
    # All that could not be read or followed.
    gaps: Sequence[str]
    # Of the case.
    reference: str = ""

    @property
    def records(self) -> int:
        return sum(topic.records for topic in self.topics)

    @property
    def uncertain(self) -> int:
        return sum(topic.uncertain for topic in self.topics)

    @property
    def complete(self) -> bool:
        """As far as Kafka goes."""
        return not self.gaps and not self.uncertain

    def to_json(self) -> dict[str, Any]:
        """It has neither the identifier nor any record's contents."""
        return {
            "version": FORMAT_VERSION,
            "id": self.id,
            "reference": self.reference,
            "time": self.time.isoformat(timespec="seconds"),
            "tag": self.tag,
            "records": self.records,
            "complete": self.complete,
            "topics": [asdict(topic) | {"withheld": sorted(topic.withheld)} for topic in self.topics],
            "stores": [
                {"connector": store.connector, "system": store.system, "name": store.name, "role": store.role}
                for store in self.stores
            ],
            "gaps": self.gaps,
        }
