"""Blocked records, and their replay."""

from fastapi import APIRouter, Response

from tidegate.console.pages.visit import Visit
from tidegate.quarantine import Filter
from tidegate.server.quarantine import MAX_REPLAY
from tidegate.server.refusals import Invalid

router = APIRouter(prefix="/quarantine")

_ROWS = 50


@router.get("")
def blocked(visit: Visit, more: bool = False) -> Response:
    service, who, typed = visit.service, visit.who, visit.typed
    where = Filter(route=typed.text("route") or None, policy=typed.text("policy") or None)
    limit = MAX_REPLAY if more else _ROWS
    return visit.render(
        "quarantine/list.html",
        entries=service.quarantine.newest(who, where, limit),
        limit=limit,
        more=more,
        policies=service.monitoring.totals(who),
        routes=sorted({route.name for worker in service.monitoring.workers(who) for route in worker.routes}),
    )


@router.post("/replay")
def replay(visit: Visit) -> Response:
    with visit.attempt():
        if not (chosen := visit.typed.words("entry")):
            raise Invalid("choose the records to replay")
        return visit.render("quarantine/replayed.html", results=visit.service.quarantine.replay(visit.who, chosen))
    return blocked(visit)


@router.get("/{entry_id}")
def one_record(visit: Visit, entry_id: str) -> Response:
    return visit.render("quarantine/one.html", record=visit.service.quarantine.show(visit.who, entry_id))
