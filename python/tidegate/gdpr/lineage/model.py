"""What lineage finds."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from tidegate._native import Schema
from tidegate.gdpr.lineage.flow import Part
from tidegate.gdpr.lineage.hashes import Hash, texts_after
from tidegate.gdpr.lineage.shapes import Annotation
from tidegate.policies import paths
from tidegate.routes.writes import Ranges

POSSIBLY = "possibly personal"
# The tag of a field that is personal though nothing annotates it.
IMPLIED = "personal"
# `encrypted` is under a key of the person's own, and `sealed` under one that everyone shares.
Form = Literal["clear", "hashed", "encrypted", "sealed", "partial", "derived", "unknown"]
# In a quarantine: the route that blocked a record, and its source topic. Empty elsewhere.
Origin = tuple[str, str] | tuple[()]
# Why a search can miss a field. A `nameless` one has no identifier in some records, and a `misnamed` one only another
# person's.
Doubt = Literal["", "history", "contract", "source", "nameless", "misnamed"]
DOUBTS = {
    "history": "some of its records are from before a route's history began, so their masks are not known",
    "contract": "a data contract's ENCRYPT rule covers some of its fields, and no search can read those",
    "source": "some of its records came from a topic that is gone, and that no Topic describes",
}
BEYOND = "what reads it on that cluster is not seen"
# In place of the id of a route's write: what today's policies would write.
TODAY = "today"
_UNITS = [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second"), (1, "millisecond")]


def duration(milliseconds: int) -> str:
    size, unit = next(each for each in _UNITS if milliseconds % each[0] == 0)
    return f"{milliseconds // size:,} {unit}{'' if milliseconds == size else 's'}"


def topic_node(name: str) -> str:
    return f"topic:{name}"


def kind_of(node: str) -> str:
    return node.partition(":")[0]


def name_of(node: str) -> str:
    return node.partition(":")[2]


@dataclass(frozen=True, order=True)
class PersonalField:
    """A field, and all below it, that holds personal data or may."""

    node: str
    part: Part
    steps: paths.Steps
    tag: str
    # It holds the identifier named by `tag` itself.
    identifies: bool = False
    form: Form = "clear"
    # It holds the identifier after these masks, in this order.
    hashes: tuple[Hash, ...] = ()
    keyspace: str = ""
    origin: Origin = ()
    # Which of a record's people it is about, where a Topic says so.
    person: str = ""
    # The id of the route's write that put it in this topic. Empty where no route did.
    write: str = ""
    doubt: Doubt = ""

    @classmethod
    def unknown(cls, node: str, part: Part = "value", steps: paths.Steps = ()) -> Self:
        return cls(node, part, steps, POSSIBLY, form="unknown")

    @property
    def path(self) -> str:
        """In a mask's syntax."""
        return paths.spell(self.steps)

    @property
    def label(self) -> str:
        if self.part == "value":
            return self.path if self.steps else "the value"
        return f"{self.part}:{self.path}" if self.steps else f"the {self.part}"

    @property
    def possibly(self) -> bool:
        return self.form == "unknown"

    @property
    def searchable(self) -> bool:
        """A person's records can be found by it."""
        return self.identifies or bool(self.hashes)

    @property
    def meaning(self) -> str:
        if self.identifies:
            return f"identifier {self.tag}"
        if self.form == "derived":
            return f"derived from {self.tag}"
        return self.tag if self.form in ("clear", "unknown") else f"{self.tag}, {self.form}"

    @property
    def plain(self) -> Self:
        """Without what only a search needs, so that fields which read alike are equal."""
        hashes = tuple(Hash(method=each.method) for each in self.hashes)
        return replace(self, hashes=hashes, origin=(), person="", write="", doubt="")

    @property
    def is_token(self) -> bool:
        """It has the form of an identifier, and so can be someone else's."""
        return any(each.method != "hash" for each in self.hashes)

    @property
    def space(self) -> str:
        """One person's token is another's identifier, so a text names a person only among fields of one space."""
        if not self.is_token:
            return ""
        return hashlib.sha256(
            repr([(each.method, each.options, each.fingerprint()) for each in self.hashes]).encode()
        ).hexdigest()[:16]

    def texts(self, identifier: str) -> set[str]:
        """The texts that a searchable field can have for this identifier. Raises UsageError without a hash's key."""
        return texts_after(self.hashes, identifier)

    def altered(self, form: Form) -> Self:
        """After a change that leaves it personal, but that no search can follow."""
        return self if self.possibly else replace(self, identifies=False, hashes=(), form=form)


