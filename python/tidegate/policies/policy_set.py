"""One successful load: the compiled engine, and which policies target what."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import orjson

from tidegate._native import Engine, Keyring, Plan, Schema, Suppression
from tidegate.errors import Problem, TidegateError
from tidegate.policies.bundles import BundleWatcher, Version
from tidegate.policies.catalog import Catalog
from tidegate.policies.compiler import KEY_HINT, Compiler, fingerprint, weakness
from tidegate.policies.declared import Identifier, annotated, declared_identifiers
from tidegate.policies.documents import Document
from tidegate.policies.mask_warnings import path_warnings
from tidegate.policies.patterns import Pattern
from tidegate.policies.rego import hash_key, possible_masks
from tidegate.policies.resources import (
    HASH_KEY_VARIABLE,
    DataQualityPolicy,
    DataQualityRule,
    Mask,
    MaskingPolicy,
    RegoPolicy,
    Resource,
    Route,
)


@dataclass(frozen=True)
class Selection:
    """Policies by name."""

    checks: frozenset[str] = frozenset()
    masking: frozenset[str] = frozenset()
    rego: frozenset[str] = frozenset()

    @property
    def names(self) -> list[str]:
        return sorted(self.checks | self.masking | self.rego)

    def __or__(self, other: "Selection") -> "Selection":
        return Selection(self.checks | other.checks, self.masking | other.masking, self.rego | other.rego)

    def __sub__(self, other: "Selection") -> "Selection":
        return Selection(self.checks - other.checks, self.masking - other.masking, self.rego - other.rego)


def trial_keyring() -> Keyring:
    """For runs that keep nothing. What it encrypts cannot be decrypted."""
    return Keyring(os.urandom(32))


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
        self.rego = catalog.all(RegoPolicy)
        self.routes = catalog.all(Route)
        self._engine = engine
        self._key_fingerprints = key_fingerprints
        self._local_schemas = local_schemas
        self._cluster = cluster
        self._by_topic: dict[str, Selection] = {}
        self._identifiers: dict[tuple[str, bool], frozenset[Identifier]] = {}
        self.feeds: Sequence[BundleWatcher] = ()
        # The policies whose bundle has no good version yet. They have no plan.
        self.waiting = Selection()
        self._versions: list[Version | None] = []
        self._compiler: Compiler | None = None

    @classmethod
    def compile(cls, catalog: Catalog, compiler: Compiler, feeds: Sequence[BundleWatcher], cluster: str | None) -> Self:
        versions = [feed.version for feed in feeds]
        rules = {name: rule for version in versions if version for name, rule in version.rules.items()}
        rego = {name: policy for version in versions if version for name, policy in version.policies.items()}
        engine = compiler.compile(rules, list(rego.values()))
        policies = cls(catalog, engine, compiler.key_fingerprints, compiler.local_schemas, cluster)
        policies.feeds, policies._versions, policies._compiler = feeds, versions, compiler
        absent = {name for name, rule in catalog.all(DataQualityRule).items() if rule.spec.type == "Rego"} - set(rules)
        checks = (name for name, policy in policies.checks.items() if absent.intersection(policy.spec.rules))
        policies.waiting = Selection(frozenset(checks), rego=frozenset(policies.rego.keys() - rego.keys()))
        return policies

    def with_latest_bundles(self) -> Self:
        """Itself, unless a bundle has a newer good version."""
        if not self._compiler or self._versions == [feed.version for feed in self.feeds]:
            return self
        return self.compile(self.catalog, self._compiler, self.feeds, self._cluster)

    def revisions(self) -> dict[str, str]:
        """The revision of the bundle that each Rego rule and policy runs with."""
        loaded = filter(None, self._versions)
        return {name: each.contents.revision for each in loaded for name in (*each.rules, *each.policies)}

    def rego_masks(self, name: str) -> list[Mask]:
        """What a Rego policy's bundle can do to a record, as far as that can be known."""
        for version in filter(None, self._versions):
            if policy := version.policies.get(name):
                return possible_masks(self.rego[name].spec, version.contents.bundle, may_hash=policy.may_hash)
        return []

    def waits_for(self, selection: Selection) -> list[str]:
        """Those of the policies that have no good bundle yet."""
        return (selection - (selection - self.waiting)).names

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
            for policies in (self.checks, self.masking, self.rego)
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
        found = {label: digest for masks in policies for label, digest in masks.items()}
        rego = (each for version in filter(None, self._versions) for each in version.policies.items())
        hashing = [name for name, policy in rego if name in selection.rego and policy.may_hash]
        return found | {f"rego:{name}": fingerprint(hash_key() or b"") for name in hashing}

    def encrypts(self, selection: Selection) -> bool:
        return any(mask.method == "encrypt" for name in selection.masking for mask in self.masking[name].spec.masks)

    def identifiers(self, topic: str, *, elsewhere: bool = False) -> frozenset[Identifier]:
        """What the files say of a topic that no route writes, whose masks they would ignore. Raises PolicyError.

        Routes that write `elsewhere` write no topic of this cluster, whatever their destinations are called.
        """
        if (topic, elsewhere) not in self._identifiers:
            found: set[Identifier] = set()
            # A route that reads its destination's name writes to another cluster, or does not run.
            writers = (each for each in self.routes.values() if not each.source.matches(topic))
            if elsewhere or not any(route.destination and route.destination.matches(topic) for route in writers):
                found.update(each for document in self._topics[topic] for each in declared_identifiers(document))
                for name in (name for name, route in self.routes.items() if route.source.matches(topic)):
                    schemas = zip(("value", "key"), self.local_schemas(name), strict=True)
                    found.update(each for part, schema in schemas if schema for each in annotated(part, schema))
            self._identifiers[topic, elsewhere] = frozenset(found)
        return self._identifiers[topic, elsewhere]

    @cached_property
    def _topics(self) -> dict[str, list[Document]]:
        topics = defaultdict(list)
        for document in self.catalog.topology:
            if document.data["kind"] == "Topic" and isinstance(metadata := document.data.get("metadata"), dict):
                topics[str(metadata.get("name"))].append(document)
        return topics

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
        keyring: Keyring | None = None,
        suppression: Suppression | None = None,
        skipped_masks: Sequence[tuple[str, int]] = (),
        masked_earlier: Collection[str] = (),
    ) -> Plan:
        """Without a `keyring`, an encrypt mask blocks. A skipped mask is a policy and a position among its masks.

        The leak watch takes no result of the policies in `masked_earlier` for a leak.
        """
        if waiting := self.waits_for(selection):
            raise TidegateError(f'the policy "{waiting[0]}" has no good bundle yet')
        spec = {
            "policies": list(selection.checks),
            "masking": list(selection.masking),
            "rego": list(selection.rego),
            "format": format,
            "key_format": key_format,
            "keep_marks": keep_marks,
            "skipped_masks": skipped_masks,
            "upstream": sorted(set(masked_earlier) - selection.masking),
            "outputs": outlet,
        }
        value_schema, key_schema = self.local_schemas(route)
        return self._engine.plan(orjson.dumps(spec), value_schema, key_schema, keyring, suppression)

    def warnings(self) -> list[Problem]:
        """What is legal but probably not meant."""
        return self.mask_warnings() + self._route_warnings()

    def mask_warnings(self) -> list[Problem]:
        warnings = list(self._compiler.warnings.values()) if self._compiler else []
        met = [(route, self.meeting(route).masking) for route in self.routes.values()]
        for name, policy in self.masking.items():
            warnings += path_warnings(self.catalog, policy, [route for route, names in met if name in names])
        return warnings + list(self._rego_warnings())

    def _rego_warnings(self) -> Iterator[Problem]:
        key = hash_key() if self.rego else None
        unset = f"its decision can hash, but {HASH_KEY_VARIABLE} is not set, so such records will be blocked"
        for version in filter(None, self._versions):
            for name, compiled in version.policies.items() if version.contents.can_hash else ():
                decides = self.rego[name].spec.decision_entrypoint
                if doubt := (compiled.may_hash and weakness(key, HASH_KEY_VARIABLE)) if key else (decides and unset):
                    yield self.catalog.problem(self.rego[name], doubt, "metadata", "name", hint=KEY_HINT)

    def _route_warnings(self) -> list[Problem]:
        """Files with no route are a library's, and get none."""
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
        idle: list[Resource] = [self.checks[name] for name in self.checks if name not in met.checks]
        idle += [self.masking[name] for name in self.masking if name not in met.masking]
        idle += [self.rego[name] for name in self.rego if name not in met.rego]
        return warnings + [self.catalog.problem(policy, "it meets no route", "spec", "targets") for policy in idle]
