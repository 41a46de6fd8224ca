"""What lineage says about one person: where to look, for which texts, and what lies beyond Kafka."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from tidegate._native import Schema
from tidegate.errors import UsageError
from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.lineage.flow import ExternalStore
from tidegate.gdpr.lineage.model import Origin, PersonalField, TopicInfo
from tidegate.gdpr.subject import Subject

_ORIGIN_HEADERS = ("tidegate.route", "tidegate.source.topic")


@dataclass(frozen=True)
class FinderInput:
    """How the finder reads the records of a topic, or those of one source in a quarantine."""

    spec: dict[str, Any]
    schemas: list[tuple[Schema | None, Schema | None]]


class Scope:
    """`own` are other tags whose identifiers are the person's own, such as that of their device."""

    def __init__(self, subject: Subject, lineage: Lineage, own: Collection[str] = ()) -> None:
        self.subject, self.lineage = subject, lineage
        self.fields = [field for node in lineage.fields for field in lineage.known(node)]
        known = lineage.identifiers
        for tag in (subject.tag, *own):
            if tag.lower() not in map(str.lower, known):
                close = difflib.get_close_matches(tag, known, 1)
                hint = f'did you mean "{close[0]}"?' if close else f"those known are: {', '.join(known) or 'none'}"
                raise UsageError(f"no field is an identifier with that tag; {hint}")
        self._own = {tag.lower() for tag in own}
        # The person's texts in each space of identifiers, and in all of them.
        self.spaces = {"": {subject.value}}
        for each in {each.hashes: each for each in self.fields if self.names(each)}.values():
            self.spaces.setdefault(each.space, set()).update(each.texts(subject.value))
        self.texts = sorted(set().union(*self.spaces.values()))
        # For each keyspace that the person can have a key in, the other tags whose keys are there too.
        self.keyspaces = self._keyspaces()
        self.topics = {name: topic for name, topic in sorted(lineage.topics.items()) if self._concerns(topic)}
        self.stores = [store for store in lineage.personal_stores if self._reaches(store)]

    def _has_tag(self, field: PersonalField) -> bool:
        return field.tag.lower() == self.subject.tag.lower()

    def names(self, field: PersonalField) -> bool:
        """Whether the person can be found by a field."""
        return field.searchable and self._has_tag(field)

    def shreds(self, field: PersonalField) -> bool:
        """Whether destroying the person's keys makes a field unreadable."""
        return field.form == "encrypted" and field.keyspace in self.keyspaces

    def key_texts(self, keyspace: str) -> list[str]:
        """The texts under which the person can have a key there."""
        subjects = (field for each in self.lineage.keyspaces if each.name == keyspace for field in each.subjects)
        spaces = {field.space for field in subjects if self.names(field)} or {""}
        return sorted(text for space in spaces for text in self.spaces[space])

    def _keyspaces(self) -> dict[str, set[str]]:
        tag = self.subject.tag.lower()
        tags: dict[str, set[str]] = {}
        for keyspace in self.lineage.keyspaces:
            unknown = tag if keyspace.name.lower() == tag else f'an untagged field of the route "{keyspace.route}"'
            tags.setdefault(keyspace.name, set()).update([each.tag for each in keyspace.subjects] or [unknown])
        # A mask that has since been removed leaves its keys behind, by default under the subject's path.
        tags.setdefault(self.subject.tag, {tag})
        others = {name: {each for each in found if each.lower() != tag} for name, found in tags.items()}
        return {name: others[name] for name in sorted(tags) if others[name] != tags[name]}

    def _concerns(self, topic: TopicInfo) -> bool:
        named = any(map(self.names, topic.fields))
        return named or topic.possibly_personal or bool(self.unsearchable(topic))

    def _reaches(self, store: ExternalStore) -> bool:
        return bool(self.topics.keys() & store.topics) or self.lineage.possibly(store.node)

    @staticmethod
    def _origins(topic: TopicInfo) -> list[Origin]:
        """The empty origin matches any record, so it comes last."""
        return sorted({each.origin for each in topic.encodings} | {each.origin for each in topic.fields} | {()})[::-1]

    def unsearchable(self, topic: TopicInfo) -> list[PersonalField]:
        """Fields that may be about the person, in records with no identifier to find the person by."""
        found = []
        for origin in self._origins(topic):
            fields = [each for each in topic.fields if each.origin == origin]
            if not any(map(self.names, fields)):
                nobodys = not any(each.searchable for each in fields)
                found += [each for each in fields if nobodys or self._has_tag(each) or self.shreds(each)]
        return found

    def shapes(self, name: str) -> Sequence[FinderInput]:
        topic, shapes = self.topics[name], []
        blind = {each.origin for each in self.unsearchable(topic)}
        for origin in self._origins(topic):
            encodings = [each for each in topic.encodings if each.origin == origin]
            fields = [each for each in topic.fields if each.origin in (origin, ())]
            spec = {
                "headers": list(zip(_ORIGIN_HEADERS, origin, strict=False)),
                "formats": [(each.format, each.key_format) for each in encodings] or [("auto", "auto")],
                "places": [(each.part, each.path, self._role(each)) for each in fields],
                "texts": [sorted(self.spaces[each.space]) if self.names(each) else [] for each in fields],
                # A quarantine can hold the records of routes that are gone.
                "everywhere": topic.possibly_personal or origin in blind or (topic.is_quarantine and not origin),
            }
            shapes.append(
                FinderInput(spec, [(each.value_schema, each.key_schema) for each in encodings] or [(None, None)])
            )
        return shapes

    def _role(self, field: PersonalField) -> str:
        if self.names(field):
            return "subject"
        if field.form == "encrypted":
            return "encrypted" if self.shreds(field) else "foreign"
        return "foreign" if field.searchable and field.tag.lower() not in self._own else "personal"


def labels(fields: Collection[PersonalField]) -> str:
    return ", ".join(sorted({each.label for each in fields}))
