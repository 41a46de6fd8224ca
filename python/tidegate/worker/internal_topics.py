"""Tidegate's own topics. docs/internal-topics.md describes their records."""

from tidegate.kafka import NewTopic

FORMAT_VERSION = 1
COUNTS = "_tidegate.counts.v1"
VIOLATIONS = "_tidegate.violations.v1"
ROUTES = "_tidegate.routes.v1"

DAY_MS = 24 * 60 * 60 * 1000
_HISTORY = NewTopic(1, config={"cleanup.policy": "delete", "retention.ms": str(8 * DAY_MS)})
INTERNAL_TOPICS = {
    COUNTS: _HISTORY,
    VIOLATIONS: _HISTORY,
    ROUTES: NewTopic(1, config={"cleanup.policy": "compact"}),
}
