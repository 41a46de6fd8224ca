"""The audit log."""

import difflib

import orjson
from fastapi import APIRouter, Response

from tidegate.audit import AuditEntry
from tidegate.console.pages.policies import Cursor
from tidegate.console.pages.visit import Visit

router = APIRouter(prefix="/audit")

_ROWS = 50


@router.get("")
def entries(visit: Visit, before: Cursor = None, verify: bool = False, search: str = "") -> Response:
    found = visit.service.audit_entries(visit.who, _ROWS, before, search)
    return visit.render(
        "audit.html",
        entries=[(entry, _changes(entry)) for entry in found],
        before=before,
        older=found[-1].sequence if len(found) == _ROWS else None,
        verification=visit.service.verify_audit(visit.who) if verify else None,
    )


def _changes(entry: AuditEntry) -> list[str]:
    """The lines of before and after, each behind a space, a + or a -."""
    before, after = (
        []
        if side is None
        else orjson.dumps(side, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS).decode().split("\n")
        for side in (entry.before, entry.after)
    )
    return list(difflib.unified_diff(before, after, n=len(before)))[3:]
