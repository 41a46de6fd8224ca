"""One entry for each topic, processor and connector, from what lineage found and what the resources state."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tidegate.gdpr.inventory import Carrier, Inventory
from tidegate.gdpr.lineage import Lineage, PersonalField, TopicInfo
from tidegate.gdpr.lineage.graph import reachable
from tidegate.gdpr.lineage.model import POSSIBLY, Link, kind_of, name_of, topic_node

HEADINGS = {
    "kind": "Kind",
    "name": "Name",
    "controller": "Controller",
    "data_protection_officer": "Data protection officer",
    "purposes": "Purposes",
    "legal_basis": "Legal basis",
    "data_subjects": "Data subjects",
    "personal_data": "Personal data",
    "sources": "Comes from",
    "recipients": "Recipients",
    "transfers": "Transfers to third countries",
    "retention": "Time limits for erasure",
    "security_measures": "Security measures",
    "unresolved": "Could not be read",
}
_DELETING = {
    "deletes": "a tombstone deletes the record",
    "may not delete": "a person has to confirm that a tombstone deleted the record",
    "does not delete": "a person has to delete the data",
}
_MEASURES = {
    "hashed": "Pseudonymised by a keyed hash",
    "encrypted": "Encrypted under a key for each person",
    "sealed": "Encrypted under one key for everyone",
    "partial": "Partly masked",
}


@dataclass(frozen=True)
class Activity:
    """Its fields are in the order of `HEADINGS`."""

    kind: str
    name: str
    controller: list[str]
    data_protection_officer: list[str]
    purposes: list[str]
    legal_basis: list[str]
    data_subjects: list[str]
    personal_data: list[str]
    sources: list[str]
    recipients: list[str]
    transfers: list[str]
    retention: list[str]
    security_measures: list[str]
    unresolved: list[str]


def activities(lineage: Lineage) -> list[Activity]:
    inventory, writer = Inventory(lineage), _Writer(lineage)
    carriers = inventory.of_kind("processor") + inventory.of_kind("connector")
    return [*map(writer.of_topic, inventory.topics), *map(writer.of_carrier, carriers)]


def _unique(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


class _Writer:
    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._incoming: dict[str, list[Link]] = defaultdict(list)
        self._outgoing: dict[str, list[Link]] = defaultdict(list)
        for link in lineage.personal_links:
            self._incoming[link.target].append(link)
            self._outgoing[link.source].append(link)
        # Whose data it is does not change on the way.
        self._subjects: dict[str, list[str]] = defaultdict(list)
        origins = {node: stated.data_subjects for node, stated in lineage.processing.items()}
        for name in sorted({name for names in origins.values() for name in names}):
            for node in reachable((node for node in origins if name in origins[node]), lineage.personal_links):
                self._subjects[node].append(name)
        # A controller that is named once stands for all.
        named = {what: self._stated(what, *lineage.processing) for what in ("controller", "data_protection_officer")}
        self._usual = {what: names for what, names in named.items() if len(names) == 1}

    def _stated(self, what: str, *nodes: str) -> list[str]:
        values = (getattr(self._lineage.processing.get(node), what, None) or [] for node in nodes)
        return _unique(text for value in values for text in ([value] if isinstance(value, str) else value))

    def of_topic(self, topic: TopicInfo) -> Activity:
        node = topic_node(topic.name)
        retention = f"Retention: {topic.retention}"
        if topic.compacted:
            retention += "; compacted, so a key's latest record stays until a tombstone"
        writers = [link.via for link in self._incoming[node]]
        return self._activity(
            node,
            topic.fields,
            topic.possibly_personal,
            [link.source for link in self._incoming[node]],
            [link.target for link in self._outgoing[node]],
            [retention],
            ["Holding the records that a route blocked"] if topic.is_quarantine else self._stated("purposes", *writers),
            self._stated("legal_basis", *writers),
        )

    def of_carrier(self, carrier: Carrier) -> Activity:
        limits = [f"{self._lineage.title(store.node)}: " + (_DELETING[store.deleting]) for store in carrier.stores]
        return self._activity(
            carrier.node, carrier.fields, carrier.possibly_personal, carrier.reads, carrier.writes, limits, [], []
        )

    def _activity(
        self,
        node: str,
        fields: Sequence[PersonalField],
        possibly: bool,
        sources: Sequence[str],
        targets: Sequence[str],
        retention: list[str],
        usual_purposes: list[str],
        usual_basis: list[str],
    ) -> Activity:
        lineage = self._lineage
        stores = [lineage.title(target) for target in targets if kind_of(target) == "store"]
        clusters = [f"The Kafka cluster {lineage.remotes[each].label}" for each in targets if each in lineage.remotes]
        sinks = [link.via for link in self._outgoing[node] if kind_of(link.target) == "store"]
        sinks += (target for target in targets if target in lineage.remotes)
        masked = {form: _unique(field.label for field in fields if field.form == form) for form in _MEASURES}
        measures = [f"{_MEASURES[form]}: {', '.join(labels)}" for form, labels in masked.items() if labels]
        return Activity(
            kind=kind_of(node),
            name=name_of(node),
            controller=self._stated("controller", node) or self._usual.get("controller", []),
            data_protection_officer=self._stated("data_protection_officer", node)
            or self._usual.get("data_protection_officer", []),
            purposes=self._stated("purposes", node) or usual_purposes,
            legal_basis=self._stated("legal_basis", node) or usual_basis,
            data_subjects=_unique(name for each in (node, *sources) for name in self._subjects[each]),
            personal_data=_unique(f"{field.label} ({field.meaning})" for field in fields) + [POSSIBLY] * possibly,
            sources=_unique(map(lineage.title, sources)),
            recipients=_unique([*self._stated("recipients", node, *sinks), *stores, *clusters]),
            transfers=self._stated("transfers", node, *sinks),
            retention=self._stated("retention", node) + retention,
            security_measures=self._stated("security_measures", node) + measures,
            unresolved=lineage.reasons(node) + (lineage.remotes[node].notes if node in lineage.remotes else []),
        )
