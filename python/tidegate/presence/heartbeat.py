"""What a worker says of itself. docs/following.md describes the topic."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


def usual_client_id(worker_id: str) -> str:
    return f"tidegate-{worker_id}"


class RouteActivity(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    # As the route has them, perhaps with a *.
    source: str
    destination: str | None
    quarantine: str
    # The topics that it reads now, and the policies that run on them. Both are empty while it is paused.
    sources: list[str] = []
    policies: list[str] = []
    # This worker's share, in records a second and in offsets.
    rate: float = 0
    lag: int = 0


class Heartbeat(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Literal[1] = 1
    group: str
    id: str
    # In milliseconds since the epoch.
    time: int
    # The client.id of its consumers. None from the first release.
    client: str | None = None
    follows: bool = False
    # Of the stored resources that are in force; None before the first good set.
    revision: int | None = None
    # Each as Kind/name: the policies in force, and the resources of any kind that come from its own files.
    policies: list[str] = []
    from_files: list[str] = []
    problems: list[str] = []
    routes: list[RouteActivity] = []
    marks: dict[str, Any] = {}

    def has_loaded(self, kind: str, name: str, revision: int) -> bool:
        """Whether it runs a stored policy as of that revision, or a later one."""
        return self.revision is not None and self.revision >= revision and f"{kind}/{name}" in self.policies
