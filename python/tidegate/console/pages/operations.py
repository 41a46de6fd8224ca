"""Routes and workers, and masking and Rego policies."""

from collections import defaultdict

from fastapi import APIRouter, Response

from tidegate.console.pages.visit import Fields, Visit
from tidegate.presence import RouteActivity
from tidegate.server.figures import MaskTotals

router = APIRouter()

_KINDS = ("MaskingPolicy", "RegoPolicy")


@router.get("/routes")
def routes(visit: Visit) -> Response:
    service, who = visit.service, visit.who
    workers = service.monitoring.workers(who)
    shares: dict[tuple[str, str], list[RouteActivity]] = defaultdict(list)
    for worker in workers:
        for route in worker.routes:
            shares[worker.group, route.name].append(route)
    stored = service.resources.all(who, "Route") if who.admin else []
    totals = service.monitoring.route_totals(who) if who.admin else []
    return visit.render(
        "routes.html",
        workers=workers,
        running=sorted(shares.items()),
        stored={each["metadata"]["name"]: each["spec"] for each in stored},
        totals={(each.group, each.route): each for each in totals},
    )


@router.get("/masking")
def masking(visit: Visit) -> Response:
    service, who = visit.service, visit.who
    stored = [each for kind in _KINDS for each in service.resources.all(who, kind)]
    in_files = {tuple(key.split("/", 1)) for worker in service.monitoring.workers(who) for key in worker.from_files}
    totals = service.monitoring.mask_totals(who)
    policies = []
    for policy in stored:
        name = policy["metadata"]["name"]
        rollout = service.monitoring.rollout(who, policy["kind"], name)
        policies.append((policy, rollout, _by_mask(totals, name, policy["spec"])))
    return visit.render(
        "masking.html",
        policies=policies,
        in_files=[(kind, name, _by_mask(totals, name, {})) for kind, name in sorted(in_files) if kind in _KINDS],
    )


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
