"""What the supervisor hands to a route's thread."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from tidegate.kafka import Cluster
from tidegate.metrics import Metrics
from tidegate.registry import SchemaSource
from tidegate.routes.applied import AppliedPolicy
from tidegate.routes.events import Elsewhere
from tidegate.routes.history import Histories
from tidegate.routes.plans import Plans
from tidegate.worker.blocks import BlockWatch
from tidegate.worker.options import WorkerOptions


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    options: WorkerOptions
    worker_id: str
    metrics: Metrics
    history: Histories
    schemas: SchemaSource | None
    blocks: BlockWatch


@dataclass(frozen=True)
class Layout:
    """What the clients of a route know about one source topic, and cannot change while they run."""

    source_id: str
    source_partitions: int
    # The partitions from this number on wait, because the destination lacks them.
    open_partitions: int
    destination: str | None = None
    destination_id: str | None = None
    destination_partitions: int = 0
    quarantine: str | None = None
    quarantine_partitions: int = 0
    by_key: bool = False
    # Of its values and of its keys.
    formats: tuple[str, str] = ("auto", "auto")
    quarantine_id: str | None = None
    elsewhere: Elsewhere | None = None
    destination_registry: tuple[str, ...] = ()


@dataclass
class RouteAssignment:
    """Each mapping is by source topic. It is not changed once it has been handed out."""

    # The id of the event with which the route's history last began.
    run: str
    # How far into their topic the erasures that the plans enforce reach.
    erasures: int
    records_positions: bool
    plans: dict[str, Plans] = field(default_factory=dict)
    layouts: dict[str, Layout] = field(default_factory=dict)
    policies: dict[str, tuple[AppliedPolicy, ...]] = field(default_factory=dict)
    # The topic under whose subjects a source's schemas are registered.
    subjects: dict[str, str] = field(default_factory=dict)
    # The ids of the internal topics that its plans rest on.
    guarding: dict[str, str] = field(default_factory=dict)
    # The smallest size limit of the topics that the route writes.
    max_batch_bytes: int | None = None

    @cached_property
    def chained(self) -> bool:
        """Whether a plan depends on what another route's history says."""
        return any(map(callable, self.plans.values()))

    @property
    def elsewhere(self) -> Elsewhere | None:
        return next((layout.elsewhere for layout in self.layouts.values()), None)

    def read_ids(self, sources: Iterable[str]) -> dict[str, str]:
        """The topics that must still be the same when records of these sources are committed."""
        return {source: self.layouts[source].source_id for source in sources} | self.guarding

    def written_ids(self, sources: Iterable[str]) -> dict[str, str]:
        """And so must these."""
        layouts = (self.layouts[source] for source in sources)
        return {each.destination: each.destination_id for each in layouts if each.destination and each.destination_id}

    def continues(self, earlier: "RouteAssignment") -> bool:
        """Whether clients that were made for `earlier` can go on: only policies changed, or topics were added."""
        same = (self.run, self.max_batch_bytes) == (earlier.run, earlier.max_batch_bytes)
        return same and earlier.layouts.items() <= self.layouts.items()
