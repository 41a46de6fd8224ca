"""Kafka's errors in plain words."""

import logging
import re

from confluent_kafka import KafkaError, KafkaException

from tidegate.errors import TidegateError

_PERMISSIONS = {
    KafkaError.GROUP_AUTHORIZATION_FAILED: "Read on the route's consumer group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "Write on the route's transactional id",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Read on a source, or Write on a topic that the route writes",
}

# librdkafka repeats every connection failure. Tidegate reports each once, so these show only with --verbose.
client_log = logging.getLogger("tidegate.librdkafka")
client_log.addHandler(logging.NullHandler())
client_log.propagate = False


class ClusterError(TidegateError):
    """Kafka cannot be reached, or refused a request."""


def error_of(exception: KafkaException) -> KafkaError:
    error: KafkaError = exception.args[0]
    return error


def describe(error: KafkaError) -> str:
    text = re.sub(r" \(after \d+ms in state .*", "", error.str())
    if permission := _PERMISSIONS.get(error.code()):
        return f"{text}; this user lacks {permission}"
    if error.code() in (KafkaError._FENCED, KafkaError.PRODUCER_FENCED):
        return f"{text}; either a transaction timed out, or another worker has the same --worker-id"
    if error.code() in (KafkaError.FENCED_INSTANCE_ID, KafkaError.UNRELEASED_INSTANCE_ID):
        return f"{text}; either its last holder's session has yet to time out, or two workers have the same id"
    return text
