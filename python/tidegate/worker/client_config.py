"""The consumer and the producer of a route."""

from collections.abc import Callable
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, Producer

from tidegate.kafka import KafkaSettings
from tidegate.worker.work import Context, Work

_MIB = 1024 * 1024
_MAX_RECORD_BYTES = 48 * _MIB
_DEFAULT_BATCH_BYTES = 1_000_000
_BATCH_HEADER_BYTES = 128
# Also how long the transaction of a worker that never returns holds back readers.
_TRANSACTION_SECONDS = 30
_SESSION_SECONDS = 10
# A static member's restart has to fit in it.
_STATIC_SESSION_SECONDS = 30


def size_limits(settings: KafkaSettings, *topic_limits: int) -> list[int]:
    """The largest record worth sending to each topic. With compression only the broker can tell what fits."""
    given = settings.for_role("producer")
    client_limit = int(given.get("message.max.bytes", _MAX_RECORD_BYTES))
    compressed = given.get("compression.type", given.get("compression.codec", "none")) != "none"
    return [client_limit if compressed else min(client_limit, limit) for limit in topic_limits]


def create_consumer(context: Context, route: str) -> Consumer:
    defaults: dict[str, Any] = {
        "client.id": f"tidegate-{context.worker_id}",
        # Prefetching is small enough to stay in the processor's cache, and resumes at once when there is room.
        "queued.max.messages.kbytes": 4 * 1024,
        "fetch.max.bytes": 3 * _MIB,
        "receive.message.max.bytes": 1024 * _MIB,
        "fetch.queue.backoff.ms": 2,
        "fetch.wait.max.ms": 100,
        "reconnect.backoff.max.ms": 1000,
    }
    fixed: dict[str, Any] = {
        "group.id": context.options.group_of(route),
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "isolation.level": "read_committed",
        "auto.offset.reset": "error",
        "enable.partition.eof": True,
    }
    given = context.settings.for_role("consumer")
    if "message.max.bytes" in given:
        # librdkafka refuses a fetch size below it.
        del defaults["fetch.max.bytes"]
    # The newer protocol leaves these to the broker, and refuses them from a client.
    if given.get("group.protocol") != "consumer":
        seconds = _STATIC_SESSION_SECONDS if given.get("group.instance.id") else _SESSION_SECONDS
        defaults |= {"session.timeout.ms": seconds * 1000, "heartbeat.interval.ms": 1000}
        fixed["partition.assignment.strategy"] = "cooperative-sticky"
    return context.settings.create(Consumer, "consumer", defaults, fixed)


def create_producer(
    context: Context, route: str, work: Work, on_failure: Callable[[KafkaError, Message], None]
) -> Producer:
    options = context.options
    defaults: dict[str, Any] = {
        "client.id": f"tidegate-{context.worker_id}",
        "message.max.bytes": _MAX_RECORD_BYTES,
        "queue.buffering.max.kbytes": 64 * 1024,
        # Forgetting the brokers during an outage makes sending offsets hang. A failed producer is replaced anyway.
        "metadata.recovery.strategy": "none",
        "reconnect.backoff.max.ms": 1000,
    }
    fixed: dict[str, Any] = {
        "enable.idempotence": True,
        "partitioner": "murmur2_random",
        "allow.auto.create.topics": False,
        "delivery.report.only.error": True,
        "on_delivery": on_failure,
    }
    if work.max_batch_bytes:
        wanted = int(context.settings.for_role("producer").get("batch.size", _DEFAULT_BATCH_BYTES))
        fixed["batch.size"] = max(1, min(wanted, work.max_batch_bytes - _BATCH_HEADER_BYTES))
    if options.guarantee == "exactly-once":
        defaults["transaction.timeout.ms"] = int((_TRANSACTION_SECONDS + options.commit_interval) * 1000)
        # Readers see nothing before the commit anyway, and a broker's work goes by the request.
        defaults["linger.ms"] = 40
        # Stable, so that a restart ends its predecessor's open transaction at once.
        fixed["transactional.id"] = f"{options.group_of(route)}/{context.worker_id}"
    return context.settings.create(Producer, "producer", defaults, fixed)
