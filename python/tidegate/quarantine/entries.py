"""What a quarantined record says of itself. Whoever may write the quarantine could have said it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

import orjson
from confluent_kafka import Message

from tidegate._native import Record
from tidegate.errors import UsageError
from tidegate.policies.patterns import TOPIC_NAME

REASONS = "tidegate.reasons"
OWN_HEADERS = (
    "tidegate.route",
    "tidegate.source.topic",
    "tidegate.source.partition",
    "tidegate.source.offset",
    REASONS,
)

State = Literal["waiting", "forwarded", "dropped", "blocked", "expired", "superseded"]
Headers = Sequence[tuple[str, bytes | None]]

_PLACE = re.compile(r"([A-Za-z0-9._-]{1,249}):([0-9]{1,9}):([0-9]{1,18})")
_POLICY = re.compile(r'policy "([0-9a-z_.-]+)"')


class EntryId(NamedTuple):
    """Its place in the quarantine."""

    topic: str
    partition: int
    offset: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _PLACE.fullmatch(text.strip())):
            raise UsageError("an entry's id is TOPIC:PARTITION:OFFSET, as tidegate quarantine list prints it")
        return cls(match[1], int(match[2]), int(match[3]))

    def __str__(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"


class Origin(NamedTuple):
    """A source record on one route. Under at least once, several entries can name it."""

    route: str
    topic: str
    partition: int
    offset: int


@dataclass(frozen=True, slots=True)
class Entry:
    id: EntryId
    # When it was blocked, in milliseconds since the epoch.
    time: int
    route: str
    # Where the original is.
    topic: str
    partition: int
    offset: int
    reasons: list[str]
    # What its latest replay came to.
    state: State = "waiting"

    @classmethod
    def of(cls, message: Message | Record, headers: Headers) -> Self | None:
        """None for a record that no worker can have written."""
        named = dict(headers)
        try:
            route, topic, partition, offset, text = ((named[name] or b"").decode() for name in OWN_HEADERS)
            reasons = orjson.loads(text)
        except (KeyError, ValueError):
            return None
        source = _PLACE.fullmatch(f"{topic}:{partition}:{offset}")
        if not source or not TOPIC_NAME.fullmatch(route) or not isinstance(reasons, list):
            return None
        if isinstance(message, Record):
            own, time = EntryId(message.topic, message.partition, message.offset), message.timestamp or 0
        else:
            own, time = (
                EntryId(message.topic() or "", message.partition() or 0, message.offset() or 0),
                message.timestamp()[1],
            )
        return cls(own, time, route, topic, int(partition), int(offset), list(map(str, reasons)))

    @property
    def origin(self) -> Origin:
        return Origin(self.route, self.topic, self.partition, self.offset)

    @property
    def policies(self) -> list[str]:
        """Those that its reasons name. A record that its destination refused has none."""
        return list(dict.fromkeys(match[1] for match in map(_POLICY.match, self.reasons) if match))

    def to_json(self) -> dict[str, Any]:
        told = {"policies": self.policies, "reasons": self.reasons, "state": self.state}
        return {"id": str(self.id), "time": self.time, **self.origin._asdict(), **told}


@dataclass(frozen=True)
class Filter:
    route: str | None = None
    policy: str | None = None
    # The source.
    topic: str | None = None
    # The time of blocking.
    since: datetime | None = None
    until: datetime | None = None
    allows: Callable[[Entry], bool] | None = None

    def __call__(self, entry: Entry) -> bool:
        return (
            self.route in (None, entry.route)
            and self.topic in (None, entry.topic)
            and (self.policy is None or self.policy in entry.policies)
            and (self.since is None or entry.time >= self.since.timestamp() * 1000)
            and (self.until is None or entry.time < self.until.timestamp() * 1000)
            and (self.allows is None or self.allows(entry))
        )
