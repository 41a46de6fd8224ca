"""What a processor, route or connector does to fields: the terms that they all translate into."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Part = Literal["value", "key", "headers"]


@dataclass(frozen=True, order=True)
class Column:
    """A field and all below it. The empty path is the whole part; arrays add no step, and `*` is any key of a map."""

    # `topic:<name>`, or `store:<connector>/<name>` for a table, index, bucket or file outside Kafka.
    node: str
    part: Part = "value"
    path: tuple[str, ...] = ()


@dataclass(frozen=True)
class Flow:
    """`source.rest` reaches `target.rest` in a copy; in anything else, all of the source reaches the target itself."""

    source: Column
    target: Column
    # equated: a join or filter makes the target equal to the source, so an identifier passes and nothing else does.
    # unknown: it could not be read, so the target is possibly personal.
    kind: Literal["copy", "derived", "equated", "unknown"] = "copy"
    # Paths below the source that a copy leaves out.
    without: frozenset[tuple[str, ...]] = frozenset()


@dataclass(frozen=True)
class ExternalStore:
    """A place outside Kafka that a connector reads or writes."""

    connector: str
    system: str
    name: str
    role: Literal["source", "sink"]
    topics: tuple[str, ...]
    # A tombstone deletes its row or document.
    deletes: bool = False
    stops_on_tombstone: bool = False
    # The settings that decide those two, in words.
    note: str = ""
    # It is set up to delete, but its version or its error settings leave doubt, so `deletes` is false.
    may_delete: bool = False
    # The consumer group that a sink reads with. Empty where that is not known.
    group: str = ""

    @property
    def node(self) -> str:
        return f"store:{self.connector}/{self.name}"

    @property
    def deleting(self) -> str:
        return "deletes" if self.deletes else "may not delete" if self.may_delete else "does not delete"


@dataclass(frozen=True)
class Reading:
    """What was understood of one processor or connector. With anything unresolved, flows of kind `unknown` cover it."""

    flows: Sequence[Flow] = ()
    stores: Sequence[ExternalStore] = ()
    unresolved: Sequence[str] = ()
    # The topics that a processor writes. One that holds only counts or constants has no flow to show for it.
    outputs: Sequence[str] = ()
    # The settings of the connectors that a processor creates, by their names. They hold passwords.
    connectors: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)


# The known fields of a topic, or None where it has no schema. They are a set where the schema gives them no order.
FieldsOf = Callable[[str], Mapping[Part, Collection[tuple[str, ...]]] | None]
