"""The schemas that a route's batches name, and the ids that those have under the destination's subjects."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping

from tidegate._native import Batch, Schema
from tidegate.registry import Registry, SchemaSource, schemas_of
from tidegate.routes.plans import Plans

log = logging.getLogger("tidegate")

# By part and schema id.
_ByTopic = dict[str, dict[tuple[str, str], str]]


class SchemaLookup:
    def __init__(self, source: SchemaSource, route: str) -> None:
        self._source = source
        self._route = route
        # By the source topic, and the arguments of `_copy`.
        self._new_ids: dict[tuple[str, str, str, bool, bool], str] = {}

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
                return source.schema(schema_id)
            return found

        def lookup(topic: str, part: str, schema_id: str, needed: bool) -> Schema | None:
            return schema(topic, part, schema_id) if needed or topic in subjects else None

        routed = batch.resolve(plans, lookup)
        # In a chain one topic can have several plans, and a condition holds only if it does under each.
        doubted = {(topic, part) for topic, part, *_, upheld in routed if not upheld}
        ids: _ByTopic = defaultdict(dict)
        unknown: _ByTopic = defaultdict(dict)
        for topic, part, schema_id, needed, destination, _ in routed:
            source, registers = schemas_of(self._source_of(plans[topic]), topic, part), topic in subjects
            if not ((elsewhere := _is_copied(source)) or registers or needed):
                continue
            key = topic, f"{destination}-{part}", schema_id, registers, (topic, part) not in doubted
            if key not in self._new_ids:
                cause = schema(topic, part, schema_id).cause
                if cause and not (isinstance(source, Registry) and source.can_copy(schema_id)):
                    if elsewhere:
                        unknown[topic][part, schema_id] = cause
                    continue
                # The schema of a blocked record must neither reach the other registry nor stop the route there.
                if elsewhere and not batch.forwards(plans, topic, part, schema_id):
                    continue
                commit()
                self._new_ids[key] = self._copy(source, *key[1:])
            if elsewhere or self._new_ids[key] != schema_id:
                ids[topic][part, schema_id] = self._new_ids[key]
        for topic in {topic for topic, _ in batch.next_offsets()} if _is_copied(self._source) else list(ids):
            batch.renumber(topic, ids[topic], unknown[topic], _is_copied(self._source_of(plans[topic])))

    def _source_of(self, plans: Plans) -> SchemaSource:
        """What an earlier route has written carries the ids of the destination's registry."""
        if isinstance(self._source, Registry) and self._source.destination and (callable(plans) or plans.chained):
            return self._source.destination
        return self._source

    def _copy(self, source: SchemaSource, subject: str, schema_id: str, registers: bool, upheld: bool) -> str:
        new_id, refusal = schema_id, None
        if isinstance(source, Registry):
            new_id, refusal = source.copy(schema_id, subject, registers=registers, upheld=upheld)
        elif registers:
            refusal = source.register(schema_id, subject)
        if refusal:
            log.warning(
                'route "%s": the registry refused schema %s for "%s": %s', self._route, schema_id, subject, refusal
            )
        return new_id


def _is_copied(source: SchemaSource) -> bool:
    """Whether its schemas go to another registry."""
    return isinstance(source, Registry) and source.destination is not None
