"""Policies held against the schemas that their topics have today."""

from collections.abc import Callable, Collection

from tidegate._native import Schema
from tidegate.policies.policy_set import PolicySet
from tidegate.policies.routing import mirrors, resolve


def advise(policies: PolicySet, subjects: Collection[str], latest: Callable[[str], Schema | None]) -> list[str]:
    """With routes, a source's schema meets the route's policies. Without, a topic's meets those that target it."""
    topics = {subject.rpartition("-")[0] for subject in subjects if subject.endswith(("-key", "-value"))}
    if policies.routes:
        topics |= {route.source.head for route in policies.routes.values() if not route.source.wild}
        uses = [
            (pair.source, pair.selection, pair.route_name, pair.chained)
            for pair in resolve(policies, topics, mirrors(policies)).sources
        ]
    else:
        uses = [(topic, policies.targeting(topic), "", False) for topic in sorted(topics)]
    warnings = []
    for topic, selection, route, chained in uses:
        plan = policies.plan(selection, keep_marks=chained)
        for part, local in zip(("value", "key"), policies.local_schemas(route), strict=True):
            subject = f"{topic}-{part}"
            schema = local or (latest(subject) if selection.names and subject in subjects else None)
            if schema:
                found = [schema.cause] if schema.cause else plan.advise(schema, part == "key")
                found += plan.unenforced(schema, part == "key")
                warnings += [f"{f'route {route}' if local else subject}: {advice}" for advice in found]
    return list(dict.fromkeys(warnings))
