from dataclasses import dataclass
from typing import Literal

from tidegate.errors import UsageError
from tidegate.kafka.settings import route_group
from tidegate.policies.patterns import TOPIC_NAME

Guarantee = Literal["exactly-once", "at-least-once"]

MAX_COMMIT_INTERVAL = 60


@dataclass(frozen=True)
class WorkerOptions:
    group: str = "tidegate"
    # By default the host name and the lowest number that no live worker on the host holds.
    worker_id: str | None = None
    guarantee: Guarantee = "exactly-once"
    # In seconds.
    commit_interval: float = 0.1
    until_end: bool = False
    http: tuple[str, int] | None = None
    cluster: str | None = None
    accept_data_loss: bool = False
    rekey: bool = False
    # Violation events a second, for each route.
    event_rate: int = 100
    # Keeps the worker's partitions for it through a restart, under its worker id.
    static_membership: bool = False
    # Also runs the resources that `tidegate serve` keeps in Kafka.
    follow: bool = False
    # Runs this route alone, as a rebuild does.
    only_route: str | None = None

    def __post_init__(self) -> None:
        for option, name in [("--group", self.group), ("--worker-id", self.worker_id)]:
            if name is not None and not TOPIC_NAME.fullmatch(name):
                raise UsageError(f"{option} has only letters, digits, _, . and -")
        if not 0 <= self.commit_interval <= MAX_COMMIT_INTERVAL:
            raise UsageError(f"--commit-interval is at most {MAX_COMMIT_INTERVAL}s")

    def group_of(self, route: str) -> str:
        return route_group(self.group, route)
