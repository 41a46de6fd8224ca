"""The result of tracing: where personal data is, and how it got there."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tidegate.gdpr.lineage.flow import ExternalStore
from tidegate.gdpr.lineage.hashes import Hashes
from tidegate.gdpr.lineage.model import (
    TODAY,
    Edge,
    Keyspace,
    Link,
    PersonalField,
    Remote,
    TopicInfo,
    Unresolved,
    kind_of,
    name_of,
    topic_node,
)
from tidegate.gdpr.lineage.resources import Processing
from tidegate.gdpr.lineage.sources import Sources
from tidegate.policies.resources import RouteSpec
from tidegate.registry import Registry, SchemaSource


def reachable(starts: Iterable[str], links: Iterable[Link]) -> set[str]:
    targets: dict[str, set[str]] = defaultdict(set)
    for link in links:
        targets[link.source].add(link.target)
    pending = list(reached := set(starts))
    while pending:
        pending += (found := targets[pending.pop()] - reached)
        reached |= found
    return reached


@dataclass(frozen=True)
class Lineage:
    """A node is `topic:`, `store:`, `processor:`, `route:` or `connector:`, and a name."""

    # Of each topic and store that has any, with those that are only possibly personal.
    fields: Mapping[str, Sequence[PersonalField]]
    # By name, clean ones too.
    topics: Mapping[str, TopicInfo]
    # Sources and sinks, clean ones too.
    stores: Sequence[ExternalStore]
    links: Sequence[Link]
    edges: Sequence[Edge]
    keyspaces: Sequence[Keyspace]
    unresolved: Sequence[Unresolved]
    # The purposes, recipients and so on of each node that a file gives them.
    processing: Mapping[str, Processing]
    routes: Mapping[str, RouteSpec]
    # The masks that routes have used on topics whose identifiers are not known, by the topics that they wrote.
    hashes: Mapping[str, Collection[Hashes]] = field(default_factory=dict)
    # The consumer group and the name of each route that has run.
    groups: Collection[tuple[str, str]] = ()
    # What it was traced from, and how far the routes' histories had come. That is None where they were not read.
    sources: Sources | None = field(default=None, repr=False)
    history: int | None = None
    # What it could see of other clusters.
    reach: tuple[str, ...] = ()

    @cached_property
    def remotes(self) -> dict[str, Remote]:
        """The topics on other clusters, clean ones too, by their nodes."""
        return {topic_node(name): topic.remote for name, topic in self.topics.items() if topic.remote}

    @property
    def identifiers(self) -> list[str]:
        return sorted({field.tag for fields in self.fields.values() for field in fields if field.searchable})

    @property
    def personal_stores(self) -> list[ExternalStore]:
        """The sources and sinks that hold personal data, or may."""
        return [store for store in self.stores if store.node in self.fields]

    @cached_property
    def personal_links(self) -> list[Link]:
        """Those that personal data passes, or may."""
        carrying = {edge.link for edge in self.edges}
        unresolved = {each.node for each in self.unresolved}
        return [
            link for link in self.links if link in carrying or (link.via in unresolved and self.possibly(link.target))
        ]

    @cached_property
    def carriers(self) -> dict[str, list[Link]]:
        """The processors, routes and connectors that pass personal data or are unresolved, each with its links."""
        links: dict[str, list[Link]] = {each.node: [] for each in self.unresolved if kind_of(each.node) != "topic"}
        for link in self.personal_links:
            links.setdefault(link.via, []).append(link)
        return dict(sorted(links.items()))

    def possibly(self, node: str) -> bool:
        """Whether it may hold personal data beyond its known fields."""
        return any(field.possibly for field in self.fields.get(node, ()))

    def known(self, node: str) -> list[PersonalField]:
        return [field for field in self.fields.get(node, ()) if not field.possibly]

    def title(self, node: str) -> str:
        """A node's name for people."""
        store = self._stores.get(node)
        return f"{store.system} {store.name}" if store else name_of(node)

    def store(self, node: str) -> ExternalStore | None:
        return self._stores.get(node)

    @cached_property
    def _stores(self) -> dict[str, ExternalStore]:
        return {store.node: store for store in self.stores}

    def reasons(self, node: str) -> list[str]:
        return self._reasons.get(node, [])

    @cached_property
    def _reasons(self) -> dict[str, list[str]]:
        reasons = defaultdict(list)
        for each in self.unresolved:
            reasons[each.node].append(each.reason)
        return reasons

    def downstream(self, topic: str, *, via: str | None = None) -> set[str]:
        """The other topics that its records reach, personal or not, perhaps `via` one kind of carrier only."""
        nodes = reachable([topic_node(topic)], (link for link in self.links if via in (None, kind_of(link.via))))
        return {name_of(node) for node in nodes if kind_of(node) == "topic"} - {topic}

    def schemas_for(self, name: str, schemas: SchemaSource) -> SchemaSource:
        """The registry whose ids a topic's records carry. Where there are other clusters, a second one is theirs."""
        if not (isinstance(schemas, Registry) and schemas.destination and (topic := self.topics.get(name))):
            return schemas
        routed = any(link.target == topic_node(name) and kind_of(link.via) == "route" for link in self.links)
        renumbered = topic.remote if self.remotes else routed and not topic.is_quarantine
        return schemas.destination if renumbered else schemas

    def outlives_a_topic(self, node: str) -> bool:
        """Whether it was fed records that their topic has lost since."""
        fed = (edge.source for edge in self.edges if edge.target.node == node and edge.source.write not in ("", TODAY))
        return any(each.write not in getattr(self.topics.get(name_of(each.node)), "writes", ()) for each in fed)

    def as_json(self) -> dict[str, Any]:
        in_topics = [field for node, fields in self.fields.items() if kind_of(node) == "topic" for field in fields]
        stores = [(store.role, self.store_as_json(store)) for store in self.personal_stores]
        return {
            "version": 1,
            "fields": fields_as_json([field for field in in_topics if not field.possibly]),
            "stores": [store for role, store in stores if role == "sink"],
            "sources": [store for role, store in stores if role == "source"],
            "possiblyPersonal": sorted(node for node in self.fields if self.possibly(node)),
            "unresolved": [{"node": each.node, "reason": each.reason} for each in self.unresolved],
            "links": [{"from": link.source, "via": link.via, "to": link.target} for link in self.personal_links],
            "copies": self.remotes_as_json(),
        }

    def remotes_as_json(self) -> list[dict[str, Any]]:
        return [
            {
                "node": node,
                "topic": each.topic,
                "cluster": each.cluster or None,
                "address": each.address or None,
                "exists": self.topics[name_of(node)].exists,
                "notes": each.notes,
            }
            for node, each in self.remotes.items()
        ]

    def store_as_json(self, store: ExternalStore) -> dict[str, Any]:
        return {
            "connector": store.connector,
            "system": store.system,
            "name": store.name,
            "deletes": store.deletes,
            "mayDelete": store.may_delete,
            "stopsOnTombstone": store.stops_on_tombstone,
            "note": store.note,
            "node": store.node,
            "topics": list(store.topics),
            "fields": fields_as_json(self.known(store.node)),
            "possiblyPersonal": self.possibly(store.node),
        }


def fields_as_json(fields: Collection[PersonalField]) -> list[dict[str, Any]]:
    names = ("node", "in", "path", "tag", "identifies", "form")
    rows = ((each.node, each.part, each.path, each.tag, each.identifies, each.form) for each in fields)
    return [dict(zip(names, row, strict=True)) for row in dict.fromkeys(rows)]
