"""Policies applied to records in your own process."""

import logging
import math
import time
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Self, get_args

from tidegate._native import Batch, Plan, Record, Verdict, evaluate
from tidegate.errors import TidegateError
from tidegate.policies import Paths, PolicySet, Selection, load
from tidegate.policies.resources import Format, KeyFormat
from tidegate.routes.plans import build_plan

if TYPE_CHECKING:
    from tidegate.registry import RegistrySettings, SchemaSource
    from tidegate.vault import Guard, Vault

_GUARD_SECONDS = 2


class _Plans(dict[str, Plan]):
    def __init__(self, policies: PolicySet, make: Callable[[PolicySet, str], Plan]) -> None:
        self.policies, self._make = policies, make

    def latest(self) -> "_Plans":
        for feed in self.policies.feeds:
            feed.watch()
        policies = self.policies.with_latest_bundles()
        return self if policies is self.policies else _Plans(policies, self._make)

    def __missing__(self, topic: str) -> Plan:
        plan = self[topic] = self._make(self.policies, topic)
        return plan


def _plan(policies: PolicySet, topic: str, *, guard: "Guard | None", trial: bool, **formats: str) -> Plan:
    return build_plan(policies, topic, policies.targeting(topic), guard, trial=trial and not guard, **formats)


class Enforcer:
    """Applies the policies that target each record's topic. Threads may share one."""

    def __init__(
        self,
        policies: PolicySet,
        *,
        schemas: "SchemaSource | None" = None,
        format: Format = "auto",
        key_format: KeyFormat = "auto",
        vault: "Vault | None" = None,
        trial: bool = False,
    ) -> None:
        """An encrypt mask needs a `vault`, or else a `trial`, whose keys are thrown away."""
        for name, given, kind in [("format", format, Format), ("key_format", key_format, KeyFormat)]:
            if given not in get_args(kind):
                raise ValueError(f"{name} must be one of: {', '.join(get_args(kind))}")
        self._lookup = None
        if schemas:
            from tidegate.registry import schema_lookup

            self._lookup = schema_lookup(schemas)
        self._guard = vault.guard() if vault else None
        self._guarded_at = -math.inf
        self._make_plan = partial(_plan, format=format, key_format=key_format, guard=self._guard, trial=trial)
        self._plans = _Plans(policies, self._make_plan)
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
        vault: "Vault | None" = None,
    ) -> Self:
        """Loads a file, a folder or several of them. Raises PolicyError. Rego bundles are reloaded as they change."""
        schemas = None
        if schema_registry:
            # Only now, so that JSON alone never loads an HTTP client.
            from tidegate.registry import Registry

            schemas = Registry(schema_registry)
        if vault:
            vault.provide_hash_keys()
        policies = load(path, cluster=cluster)
        for warning in policies.mask_warnings():
            logging.getLogger("tidegate").warning("%s at %s", warning.message, warning.place)
        enforcer = cls(policies, schemas=schemas, format=format, key_format=key_format, vault=vault)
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
        if self._guard and time.monotonic() - self._guarded_at > _GUARD_SECONDS:
            self._follow_vault(self._guard)
        return evaluate(records, self._plans, self._lookup)

    def _follow_vault(self, guard: "Guard") -> None:
        policies, before = self._plans.policies, guard.position
        encrypts = policies.encrypts(Selection(masking=frozenset(policies.masking)))
        if problems := guard.refresh(encrypts=encrypts):
            self._plans = _Plans(policies, self._make_plan)
            raise TidegateError(problems[0])
        if guard.position != before:
            self._plans = _Plans(policies, self._make_plan)
        self._guarded_at = time.monotonic()
