"""What the routes make of personal fields: under today's policies, and in each way that they once wrote."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from tidegate.gdpr.lineage.hashes import Hashes
from tidegate.gdpr.lineage.masks import masked
from tidegate.gdpr.lineage.model import TODAY, Link, PersonalField, kind_of, name_of, topic_node
from tidegate.gdpr.lineage.propagation import MAX_HASHES
from tidegate.gdpr.lineage.routes import Pass
from tidegate.gdpr.lineage.shapes import Shape
from tidegate.gdpr.lineage.survey import Survey
from tidegate.routes.writes import Ranges


class Passes:
    def __init__(self, survey: Survey) -> None:
        self._schemas, routes = survey.schemas, survey.routes
        self._today = {(pair.route_name, pair.source): routes.today(pair) for pair in survey.pairs if pair.destination}
        self._earlier = {write.id: routes.as_written(write) for write in survey.writes}
        self.all = [*self._today.values(), *self._earlier.values()]
        # For each topic, the offsets of the writes that it can still hold.
        self.stored: dict[str, dict[str, Ranges]] = defaultdict(dict)
        for write in survey.writes:
            for topic, ranges in survey.past.stored(write) if survey.past else ():
                self.stored[topic][write.id] = ranges
        # The topics that have a route's records, or will.
        self.written = {topic for way in self._today.values() for topic, _ in way.ends} | self.stored.keys()

    def is_stored(self, field: PersonalField) -> bool:
        """Whether its topic can still hold it. One that it has lost lives on in all that has read it."""
        return field.write in ("", TODAY) or field.write in self.stored[name_of(field.node)]

    def results(self, way: Pass, field: PersonalField, shapes: Collection[Shape]) -> Iterator[PersonalField]:
        """Each form in which a field of the source left the route, or would leave it."""
        earlier = self._earlier.get(field.write)
        if not way.write:
            if self.is_stored(field):
                yield from masked(field, way.masks, shapes, way.keeps)
        elif field.write == TODAY or (earlier and earlier.write and not way.write.may_have_read(earlier.write)):
            return
        elif way.write.policies is None:
            today = self._today.get((way.route, way.source), way)
            yield from (replace(each, doubt="history") for each in (field, *masked(field, today.masks, shapes)))
        else:
            yield from masked(field, (way.after(earlier) if earlier else way).masks, shapes, way.keeps)

    def arrivals(self, way: Pass, field: PersonalField) -> Iterator[PersonalField]:
        for topic, origin in way.ends:
            yield self._schemas.attributed(replace(field, node=topic_node(topic), origin=origin, write=way.id))

    def may_lack(self, field: PersonalField) -> bool:
        """Whether a mask with a `when` hid an identifier in some of the records."""
        way = self._earlier.get(field.write)
        masks = [mask for mask in way.masks if mask.spec.when and not mask.spec.is_keyed] if way else []
        return any(mask.cover(field, self._schemas.shapes(name_of(field.node), field.part)) for mask in masks)

    def blind_hashes(self, fields: Iterable[PersonalField], links: Collection[Link]) -> dict[str, set[Hashes]]:
        """Where a route's source is only possibly personal, any field that it hashed may have been the identifier."""
        blind = {(each.node, each.write) for each in fields if each.possibly and each.write in self._earlier}
        passed: dict[str, set[Hashes]] = defaultdict(set)
        stored: dict[str, set[Hashes]] = defaultdict(set)
        known = -1
        while known < (known := sum(map(len, passed.values()))):
            for node, write in blind:
                way = self._earlier[write]
                keyed, before = {mask.hash for mask in way.masks if mask.spec.is_keyed}, passed[topic_node(way.source)]
                after = before | {(*each, last) for each in {*before, ()} for last in keyed if len(each) < MAX_HASHES}
                passed[node] |= after
                stored[node] |= after if write in self.stored[name_of(node)] else set()
            for link in (each for each in links if kind_of(each.via) != "route"):
                passed[link.target] |= passed[link.source]
                stored[link.target] |= passed[link.source]
        return {node: found for node, found in stored.items() if found}
