"""What is kept of each alert in the alerts topic. Times are in milliseconds since the epoch."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class _CamelCased(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Notification(_CamelCased):
    id: str
    state: Literal["firing", "resolved", "test"]
    time: int
    violations: int
    # "none" has no destination. "unknown" was being sent when the server died, and is not sent again.
    delivery: Literal["pending", "sending", "delivered", "failed", "unknown", "none"] = "pending"
    attempts: int = 0
    error: str | None = None
    next_attempt: int = 0
    # When the alert was switched off, if that was before this firing had resolved.
    switched_off: int | None = None


class AlertState(_CamelCased):
    # When the alert was created. One that is deleted and made again starts afresh.
    created: int
    # What it watches, or nothing while it is disabled, and from when on windows count.
    condition: str = ""
    watched_from: int = 0
    firing: bool = False
    since: int
    last_triggered: int | None = None
    # Oldest first.
    notifications: list[Notification] = []


@dataclass(frozen=True)
class AlertStatus:
    # "pending" has not been evaluated yet. "unknown" is not firing, but violations may be going uncounted.
    state: Literal["ok", "firing", "disabled", "pending", "unknown", "silenced"] = "pending"
    since: int | None = None
    # In the window that ends now.
    violations: int = 0
    last_triggered: int | None = None
    # Newest first.
    notifications: list[Notification] = field(default_factory=list)
    # Why it is unknown or silenced, or why it cannot resolve.
    reason: str | None = None
