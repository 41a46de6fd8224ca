"""Static membership: the name under which a route's consumer gets its partitions back after a restart."""

import hashlib
from dataclasses import replace

from tidegate.kafka import KafkaSettings
from tidegate.worker.work import Context, Work

_INSTANCE_ID = "group.instance.id"


def numbered(settings: KafkaSettings, number: int) -> KafkaSettings:
    """For one of several processes, which would fence each other under the user's one name."""
    given = settings.for_role("consumer").get(_INSTANCE_ID)
    return _named(settings, f"{given}-{number}") if given else settings


def with_instance_id(context: Context, work: Work) -> Context:
    given = context.settings.for_role("consumer")
    name = given.get(_INSTANCE_ID) or (context.options.static_membership and context.worker_id)
    if not name:
        return context
    if given.get("group.protocol") != "consumer":
        # The classic protocol hands a known name its old partitions, whatever it now subscribes to. So a change
        # of the sources needs a new name, or nobody would ever be given the new topics and partitions.
        sources = sorted((topic, layout.source_partitions) for topic, layout in work.layouts.items())
        name += "-" + hashlib.sha256(repr(sources).encode()).hexdigest()[:8]
    return replace(context, settings=_named(context.settings, name))


def _named(settings: KafkaSettings, name: str) -> KafkaSettings:
    return KafkaSettings({**settings.properties, f"consumer.{_INSTANCE_ID}": name})
