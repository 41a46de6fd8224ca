"""The schemas that a route's batches name, and the ids that those have under the destination's subjects."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from tidegate._native import Batch, Schema
from tidegate.policies.routing import RouteSource
from tidegate.registry import Registry, SchemaSource, destination_registry, schemas_of
from tidegate.routes.plans import Plans
from tidegate.routes.unenforced import Unenforced

log = logging.getLogger("tidegate")


class _Use(NamedTuple):
    """A schema id that the keys or values of one source have."""

    topic: str
    part: str
    schema_id: str
    subject: str
    registers: bool
    # The conditions of its schema hold for what the route writes.
    upheld: bool


def registers(source: RouteSource, schemas: SchemaSource | None, topics: Collection[str]) -> bool:
    """In a registry that two clusters share, the subjects of a name belong to the source's cluster's topic.

    A version without its conditions would end that topic's contract.
    """
    is_taken = source.elsewhere and source.destination in topics and not destination_registry(schemas)
    return bool(source.destination) and source.route.spec.register_schemas and not is_taken


class SchemaLookup:
    def __init__(self, source: SchemaSource, route: str) -> None:
        self._source = source
        self._route = route
        self._unenforced = Unenforced(route)
        self._new_ids: dict[_Use, str] = {}
        # The sources whose schemas have turned out to lie in another context than their destination's.
        self._moved: set[str] = set()

    def resolve(
        self, batch: Batch, plans: Mapping[str, Plans], subjects: Mapping[str, str], commit: Callable[[], None]
    ) -> None:
        """Only the topics in `subjects` have their schemas registered. Raises RegistryUnavailable.

        It commits before any request, because an open transaction would hold back readers while it waits.
        """

        def schema(topic: str, part: str, schema_id: str) -> Schema:
            source = schemas_of(self._source_of(plans[topic]), topic, part)
            if (found := source.cached(schema_id)) is None:
                commit()
                found = source.schema(schema_id)
            self._unenforced.report(plans[topic], topic, part, schema_id, found)
            return found

        def lookup(topic: str, part: str, schema_id: str, needed: bool) -> Schema | None:
            return schema(topic, part, schema_id) if needed or topic in subjects else None

        def is_foreign(topic: str) -> bool:
            """Whether its ids mean other schemas, or none, to the destination's readers."""
            return topic in self._moved or bool(destination_registry(self._source_of(plans[topic])))

        routed, moved = batch.resolve(plans, lookup), len(self._moved)
        # In a chain one topic can have several plans, and a condition holds only if it does under each.
        doubted = {(topic, part) for topic, part, *_, upheld in routed if not upheld}
        ids, unknown = (defaultdict[str, dict[tuple[str, str], str]](dict) for _ in range(2))
        for topic, part, schema_id, needed, destination, _ in routed:
            use = _Use(topic, part, schema_id, f"{destination}-{part}", topic in subjects, (topic, part) not in doubted)
            if use not in self._new_ids and (use.registers or needed or is_foreign(topic)):
                source = schemas_of(self._source_of(plans[topic]), topic, part)
                cause = schema(topic, part, schema_id).cause
                if cause and not (isinstance(source, Registry) and source.can_copy(schema_id)):
                    unknown[topic][part, schema_id] = cause
                # The schema of a blocked record must neither reach the other registry nor stop the route there.
                elif not is_foreign(topic) or batch.forwards(plans, topic, part, schema_id):
                    commit()
                    self._new_ids[use] = self._copy(source, use)
            if use in self._new_ids:
                ids[topic][part, schema_id] = self._new_ids[use]
        if len(self._moved) > moved:
            self.resolve(batch, plans, subjects, commit)
            return
        may_be_foreign = self._moved or destination_registry(self._source)
        for topic in {topic for topic, _ in batch.next_offsets()} if may_be_foreign else ids:
            if is_foreign(topic):
                batch.renumber(topic, ids[topic], unknown[topic], only=True)
            elif changed := {(part, old): new for (part, old), new in ids.get(topic, {}).items() if new != old}:
                batch.renumber(topic, changed, {}, only=False)

    def _source_of(self, plans: Plans) -> SchemaSource:
        """What an earlier route has written carries the ids of the destination's registry."""
        if isinstance(self._source, Registry) and self._source.destination and (callable(plans) or plans.chained):
            return self._source.destination
        return self._source

    def _copy(self, source: SchemaSource, use: _Use) -> str:
        new_id, refusal = use.schema_id, None
        if isinstance(source, Registry):
            new_id, refusal = source.copy(use.schema_id, use.subject, registers=use.registers, upheld=use.upheld)
            if new_id != use.schema_id and not (source.destination or source.keeps_meaning(use.schema_id, use.subject)):
                self._moved.add(use.topic)
        elif use.registers:
            refusal = source.register(use.schema_id, use.subject)
        if refusal:
            text = 'route "%s": the registry refused schema %s for "%s": %s'
            log.warning(text, self._route, use.schema_id, use.subject, refusal)
        return new_id
