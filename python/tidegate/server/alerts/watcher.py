"""Deciding when each alert fires and resolves, and seeing each notification through."""

import functools
import logging
import threading
import uuid
from collections.abc import Callable, Collection, Iterable
from concurrent import futures
from typing import Literal, Self

import orjson
from pydantic import ValidationError

from tidegate.kafka import Cluster
from tidegate.policies.alerts import Alert
from tidegate.server.alerts import sending
from tidegate.server.alerts.settings import AlertError, AlertSettings
from tidegate.server.alerts.state import AlertState, AlertStatus, Notification
from tidegate.server.figures import Figures
from tidegate.server.figures.figures import FRESH
from tidegate.server.figures.rollups import LOOK_BACK, MINUTE, SECOND, now
from tidegate.storage import OwnedTopic
from tidegate.storage.topics import ALERTS
from tidegate.store import Stored
from tidegate.supervised import Supervised

log = logging.getLogger("tidegate.server")

# With waits that double from a second to five minutes, these span about an hour.
ATTEMPTS = 20
_LONGEST_WAIT = 5 * MINUTE
_KEPT_NOTIFICATIONS = 50
_ROUND_SECONDS = 1


class Alerts:
    """Watches on a thread, between `start` and `stop` or as a context manager. Stop it before its figures.

    `stored` gives the Alert resources, or None while they are unknown. `doubt` says why a policy's violations may be
    going uncounted.
    """

    def __init__(
        self,
        cluster: Cluster,
        figures: Figures,
        settings: AlertSettings,
        stored: Callable[[], Iterable[Stored] | None],
        allowed_hosts: Callable[[], Collection[str]],
        doubt: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        self._cluster, self._figures, self._settings = cluster, figures, settings
        self._stored, self._allowed_hosts, self._doubt = stored, allowed_hosts, doubt
        self._thread = Supervised("alerts", self._watch, 1)
        self._statuses: dict[str, AlertStatus] = {}
        # By notification, until the outcome is in Kafka. None has been decided on, and not begun.
        self._attempts: dict[str, futures.Future[AlertError | None] | None] = {}
        # Every window that ended before this has been looked at.
        self._checked = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Waits for what is being sent, and stores the outcome."""
        self._thread.stop()

    @property
    def problem(self) -> str | None:
        return self._thread.problem

    def status(self, name: str) -> AlertStatus:
        return self._statuses.get(name, AlertStatus())

    def send_test(self, alert: Alert) -> None:
        """One attempt, now. Raises AlertError."""
        test = Notification(id=uuid.uuid4().hex, state="test", time=now(), violations=0)
        if error := self._begin(alert, test).result():
            raise error

    def _watch(self) -> None:
        with OwnedTopic(self._cluster, ALERTS) as topic:
            states = _restore(topic)
            while not self._thread.stopping.is_set():
                states = self._round(topic, states)
                self._thread.stopping.wait(_ROUND_SECONDS)
            futures.wait(filter(None, self._attempts.values()), sending.TIMEOUT_SECONDS + 1)
            self._round(topic, states, may_send=False)

    def _round(
        self, topic: OwnedTopic, before: dict[str, AlertState], *, may_send: bool = True
    ) -> dict[str, AlertState]:
        if (resources := self._stored()) is None:
            return before
        complete, doubt_of = self._figures.complete_until, functools.cache(self._doubt)
        states, statuses, due = {}, {}, []
        for stored in resources:
            if not (alert := _alert_of(orjson.dumps(stored.data))):
                continue
            if (kept := before.get(alert.name)) and kept.created == stored.created_at:
                state = kept.model_copy(update={"notifications": list(map(_changeable, kept.notifications))})
            else:
                state = AlertState(created=stored.created_at, since=now())
            doubt = None if alert.spec.disable else doubt_of(alert.spec.policy_name)
            violations = self._evaluate(alert, state, complete, counted=not doubt)
            if (notification := self._next_to_send(alert, state)) and may_send:
                notification.delivery, notification.attempts = "sending", notification.attempts + 1
                self._attempts[notification.id] = None
                due.append((alert, notification))
            states[alert.name], statuses[alert.name] = state, _status(alert, state, violations, doubt)
        changes = {
            name.encode(): states[name].model_dump(by_alias=True) if name in states else None
            for name in before.keys() | states.keys()
            if before.get(name) != states.get(name)
        }
        # Before anything is sent, so that no restart sends it again.
        if changes:
            topic.commit(changes)
        self._statuses, self._checked = statuses, complete or self._checked
        self._thread.report(None)
        open_ids = {each.id for state in states.values() for each in state.notifications if each.delivery == "sending"}
        self._attempts = {id: attempt for id, attempt in self._attempts.items() if id in open_ids}
        self._attempts |= {notification.id: self._begin(alert, notification) for alert, notification in due}
        return states

    def _evaluate(self, alert: Alert, state: AlertState, complete: int | None, *, counted: bool) -> int | None:
        """Gives the violations in the window, if they are known."""
        spec, time = alert.spec, now()
        condition = "" if spec.disable else f"{spec.policy_name} {spec.trigger_after} {spec.within_in_seconds}"
        if state.condition != condition:
            state.condition, state.watched_from = condition, time
        if spec.disable and state.firing:
            # Nothing says that the violations have stopped, so it has not resolved.
            state.firing, state.since = False, time
            state.notifications[-1:] = [
                each.model_copy(update={"switched_off": time}) for each in state.notifications[-1:]
            ]
        if complete is None:
            return None
        window = spec.policy_name, spec.within_in_seconds * SECOND
        violations = self._figures.recent_violations(*window, time)
        if state.firing:
            # The last moments may not be counted yet, and missing counts are no reason to say that all is well.
            calm = time - complete <= FRESH and self._figures.recent_violations(*window, complete) < spec.trigger_after
            if calm and counted and self._figures.ready:
                state.firing, state.watched_from = False, complete
                _notify(alert, state, violations)
        elif not spec.disable:
            # Counts can arrive late, so windows that have already ended are looked at too.
            after = min(time, max(state.watched_from, self._checked - FRESH, time - LOOK_BACK))
            could_fire = self._figures.recent_violations(*window, after) >= spec.trigger_after
            if could_fire and (most := self._figures.most_violations(*window, after)) >= spec.trigger_after:
                state.firing, state.last_triggered = True, time
                _notify(alert, state, most)
        return violations

    def _next_to_send(self, alert: Alert, state: AlertState) -> Notification | None:
        """An alert's notifications go one at a time and in order, so that "resolved" never overtakes "firing"."""
        for notification in state.notifications:
            if notification.delivery == "sending":
                self._settle(alert, notification)
            if notification.delivery == "pending" and (alert.spec.disable or not alert.spec.destination):
                notification.delivery = "none"
            if notification.delivery in ("sending", "pending"):
                return (
                    notification if notification.delivery == "pending" and notification.next_attempt <= now() else None
                )
        return None

    def _settle(self, alert: Alert, notification: Notification) -> None:
        if notification.id not in self._attempts:
            notification.delivery, notification.error = "unknown", "the server stopped while it was sending this"
        elif (attempt := self._attempts[notification.id]) is None:
            notification.delivery, notification.attempts = "pending", notification.attempts - 1
        elif attempt.done():
            error = attempt.result()
            notification.error = str(error) if error else None
            if not error or isinstance(error, sending.PartlyDelivered):
                notification.delivery = "delivered"
            else:
                notification.delivery = "pending" if notification.attempts < ATTEMPTS else "failed"
                notification.next_attempt = now() + min(SECOND << (notification.attempts - 1), _LONGEST_WAIT)
            if error:
                log.warning('alert "%s", attempt %d: %s', alert.name, notification.attempts, error)

    def _begin(self, alert: Alert, notification: Notification) -> futures.Future[AlertError | None]:
        """Each attempt has a thread of its own, since slow destinations would fill a pool."""
        outcome: futures.Future[AlertError | None] = futures.Future()

        def attempt() -> None:
            try:
                sending.send(alert, notification, self._allowed_hosts(), self._settings)
                outcome.set_result(None)
            except AlertError as error:
                outcome.set_result(error)
            except Exception as error:
                # Its message may hold a secret.
                outcome.set_result(AlertError(f"cannot send: {type(error).__name__}"))

        threading.Thread(target=attempt, name=f"alert {alert.name}", daemon=True).start()
        return outcome


def _restore(topic: OwnedTopic) -> dict[str, AlertState]:
    states = {}
    for key, fields in topic.read().items():
        try:
            states[key] = AlertState.model_validate(fields)
        except ValueError:
            log.warning('skipped a record of "%s" that is not in version 1', topic.name)
    return states


@functools.lru_cache(4096)
def _alert_of(data: bytes) -> Alert | None:
    try:
        return Alert.model_validate(orjson.loads(data))
    except ValidationError:
        log.warning("a stored alert is not valid, and is not watched")
        return None


def _changeable(notification: Notification) -> Notification:
    return notification.model_copy() if notification.delivery in ("pending", "sending") else notification


def _notify(alert: Alert, state: AlertState, violations: int) -> None:
    state.since = now()
    log.info('alert "%s" %s', alert.name, "is firing" if state.firing else "has resolved")
    notification = Notification(
        id=uuid.uuid4().hex, state="firing" if state.firing else "resolved", time=state.since, violations=violations
    )
    state.notifications = [*state.notifications, notification][-_KEPT_NOTIFICATIONS:]


def _status(alert: Alert, state: AlertState, violations: int | None, doubt: str | None) -> AlertStatus:
    quiet: Literal["pending", "unknown", "ok"] = "pending" if violations is None else "unknown" if doubt else "ok"
    return AlertStatus(
        "disabled" if alert.spec.disable else "firing" if state.firing else quiet,
        state.since,
        violations or 0,
        state.last_triggered,
        state.notifications[::-1],
        doubt,
    )
