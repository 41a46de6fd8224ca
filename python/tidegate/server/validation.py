"""Whether workers could load what a change leaves behind."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tidegate._native import Engine, Schema
from tidegate.errors import PolicyError
from tidegate.policies import PolicySet, load
from tidegate.policies.catalog import Catalog
from tidegate.policies.compiler import Compiler
from tidegate.policies.loader import unmet_requirements
from tidegate.policies.patterns import Pattern
from tidegate.policies.rego import open_feeds
from tidegate.policies.resources import (
    BUILT_IN_RULES,
    DataQualityPolicy,
    DataQualityRule,
    MaskingPolicy,
    RegoPolicy,
    Resource,
    Route,
)
from tidegate.server.actor import KINDS, POLICY, RULE, Actor
from tidegate.server.options import ServerOptions
from tidegate.server.refusals import Conflict, Forbidden, Invalid
from tidegate.server.state import Draft

# Only workers hold the keys of masks.
_STAND_IN = b"stand-in"


class _WithoutFiles(Compiler):
    def _hash_key(self, policy: MaskingPolicy, position: int) -> bytes:
        return _STAND_IN

    def _local_schemas(self, route: Route) -> list[Schema | None]:
        return [None, None]


def uncompiled(catalog: Catalog, options: ServerOptions) -> PolicySet:
    """It knows which policy targets what, and has no plans. No key, schema or bundle is read."""
    return PolicySet(catalog, Engine(b'{"rules": [], "policies": [], "masking": []}', str), {}, {}, options.cluster)


def compile_for_trial(catalog: Catalog, topics: Iterable[Pattern], options: ServerOptions) -> PolicySet:
    """Only what the records of some topics meet, so that a key or file which other routes need may be missing.

    Its verdicts are the workers', but not its hashes. Raises PolicyError.
    """
    everything, ends = uncompiled(catalog, options), list(topics)
    routes = [
        each for each in everything.routes.values() if any(end.overlaps(topic) for end in _ends(each) for topic in ends)
    ]
    for route in routes:
        # Whatever writes a source has a say in what its readers get.
        writers = (
            each for each in everything.routes.values() if each.destination and each.destination.overlaps(route.source)
        )
        routes += [each for each in writers if each not in routes]
    return _compile(everything, routes, ends, options, trial=True)


def compile_for_route(catalog: Catalog, route: Route, options: ServerOptions) -> PolicySet:
    """Just as the workers run it. Raises PolicyError."""
    return _compile(uncompiled(catalog, options), [route], [], options, trial=False)


def _compile(
    everything: PolicySet, routes: Sequence[Route], topics: Sequence[Pattern], options: ServerOptions, *, trial: bool
) -> PolicySet:
    ends, names = [*topics, *(end for route in routes for end in _ends(route))], {route.name for route in routes}

    def meets(policy: DataQualityPolicy | MaskingPolicy | RegoPolicy) -> bool:
        return any(end.overlaps(target.pattern) for end in ends for target in policy.spec.targets)

    rules = {rule for policy in everything.checks.values() if meets(policy) for rule in policy.spec.rules}

    def needed(resource: Resource) -> bool:
        if isinstance(resource, DataQualityPolicy | MaskingPolicy | RegoPolicy):
            return meets(resource)
        return resource.kind != RULE or resource.name in rules

    class ForTheseRoutes(Compiler):
        def _local_schemas(self, route: Route) -> list[Schema | None]:
            return super()._local_schemas(route) if route.name in names else [None, None]

        def _hash_key(self, policy: MaskingPolicy, position: int) -> bytes:
            return _STAND_IN if trial else super()._hash_key(policy, position)

    catalog = everything.catalog.only(needed)
    feeds = open_feeds(catalog, (), patient=trial)
    return PolicySet.compile(catalog, ForTheseRoutes(catalog, set()), feeds, options.cluster)


def _ends(route: Route) -> list[Pattern]:
    return [end for end in (route.source, route.destination) if end]


@contextmanager
def reporting_to(actor: Actor, own: Collection[str] = ()) -> Iterator[None]:
    """Only admins are shown the problems of resources other than `own`, which are each `Kind/name`."""
    try:
        yield
    except PolicyError as error:
        if actor.admin:
            raise Invalid(problems=error.problems) from None
        if shown := [each for each in error.problems if each.place.file.partition(" ")[0] in own]:
            raise Invalid(problems=shown) from None
        raise Conflict(
            "a resource that is not yours stands in the way; an admin who tries this is shown which"
        ) from None


def check(draft: Draft, actor: Actor, options: ServerOptions) -> None:
    """The actor must be allowed every change of the draft, since the bundles and schemas that those name are read."""
    changed = {f"{kind}/{name}": new.data for (kind, name), new in draft.changes.items() if new and kind in KINDS}
    with reporting_to(actor, changed):
        catalog = Catalog(options.files, draft.documents())
        _check_rule_users(draft, catalog, actor)
        load([], stored=_standing_alone(changed.values()))
        policies = PolicySet.compile(catalog, _WithoutFiles(catalog, set()), (), options.cluster)
        problems = list(unmet_requirements(policies))
        if problems and not actor.admin:
            raise Conflict("a route requires this policy on its topics; an admin must change the route first")
        if problems:
            raise PolicyError(problems)


def _standing_alone(resources: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Those that can name a file or a URL. The rest of the set was checked like this when it was stored."""
    for resource in resources:
        if resource["kind"] in (RULE, "RegoPolicy"):
            yield resource
        elif resource["kind"] == "Route":
            yield resource | {"spec": resource["spec"] | {"requires": []}}


def _check_rule_users(draft: Draft, catalog: Catalog, actor: Actor) -> None:
    """A policy uses shared rules and its own group's. Otherwise one group could change what another enforces."""
    groups = dict.fromkeys(BUILT_IN_RULES) | {
        name: each.metadata.group for name, each in catalog.all(DataQualityRule).items()
    }
    for name, policy in catalog.all(DataQualityPolicy).items():
        own = actor.owns(catalog.document(policy).data)
        user = f'the policy "{name}"' if own else "a policy that you do not manage"
        for position, rule in enumerate(policy.spec.rules):
            if (RULE, rule) in draft.changes:
                if rule not in catalog.all(DataQualityRule):
                    raise Conflict(f'the rule "{rule}" is in use by {user}')
                if not own:
                    raise Forbidden(f'the rule "{rule}" is in use by {user}, so only admins may change it')
            elif (POLICY, name) not in draft.changes:
                continue
            if groups.get(rule) not in (None, policy.metadata.group):
                cause, hint = f'the rule "{rule}" is another group\'s', "a rule without metadata.group is shared"
            elif rule not in groups and not actor.admin:
                # The compiler's own message would suggest the names of other groups' rules.
                cause, hint = f'there is no rule "{rule}"', None
            else:
                continue
            raise PolicyError([catalog.problem(policy, cause, "spec", "rules", position, hint=hint)])
