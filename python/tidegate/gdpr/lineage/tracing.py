"""Sources in, a Lineage out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from tidegate.gdpr.lineage import paths
from tidegate.gdpr.lineage.flow import Flow, Part, Reading
from tidegate.gdpr.lineage.graph import Lineage, reachable
from tidegate.gdpr.lineage.masks import RouteMask, masked
from tidegate.gdpr.lineage.model import (
    Edge,
    Encoding,
    Keyspace,
    Link,
    Origin,
    PersonalField,
    TopicInfo,
    Unresolved,
    kind_of,
    name_of,
    topic_node,
)
from tidegate.gdpr.lineage.propagation import Carried, Propagation, along
from tidegate.gdpr.lineage.sources import Sources
from tidegate.gdpr.lineage.survey import Survey
from tidegate.policies.routing import RouteSource

_PARTS: tuple[Part, ...] = ("value", "key", "headers")
_IMPLIED = "personal"
_CUT = "its schema is recursive or very large, and its deepest fields are not followed"
_UNREAD = "it has no schema, and no Topic declares its identifiers"


def trace(sources: Sources) -> Lineage:
    """Raises PolicyError for a bad file, and another TidegateError where a service is down."""
    return _Tracer(Survey(sources)).lineage()


class _Tracer:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._schemas = survey.schemas
        self._spread = Propagation()
        self._unresolved = self._spread.unresolved
        self._links: set[Link] = set()
        self._seeds: list[PersonalField] = []
        self._pairs = [(pair, survey.routes.masks(pair)) for pair in survey.pairs if pair.destination]

    def lineage(self) -> Lineage:
        survey = self._survey
        for via, reading in survey.readings.items():
            self._add_reading(via, reading)
        for pair, masks in self._pairs:
            self._add_route(pair, masks)
        self._seed_topics()
        self._spread.spread(self._seeds)
        self._spread.spread(list(self._only_encrypted()))
        self._trace_back()
        fields = _by_node(self._spread.fields)
        for topic, reason in survey.config_errors.items():
            if topic_node(topic) in fields:
                self._unresolved.add(Unresolved(topic_node(topic), reason))
        keyspaces = sorted(set(self._keyspaces(fields)))
        repeated = {replace(edge, kind="equated") for edge in self._spread.edges if edge.kind == "copy"}
        return Lineage(
            fields=fields,
            topics=dict(self._topics(fields)),
            stores=[store for reading in survey.readings.values() for store in reading.stores],
            links=sorted(self._links),
            edges=sorted(edge for edge in self._spread.edges - repeated if edge.link in self._links),
            keyspaces=keyspaces,
            unresolved=sorted(self._unresolved),
            processing=survey.processing,
            routes={name: route.spec for name, route in survey.routes.routes.items()},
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
            self._spread.connect(source.node, via, partial(along, flow, any_case=via in self._survey.any_case))

    def _add_route(self, pair: RouteSource, masks: Sequence[RouteMask]) -> None:
        source, via = topic_node(pair.source), f"route:{pair.route_name}"
        shapes = {part: self._schemas.shapes(pair.source, part) for part in _PARTS}
        keeps = self._survey.routes.keeps(pair)

        def carry(field: PersonalField) -> Iterator[Carried]:
            for result in masked(field, masks, shapes[field.part], keeps):
                for node, origin in _ends(pair):
                    yield replace(result, node=node, origin=origin), "copy" if result == field else "masked"

        self._spread.connect(source, via, carry)
        self._links.update(Link(source, via, node) for node, _ in _ends(pair))

    def _seed_topics(self) -> None:
        writers: dict[str, set[str]] = defaultdict(set)
        for link in self._links:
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
        for pair, masks in self._pairs:
            for mask in (mask for mask in masks if mask.spec.keyspace and mask.spec.path):
                source, shapes = topic_node(pair.source), self._schemas.shapes(pair.source, mask.spec.part)
                if not any(mask.cover(field, shapes) for field in known.get(source, ()) if not field.possibly):
                    row = ("after",) if mask.from_row and mask.spec.part == "value" else ()
                    implied = PersonalField(source, mask.spec.part, row + paths.parse(mask.spec.path or ""), _IMPLIED)
                    for result in (each for each in masked(implied, masks, shapes) if each.form == "encrypted"):
                        yield from (replace(result, node=node, origin=origin) for node, origin in _ends(pair))

    def _keyspaces(self, fields: Mapping[str, Sequence[PersonalField]]) -> Iterator[Keyspace]:
        for pair, mask in ((pair, mask) for pair, masks in self._pairs for mask in masks if mask.spec.keyspace):
            shapes = self._schemas.shapes(pair.source, part := mask.spec.subject_in)
            subjects = tuple(
                field
                for field in fields.get(topic_node(pair.source), ())
                if field.searchable and field.part == part and mask.reach(mask.subject, field, shapes)
            )
            if not subjects:
                reason = f'the subject "{mask.spec.subject}" of an encrypt mask is no identifier of "{pair.source}"'
                self._unresolved.add(Unresolved(f"route:{pair.route_name}", reason))
            yield Keyspace(mask.spec.keyspace, pair.route_name, subjects)

    def _trace_back(self) -> None:
        """Nothing annotates a source's table, but it holds what its topics got from it."""
        entering: dict[str, list[tuple[str, Flow]]] = defaultdict(list)
        for via, reading in self._survey.readings.items():
            for flow in reading.flows:
                if kind_of(flow.source.node) == "store" and flow.kind != "equated":
                    entering[flow.target.node].append((via, flow))
        for field in [each for each in self._spread.fields if each.node in entering]:
            for via, flow in entering[field.node]:
                backwards = Flow(flow.target, flow.source, "copy" if flow.kind == "copy" else "derived")
                for origin, kind in along(backwards, field):
                    self._spread.fields.add(origin)
                    self._spread.edges.add(Edge(origin, via, field, kind))

    def _topics(self, fields: Mapping[str, Sequence[PersonalField]]) -> Iterator[tuple[str, TopicInfo]]:
        survey = self._survey
        encodings: dict[str, list[Encoding]] = defaultdict(list)
        for pair in survey.pairs:
            encoding = survey.routes.encodings[pair.route_name]
            for node, origin in [(topic_node(pair.source), ()), *(_ends(pair) if pair.destination else ())]:
                encodings[name_of(node)].append(replace(encoding, origin=origin))
        quarantines = {route.spec.quarantine for route in survey.routes.routes.values()}
        for topic in sorted(survey.topics):
            found = fields.get(topic_node(topic), ())
            ways = dict.fromkeys(encodings[topic] + self._schemas.encodings.get(topic, []))
            yield (
                topic,
                TopicInfo(
                    topic,
                    None if survey.live is None else topic in survey.live,
                    survey.configs.get(topic, {}),
                    tuple(ways) or (Encoding(),),
                    tuple(field for field in found if not field.possibly),
                    any(field.possibly for field in found),
                    topic in quarantines,
                ),
            )


def _ends(pair: RouteSource) -> list[tuple[str, Origin]]:
    """Masks run on blocked records too, so the quarantine gets what the destination would have."""
    origin = (pair.route_name, pair.source)
    return [(topic_node(pair.destination or ""), ()), (topic_node(pair.route.spec.quarantine), origin)]


def _by_node(fields: Collection[PersonalField]) -> dict[str, list[PersonalField]]:
    """Without those that a field above them already stands for."""
    found: dict[str, list[PersonalField]] = {}
    for field in sorted(fields):
        above = (replace(field, steps=field.steps[:depth]) for depth in range(len(field.steps)))
        if field.searchable or not any(each in fields for each in above):
            found.setdefault(field.node, []).append(field)
    return found
