"""Audit entries for what the server does with personal data, where no stored change brings an entry with it."""

import logging
import threading
import time
from typing import Any

from tidegate.audit import AuditLog
from tidegate.kafka import ClusterError
from tidegate.server.refusals import Refusal

log = logging.getLogger("tidegate")

_REPEAT_SECONDS = 300


class Unrecorded(Refusal):
    status = 503


class Trail:
    """Call it after authorising, and before acting. `details` hold no record's contents and no identifier."""

    def __init__(self, audit_log: AuditLog) -> None:
        self._audit_log = audit_log
        self._lock = threading.Lock()
        # When each recent entry stops standing for its repeats.
        self._recent: dict[str, float] = {}

    def enter(self, actor: str, action: str, target: str, details: dict[str, Any] | None = None) -> None:
        try:
            self._audit_log.append(actor, action, target, after=details)
        except ClusterError as error:
            log.warning('the audit log did not take the action "%s": %s', action, error)
            raise Unrecorded(
                "this was refused, because the audit log cannot be written; the server's log has the cause"
            ) from None

    def enter_once(self, actor: str, action: str, target: str, details: dict[str, Any] | None = None) -> None:
        """For a page that may be reloaded: the very same entry is not repeated for a few minutes."""
        key, now = repr((actor, action, target, details)), time.monotonic()
        with self._lock:
            self._recent = {each: end for each, end in self._recent.items() if end > now}
            if key in self._recent:
                return
        # Outside the lock, so that an outage holds up no page whose entry is there already.
        self.enter(actor, action, target, details)
        with self._lock:
            self._recent[key] = now + _REPEAT_SECONDS
