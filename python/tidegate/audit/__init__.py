"""The hash-chained record of who changed what."""

from tidegate.audit.chain import AuditEntry, Event, Verification
from tidegate.audit.log import AUDIT, AuditLog, Change

__all__ = ["AUDIT", "AuditEntry", "AuditLog", "Change", "Event", "Verification"]
