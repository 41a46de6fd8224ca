"""What a route's history is made of. docs/internal-topics.md describes the records."""

import time
import uuid
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from tidegate.routes.applied import AppliedPolicy, StoredModel

# By topic, then by partition.
Offsets = Mapping[str, Mapping[int, int]]


class Elsewhere(StoredModel):
    """The other cluster that a destination is on."""

    # Kafka's own id of it, and the bootstrap servers that the worker was given.
    cluster: str
    address: str
    # The id of its positions topic.
    positions_id: str


class _RouteEvent(StoredModel):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:16])
    # In milliseconds since the epoch.
    time: int = Field(default_factory=lambda: time.time_ns() // 1_000_000)
    # The offset of its record, which orders the events of all routes. Only a copy stores it.
    order: int = Field(default=0, exclude=True)


class Began(_RouteEvent):
    """A run of the route starts: its first, or one after a rebuild. The event's id is the run's."""

    event: Literal["began"] = "began"
    # The route's `start`, and where that was in each source, by its id.
    start: str
    start_offsets: Offsets = Field(default_factory=dict)
    # It had run before it had a history.
    adopted: bool = False
    rebuilt: bool = False


class Period(_RouteEvent):
    """From here on, some partitions of one source are written under these policies."""

    event: Literal["period"] = "period"
    run: str
    source: str
    source_id: str
    # The first offset of each of those partitions.
    starts: Mapping[int, int]
    # For the partitions that do not go on from where the route left them, where that was.
    moved: Mapping[int, int] = Field(default_factory=dict)
    destination: str | None = None
    destination_id: str | None = None
    elsewhere: Elsewhere | None = None
    # The URLs of the registry whose ids its records carry, where that is not the source's.
    destination_registry: tuple[str, ...] = ()
    # Where each partition of the destination ended just before.
    destination_offsets: Mapping[int, int] = Field(default_factory=dict)
    quarantine: str | None = None
    quarantine_id: str | None = None
    quarantine_offsets: Mapping[int, int] = Field(default_factory=dict)
    # Of values and of keys.
    formats: tuple[str, str] = ("auto", "auto")
    # Whether a record can go to any partition of the destination.
    by_key: bool = False
    # Whether the worker had a schema registry, without which a rebuild could not read the same records.
    uses_registry: bool = False
    # None if something that kept no history moved the group's offsets.
    policies: tuple[AppliedPolicy, ...] | None


class Emptying(_RouteEvent):
    """A rebuild is under way. The route is paused until the next Began."""

    event: Literal["emptying"] = "emptying"
    # The id of each destination.
    destinations: Mapping[str, str]
    # Those that need cleanup.policy=compact back, under which Kafka deletes no records.
    compacted: tuple[str, ...] = ()
    # Its workers have paused, so records may have been deleted since.
    deleting: bool = False
    # How far it had read its sources, by their names.
    positions: Offsets = Field(default_factory=dict)


class Retired(_RouteEvent):
    event: Literal["retired"] = "retired"
    # Where its destinations ended, by their ids, and how far it had read its sources, by their names.
    ends: Offsets = Field(default_factory=dict)
    positions: Offsets = Field(default_factory=dict)


RouteEvent = Annotated[Began | Period | Emptying | Retired, Field(discriminator="event")]
