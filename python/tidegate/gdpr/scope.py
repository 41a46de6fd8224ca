"""What lineage says about one person: where to look, for which texts, and what lies beyond Kafka."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from tidegate.errors import UsageError
from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.lineage.flow import ExternalStore
from tidegate.gdpr.lineage.hashes import texts_after
from tidegate.gdpr.lineage.model import DOUBTS, PersonalField, TopicInfo, topic_node
from tidegate.gdpr.subject import Subject
from tidegate.policies.hash_keys import OLD_KEY_VARIABLE
from tidegate.policies.model import did_you_mean
from tidegate.policies.resources import HASH_KEY_VARIABLE
from tidegate.routes.writes import overlap


class Scope:
    """`own` are other tags whose identifiers are the person's own, such as that of their device."""

    def __init__(self, subject: Subject, lineage: Lineage, own: Collection[str] = ()) -> None:
        self.subject, self.lineage = subject, lineage
        self.fields = [field for node in lineage.fields for field in lineage.known(node)]
        known = lineage.identifiers
        for tag in (subject.tag, *own):
            if tag.lower() not in map(str.lower, known):
                hint = did_you_mean(tag, known) or f"those known are: {', '.join(known) or 'none'}"
                raise UsageError(f"no field is an identifier with that tag; {hint}")
        self.own = {tag.lower() for tag in own}
        chains = {field.hashes for field in self.fields}.union(*lineage.hashes.values())
        self._lost = {each for each in set().union(*chains) if each.is_lost}
        forms = {each.hashes: each for each in self.fields if self.names(each)}
        # The person's texts after each sequence of masks, and in each space of identifiers.
        self.forms = {hashes: each.texts(subject.value) for hashes, each in forms.items()}
        self.spaces = {"": {subject.value}}
        for hashes, each in forms.items():
            self.spaces.setdefault(each.space, set()).update(self.forms[hashes])
        # For each keyspace that the person can have a key in, the other tags whose keys are there too.
        self.keyspaces = self._keyspaces()
        self.topics = {name: topic for name, topic in sorted(lineage.topics.items()) if self._concerns(topic)}
        self.stores = [store for store in lineage.personal_stores if self._reaches(store)]

    def has_tag(self, field: PersonalField) -> bool:
        return field.tag.lower() == self.subject.tag.lower()

    def names(self, field: PersonalField) -> bool:
        """Whether the person can be found by a field."""
        return field.searchable and self.has_tag(field) and self._lost.isdisjoint(field.hashes)

    def texts(self, topic: str) -> list[str]:
        """All that may stand for the person in a field that is not known to be an identifier."""
        blind = filter(self._lost.isdisjoint, self.lineage.hashes.get(topic_node(topic), ()))
        return sorted(
            set[str]().union(*self.spaces.values(), *(texts_after(each, self.subject.value) for each in blind))
        )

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
        named = any(each.searchable and self.has_tag(each) for each in topic.fields)
        return named or topic.possibly_personal or topic.unannotated or bool(self.unsearchable(topic))

    def _reaches(self, store: ExternalStore) -> bool:
        named = any(map(self.has_tag, self.lineage.known(store.node))) or self.lineage.outlives_a_topic(store.node)
        return named or bool(self.topics.keys() & store.topics) or self.lineage.possibly(store.node)

    def unsearchable(self, topic: TopicInfo) -> list[PersonalField]:
        """Fields that may be about the person, in records with no identifier to find the person by."""
        found = [each for each in topic.fields if each.doubt in ("nameless", "misnamed")]
        by_origin = defaultdict(list)
        for each in topic.fields:
            by_origin[each.origin].append(each)
        for fields in by_origin.values():
            if not any(each.searchable and self.has_tag(each) for each in fields):
                nobodys = not any(each.searchable for each in fields)
                found += [each for each in fields if nobodys or self.has_tag(each) or self.shreds(each)]
        return found

    def doubts(self, name: str, offsets: Mapping[int, range]) -> dict[str, str]:
        """By kind, why a search of these offsets can have missed the person."""
        topic = self.topics[name]

        def is_there(field: PersonalField) -> bool:
            ranges = topic.writes.get(field.write)
            return overlap(ranges, offsets) if ranges else any(offsets.values())

        fields = list(filter(is_there, self.lineage.fields.get(topic_node(name), ())))
        found = {
            kind: f"{text}: {labels(doubted)}"
            for kind, text in DOUBTS.items()
            if (doubted := [each for each in fields if each.doubt == kind])
        }
        hashes = {each for field in fields if self.has_tag(field) for each in field.hashes}
        hashes.update(*self.lineage.hashes.get(topic_node(name), ()) if any(offsets.values()) else ())
        if lost := sorted({each.used for each in hashes & self._lost}):
            found["hash-key"] = (
                f"some of its records were hashed with a key that is not at hand (fingerprint {', '.join(lost)}),"
                f" and are searched only if {HASH_KEY_VARIABLE} or {OLD_KEY_VARIABLE} holds that key"
            )
        return found


def labels(fields: Collection[PersonalField]) -> str:
    return ", ".join(sorted({each.label for each in fields}))
