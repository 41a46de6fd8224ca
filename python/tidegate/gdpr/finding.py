"""Telling the native finder how to read one topic: each record as it was written."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import Any

import orjson

from tidegate._native import Finder
from tidegate.gdpr.lineage.model import TODAY, Encoding, Origin, PersonalField, TopicInfo
from tidegate.gdpr.lineage.nameless import count_people, slot_of
from tidegate.gdpr.scope import Scope
from tidegate.routes.writes import OPEN

_ORIGIN_HEADERS = ("tidegate.route", "tidegate.source.topic")
# A partition, its first offset and its end.
_Span = tuple[int, int, int]


class TopicFinder:
    def __init__(self, scope: Scope, name: str, *, copies: bool, keys: Collection[bytes]) -> None:
        self._scope, self._topic = scope, scope.topics[name]
        self._blind = {each.origin for each in scope.unsearchable(self._topic)}
        # By the number that the finder gives each place.
        self.places: list[PersonalField] = []
        self._encodings: list[Encoding] = []
        shapes = [shape for origin in _origins(self._topic) for shape in self._shapes(origin)]
        spec = orjson.dumps({"texts": scope.texts(name), "copies": copies, "shapes": shapes})
        self.native = Finder(spec, [(each.value_schema, each.key_schema) for each in self._encodings], list(keys))

    def _shapes(self, origin: Origin) -> Iterator[dict[str, Any]]:
        """One for each set of writes that share some offsets, and a last one for all other offsets."""
        topic = self._topic
        fields = [each for each in topic.fields if each.origin in (origin, ())]
        blind = origin in self._blind
        # A quarantine can hold the records of routes that are gone.
        everywhere = topic.possibly_personal or topic.unannotated or blind or (topic.is_quarantine and not origin)
        encodings = [each for each in topic.encodings if each.origin == origin] or [Encoding()]
        writes = {each.write for each in fields} & topic.writes.keys()
        stretches: list[tuple[Collection[str], list[_Span] | None]] = [*_stretches(topic, writes).items()]
        for own, offsets in [*stretches, ({*writes, TODAY}, None)]:
            present = [each for each in fields if not each.write or each.write in own]
            # A replay writes under today's policies, though no worker may have recorded them yet.
            likely = [each for each in present if each.write == TODAY and offsets]
            sure = [each for each in present if each.write != TODAY or not offsets]
            self._encodings += encodings
            yield {
                "headers": list(zip(_ORIGIN_HEADERS, origin, strict=False)),
                "offsets": offsets,
                "formats": [(each.format, each.key_format) for each in encodings],
                "everywhere": everywhere,
                "names_hidden": any(each.doubt == "misnamed" for each in sure),
                **self._places(sure, likely),
            }

    def _places(self, sure: Sequence[PersonalField], likely: Sequence[PersonalField]) -> dict[str, list[Any]]:
        """A token looks like an identifier, so a match says nothing where a field can hold either."""
        scope, spaces = self._scope, defaultdict[object, set[str]](set)
        for each in (each for each in sure if each.searchable and scope.has_tag(each)):
            look, space = _look(each)
            spaces[look].add(space)
        tokens = {(each.part, each.steps) for each in (*sure, *likely) if each.is_token}
        # With another tag that is the person's own, they are one of the record's people.
        theirs = {each.person for each in sure if each.searchable and each.tag.lower() in scope.own}
        several = count_people([each for each in sure if scope.names(each)]) > 1
        places: dict[tuple[Any, ...], PersonalField] = {}
        for each in (*sure, *likely):
            role, texts, at = self._role(each), set[str](), (each.part, each.steps)
            if role == "subject":
                texts = scope.forms[each.hashes] if at in tokens else scope.spaces[each.space]
                look, space = _look(each)
                if spaces[look] - {space}:
                    role = "ambiguous"
            person = each.person if each.person not in theirs else ""
            if not person and several and each.part == "value" and scope.names(each):
                person = f"the one at {slot_of(each)}"
            places.setdefault((each.part, each.path, role, tuple(sorted(texts)), person or None), each)
        self.places += places.values()
        return {
            "places": [place[:3] for place in places],
            "texts": [place[3] for place in places],
            "people": [place[4] for place in places],
        }

    def _role(self, field: PersonalField) -> str:
        scope = self._scope
        if scope.names(field):
            return "subject"
        if field.form == "encrypted":
            return "encrypted" if scope.shreds(field) else "foreign"
        if field.form == "sealed":
            return "sealed"
        if field.searchable:
            return "claimed" if field.tag.lower() in scope.own else "foreign"
        return "personal"


def _origins(topic: TopicInfo) -> list[Origin]:
    """The empty origin matches any record, so it comes last."""
    return sorted({each.origin for each in topic.encodings} | {each.origin for each in topic.fields} | {()})[::-1]


def _look(field: PersonalField) -> tuple[object, str]:
    """Texts that look alike are equal for two people if they were in different spaces before the first hash."""
    tokens = tuple(takewhile(lambda each: each.method != "hash", field.hashes))
    return (field.part, field.steps, len(field.hashes) - len(tokens)), replace(field, hashes=tokens).space


def _stretches(topic: TopicInfo, writes: Collection[str]) -> dict[frozenset[str], list[_Span]]:
    """The offsets at which each set of writes was at work. TODAY is in those that have not ended."""
    found: dict[frozenset[str], list[_Span]] = defaultdict(list)
    for number in {number for write in writes for number in topic.writes[write]}:
        spans = [(write, span) for write in writes for span in topic.writes[write].get(number, ())]
        for first, end in pairwise(sorted({offset for _, span in spans for offset in (span.start, span.stop)})):
            if own := {write for write, span in spans if first in span}:
                found[frozenset(own | {TODAY} if end == OPEN else own)].append((number, first, end))
    return found
