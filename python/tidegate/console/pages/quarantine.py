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
    limit, before = MAX_REPLAY if more else _ROWS, typed.words("before")
    # One more than is shown, to know whether there is a next page.
    entries = service.quarantine.newest(who, where, limit + 1, before)
    shown = entries[:limit]
    oldest = {each.rpartition(":")[0]: each for each in [*before, *(str(entry.id) for entry in shown)]}
    named = {*service.monitoring.totals(who), *service.quarantine.deleted_policies(who), where.policy}
    routes = {*(route.name for route in service.monitoring.routes(who)), where.route}
    return visit.render(
        "quarantine/list.html",
        entries=shown,
        more=more,
        before=before or None,
        older=list(oldest.values()) if entries[limit:] else None,
        policies=sorted(filter(None, named.union(*(entry.policies for entry in shown)))),
        routes=sorted(filter(None, routes.union(entry.route for entry in shown))),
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
