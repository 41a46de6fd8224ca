"""What a worker says of itself. docs/following.md describes the topic."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

State = Literal["running", "starting", "paused", "stalled", "unknown"]
# The mark that has the generation under which a worker saves new keys, or None. Earlier releases lack it.
WRAPPING_KEY = "wrappingKey"


def usual_client_id(worker_id: str) -> str:
    return f"tidegate-{worker_id}"


class Sighting(BaseModel):
    """A suspected leak, or a field that `keep` does not list, since the worker started."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    part: str
    path: str
    # What the field seems to hold. None for an unlisted field.
    kind: str | None = None
    # At least so many. A worker looks for leaks in a sample, and counts only the first record with an unlisted field.
    records: int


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
    # The rest is absent from an earlier release's heartbeats.
    state: State | None = None
    # Whether some sources or partitions wait while others are read. Their lag is in no heartbeat.
    partly_paused: bool = False
    # The partitions of `sources`, and how many of them `lag` covers.
    partitions: int = 0
    measured_partitions: int = 0
    problems: list[str] = []
    # While this worker blocks every record of it: why, and what to try.
    blocking: str | None = None
    leaks: list[Sighting] = []
    unlisted: list[Sighting] = []
    # Whether there are more of those two than fit here.
    more_sightings: bool = False
    # The address of the destination's cluster, where that is not the source's.
    destination_cluster: str | None = None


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
    # All of them. The next two, and each route's own, say whose they are.
    problems: list[str] = []
    # Why the latest policies did not load. The last good ones, if any, are still in force.
    load_problems: list[str] = []
    # Those that belong to no one route, such as an unusable internal topic.
    own_problems: list[str] = []
    routes: list[RouteActivity] = []
    marks: dict[str, Any] = {}

    def has_loaded(self, kind: str, name: str, revision: int) -> bool:
        """Whether it runs a stored policy as of that revision, or a later one."""
        return self.revision is not None and self.revision >= revision and f"{kind}/{name}" in self.policies
