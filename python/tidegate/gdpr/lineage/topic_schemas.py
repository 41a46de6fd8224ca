"""What schemas and declarations say of each topic."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tidegate._native import Schema
from tidegate.errors import PolicyError, Problem, RegistryUnavailable
from tidegate.gdpr.lineage.flow import Part
from tidegate.gdpr.lineage.model import IMPLIED, Encoding, PersonalField, name_of, topic_node
from tidegate.gdpr.lineage.resources import Topology, parse_label
from tidegate.gdpr.lineage.shapes import Annotation, Shape
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import spans_of
from tidegate.policies import paths
from tidegate.policies.declared import declared_schema
from tidegate.registry.definitions import without_context
from tidegate.registry.framing import SCHEMA_HEADERS, split_id

if TYPE_CHECKING:
    from tidegate.registry import Registry
    from tidegate.registry.schemas import Version

_PARTS: tuple[Part, ...] = ("value", "key")
_DECLARATIONS = {"identifiers", "keyIdentifiers", "headerIdentifiers", "personal"}
_REQUESTS_AT_ONCE = 8
# At each end of a partition.
_SAMPLED_OFFSETS = 100


class TopicSchemas:
    def __init__(self, topology: Topology, registry: "Registry | None") -> None:
        self._topology = topology
        self._registry = registry
        # A declared one first, then the newest.
        self._own: dict[str, dict[Part, list[Shape]]] = defaultdict(dict)
        # A route keeps each record's schema, so its destination has the schemas of its source too.
        self._sources: dict[str, set[str]] = defaultdict(set)
        self._subjects: dict[str, list[tuple[Part, str]]] = defaultdict(list)
        # Whose each field of a topic is, the deepest first.
        self._people: dict[str, dict[tuple[Part, paths.Steps], str]] = defaultdict(dict)
        self.encodings: dict[str, list[Encoding]] = {}
        # Why some of a topic's schemas could not be read.
        self.faults: dict[str, list[tuple[Part, str]]] = defaultdict(list)
        # Those that have a subject by the topic name strategy.
        self.registered: set[str] = set()
        for subject in registry.subjects() if registry else ():
            # What else follows a topic's name is a record's, which has no dash.
            topic, _, suffix = without_context(subject).rpartition("-")
            self._subjects[topic].append(("key" if suffix == "key" else "value", subject))
            if suffix in _PARTS:
                self.registered.add(topic)
        for name, declared in topology.topics.items():
            self._subjects[name] += (("value", subject) for subject in declared.spec.subjects if registry)
            places = [
                (parse_label(label), person) for person, labels in declared.spec.people.items() for label in labels
            ]
            self._people[name] = dict(sorted(places, key=lambda each: -len(each[0][1])))
        if problems := [problem for name in topology.topics for problem in self._declare(name)]:
            raise PolicyError(problems)

    def _declare(self, name: str) -> list[Problem]:
        spec, document = self._topology.topics[name].spec, self._topology.documents["Topic", name]
        binary: dict[Part, Schema] = {}
        for part in _PARTS:
            if (written := getattr(spec, f"{part}_schema")) is not None:
                try:
                    schema, is_binary = declared_schema(document, part, written, getattr(spec, f"{part}_message"))
                except PolicyError as error:
                    return error.problems
                self.add(name, part, schema, is_binary=is_binary)
                if is_binary and getattr(spec, "format" if part == "value" else "key_format") == "auto":
                    binary[part] = schema
        self.encodings[name] = [Encoding(spec.format, spec.key_format)]
        if binary:
            self.encodings[name].append(Encoding(spec.format, spec.key_format, binary.get("value"), binary.get("key")))
        return []

    def add(
        self, topic: str, part: Part, schema: Schema, *, is_binary: bool = True, encrypted: Collection[str] | None = ()
    ) -> None:
        if schema.cause:
            self.faults[topic].append((part, f"a version of its {part}s cannot be read: {schema.cause}"))
        elif not (shape := Shape.of(schema, is_binary=is_binary, encrypted=encrypted)).says_nothing:
            self._own[topic][part] = list(dict.fromkeys([*self._own[topic].get(part, ()), shape]))

    def _add_version(self, topic: str, part: Part, version: "Version") -> None:
        self.add(topic, part, version.schema, is_binary=version.kind != "JSON", encrypted=version.encrypted)

    def fetch(self, topics: Collection[str]) -> None:
        wanted = [(topic, *each) for topic in sorted(topics) for each in self._subjects.pop(topic, ())]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            answers = pool.map(self._versions, [subject for *_, subject in wanted])
            for (topic, part, subject), versions in zip(wanted, answers, strict=True):
                if versions is None:
                    self.faults[topic].append((part, f'the registry does not give the subject "{subject}"'))
                for version in reversed(versions or []):
                    self._add_version(topic, part, version)

    def sample(self, cluster: Cluster, topics: Collection[str]) -> None:
        """Only a topic's records say which subjects it uses, where those are named after the records' types."""
        if not self._registry or not self._subjects.get(""):
            return
        unnamed = [topic for topic in sorted(topics) if topic not in self.registered]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            for topic, ids in zip(unnamed, pool.map(partial(_schema_ids, cluster), unnamed), strict=True):
                for part, schema_id in sorted(ids):
                    version = self._registry.under(f"{topic}-{part}").version(schema_id)
                    # Bytes that only look like an id are left to the search, which reports what it cannot decode.
                    if not version.schema.cause:
                        self._add_version(topic, part, version)

    def _versions(self, subject: str) -> list["Version"] | None:
        try:
            return self._registry.versions(subject) if self._registry else []
        except RegistryUnavailable:
            # Raises again if the trouble is the registry's, and not this subject's.
            if self._registry:
                self._registry.subjects()
            return None

    def inherit(self, source: str, destination: str) -> None:
        self._sources[destination].add(source)

    def shapes(self, topic: str, part: Part) -> list[Shape]:
        return list(dict.fromkeys([*self._own.get(topic, {}).get(part, ()), *self._inherited(topic, part)]))

    def _inherited(self, topic: str, part: Part) -> list[Shape]:
        pending, seen = [topic], set[str]()
        while pending:
            pending += (found := self._sources.get(pending.pop(), set()) - seen)
            seen |= found
        return [shape for source in sorted(seen) for shape in self._own.get(source, {}).get(part, ())]

    def fields_of(self, topic: str) -> Mapping[Part, Collection[paths.Steps]] | None:
        return {part: _all_paths(shapes) for part in _PARTS if (shapes := self.shapes(topic, part))} or None

    def is_described(self, topic: str) -> bool:
        """Whether something says what its values hold, if only `identifiers: {}`."""
        return "value" in self._own.get(topic, {}) or self._declares(topic, {"identifiers", "personal"})

    def annotations(self, topic: str) -> frozenset[Annotation]:
        return frozenset(each for part in _PARTS for shape in self.shapes(topic, part) for each in shape.annotations)

    def is_unannotated(self, topic: str) -> bool:
        """Whether it has a schema, and nobody has said what in it is personal, if only that nothing is."""
        return self.is_described(topic) and not self.annotations(topic) and not self._declares(topic, _DECLARATIONS)

    def _declares(self, topic: str, names: set[str]) -> bool:
        declared = self._topology.topics.get(topic)
        return bool(declared and declared.spec.given() & names)

    def cuts(self, topic: str) -> Iterator[tuple[Part, paths.Steps]]:
        for part, shapes in self._own.get(topic, {}).items():
            yield from (
                (part, cut) for shape in set(shapes).difference(self._inherited(topic, part)) for cut in shape.cuts
            )

    def annotated(self, topic: str, *, only_routed: bool) -> Iterator[PersonalField]:
        """Where only routes write, their sources' annotations are left to pass the masks."""
        fields = list(self._tagged(topic, only_routed=only_routed))
        for part, shapes in self._own.get(topic, {}).items():
            inherited = self._inherited(topic, part) if only_routed else []
            for steps in {steps for shape in shapes if shape not in inherited for steps in shape.encrypted}:
                below = [each for each in fields if each.part == part and paths.within(each.steps, steps)]
                fields += (replace(each, doubt="contract") for each in below)
        people = self._people[topic]
        listed = {(each.part, each.steps) for each in fields}
        fields += (PersonalField(topic_node(topic), *place, IMPLIED) for place in people.keys() - listed)
        return (self.attributed(each) for each in fields)

    def attributed(self, field: PersonalField) -> PersonalField:
        for (part, steps), person in self._people[name_of(field.node)].items():
            if field.part == part and paths.within(field.steps, steps):
                return replace(field, person=person)
        return field

    def _tagged(self, topic: str, *, only_routed: bool) -> Iterator[PersonalField]:
        for part, shapes in self._own.get(topic, {}).items():
            found = {annotation for shape in shapes for annotation in shape.annotations}
            if only_routed:
                found -= {annotation for shape in self._inherited(topic, part) for annotation in shape.annotations}
            for each in found:
                yield PersonalField(topic_node(topic), part, each.steps, each.tag, each.identifies)
        if declared := self._topology.topics.get(topic):
            spec = declared.spec
            lists: list[tuple[Part, dict[str, str], bool]] = [
                ("value", spec.identifiers, True),
                ("key", spec.key_identifiers, True),
                ("headers", spec.header_identifiers, True),
                ("value", spec.personal, False),
            ]
            for part, tags, identifies in lists:
                for path, tag in tags.items():
                    yield PersonalField(topic_node(topic), part, paths.parse(path), tag, identifies)


def _schema_ids(cluster: Cluster, topic: str) -> set[tuple[Part, str]]:
    """Of its oldest and its newest records. A topic that cannot be read stays one that nothing describes."""
    ids: set[tuple[Part, str]] = set()
    with suppress(ClusterError), Scanner(cluster.settings) as scanner:
        spans = spans_of(cluster, [topic])
        for end in (slice(_SAMPLED_OFFSETS), slice(-_SAMPLED_OFFSETS, None)):
            for record in scanner.records({partition: span[end] for partition, span in spans.items()}):
                for (part, header), data in zip(SCHEMA_HEADERS.items(), (record.value, record.key), strict=True):
                    if found := split_id(dict(record.headers).get(header) or data or b""):
                        ids.add((part, found[0]))
    return ids


def _all_paths(shapes: Sequence[Shape]) -> Collection[paths.Steps]:
    if any(shape.ordered is None for shape in shapes):
        return frozenset(path for shape in shapes for path in shape.paths if path)
    return list(dict.fromkeys(path for shape in shapes for path in shape.ordered or ()))
