"""Routes and workers."""

from contextlib import suppress

from fastapi import APIRouter, Response

from tidegate.console.pages.visit import Visit
from tidegate.server.refusals import NotFound

router = APIRouter(prefix="/routes")


@router.get("")
def routes(visit: Visit) -> Response:
    monitoring, who = visit.service.monitoring, visit.who
    totals = monitoring.route_totals(who) if who.admin else []
    return visit.render(
        "routes/list.html",
        blindness=monitoring.blindness(who),
        workers=monitoring.workers(who),
        routes=monitoring.routes(who),
        totals={(each.group, each.route): each for each in totals},
    )


@router.get("/{name}")
def one_route(visit: Visit, name: str) -> Response:
    monitoring, who = visit.service.monitoring, visit.who
    states, stored = [each for each in monitoring.routes(who) if each.name == name], None
    totals = [each for each in monitoring.route_totals(who) if each.route == name] if who.admin else []
    if not states and not totals:
        raise NotFound("route", name)
    with suppress(NotFound):
        stored = visit.service.resources.get(who, "Route", name) if who.admin else None
    return visit.render(
        "routes/one.html",
        name=name,
        stored=stored,
        rollout=monitoring.whole_rollout(who),
        states=states,
        totals={each.group: each for each in totals},
        blindness=monitoring.blindness(who),
    )


@router.get("/{name}/history")
def history(visit: Visit, name: str) -> Response:
    """Apart from the route's page, which refreshes itself and must not wait for Kafka."""
    return visit.render(
        "routes/history.html", name=name, groups=visit.service.monitoring.route_history(visit.who, name)
    )
