"""Erasure requests, their plans and their status."""

from calendar import monthrange
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from tidegate.errors import TidegateError

Override = Literal["shared-keys", "stopping-sinks", "shared-keyspace"]
# wait: Kafka or a connector does it. manual: a person does. blocked: it needs an override.
Action = Literal["suppress", "tombstone", "destroy-key", "wait", "manual", "blocked", "unread", "none"]
# Of a hold that comes after an erasure has begun.
STILL_STOPPED = (
    "The hold still stops further tombstones, the destruction of keys and the request's completion. It does not stop"
    " Kafka's compaction and retention, or a sink that reads a tombstone, so copy what must be kept now."
)
SHARED_ALREADY = (
    "The request {} has already written tombstones over records that name this person too. Kafka will compact those"
    " records away, so copy what must be kept now."
)


class LegalHold(TidegateError):
    """The person is under a legal hold. Their `request` is recorded all the same."""

    def __init__(self, message: str, request: str = "") -> None:
        super().__init__(message)
        self.request = request


class UnknownRequest(TidegateError):
    """No erasure request has that id."""


@dataclass(frozen=True)
class SignOff:
    actor: str
    time: datetime
    note: str
    # The step's, at that time. The first release had no `ends`.
    records: int = 0
    ends: Mapping[str, int] | None = None

    def covers(self, step: "Step") -> bool:
        if self.ends is None or step.ends is None:
            return step.records <= self.records and (step.fed or self.time) <= self.time
        return all(end <= self.ends.get(partition, 0) for partition, end in step.ends.items())


@dataclass(frozen=True)
class Step:
    """What happens to one place, or what is left to happen."""

    # Such as `topic:customers`, `store:<connector>/<name>` or `keyspace:customerId`.
    id: str
    action: Action
    text: str
    records: int = 0
    needs: Override | None = None
    # A person may sign it off.
    signable: bool = False
    signed: SignOff | None = None
    # The latest timestamp of the person's records that feed it.
    fed: datetime | None = None
    # For each `<topic id>/<partition>`, the offset after the last record that it is about.
    ends: Mapping[str, int] | None = None

    @property
    def pending(self) -> bool:
        return self.action != "none" and not self.signed


@dataclass(frozen=True)
class Hold:
    tag: str
    digest: str
    reason: str
    actor: str
    time: datetime
    id: str = ""


@dataclass(frozen=True)
class Plan:
    steps: Sequence[Step]
    hold: Hold | None = None
    # The request's id, once the plan has been carried out.
    request: str | None = None
    # All of them, of which `hold` is the first.
    holds: Sequence[Hold] = ()
    # The open request that it goes on with, and what that has done already.
    resumes: str | None = None
    done: Sequence[str] = ()
    received: date | None = None
    deadline: date | None = None


@dataclass(frozen=True)
class Status:
    id: str
    tag: str
    digest: str
    actor: str
    received: date
    deadline: date
    state: Literal["pending", "complete"]
    # When the last scan ended. The steps are that scan's.
    checked: datetime | None
    steps: Sequence[Step]
    hold: Hold | None
    overdue: bool
    reference: str = ""
    # All of them, of which `hold` is the first.
    holds: Sequence[Hold] = ()
    # What has happened so far, and cannot be undone.
    done: Sequence[str] = ()
    # Until then its steps are not all known.
    carried_out: bool = True


@dataclass(frozen=True)
class PastExport:
    """An export of the person's, as the audit log has it."""

    id: str
    time: datetime
    actor: str
    records: int
    reference: str


@dataclass(frozen=True)
class Request:
    """A request as it is stored."""

    id: str
    tag: str
    digest: str
    actor: str
    received: date
    # The identifier under the master key, until the request is complete.
    sealed: str | None
    # The topics and stores of its plans, so that a narrower lineage cannot pass for an erasure.
    places: Sequence[str] = ()
    # Whether an `erase` has gone through all its steps.
    carried_out: bool = False
    # For each topic and partition, the offset after the last tombstone.
    tombstoned: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    # Sinks that may never have read their tombstones.
    missed: Sequence[str] = ()
    completed: datetime | None = None
    # Of the case.
    reference: str = ""
    suppressed: bool = False
    # The keyspaces in which a key was destroyed.
    destroyed: Sequence[str] = ()
    # The digests of other people whose records share a key with a tombstone, until the request is complete.
    others: Sequence[str] = ()

    @property
    def deadline(self) -> date:
        """The same day of the next month, or that month's last."""
        year, month = self.received.year + self.received.month // 12, self.received.month % 12 + 1
        return date(year, month, min(self.received.day, monthrange(year, month)[1]))


@dataclass(frozen=True)
class Check:
    """What the latest scan left to do."""

    time: datetime
    steps: Sequence[Step]
