"""Figures, workers, alerts and the audit log."""

from typing import Annotated, Any

from fastapi import Body
from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from tidegate.audit import AuditEntry, Verification
from tidegate.console.api.replies import Before, Limit, Reply, routes
from tidegate.console.security import TheService, Viewer
from tidegate.presence import Heartbeat
from tidegate.server.alerts import AlertStatus
from tidegate.server.figures import History, MaskTotals, RouteTotals, Totals
from tidegate.server.monitoring import PolicyFigures

router = routes("monitoring")


class LiveWorker(Heartbeat):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, from_attributes=True)


@router.get("/figures/policies", response_model=Reply[dict[str, Totals]])
def policy_totals(actor: Viewer, service: TheService) -> object:
    return service.monitoring.totals(actor)


@router.get("/figures/routes", response_model=Reply[list[RouteTotals]])
def route_totals(actor: Viewer, service: TheService) -> object:
    return service.monitoring.route_totals(actor)


@router.get("/figures/masks", response_model=Reply[list[MaskTotals]])
def mask_totals(actor: Viewer, service: TheService, policy: str | None = None) -> object:
    return service.monitoring.mask_totals(actor, policy)


@router.get("/policies/{name}/figures", response_model=Reply[PolicyFigures])
def policy_figures(actor: Viewer, service: TheService, name: str, span: str = "1h") -> object:
    """`span` is 30m, 1h, 1d or 7d. Times are in milliseconds since the epoch."""
    return service.monitoring.figures(actor, name, span)


@router.get("/policies/{name}/violations", response_model=Reply[History])
def violations(actor: Viewer, service: TheService, name: str, limit: Limit = 50, before: Before = None) -> object:
    return service.monitoring.violations(actor, name, limit, before)


@router.get("/workers")
def workers(actor: Viewer, service: TheService) -> list[LiveWorker]:
    return [LiveWorker.model_validate(dict(worker)) for worker in service.monitoring.workers(actor)]


@router.get("/topics")
def topics(actor: Viewer, service: TheService) -> list[str]:
    """Those that your policies may target."""
    return service.monitoring.topics(actor)


@router.get("/alerts/{name}/status", response_model=Reply[AlertStatus])
def alert_status(actor: Viewer, service: TheService, name: str) -> object:
    return service.alerts.status(actor, name)


@router.post("/alerts/test", status_code=204)
def send_test_alert(actor: Viewer, service: TheService, alert: dict[str, Any]) -> None:
    """Takes an Alert resource, which need not be stored."""
    service.alerts.send_test(actor, alert)


@router.get("/alert-hosts")
def alert_hosts(actor: Viewer, service: TheService) -> list[str]:
    return service.alerts.hosts(actor)


@router.put("/alert-hosts", status_code=204)
def set_alert_hosts(actor: Viewer, service: TheService, hosts: Annotated[list[str], Body(max_length=500)]) -> None:
    """Each is `host`, for any port, or `host:port`."""
    service.alerts.set_hosts(actor, hosts)


@router.get("/audit")
def audit_entries(
    actor: Viewer, service: TheService, limit: Limit = 50, before: Before = None, search: str = ""
) -> list[AuditEntry]:
    """The newest first. `before` is a sequence number. An entry must have every word of `search` in it."""
    return service.audit_entries(actor, limit, before, search)


@router.get("/audit/verification")
def verify_audit(actor: Viewer, service: TheService, head: str | None = None) -> Verification:
    return service.verify_audit(actor, head)
