"""Policies applied to records in your own process."""

import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self, get_args

from tidegate._native import Batch, Plan, Record, Schema, Verdict, evaluate
from tidegate.policies import Paths, PolicySet, load
from tidegate.policies.resources import Format, KeyFormat

if TYPE_CHECKING:
    from tidegate.registry import RegistrySettings, SchemaSource


class _Plans(dict[str, Plan]):
    def __init__(self, policies: PolicySet, format: str, key_format: str) -> None:
        self.policies, self._format, self._key_format = policies, format, key_format

    def latest(self) -> "_Plans":
        for feed in self.policies.feeds:
            feed.watch()
        policies = self.policies.with_latest_bundles()
        return self if policies is self.policies else _Plans(policies, self._format, self._key_format)

    def __missing__(self, topic: str) -> Plan:
        selection = self.policies.targeting(topic)
        plan = self[topic] = self.policies.plan(selection, format=self._format, key_format=self._key_format)
        return plan


class Enforcer:
    """Applies the policies that target each record's topic. Threads may share one."""

    def __init__(
        self,
        policies: PolicySet,
        *,
        schemas: "SchemaSource | None" = None,
        format: Format = "auto",
        key_format: KeyFormat = "auto",
    ) -> None:
        for name, given, kind in [("format", format, Format), ("key_format", key_format, KeyFormat)]:
            if given not in get_args(kind):
                raise ValueError(f"{name} must be one of: {', '.join(get_args(kind))}")
        self._schemas = schemas
        self._plans = _Plans(policies, format, key_format)
        self._follows_bundles = False

    @classmethod
    def from_path(
        cls,
        path: Paths,
        schema_registry: "str | RegistrySettings | None" = None,
        *,
        format: Format = "auto",
        key_format: KeyFormat = "auto",
        cluster: str | None = None,
        follow_bundles: bool = True,
    ) -> Self:
        """Loads a file, a folder or several of them. Raises PolicyError. Rego bundles are reloaded as they change."""
        schemas = None
        if schema_registry:
            # Only now, so that JSON alone never loads an HTTP client.
            from tidegate.registry import Registry

            schemas = Registry(schema_registry)
        policies = load(path, cluster=cluster)
        enforcer = cls(policies, schemas=schemas, format=format, key_format=key_format)
        for feed in policies.feeds if follow_bundles else ():
            enforcer._follows_bundles = True
            weakref.finalize(enforcer, feed.stop)
            feed.watch()
        return enforcer

    def policies_for(self, topic: str) -> list[str]:
        """The names of the policies that target a topic. With none, its records are forwarded as they are."""
        return self._plans.policies.targeting(topic).names

    def evaluate(self, records: Iterable[Record] | Batch) -> list[Verdict]:
        """One verdict for each record, in order. Raises RegistryUnavailable if a schema cannot be fetched."""
        if self._follows_bundles:
            self._plans = self._plans.latest()
        return evaluate(records, self._plans, self._lookup if self._schemas else None)

    def _lookup(self, _topic: str, _part: str, schema_id: str, needed: bool) -> Schema | None:
        return self._schemas.schema(schema_id) if self._schemas and needed else None
