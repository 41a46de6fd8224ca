"""Reading topics for one person's records. The filtering is in Rust."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, partial
from typing import Literal, TypedDict

import orjson

from tidegate._native import Batch, Finder, Schema
from tidegate.errors import RegistryUnavailable
from tidegate.gdpr.finding import TopicFinder
from tidegate.gdpr.lineage.remotes import locate
from tidegate.gdpr.lineage.shapes import Shape
from tidegate.gdpr.scope import Scope
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import settled_spans, spans_of
from tidegate.registry import SchemaSource, schemas_of

# Takes a topic, the offsets of it that are done, and their total.
Progress = Callable[[str, int, int], object]

_YEAR_9999_MS = 253_370_764_800_000


class Copy(TypedDict):
    json: str
    withheld: list[str]
    # Each as it stands in `json`, and whether it is bytes.
    encrypted: list[tuple[str, bool]]


class Match(TypedDict):
    # uncertain: a field that is not known to be an identifier has the text. key: only the key was asked for.
    kind: Literal["certain", "uncertain", "key"]
    partition: int
    offset: int
    timestamp: int
    tombstone: bool
    # It names someone else too, and its key is not the person's own identifier.
    shared: bool
    # The other identifiers in it, each with its tag.
    others: list[tuple[str, str]]
    # In hex, as is the header that names the key's schema.
    key: str | None
    key_schema: str | None
    copy: Copy


@dataclass
class Gaps:
    """What a search of one topic could not read."""

    missing: bool = False
    # It is on another cluster, and that could not be asked about it.
    unseen: bool = False
    failure: str | None = None
    undecodable: int = 0
    first_undecodable: str = ""
    # For each partition, the offset after the last of those.
    undecodable_ends: dict[int, int] = field(default_factory=dict)
    # By kind, why records that were read can be the person's and not have been found.
    doubts: dict[str, str] = field(default_factory=dict)

    def __iter__(self) -> Iterator[str]:
        if self.failure:
            yield self.failure
        if self.undecodable:
            yield f"{counted(self.undecodable)} cannot be decoded, {self.first_undecodable}"


def counted(count: int, noun: str = "record") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(milliseconds: int) -> datetime | None:
    """None for a record with no timestamp, or one past the calendar's end."""
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if 0 <= milliseconds < _YEAR_9999_MS else None


@dataclass
class Search:
    """Unless `committed`, it also finds the records of open and aborted transactions."""

    cluster: Cluster
    scope: Scope
    schemas: SchemaSource | None
    committed: bool
    progress: Progress | None = None
    # Of the latest search of each topic.
    gaps: dict[str, Gaps] = field(default_factory=dict)
    offsets: dict[str, dict[int, range]] = field(default_factory=dict)
    # The labels of the personal fields that its copies had.
    met: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def topic(self, name: str, *, copies: bool = False, keys: Collection[bytes] = ()) -> Iterator[Match]:
        """In order within a partition. Records with one of `keys` are found too."""
        gaps = self.gaps[name] = Gaps()
        if (remote := self.scope.topics[name].remote) and remote.unseen:
            gaps.unseen, gaps.failure = True, remote.unseen
            return
        cluster, own = locate(self.cluster, self.scope.topics[name])
        if own not in cluster.topics():
            gaps.missing, gaps.failure = True, "the topic does not exist, or this user may not describe it"
            return
        try:
            spans = settled_spans(cluster, own) if self.committed else spans_of(cluster, [own], committed=False)
            self.offsets[name] = {number: span for (_, number), span in spans.items()}
            gaps.doubts |= self.scope.doubts(name, self.offsets[name])
            finder = TopicFinder(self.scope, name, copies=copies, keys=keys)
            with (
                Scanner(cluster.settings, committed=self.committed) as scanner,
                closing(scanner.batches(spans, self.progress and partial(self.progress, name))) as batches,
            ):
                for result in map(orjson.loads, self._results(name, finder.native, batches)):
                    if result["undecodable"] and not gaps.undecodable:
                        gaps.first_undecodable = "such as partition {}, offset {}: {}".format(
                            *result["first_undecodable"]
                        )
                    gaps.undecodable += result["undecodable"]
                    gaps.undecodable_ends |= {int(number): end for number, end in result["undecodable_ends"].items()}
                    for found in result["found"]:
                        self.met[name].update(finder.places[at].label for at in (found["copy"] or {}).get("met", ()))
                        yield found | {"others": [(finder.places[at].tag, text) for at, text in found["others"]]}
        except (ClusterError, RegistryUnavailable) as error:
            gaps.failure = str(error)

    def _results(self, name: str, finder: Finder, batches: Iterable[Batch]) -> Iterator[bytes]:
        """One batch is searched while the next is consumed."""
        lookup, running = cache(partial(self._schema, self.schemas, name)) if self.schemas else None, None
        with ThreadPoolExecutor(1, "tidegate-finder") as thread:
            for batch in batches:
                earlier, running = running, thread.submit(finder.find, batch, lookup)
                if earlier:
                    yield earlier.result()
            if running:
                yield running.result()

    def _schema(self, schemas: SchemaSource, name: str, origin: str, part: str, schema_id: str) -> Schema:
        """Lineage finds a subject that is named after a record's type only by a sample, which can miss it."""
        topic = self.scope.topics[name]
        schemas = self.scope.lineage.schemas_for(name if topic.remote else origin, schemas)
        schema = schemas_of(schemas, origin, part).schema(schema_id)
        if not schema.cause and not topic.is_quarantine:
            known, shape = {(each.steps, each.searchable) for each in topic.fields}, Shape.of(schema, is_binary=False)
            # In the wrong registry an id names another schema, under which a record can decode and match nobody.
            if topic.remote and shape.paths not in topic.layouts and not shape.says_nothing:
                self.gaps[name].doubts["schema"] = (
                    f"some of its records have the schema {schema_id}, which is none of its source's;"
                    " if its cluster has a registry of its own, give that as --destination-schema-registry"
                )
            elif any((each.steps, each.identifies) not in known for each in shape.annotations - topic.annotations):
                self.gaps[name].doubts["schema"] = (
                    f"some of its records have the schema {schema_id}, whose personal fields lineage does not know;"
                    " list that schema's subject in the Topic's `subjects`"
                )
        return schema
