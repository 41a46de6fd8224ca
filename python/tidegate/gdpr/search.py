"""Reading topics for one person's records. The filtering is in Rust."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Literal, TypedDict

import orjson

from tidegate._native import Batch, Finder
from tidegate.errors import RegistryUnavailable
from tidegate.gdpr.scope import Scope
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import settled_spans, spans_of
from tidegate.registry import SchemaSource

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
    # In hex, as is the header that names the key's schema.
    key: str | None
    key_schema: str | None
    copy: Copy


@dataclass
class Gaps:
    """What a search of one topic could not read."""

    missing: bool = False
    failure: str | None = None
    undecodable: int = 0
    first_undecodable: str = ""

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

    def topic(self, name: str, *, copies: bool = False, keys: Collection[bytes] = ()) -> Iterator[Match]:
        """In order within a partition. Records with one of `keys` are found too."""
        gaps = self.gaps[name] = Gaps()
        if name not in self.cluster.topics():
            gaps.missing, gaps.failure = True, "the topic does not exist, or this user may not describe it"
            return
        try:
            cluster = self.cluster
            spans = settled_spans(cluster, name) if self.committed else spans_of(cluster, [name], committed=False)
            with (
                Scanner(cluster.settings, committed=self.committed) as scanner,
                closing(scanner.batches(spans, self.progress and partial(self.progress, name))) as batches,
            ):
                for result in map(orjson.loads, self._results(self._finder(name, copies, keys), batches)):
                    if result["undecodable"] and not gaps.undecodable:
                        gaps.first_undecodable = "such as partition {}, offset {}: {}".format(
                            *result["first_undecodable"]
                        )
                    gaps.undecodable += result["undecodable"]
                    yield from result["found"]
        except (ClusterError, RegistryUnavailable) as error:
            gaps.failure = str(error)

    def _finder(self, name: str, copies: bool, keys: Collection[bytes]) -> Finder:
        shapes = self.scope.shapes(name)
        spec = {"texts": self.scope.texts, "copies": copies, "shapes": [shape.spec for shape in shapes]}
        return Finder(orjson.dumps(spec), [pair for shape in shapes for pair in shape.schemas], list(keys))

    def _results(self, finder: Finder, batches: Iterable[Batch]) -> Iterator[bytes]:
        """One batch is searched while the next is consumed."""
        lookup, running = self.schemas.schema if self.schemas else None, None
        with ThreadPoolExecutor(1, "tidegate-finder") as thread:
            for batch in batches:
                earlier, running = running, thread.submit(finder.find, batch, lookup)
                if earlier:
                    yield earlier.result()
            if running:
                yield running.result()
