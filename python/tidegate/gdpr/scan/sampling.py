"""Taking a topic's newest records, and sorting what is found in them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

from tidegate._native import Record, Schema, foreign_framing
from tidegate.errors import UsageError
from tidegate.gdpr.lineage import Encoding, Lineage, TopicInfo
from tidegate.gdpr.lineage.flow import Part
from tidegate.gdpr.lineage.shapes import Shape
from tidegate.gdpr.scan.decoding import Text, Undecodable, as_text, decode
from tidegate.gdpr.scan.findings import Finding, TopicScan
from tidegate.gdpr.scan.walk import Field, Walk
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import spans_of
from tidegate.policies import paths
from tidegate.policies.model import did_you_mean
from tidegate.registry import SchemaSource, schemas_of
from tidegate.registry.framing import SCHEMA_HEADERS
from tidegate.topic_names import ordinary

_MAX_SAMPLE_BYTES = 32 * 1024 * 1024


def scan_topics(
    cluster: Cluster,
    topics: Collection[str] = (),
    *,
    lineage: Lineage | None = None,
    schemas: SchemaSource | None = None,
    records: int = 1000,
    progress: Callable[[str], object] | None = None,
) -> list[TopicScan]:
    """Samples the newest records of each topic. A trailing `*` is a prefix; by default, all that lack a leading `_`.

    What `lineage` knows is not reported again. Raises ClusterError or RegistryUnavailable where a service is down.
    """
    if records < 1:
        raise UsageError("a sample needs at least one record")
    scans = []
    for topic in matching_topics(topics, cluster.topics()):
        if progress:
            progress(topic)
        sample = _sample(topic, lineage, schemas)
        try:
            for record in _newest(cluster, topic, records):
                sample.add(record)
        except ClusterError as error:
            scans.append(sample.scan(str(error)))
        else:
            scans.append(sample.scan())
    return scans


def scan_records(
    topic: str, records: Iterable[Record], *, lineage: Lineage | None = None, schemas: SchemaSource | None = None
) -> TopicScan:
    """The same, for records that you have."""
    sample = _sample(topic, lineage, schemas)
    for record in records:
        sample.add(record)
    return sample.scan()


def _sample(topic: str, lineage: Lineage | None, schemas: SchemaSource | None) -> "Sample":
    if not lineage:
        return Sample(topic, None, schemas)
    return Sample(topic, lineage.topics.get(topic), schemas and lineage.schemas_for(topic, schemas))


def matching_topics(wanted: Collection[str], topics: Collection[str]) -> list[str]:
    return sorted({topic for each in wanted or ["*"] for topic in _matching(each, topics, required=bool(wanted))})


def newest_records(cluster: Cluster, topic: str, count: int) -> Iterator[Record]:
    """As many of them as a sample looks at."""
    size = 0
    for record in _newest(cluster, topic, count):
        yield record
        if (size := size + _size(record)) > _MAX_SAMPLE_BYTES:
            return


def _newest(cluster: Cluster, topic: str, count: int) -> Iterator[Record]:
    with Scanner(cluster.settings) as scanner:
        yield from scanner.records(spans_of(cluster, [topic], last=count))


def _size(record: Record) -> int:
    return sum(len(data or b"") for data in (record.value, record.key, *(data for _, data in record.headers)))


def _matching(wanted: str, topics: Collection[str], *, required: bool) -> list[str]:
    if wanted.endswith("*"):
        found = ordinary(topics) if wanted == "*" else [each for each in topics if each.startswith(wanted[:-1])]
    else:
        found = [wanted] if wanted in topics else []
    if required and not found:
        cause = f'no topic matches "{wanted}", or this user may not describe it'
        raise UsageError("; ".join(filter(None, [cause, did_you_mean(wanted, topics)])))
    return found


class Sample:
    def __init__(self, topic: str, known: TopicInfo | None, schemas: SchemaSource | None) -> None:
        self._topic, self._known, self._source = topic, known, schemas
        self._encodings = known.encodings if known else (Encoding(),)
        self.documents: dict[Part, list[Any]] = {"value": [], "key": [], "headers": []}
        self._schemas: dict[Part, set[Schema]] = {part: set() for part in self.documents}
        self._records = self._bytes = 0
        self.unread: Counter[str] = Counter()

    @classmethod
    def of(
        cls, topic: str, records: Iterable[Record], schemas: SchemaSource | None, encoding: Encoding | None = None
    ) -> Self:
        sample = cls(topic, None, schemas)
        sample._encodings = (encoding or Encoding(),)
        for record in records:
            sample.add(record)
        return sample

    def add(self, record: Record) -> None:
        value, key, headers = record.value, record.key, record.headers
        if record.headers_unreadable:
            self.unread["headers: a name is not UTF-8"] += 1
        if self._bytes > _MAX_SAMPLE_BYTES:
            self.unread[f"record: the sample is past its limit of {_MAX_SAMPLE_BYTES >> 20} MiB"] += 1
            return
        self._records += 1
        self._bytes += _size(record)
        # A quarantined record keeps the schema ids of its source.
        origin = (dict(headers).get("tidegate.source.topic") or b"").decode(errors="replace") or self._topic
        for (part, header), data in zip(SCHEMA_HEADERS.items(), (value, key), strict=True):
            schemas = self._source and schemas_of(self._source, origin, part)
            try:
                if data:
                    document, schema = decode(data, part, dict(headers).get(header), self._encodings, schemas)
                    self.documents[part].append(document)
                    self._schemas[part].update([schema] if schema else [])
            except Undecodable as cause:
                self.unread[f"{part}: {foreign_framing(record, part) or cause}"] += 1
        self.documents["headers"] += self._header_objects(headers)

    def _header_objects(self, headers: list[tuple[str, bytes | None]]) -> list[dict[str, str]]:
        """A name that repeats goes into a further object."""
        objects: list[dict[str, str]] = []
        repeats: Counter[str] = Counter()
        for name, data in headers:
            if name in SCHEMA_HEADERS.values():
                continue
            try:
                text = as_text(data or b"")
            except Undecodable:
                self.unread["headers: a value is binary"] += 1
                text = ""
            if repeats[name] == len(objects):
                objects.append({})
            objects[repeats[name]][name] = text
            repeats[name] += 1
        return objects

    def _findings(self, part: Part) -> Iterator[tuple[Finding, bool]]:
        """Each with whether it is annotated."""
        shapes = self._shapes(part)
        annotated = [each.steps for shape in shapes for each in shape.annotations]
        annotated += [each.steps for each in (self._known.fields if self._known else ()) if each.part == part]
        walk = Walk(part, {path for shape in shapes for path in shape.paths}, self.unread)
        for steps, finding in walk.findings(self.documents[part], self._topic):
            yield finding, any(_covers(each, steps) for each in annotated)

    def fields(
        self, part: Part, documents: Sequence[Any], holders: Collection[str] = ()
    ) -> tuple[list[Field], list[Finding]]:
        """All paths and all findings of documents that are the part's own, or were in its members named `holders`."""

        def inside(found: Iterable[paths.Steps]) -> set[paths.Steps]:
            return {each[1:] for each in found if each and each[0] in holders} if holders else set(found)

        shapes = self._shapes(part)
        annotated = inside(each.steps for shape in shapes for each in shape.annotations)
        walk = Walk(part, inside(path for shape in shapes for path in shape.paths), self.unread)
        findings = [finding for _, finding in walk.findings(documents, self._topic)]
        fields = [replace(it, is_annotated=any(_covers(each, it.steps) for each in annotated)) for it in walk.fields]
        return fields, findings

    def _shapes(self, part: Part) -> list[Shape]:
        return [Shape.of(schema, is_binary=False) for schema in self._schemas[part]]

    def scan(self, error: str | None = None) -> TopicScan:
        groups: dict[str, list[Finding]] = {"findings": [], "identifiers": [], "annotated": []}
        for finding, is_annotated in (each for part in self.documents for each in self._findings(part)):
            is_identifier = finding.kinds == ("identifier",)
            groups["annotated" if is_annotated else "identifiers" if is_identifier else "findings"].append(finding)
        texts = sum(isinstance(document, Text) for document in self.documents["value"])
        findings, identifiers, annotated = groups.values()
        return TopicScan(self._topic, self._records, findings, identifiers, annotated, dict(self.unread), texts, error)


def _covers(annotated: paths.Steps, steps: paths.Steps) -> bool:
    """One annotated entry of a map does not stand for all of them."""
    named = tuple("" if step == paths.ANY else step for step in steps)
    return any(rest is not None for rest in paths.rests(named, annotated)) or (
        paths.ANYWHERE in annotated and any(rest in ((), (paths.ANYWHERE,)) for rest in paths.rests(annotated, named))
    )
