"""All of Tidegate's own topics. docs/internal-topics.md describes their records."""

import functools
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from tidegate.kafka import Cluster, ClusterError, NewTopic
from tidegate.kafka.failures import Denied, Unsupported
from tidegate.topic_names import DEFAULT_PREFIX

log = logging.getLogger("tidegate")

FORMAT_VERSION = 1
DAY_MS = 24 * 60 * 60 * 1000

# The settings that only tune a topic, each with what it costs when a broker refuses it.
_TUNING = {
    "segment.bytes": "it is compacted later, so it takes more room and longer to read at a start",
    "segment.ms": "its old records are removed later, so it takes more room and longer to read at a start",
    "retention.ms": "the broker's limit decides how long its records are kept",
    "max.compaction.lag.ms": "only the broker's own settings decide when what an erasure destroyed leaves its disks",
}


class UnfitTopic(ClusterError):
    """An internal topic has a setting under which it would lose records."""


@dataclass(frozen=True, eq=False)
class InternalTopic:
    # What follows the prefix in its name.
    suffix: str
    # What it is created with.
    config: Mapping[str, str]
    # The settings that a topic which someone else created must have too.
    required: tuple[str, ...] = ("cleanup.policy",)
    # What would follow if an empty topic took its place. With this, that is an error.
    loss: str | None = None
    # It must have one partition, and its settings must be seen to be right.
    strict: bool = False
    # What else it can be created without, as in _TUNING.
    tuning: dict[str, str] = field(default_factory=dict)

    @property
    def default_name(self) -> str:
        return DEFAULT_PREFIX + self.suffix

    def on(self, cluster: Cluster) -> str:
        """Its name there."""
        return cluster.settings.topic_prefix + self.suffix

    def ensure(self, cluster: Cluster) -> None:
        """Creates it if it is missing. Raises ClusterError unless it is then there and fit."""
        name = self.on(cluster)
        if not (found := cluster.describe([name]).get(name)):
            tuning = {each: cost for each, cost in (_TUNING | self.tuning).items() if each not in self.required}
            for error in cluster.create_topics({name: NewTopic(1, config=self.config, dispensable=tuning)}).values():
                raise error
            if not (found := cluster.topics().get(name)):
                raise ClusterError(f'"{name}" is not there yet')
            log.info('created the topic "%s"%s', name, cluster.where)
        if self.strict and found.partitions != 1:
            raise UnfitTopic(f'"{name}" must have one partition')
        self.check(cluster)

    def check(self, cluster: Cluster) -> None:
        name = self.on(cluster)
        configs, errors = cluster.read_configs([name] if self.required else [])
        for error in errors.values():
            if self.strict or not isinstance(error, Denied | Unsupported):
                raise error
            if isinstance(error, Denied):
                _warn_once(f'the settings of "{name}" are unknown, as this user has no DescribeConfigs on it')
            else:
                needs = ", ".join(f"{setting}={self.config[setting]}" for setting in self.required)
                _warn_once(
                    f'the settings of "{name}" are unknown, as the broker has no DescribeConfigs; it needs {needs}'
                )
        for config in configs.values():
            for setting in self.required:
                if (found := config.values.get(setting)) not in (None, self.config[setting]):
                    raise UnfitTopic(
                        f'"{name}" has {setting}={found}, and would lose records: '
                        f"it must have {setting}={self.config[setting]}"
                    )


_warn_once = functools.cache(lambda warning: log.warning("%s", warning))

_COMPACT = {"cleanup.policy": "compact"}
_EIGHT_DAYS = {"cleanup.policy": "delete", "retention.ms": str(8 * DAY_MS)}
# Without these Kafka sets no date by which a destroyed key or a sealed identifier has left the disk.
_SHREDDED = _COMPACT | {"segment.ms": str(DAY_MS), "max.compaction.lag.ms": str(7 * DAY_MS)}
# The segment being written is never compacted, and every reader reads it.
_BUSY = _COMPACT | {"segment.bytes": str(8 << 20)}

COUNTS = InternalTopic("counts.v1", _EIGHT_DAYS)
VIOLATIONS = InternalTopic("violations.v1", _EIGHT_DAYS)
ROUTES = InternalTopic("routes.v1", _COMPACT, loss="the routes' histories are gone")
POSITIONS = InternalTopic("positions.v1", _COMPACT | {"segment.ms": "600000", "segment.bytes": str(50 << 20)})
WORKERS = InternalTopic(
    "workers.v1",
    {
        "cleanup.policy": "compact,delete",
        "retention.ms": "600000",
        "segment.ms": "600000",
        # So that no worker's clock decides whether it counts as alive.
        "message.timestamp.type": "LogAppendTime",
    },
    required=(),
    tuning={"cleanup.policy": "it keeps every heartbeat until that expires, and so takes longer to read"},
)
REPLAYS = InternalTopic("replays.v1", _COMPACT, loss="replayed records would be replayed again")
RESOURCES = InternalTopic("resources.v1", _COMPACT, loss="the stored masks would no longer apply")
# Accounts, and alerts, whose destinations are secrets. Workers never read it.
SERVER = InternalTopic("server.v1", _COMPACT)
AUDIT = InternalTopic(
    "audit.v1",
    {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    required=("cleanup.policy", "retention.ms", "retention.bytes"),
)
FIGURES = InternalTopic("figures.v1", _BUSY)
ALERTS = InternalTopic("alerts.v1", _BUSY)
KEYS = InternalTopic("keys.v1", _SHREDDED, loss="people's keys are lost", strict=True)
KEYCHAIN = InternalTopic(
    "keychain.v1",
    _SHREDDED | {"max.compaction.lag.ms": str(DAY_MS)},
    loss="the secrets that open people's keys are lost",
    strict=True,
)
ERASURES = InternalTopic("erasures.v1", _SHREDDED, loss="erased people would flow again", strict=True)
REQUESTS = InternalTopic(
    "requests.v1", _SHREDDED | {"max.compaction.lag.ms": str(DAY_MS)}, loss="legal holds would be overlooked"
)

# Those whose ids the routes topic keeps, so that their loss is noticed after a restart too.
REMEMBERED = (REPLAYS, RESOURCES, KEYS, KEYCHAIN, ERASURES, REQUESTS)
