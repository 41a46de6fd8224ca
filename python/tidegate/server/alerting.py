"""Who may have which alert, and the hosts that alerts may call."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cachetools import TTLCache

from tidegate.kafka import Cluster
from tidegate.policies.alerts import Alert
from tidegate.server.actor import ALERT, POLICY, Actor, group_of
from tidegate.server.alerts import AlertError, Alerts, AlertStatus, check_destination, check_host
from tidegate.server.effects import NO_KAFKA, Effects
from tidegate.server.figures import Figures
from tidegate.server.monitoring import Monitoring
from tidegate.server.options import ServerOptions
from tidegate.server.refusals import Forbidden, Invalid, TooManyAttempts, check_version
from tidegate.server.sessions import actor_of_group, actor_of_user
from tidegate.server.state import Draft, State, View, without_secrets
from tidegate.server.submission import read_all
from tidegate.store import Stored

_HOSTS = ("Settings", "alert-hosts")
# For one user, until they pause for a minute.
_MOST_TESTS = 10


class Alerting:
    """Alerts themselves are resources: `Resources` applies and deletes them."""

    def __init__(
        self,
        cluster: Cluster,
        state: State,
        figures: Figures,
        monitoring: Monitoring,
        effects: Effects,
        options: ServerOptions,
    ) -> None:
        self._state = state
        self._monitoring = monitoring
        self._effects = effects
        self._settings = options.alerts
        self._tests: TTLCache[str, int] = TTLCache(10_000, 60)
        self._tests_lock = threading.Lock()
        self.fixed_hosts = options.alert_hosts
        self.sender = Alerts(
            cluster,
            figures,
            options.alerts,
            self._watched,
            lambda: self._allowed(state.view()),
            lambda policy: effects.of(POLICY, policy).doubt,
        )

    def status(self, actor: Actor, name: str) -> AlertStatus:
        alert = (view := self._state.view()).visible(actor, ALERT, name)
        status = self.sender.status(name)
        if not _may_be_told(view, alert):
            return replace(status, state="silenced", violations=0, reason="its owner no longer manages the policy")
        # Without Kafka the alerts are not looked at, so what was last found may be old.
        if (problem := self._effects.problem or self.sender.problem) and status.state in ("ok", "firing"):
            reason = NO_KAFKA if self._effects.problem else problem if actor.admin else "the server has a problem"
            return replace(status, state="unknown" if status.state == "ok" else status.state, reason=reason)
        return status

    def send_test(self, actor: Actor, alert: dict[str, Any]) -> None:
        """The alert need not be stored."""
        [sent] = read_all([alert])
        if sent.kind != ALERT:
            raise Invalid(f"{sent} is not an Alert")
        if reason := actor.why_not_owner(sent.data):
            raise Forbidden(f"{sent}: {reason}")
        self._check_one(self._state.draft(actor.name), actor, sent.data)
        with self._tests_lock:
            self._tests[actor.name] = count = self._tests.get(actor.name, 0) + 1
        if count > _MOST_TESTS and not actor.admin:
            raise TooManyAttempts("too many test alerts; wait a minute")
        self._state.audit_log.append(actor.name, "send-test", f"{ALERT}/{sent.name}", None, without_secrets(sent.data))
        with _as_invalid(f"{sent}: "):
            self.sender.send_test(Alert.model_validate(sent.data))

    def hosts(self, actor: Actor) -> list[str]:
        """Those that admins have stored. `fixed_hosts` are allowed too."""
        actor.require_admin("see the hosts that alerts may call")
        return _stored_hosts(self._state.view())

    def hosts_version(self, actor: Actor) -> str:
        actor.require_admin("see the hosts that alerts may call")
        return str(stored.revision) if (stored := self._state.view().get(*_HOSTS)) else "0"

    def set_hosts(self, actor: Actor, hosts: list[str], *, version: str | None = None) -> None:
        """Each is `host`, for any port, or `host:port`."""
        actor.require_admin("set the hosts that alerts may call")
        with _as_invalid("", "hosts"):
            checked = sorted(set(map(check_host, hosts)))

        def edit(draft: Draft) -> None:
            if checked != _stored_hosts(draft):
                if stored := draft.get(*_HOSTS):
                    check_version("the list of hosts", stored, version)
                draft.put(*_HOSTS, {"hosts": checked})

        self._state.change(actor.name, edit)

    def check(self, draft: Draft, actor: Actor) -> None:
        for (kind, _), alert in draft.changes.items():
            if kind == ALERT and alert:
                self._check_one(draft, actor, alert.data, sends=not _is_switched_off(draft, alert.data))

    def _check_one(self, draft: Draft, actor: Actor, data: dict[str, Any], *, sends: bool = True) -> None:
        alert = Alert.model_validate(data)
        label, name = f'{ALERT} "{alert.name}": ', alert.spec.policy_name
        policy = draft.after(POLICY, name)
        if not (actor.sees(policy.data) if policy else name in self._monitoring.file_policies(actor)):
            raise Invalid(f'{label}there is no {POLICY} "{name}"', field="spec.policyName")
        if policy and not actor.admin and group_of(data) not in (None, group_of(policy.data)):
            raise Forbidden(f'{label}the policy "{name}" is not of the alert\'s group', field="metadata.group")
        if sends:
            with _as_invalid(label, "spec.destination"):
                check_destination(alert, self._allowed(draft), self._settings)

    def _allowed(self, view: View) -> list[str]:
        return [*self.fixed_hosts, *_stored_hosts(view)]

    def _watched(self) -> list[Stored]:
        """One that must be silent counts as off, and so keeps its history."""
        view = self._state.view()
        return [alert if _may_be_told(view, alert) else _switched_off(alert) for alert in view.all(ALERT).values()]


def _switched_off(alert: Stored) -> Stored:
    return alert.model_copy(update={"data": alert.data | {"spec": alert.data["spec"] | {"disable": True}}})


def _may_be_told(view: View, alert: Stored) -> bool:
    """An alert falls silent when its owner loses the policy, unless an admin has set it."""
    if (author := view.get("User", alert.updated_by)) and author.data["admin"]:
        return True
    if not (policy := view.get(POLICY, alert.data["spec"]["policyName"])):
        # A stored policy takes its alerts with it, so this one is on a worker's file, and an admin set it.
        return True
    group = group_of(alert.data)
    owner = actor_of_group(view, group) if group else actor_of_user(view, alert.data["metadata"]["user"])
    return owner is not None and owner.sees(policy.data)


def _is_switched_off(view: View, alert: dict[str, Any]) -> bool:
    """That must stay possible after its host has left the list."""
    before = view.get(ALERT, alert["metadata"]["name"])
    spec = alert["spec"]
    return bool(before and spec.get("disable") and before.data["spec"].get("destination") == spec.get("destination"))


def _stored_hosts(view: View) -> list[str]:
    return stored.data["hosts"] if (stored := view.get(*_HOSTS)) else []


@contextmanager
def _as_invalid(label: str, field: str | None = None) -> Iterator[None]:
    try:
        yield
    except AlertError as error:
        raise Invalid(f"{label}{error}", field=field) from None
