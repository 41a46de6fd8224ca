"""The schemas that a route's batches name, and the destination's subjects."""

import logging
from collections.abc import Callable, Mapping

from tidegate._native import Batch, Schema
from tidegate.registry import SchemaSource
from tidegate.routes.plans import Plans

log = logging.getLogger("tidegate")


class SchemaLookup:
    def __init__(self, source: SchemaSource, route: str) -> None:
        self._source = source
        self._route = route
        self._registered: set[tuple[str, str]] = set()

    def resolve(
        self, batch: Batch, plans: Mapping[str, Plans], subjects: Mapping[str, str], commit: Callable[[], None]
    ) -> None:
        """Commits before any request, because an open transaction would hold back readers while it waits."""

        def lookup(topic: str, part: str, schema_id: str, needed: bool) -> Schema | None:
            subject = f"{subjects[topic]}-{part}" if topic in subjects else None
            registering = subject and (subject, schema_id) not in self._registered
            if not needed and not registering:
                return None
            if (schema := self._source.cached(schema_id)) is None:
                commit()
                schema = self._source.schema(schema_id)
            if subject and registering and not schema.cause:
                commit()
                if refusal := self._source.register(schema_id, subject):
                    log.warning(
                        'route "%s": the registry refused schema %s for "%s": %s',
                        self._route,
                        schema_id,
                        subject,
                        refusal,
                    )
                self._registered.add((subject, schema_id))
            return schema

        batch.resolve(plans, lookup)
