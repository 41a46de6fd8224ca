"""One successful load: the compiled engine, and which policies target what."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson

from tidegate._native import Engine, Plan, Schema
from tidegate.errors import Problem
from tidegate.policies.catalog import Catalog
from tidegate.policies.patterns import Pattern
from tidegate.policies.resources import DataQualityPolicy, MaskingPolicy, Route


@dataclass(frozen=True)
class Selection:
    """Policies by name."""

    checks: frozenset[str] = frozenset()
    masking: frozenset[str] = frozenset()

    @property
    def names(self) -> list[str]:
        return sorted(self.checks | self.masking)

    def __or__(self, other: "Selection") -> "Selection":
        return Selection(self.checks | other.checks, self.masking | other.masking)

    def __sub__(self, other: "Selection") -> "Selection":
        return Selection(self.checks - other.checks, self.masking - other.masking)


class PolicySet:
    def __init__(
        self,
        catalog: Catalog,
        engine: Engine,
        key_fingerprints: Mapping[str, Mapping[str, str]],
        local_schemas: Mapping[str, Sequence[Schema | None]],
        cluster: str | None,
    ) -> None:
        self.catalog = catalog
        self.checks = catalog.all(DataQualityPolicy)
        self.masking = catalog.all(MaskingPolicy)
        self.routes = catalog.all(Route)
        self._engine = engine
        self._key_fingerprints = key_fingerprints
        self._local_schemas = local_schemas
        self._cluster = cluster
        self._by_topic: dict[str, Selection] = {}

    @cached_property
    def _patterns(self) -> list[dict[str, list[Pattern]]]:
        return [
            {
                name: [
                    target.pattern
                    for target in policy.spec.targets
                    if self._cluster is None or target.cluster in (None, self._cluster)
                ]
                for name, policy in policies.items()
            }
            for policies in (self.checks, self.masking)
        ]

    def _select(self, meets: Callable[[Pattern], bool]) -> Selection:
        return Selection(
            *(frozenset(name for name, targets in kind.items() if any(map(meets, targets))) for kind in self._patterns)
        )

    def targeting(self, topic: str | None) -> Selection:
        if topic is None:
            return Selection()
        if topic not in self._by_topic:
            self._by_topic[topic] = self._select(lambda target: target.matches(topic))
        return self._by_topic[topic]

    def meeting(self, route: Route) -> Selection:
        """The policies that target some topic that the route could read or write."""
        ends = [end for end in (route.source, route.destination) if end]
        return self._select(lambda target: any(end.overlaps(target) for end in ends))

    def key_fingerprints(self, selection: Selection) -> dict[str, str]:
        """Of two masks on one path, the first policy by name is the one that hashes it."""
        policies = (self._key_fingerprints.get(name, {}) for name in sorted(selection.masking, reverse=True))
        return {label: fingerprint for masks in policies for label, fingerprint in masks.items()}

    def local_schemas(self, route: str) -> Sequence[Schema | None]:
        """Of its values and of its keys."""
        return self._local_schemas.get(route, [None, None])

    def plan(
        self,
        selection: Selection,
        *,
        format: str = "auto",
        key_format: str = "auto",
        keep_marks: bool = False,
        outlet: Any = None,
        route: str = "",
    ) -> Plan:
        spec = {
            "policies": list(selection.checks),
            "masking": list(selection.masking),
            "format": format,
            "key_format": key_format,
            "keep_marks": keep_marks,
            "outlet": outlet,
        }
        return self._engine.plan(orjson.dumps(spec), *self.local_schemas(route))

    def warnings(self) -> list[Problem]:
        """What is legal but probably not meant. Files with no route are a library's, and get none."""
        if not self.routes:
            return []
        met, warnings = Selection(), []
        for route in self.routes.values():
            selection = self.meeting(route)
            met |= selection
            if not selection.names and not route.spec.passthrough:
                hint = "target its source or destination, or set passthrough: true"
                warnings.append(
                    self.catalog.problem(
                        route, "it meets no policy, and so will be paused", "spec", "source", hint=hint
                    )
                )
        idle = [self.checks[name] for name in self.checks if name not in met.checks]
        idle_masking = [self.masking[name] for name in self.masking if name not in met.masking]
        return warnings + [
            self.catalog.problem(policy, "it meets no route", "spec", "targets") for policy in (*idle, *idle_masking)
        ]
