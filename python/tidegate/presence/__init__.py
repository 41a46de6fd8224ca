"""Which workers are alive, and what they run."""

from tidegate.presence.heartbeat import Heartbeat, RouteActivity, Sighting
from tidegate.presence.publisher import HeartbeatPublisher
from tidegate.presence.reader import LIVE_SECONDS, LiveWorkers, live_workers
from tidegate.presence.states import RouteState, route_states
from tidegate.storage import topics

WORKERS = topics.WORKERS.default_name
# Their first names, which programs may still use.
Beacon, Roster = HeartbeatPublisher, LiveWorkers

__all__ = [
    "LIVE_SECONDS",
    "WORKERS",
    "Beacon",
    "Heartbeat",
    "HeartbeatPublisher",
    "LiveWorkers",
    "Roster",
    "RouteActivity",
    "RouteState",
    "Sighting",
    "live_workers",
    "route_states",
]
