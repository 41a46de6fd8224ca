"""Building the engine's plans, for the worker, the library, a backtest and a replay alike."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from tidegate._native import Plan
from tidegate.policies import PolicySet, Selection
from tidegate.policies.policy_set import trial_keyring
from tidegate.policies.routing import RouteSource
from tidegate.routes.applied import applied, effects_of

if TYPE_CHECKING:
    from tidegate.routes.history import Stretches
    from tidegate.vault import Guard

log = logging.getLogger("tidegate")

# One plan for a whole topic, or a function from a partition and an offset to a plan and the offset at which it ends.
Plans = Plan | Callable[[int, int], tuple[Plan, int]]

_NO_END = 2**63 - 1


def build_plan(
    policies: PolicySet, topic: str, selection: Selection, guard: "Guard | None", *, trial: bool, **options: Any
) -> Plan:
    """Raises Unguarded. A `trial` encrypts under throwaway keys. With neither it nor a guard, encrypting blocks."""
    keyring = None
    if policies.encrypts(selection):
        keyring = trial_keyring() if trial else guard.keyring() if guard else None
    suppression = guard.suppression(topic, policies) if guard else None
    return policies.plan(selection, keyring=keyring, suppression=suppression, **options)


def route_plans(
    policies: PolicySet,
    source: RouteSource,
    outputs: Mapping[str, Any] | None,
    guard: "Guard | None" = None,
    written_under: Callable[[int], "Stretches"] | None = None,
    *,
    trial: bool = False,
) -> Plans:
    """Without `outputs` or a `guard` it is always a trial.

    In a chain, a policy on the source is skipped only on the records that each partition was `written_under`. Without
    that function, the earlier route is taken to have applied them all.
    """
    spec, upstream = source.route.spec, applied(policies, source.upstream)
    build = partial(
        build_plan,
        policies,
        source.source,
        guard=guard,
        trial=trial or not (outputs and guard),
        format=spec.format,
        key_format=spec.key_format,
        keep_marks=source.chained,
        outlet=outputs,
        route=source.route_name,
        masked_earlier=source.masked_earlier,
    )
    usual, wanted = build(source.selection), effects_of(upstream)
    if not (upstream and written_under):
        return usual

    @cache
    def plan_after(done: frozenset[str]) -> Plan:
        if not (due := [policy for policy in upstream if not done.issuperset(policy.effects)]):
            return usual
        names = ", ".join(f'"{policy.name}"' for policy in due)
        log.warning("%s applies %s itself, to records that are not known to have been written under it", source, names)
        kinds = ("DataQualityPolicy", "MaskingPolicy", "RegoPolicy")
        again = Selection(*(frozenset(policy.name for policy in due if policy.kind == kind) for kind in kinds))
        skipped = [(policy.name, at) for policy in due for at, mask in enumerate(policy.masks) if mask.digest in done]
        return build(source.selection | again, skipped_masks=skipped)

    def choose(partition: int, offset: int) -> tuple[Plan, int]:
        stretches = written_under(partition)
        after = bisect_right(stretches, offset, key=lambda stretch: stretch[0])
        return plan_after(stretches[after - 1][1] & wanted), stretches[after][0] if after < len(stretches) else _NO_END

    return choose