@dataclass(frozen=True)
class Encoding:
    """One way to read a topic's records, in a Route's terms. A schema here is for records with no framing."""

    format: str = "auto"
    key_format: str = "auto"
    value_schema: Schema | None = None
    key_schema: Schema | None = None
    origin: Origin = ()


@dataclass(frozen=True)
class Remote:
    """Where a route's destination is, when that is another cluster."""

    # Its name there, and what lineage calls that cluster.
    topic: str
    label: str
    # Kafka's id of the cluster, and its latest address. They are empty where no history names it.
    cluster: str = ""
    address: str = ""
    # Why the cluster could not be asked about it, and whether that is because it refused or did not answer.
    unseen: str = ""
    failed: bool = False

    @property
    def notes(self) -> list[str]:
        return [f"what it holds now is not known: {self.unseen}"] * bool(self.unseen) + [BEYOND]


@dataclass(frozen=True)
class TopicInfo:
    name: str
    # None where its cluster was not asked.
    exists: bool | None
    config: Mapping[str, str]
    # To be tried in this order.
    encodings: tuple[Encoding, ...]
    # Those that are known to be personal.
    fields: tuple[PersonalField, ...]
    # Some of it could not be followed, so it may hold more than `fields`.
    possibly_personal: bool
    is_quarantine: bool = False
    # The offsets of each write that it can still hold, by the write's id.
    writes: Mapping[str, Ranges] = field(default_factory=dict)
    # Nothing says whether it holds personal data: its schema has no annotation, and no Topic declares it.
    unannotated: bool = False
    # Those of all its known schemas.
    annotations: frozenset[Annotation] = frozenset()
    remote: Remote | None = None
    # The paths that each of its known schemas has.
    layouts: frozenset[frozenset[paths.Steps]] = frozenset()

    @property
    def steady_identifiers(self) -> list[PersonalField]:
        """Those by which its later records can be told, without an earlier form that someone else's token can have."""
        tokens = {(each.part, each.steps) for each in self.fields if each.is_token}
        searchable = (each for each in self.fields if each.searchable and not (self.is_quarantine or self.remote))
        return [each for each in searchable if each.write in ("", TODAY) or (each.part, each.steps) not in tokens]

    @property
    def compacted(self) -> bool:
        return "compact" in self.config.get("cleanup.policy", "")

    @property
    def cleanup(self) -> str:
        return self.config.get("cleanup.policy", "not known")

    @property
    def retention_ms(self) -> int | None:
        """-1 where records never expire, and None where that is not known."""
        if self.compacted and "delete" not in self.config["cleanup.policy"]:
            return -1
        return max(-1, int(self.config["retention.ms"])) if "retention.ms" in self.config else None

    @property
    def retention(self) -> str:
        if (milliseconds := self.retention_ms) is None:
            return "not known"
        return "for ever" if milliseconds < 0 else duration(milliseconds)


@dataclass(frozen=True, order=True)
class Keyspace:
    """The keys of an encrypt mask."""

    name: str
    route: str
    # The source's searchable fields at the mask's subject. None are where it is no known identifier.
    subjects: tuple[PersonalField, ...]


@dataclass(frozen=True, order=True)
class Unresolved:
    node: str
    reason: str


@dataclass(frozen=True, order=True)
class Link:
    """A processor, route or connector, `via`, reads one topic or store and writes another."""

    source: str
    via: str
    target: str


@dataclass(frozen=True, order=True)
class Edge:
    """One personal field's step along a link."""

    source: PersonalField
    via: str
    target: PersonalField
    kind: Literal["copy", "derived", "equated", "masked"]

    @property
    def link(self) -> Link:
        return Link(self.source.node, self.via, self.target.node)
