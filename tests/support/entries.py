"""Reading the audit log, and breaking it."""

from contextlib import contextmanager

from tests.support.kafka import eventually
from tests.support.store import cluster_of
from tidegate.audit import AUDIT, AuditLog


def entered(kafka, action, mentioning=""):
    """The actor, target and details of each entry of that action, the oldest first."""
    found = AuditLog(cluster_of(kafka)).entries(10_000, search=mentioning)
    return [(each.actor, each.target, each.after) for each in reversed(found) if each.action == action]


@contextmanager
def refusing_entries(kafka):
    """The broker finds every entry too large."""

    def limit(size):
        cluster_of(kafka).configure(AUDIT, "max.message.bytes", size)
        eventually(lambda: kafka.settings(AUDIT)["max.message.bytes"] == size)

    usual = kafka.settings(AUDIT)["max.message.bytes"]
    limit("100")
    try:
        yield
    finally:
        limit(usual)
