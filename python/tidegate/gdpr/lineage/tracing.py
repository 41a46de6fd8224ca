"""Sources in, a Lineage out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from tidegate.gdpr.lineage.flow import Column, Flow, Part, Reading
from tidegate.gdpr.lineage.graph import Lineage, reachable
from tidegate.gdpr.lineage.masks import masked
from tidegate.gdpr.lineage.model import (
    DOUBTS,
    IMPLIED,
    Edge,
    Encoding,
    Keyspace,
    Link,
    PersonalField,
    TopicInfo,
    Unresolved,
    kind_of,
    name_of,
    topic_node,
)
from tidegate.gdpr.lineage.nameless import nameless
from tidegate.gdpr.lineage.passes import Passes
from tidegate.gdpr.lineage.past import Past
from tidegate.gdpr.lineage.propagation import Carried, Propagation, along
from tidegate.gdpr.lineage.remotes import is_remote
from tidegate.gdpr.lineage.routes import Pass
from tidegate.gdpr.lineage.sources import Sources
from tidegate.gdpr.lineage.survey import Survey
from tidegate.policies import paths

_PARTS: tuple[Part, ...] = ("value", "key", "headers")
_CUT = "its schema is recursive or very large, and its deepest fields are not followed"
_UNREAD = "it has no schema, and no Topic declares its identifiers"


def trace(sources: Sources) -> Lineage:
    """Raises PolicyError for a bad file, and another TidegateError where a service is down."""
    return _Tracer(sources, Past(sources.cluster) if sources.cluster else None).lineage()


def with_history(lineage: Lineage, past: Past) -> Lineage:
    """The same, unless it was traced without the histories, or those or the clusters at hand have changed."""
    if not lineage.sources or (past.position, past.remotes.reach) == (lineage.history, lineage.reach):
        return lineage
    return _Tracer(lineage.sources, past).lineage()


class _Tracer:
    def __init__(self, sources: Sources, past: Past | None) -> None:
        self._sources = sources
        self._survey = survey = Survey(sources, past)
        self._schemas = survey.schemas
        self._spread = Propagation()
        self._unresolved = self._spread.unresolved
        self._links: set[Link] = set()
        self._seeds: list[PersonalField] = []
        self._passes = Passes(survey)

    def lineage(self) -> Lineage:
        survey, past = self._survey, self._survey.past
        for via, reading in survey.readings.items():
            self._add_reading(via, reading)
        for each in self._passes.all:
            self._add_route(each)
        self._seed_topics()
        self._spread.spread(self._seeds)
        self._spread.spread(list(self._only_encrypted()))
        self._spread.spread(list(nameless(self._spread.fields, self._spread.edges, self._passes.may_lack)))
        self._trace_back()
        fields = _by_node(set(filter(self._passes.is_stored, self._spread.fields)))
        for topic, reason in survey.config_errors.items():
            if topic_node(topic) in fields:
                self._unresolved.add(Unresolved(topic_node(topic), reason))
        self._unresolved.update(self._doubts(fields))
        keyspaces = sorted(set(self._keyspaces(_by_node(self._spread.fields))))
        repeated = {replace(edge, kind="equated") for edge in self._spread.edges if edge.kind == "copy"}
        edges = (edge for edge in self._spread.edges - repeated if edge.link in self._links)
        return Lineage(
            fields=fields,
            topics=dict(self._topics(fields)),
            stores=[store for reading in survey.readings.values() for store in reading.stores],
            links=sorted(self._links),
            edges=sorted(edge for edge in edges if self._passes.is_stored(edge.target)),
            keyspaces=keyspaces,
            unresolved=sorted(self._unresolved),
            processing=survey.processing,
            routes={name: route.spec for name, route in survey.routes.routes.items()},
            hashes=self._passes.blind_hashes(self._spread.fields, self._links),
            groups=past.groups if past else (),
            sources=self._sources,
            history=past.position if past else None,
            reach=survey.remotes.reach,
        )

    def _add_reading(self, via: str, reading: Reading) -> None:
        self._unresolved.update(Unresolved(via, reason) for reason in reading.unresolved)
        written = {flow.target.node for flow in reading.flows if flow.kind != "equated"}
        for flow in reading.flows:
            source, target = flow.source, flow.target
            # A join also marks a field of its other input, which it does not write.
            if target.node in written:
                self._links.add(Link(source.node, via, target.node))
            if flow.kind == "unknown":
                self._seeds.append(PersonalField.unknown(target.node, target.part, target.path))
            self._spread.connect(source.node, via, partial(self._along, flow, via in self._survey.any_case))

    def _along(self, flow: Flow, any_case: bool, field: PersonalField) -> Iterator[Carried]:
        return ((self._schemas.attributed(each), kind) for each, kind in along(flow, field, any_case=any_case))

    def _add_route(self, way: Pass) -> None:
        source, via = topic_node(way.source), f"route:{way.route}"
        shapes = {part: self._schemas.shapes(way.source, part) for part in _PARTS}

        def carry(field: PersonalField) -> Iterator[Carried]:
            for result in self._passes.results(way, field, shapes[field.part]):
                kind: Literal["copy", "masked"] = "copy" if result.plain == field.plain else "masked"
                yield from ((each, kind) for each in self._passes.arrivals(way, result))

        if way.source in self._survey.topics or any(each.destination == way.source for each in self._passes.all):
            self._spread.connect(source, via, carry)
            self._links.update(Link(source, via, topic_node(topic)) for topic, _ in way.ends)
        if way.source not in self._survey.topics:
            unknown = (replace(PersonalField.unknown(source, part), doubt="source") for part in _PARTS)
            self._seeds += (each for field in unknown for each in self._passes.arrivals(way, field))

    def _seed_topics(self) -> None:
        writers: dict[str, set[str]] = defaultdict(set)
        for link in self._links:
            # Once a route's records have left a topic, whatever it holds is someone else's.
            if kind_of(link.via) != "route" or name_of(link.target) in self._passes.written:
                writers[link.target].add(kind_of(link.via))
        unread = self._unread(writers.keys())
        for topic in self._survey.topics:
            node = topic_node(topic)
            self._seeds += self._schemas.annotated(topic, only_routed=writers.get(node) == {"route"})
            gaps = [(part, cut, _CUT) for part, cut in self._schemas.cuts(topic)]
            gaps += [(part, (), reason) for part, reason in self._schemas.faults.get(topic, ())]
            if node in unread and not any(part == "value" for part, _, _ in gaps):
                gaps += [(part, (), _UNREAD) for part in _PARTS]
            for part, steps, reason in gaps:
                self._seeds.append(PersonalField.unknown(node, part, steps))
                self._unresolved.add(Unresolved(node, reason))

    def _unread(self, written: Collection[str]) -> set[str]:
        """The topics that nothing describes, and whose records do not all come from other topics."""
        survey = self._survey
        nodes = {topic_node(topic) for topic in survey.topics}
        described = {node for node in nodes if self._schemas.is_described(name_of(node))}
        outputs = {topic_node(topic) for reading in survey.readings.values() for topic in reading.outputs}
        entered = {link.target for link in self._links if kind_of(link.source) == "store"}
        starts = described | entered | (nodes - set(written))
        # Topics that only feed each other got their records from somewhere unseen.
        unfed = nodes - reachable(starts, self._links)
        return (entered & nodes | nodes - set(written) - outputs | unfed) - described

    def _only_encrypted(self) -> Iterator[PersonalField]:
        """A field that is encrypted under a person's key is theirs, annotated or not."""
        known = _by_node(self._spread.fields)
        for way in self._passes.all:
            for mask in (mask for mask in way.masks if mask.spec.subject and mask.spec.path):
                source, shapes = topic_node(way.source), self._schemas.shapes(way.source, mask.spec.part)
                if not any(mask.cover(field, shapes) for field in known.get(source, ()) if not field.possibly):
                    row = ("after",) if mask.from_row and mask.spec.part == "value" else ()
                    implied = PersonalField(source, mask.spec.part, row + paths.parse(mask.spec.path or ""), IMPLIED)
                    for result in (each for each in masked(implied, way.masks, shapes) if each.form == "encrypted"):
                        yield from self._passes.arrivals(way, result)

    def _doubts(self, fields: Mapping[str, Sequence[PersonalField]]) -> Iterator[Unresolved]:
        """Each where it arises."""
        inherited = {edge.target for edge in self._spread.edges if edge.source.doubt}
        for field in (field for each in fields.values() for field in each if field not in inherited):
            if field.doubt in DOUBTS and kind_of(field.node) == "topic":
                yield Unresolved(field.node, DOUBTS[field.doubt])
        if past := self._survey.past:
            yield from past.unknown(self._survey.routes.routes)

    def _keyspaces(self, fields: Mapping[str, Sequence[PersonalField]]) -> Iterator[Keyspace]:
        for way, mask in ((each, mask) for each in self._passes.all for mask in each.masks if mask.spec.subject):
            shapes = self._schemas.shapes(way.source, part := mask.spec.subject_in)
            subjects = tuple(
                field
                for field in fields.get(topic_node(way.source), ())
                if field.searchable and field.part == part and mask.reach(mask.subject, field, shapes)
            )
            if not subjects and (not way.write or way.id in self._passes.stored[way.destination]):
                reason = f'the subject "{mask.spec.subject}" of an encrypt mask is no identifier of "{way.source}"'
                self._unresolved.add(Unresolved(f"route:{way.route}", reason))
            yield Keyspace(mask.spec.keyspace, way.route, subjects)

    def _trace_back(self) -> None:
        """Nothing annotates a source's table, but it holds what its topics got from it."""
        entering: dict[str, list[tuple[str, Flow]]] = defaultdict(list)
        for via, reading in self._survey.readings.items():
            for flow in reading.flows:
                if kind_of(flow.source.node) == "store" and flow.kind != "equated":
                    entering[flow.target.node].append((via, flow))
        for field in [each for each in self._spread.fields if each.node in entering]:
            flows = entering[field.node]
            found = [(via, each) for via, flow in flows for each in along(_backwards(flow), field)]
            if not found and field.part == "value" and not field.write:
                # A converter can lay a record out in a way that is not known, and the data still came from there.
                whole = ((via, Flow(Column(field.node), Column(flow.source.node), "derived")) for via, flow in flows)
                found = [(via, each) for via, flow in whole for each in along(flow, field)]
            for via, (origin, kind) in found:
                self._spread.fields.add(origin)
                self._spread.edges.add(Edge(origin, via, field, kind))

    def _topics(self, fields: Mapping[str, Sequence[PersonalField]]) -> Iterator[tuple[str, TopicInfo]]:
        survey = self._survey
        encodings: dict[str, list[Encoding]] = defaultdict(list)
        for pair in survey.pairs:
            encodings[pair.source].append(survey.routes.encodings[pair.route_name])
        for way in self._passes.all:
            encodings[way.source].append(way.encoding)
            for topic, origin in way.ends:
                encodings[topic].append(replace(way.encoding, origin=origin))
        quarantines = {route.spec.quarantine for route in survey.routes.routes.values()}
        quarantines.update(way.quarantine for way in self._passes.all if way.quarantine)
        starts = (topic for topic in survey.topics if topic_node(topic) not in fields)
        unannotated = reachable(
            (topic_node(each) for each in starts if self._schemas.is_unannotated(each)), self._links
        )
        for topic in sorted(survey.topics):
            found = fields.get(topic_node(topic), ())
            exists = survey.exists(topic)
            ways = dict.fromkeys(encodings[topic] + self._schemas.encodings.get(topic, []))
            yield (
                topic,
                TopicInfo(
                    topic,
                    exists,
                    survey.configs.get(topic, {}),
                    tuple(ways) or (Encoding(),),
                    tuple(field for field in found if not field.possibly),
                    any(field.possibly for field in found),
                    topic in quarantines,
                    self._passes.stored[topic],
                    topic_node(topic) in unannotated and not found and exists is not False,
                    self._schemas.annotations(topic),
                    survey.remotes.remote(topic) if is_remote(topic) else None,
                    frozenset(shape.paths for part in _PARTS for shape in self._schemas.shapes(topic, part)),
                ),
            )


def _backwards(flow: Flow) -> Flow:
    return Flow(flow.target, flow.source, "copy" if flow.kind == "copy" else "derived")


def _by_node(fields: Collection[PersonalField]) -> dict[str, list[PersonalField]]:
    """Without those that a field above them already stands for."""
    found: dict[str, list[PersonalField]] = {}
    for field in sorted(fields):
        above = (replace(field, steps=field.steps[:depth]) for depth in range(len(field.steps)))
        if field.searchable or not any(each in fields for each in above):
            found.setdefault(field.node, []).append(field)
    return found
