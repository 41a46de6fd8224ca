"""The settings of a route's consumer and producer."""

import hashlib
import struct
from dataclasses import replace
from typing import Any

from confluent_kafka import Consumer

from tidegate.kafka import Cluster, KafkaSettings
from tidegate.kafka.writer import Writer
from tidegate.presence.heartbeat import usual_client_id
from tidegate.routes.outputs import producer_settings
from tidegate.storage.topics import COUNTS, POSITIONS
from tidegate.worker.assignment import Context, RouteAssignment

_INSTANCE_ID = "group.instance.id"
# Also how long the transaction of a worker that never returns holds back readers.
_TRANSACTION_SECONDS = 30
_SESSION_SECONDS = 10
# A static member's restart has to fit in it.
_STATIC_SESSION_SECONDS = 30


def numbered(settings: KafkaSettings, number: int) -> KafkaSettings:
    """For one of several processes, which would fence each other under the user's one instance id."""
    given = settings.for_role("consumer").get(_INSTANCE_ID)
    named = {**settings.properties, f"consumer.{_INSTANCE_ID}": f"{given}-{number}"}
    return replace(settings, properties=named) if given else settings


def create_consumer(context: Context, route: str, assignment: RouteAssignment, routes: int) -> Consumer:
    """`routes` is how many the worker runs."""
    settings = context.cluster.settings
    given = settings.for_role("consumer")
    defaults = settings.fetching() | {
        "client.id": usual_client_id(context.worker_id),
        # A fetch returns as soon as there are records. This is how often an idle one is repeated.
        "fetch.wait.max.ms": min(1000, max(100, 5 * routes)),
    }
    fixed: dict[str, Any] = {
        "group.id": context.options.group_of(route),
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "isolation.level": "read_committed",
        "auto.offset.reset": "error",
        "enable.partition.eof": True,
    }
    if instance := given.get(_INSTANCE_ID) or (context.options.static_membership and context.worker_id):
        fixed[_INSTANCE_ID] = instance
    # The newer protocol leaves these to the broker, and refuses them from a client.
    if given.get("group.protocol") != "consumer":
        seconds = _STATIC_SESSION_SECONDS if instance else _SESSION_SECONDS
        defaults |= {"session.timeout.ms": seconds * 1000, "heartbeat.interval.ms": 1000}
        fixed["partition.assignment.strategy"] = "cooperative-sticky"
        if instance:
            # The classic protocol hands a known name its old partitions, whatever it now subscribes to. So a change
            # of the sources needs a new name, or nobody would ever be given the new topics and partitions.
            sources = sorted((topic, layout.source_partitions) for topic, layout in assignment.layouts.items())
            fixed[_INSTANCE_ID] += "-" + hashlib.sha256(repr(sources).encode()).hexdigest()[:8]
    return settings.create(Consumer, "consumer", defaults, fixed)


def has_epoch(consumer: Consumer) -> bool:
    """Whether the group has taken it in. librdkafka shows the epoch only in this serialised form."""
    magic, epoch = struct.unpack_from("=7si", consumer.consumer_group_metadata())
    return bool(magic == b"CGMDv2:" and epoch > 0)


class Writers:
    """A route's producers. They are one and the same, unless its destination is on another cluster."""

    def __init__(self, context: Context, route: str, assignment: RouteAssignment) -> None:
        # Stable, so that a restart ends its predecessor's open transaction at once.
        name = f"{context.options.group_of(route)}/{context.worker_id}"
        self.source = self.destination = _create_writer(context, assignment, context.cluster, name)
        if assignment.elsewhere:
            name = context.history.transactional_id_elsewhere(name)
            self.destination = _create_writer(context, assignment, context.cluster.destination, name)

    def close(self) -> None:
        self.source.close()
        self.destination.close()


def _create_writer(context: Context, assignment: RouteAssignment, cluster: Cluster, transactional_id: str) -> Writer:
    options, elsewhere = context.options, cluster is not context.cluster
    arguments = producer_settings(cluster.settings, assignment.max_batch_bytes)
    arguments["defaults"]["client.id"] = usual_client_id(context.worker_id)
    if transactional := options.guarantee == "exactly-once":
        timeout = int((_TRANSACTION_SECONDS + options.commit_interval) * 1000)
        # Readers see nothing before the commit anyway, and a broker's work goes by the request.
        arguments["defaults"] |= {"transaction.timeout.ms": timeout, "linger.ms": 40}
    known = (POSITIONS if elsewhere else COUNTS).on(cluster)
    return Writer(
        cluster.settings, known, transactional_id if transactional else None, elsewhere=elsewhere, **arguments
    )
