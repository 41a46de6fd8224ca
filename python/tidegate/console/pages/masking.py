"""Masking and Rego policies, with each mask's counts."""

from collections import defaultdict

from fastapi import APIRouter, Response

from tidegate.console.pages.typed import Fields
from tidegate.console.pages.visit import Visit
from tidegate.server.figures import MaskTotals

router = APIRouter()

_KINDS = ("MaskingPolicy", "RegoPolicy")


@router.get("/masking")
def masking(visit: Visit) -> Response:
    monitoring, who = visit.service.monitoring, visit.who
    stored = {
        (kind, each["metadata"]["name"]): each for kind in _KINDS for each in visit.service.resources.all(who, kind)
    }
    keys = (key.partition("/")[::2] for worker in monitoring.workers(who) for key in worker.from_files)
    in_files = sorted({key for key in keys if key[0] in _KINDS} - stored.keys())
    totals, policies = monitoring.mask_totals(who), []
    for kind, name in [*stored, *in_files]:
        for effect in monitoring.effects(who, kind, [name]).values():
            policy = stored.get((kind, name))
            policies.append((kind, name, policy, effect, _by_mask(totals, name, policy["spec"] if policy else {})))
    return visit.render("masking/list.html", policies=policies)


def _by_mask(totals: list[MaskTotals], policy: str, spec: Fields) -> dict[tuple[str, str, str], list[MaskTotals]]:
    """Each route's counts, for the policy's masks of today or, where those are not known, for all that were counted."""
    counted = defaultdict(list)
    for each in totals:
        if each.policy == policy:
            counted[each.path, each.part, each.method].append(each)
    today = [
        (mask.get("path") or f"tag:{mask['tag']}", mask.get("in", "value"), mask["with"])
        for mask in spec.get("masks", [])
    ]
    if "keep" in spec:
        today.append(("keep", "value", spec.get("otherwise", "redact")))
    return {mask: counted[mask] for mask in today or list(counted)}
