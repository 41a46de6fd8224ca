"""Tombstones for the very keys and partitions that were observed."""

from collections.abc import Sequence

from tidegate.gdpr.erasure.survey import Key
from tidegate.gdpr.lineage import TopicInfo
from tidegate.gdpr.lineage.remotes import locate
from tidegate.kafka import Cluster
from tidegate.kafka.writer import Writer


def write_tombstones(cluster: Cluster, topic: TopicInfo, keys: Sequence[Key]) -> dict[int, int]:
    """Returns the offset after the last one on each partition."""
    cluster, name = locate(cluster, topic)
    with Writer(cluster.settings, name, elsewhere=bool(topic.remote)) as writer:
        for key in keys:
            # Without it, a sink could not decode the key.
            headers = {"__key_schema_id": key.schema_header} if key.schema_header else None
            writer.produce(name, None, key.key, key.partition, headers=headers)
        return {number: end for (_, number), end in writer.commit().items()}
