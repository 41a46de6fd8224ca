"""Alerts, and the hosts that they may call."""

from fastapi import APIRouter, Response

from tidegate.console.pages.drafts import UNITS, alert_form, alert_from, alert_labels
from tidegate.console.pages.rendering import redirect
from tidegate.console.pages.typed import Fields, Typed
from tidegate.console.pages.visit import Visit
from tidegate.policies.alerts import without_secrets
from tidegate.server.actor import ALERT, POLICY, group_of

router = APIRouter()


@router.get("/alerts")
def all_alerts(visit: Visit) -> Response:
    service, who = visit.service, visit.who
    alerts = map(without_secrets, service.resources.all(who, ALERT))
    return visit.render(
        "alerts/list.html", alerts=[(each, service.alerts.status(who, each["metadata"]["name"])) for each in alerts]
    )


@router.get("/alerts/{name}")
def one_alert(visit: Visit, name: str) -> Response:
    alert = without_secrets(visit.service.resources.get(visit.who, ALERT, name))
    return visit.render("alerts/one.html", alert=alert, state=visit.service.alerts.status(visit.who, name))


@router.get("/alerts/{name}/edit")
def edit_alert(visit: Visit, name: str, policy: str = "") -> Response:
    if stored := visit.stored(ALERT, name):
        visit.fill(alert_form(stored))
    else:
        watched = (
            each for each in visit.service.resources.all(visit.who, POLICY) if each["metadata"]["name"] == policy
        )
        owner = next((f"group:{group}" for group in map(group_of, watched) if group), "")
        visit.fill(Typed(policy=policy, owner=owner, triggerAfter="10", within="5", unit="minutes", type="Webhook"))
    return _form(visit, stored)


@router.post("/alerts/{name}/edit")
def save_alert(visit: Visit, name: str) -> Response:
    stored = visit.stored(ALERT, name)
    with visit.attempt(alert_labels(visit.typed)):
        visit.save(alert := alert_from(visit.typed, stored), stored)
        return redirect(f"/alerts/{alert['metadata']['name']}", "The alert is saved.")
    return _form(visit, stored)


@router.post("/alerts/{name}/test")
def send_test(visit: Visit, name: str) -> Response:
    stored = visit.stored(ALERT, name)
    with visit.attempt(alert_labels(visit.typed)):
        visit.check_not_deleted()
        visit.service.alerts.send_test(visit.who, alert_from(visit.typed, stored))
    return visit.render("alerts/test.html")


@router.post("/alerts/{name}/switch")
def switch_alert(visit: Visit, name: str) -> Response:
    alert, enabled = visit.service.resources.get(visit.who, ALERT, name), visit.typed.text("turn") == "on"
    with visit.attempt():
        visit.save(alert | {"spec": alert["spec"] | {"disable": not enabled}}, alert)
        return redirect(f"/alerts/{name}", f"The alert is {'on' if enabled else 'off'}.")
    return one_alert(visit, name)


@router.post("/alerts/{name}/delete")
def delete_alert(visit: Visit, name: str) -> Response:
    with visit.attempt():
        visit.delete(ALERT, name)
        return redirect("/alerts", f"The alert {name} is deleted.")
    return one_alert(visit, name)


@router.get("/alert-hosts")
def hosts(visit: Visit) -> Response:
    alerts = visit.service.alerts
    visit.fill(Typed(version=alerts.hosts_version(visit.who), hosts="\n".join(alerts.hosts(visit.who))))
    return visit.render("alerts/hosts.html", fixed=alerts.fixed_hosts)


@router.post("/alert-hosts")
def save_hosts(visit: Visit) -> Response:
    visit.who.require_admin("set the hosts that alerts may call")
    with visit.attempt({"hosts": ("hosts", "Allowed hosts")}):
        visit.service.alerts.set_hosts(visit.who, visit.typed.words("hosts"), version=visit.version)
        return redirect("/alert-hosts", "The hosts are saved.")
    return visit.render("alerts/hosts.html", fixed=visit.service.alerts.fixed_hosts)


def _form(visit: Visit, stored: Fields | None) -> Response:
    owners = {f"user:{visit.who.user}": f"Me ({visit.who.user})"} if visit.who.user else {}
    owners |= {f"group:{name}": f"Group: {label}" for name, label in visit.owning_groups()}
    # An admin who edits another's alert does not take it over.
    if owner := visit.typed.text("owner"):
        owners.setdefault(owner, owner)
    policies = sorted({*visit.service.monitoring.totals(visit.who), visit.typed.text("policy")} - {""})
    return visit.render("alerts/form.html", stored=stored, owners=owners.items(), policies=policies, units=UNITS)
