"""What the index answers with. Times are in milliseconds since the epoch."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Totals:
    """Source records since the policy was created, each once."""

    evaluated: int = 0
    violations: int = 0
    # Violations that the workers' rate limit kept out of the history.
    events_omitted: int = 0
    rules: dict[str, int] = field(default_factory=dict)
    last_count: int | None = None
    last_violation: int | None = None
    # By route, the records that it did not evaluate: another policy blocked them first, or they are an erased person's.
    left_out: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Bucket:
    start: int
    evaluated: int = 0
    violations: int = 0


@dataclass(frozen=True)
class Series:
    width: int
    # Oldest first. The last is still filling.
    buckets: list[Bucket]


@dataclass(frozen=True)
class Violation:
    id: int
    time: int
    group: str
    route: str
    topic: str
    partition: int
    offset: int
    rules: list[str]
    message: str
    blocked: bool
    watch_only: bool


@dataclass(frozen=True)
class History:
    # Newest first.
    violations: list[Violation]
    # The `before` of the next page, if there is one.
    next: int | None


@dataclass(frozen=True)
class RouteTotals:
    group: str
    route: str
    records: int
    forwarded: int
    blocked: int
    dropped: int
    tombstones: int
    watch_only: bool
    last_count: int


@dataclass(frozen=True)
class MaskTotals:
    policy: str
    group: str
    route: str
    path: str
    part: str
    method: str
    masked: int
    unmatched: int
    failed: int


@dataclass(frozen=True)
class Freshness:
    # None if nothing has been counted yet.
    age_seconds: float | None
    stale: bool = False
    reason: str | None = None
