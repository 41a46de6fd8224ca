"""Telling the log what a route's schemas ask for, and the route does not enforce."""

import logging

from tidegate._native import Plan, Schema
from tidegate.policies import PolicySet
from tidegate.routes.plans import Plans

log = logging.getLogger("tidegate")


def in_schema_files(policies: PolicySet, route: str, plans: Plans) -> list[str]:
    """Of the route's own `valueSchema` and `keySchema`."""
    return [
        f'route "{route}", {part}Schema: {note}'
        for part, schema in zip(("value", "key"), policies.local_schemas(route), strict=True)
        if schema and isinstance(plans, Plan)
        for note in plans.unenforced(schema, part == "key")
    ]


class Unenforced:
    """Of a registry's schemas. It says each thing once for each schema, and asks again only under a new plan."""

    def __init__(self, route: str) -> None:
        self._route = route
        self._asked: dict[tuple[str, str, str], Plan] = {}
        self._said: set[tuple[str, str, str]] = set()

    def report(self, plans: Plans, topic: str, part: str, schema_id: str, schema: Schema) -> None:
        # Only a route that reads another's destination has several plans, and that other route has reported.
        if not isinstance(plans, Plan) or self._asked.get((topic, part, schema_id)) is plans or schema.cause:
            return
        self._asked[topic, part, schema_id] = plans
        for note in plans.unenforced(schema, part == "key"):
            if (part, schema_id, note) not in self._said:
                self._said.add((part, schema_id, note))
                log.warning('route "%s", schema %s of the %ss of "%s": %s', self._route, schema_id, part, topic, note)
