"""Tombstones for the very keys and partitions that were observed."""

from collections.abc import Sequence

from tidegate.gdpr.erasure.survey import Key
from tidegate.kafka import KafkaSettings
from tidegate.kafka.writer import Writer


def write_tombstones(settings: KafkaSettings, topic: str, keys: Sequence[Key]) -> dict[int, int]:
    """Returns the offset after the last one on each partition."""
    with Writer(settings, topic) as writer:
        for key in keys:
            # Without it, a sink could not decode the key.
            headers = {"__key_schema_id": key.schema_header} if key.schema_header else None
            writer.produce(topic, None, key.key, key.partition, headers=headers)
        return {number: end for (_, number), end in writer.commit().items()}
