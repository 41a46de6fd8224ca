"""The hash-chained record of who changed what."""

from tidegate.audit.chain import AuditEntry, Event, Verification
from tidegate.audit.log import AuditLog, Change
from tidegate.storage import topics

AUDIT = topics.AUDIT.default_name

__all__ = ["AUDIT", "AuditEntry", "AuditLog", "Change", "Event", "Verification"]
