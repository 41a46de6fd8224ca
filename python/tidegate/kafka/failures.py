"""Kafka's errors as types, in plain words."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from tidegate.errors import TidegateError

_PERMISSIONS = {
    KafkaError.GROUP_AUTHORIZATION_FAILED: "Read on the route's consumer group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "Write on the route's transactional id",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Read on a source, or Write on a topic that the route writes",
}
_TOO_LARGE = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE}
REFUSALS = {*_TOO_LARGE, KafkaError.INVALID_RECORD, KafkaError.INVALID_TIMESTAMP}

# librdkafka repeats every connection failure. Tidegate reports each once, so these show only with --verbose.
client_log = logging.getLogger("tidegate.librdkafka")
client_log.addHandler(logging.NullHandler())
client_log.propagate = False


class ClusterError(TidegateError):
    """Kafka cannot be reached, or refused a request."""


class Denied(ClusterError):
    """This user lacks a permission."""


class LoginFailed(ClusterError):
    """There is no token to log in with."""


class Unsupported(ClusterError):
    """The broker does not have this kind of request."""


class TopicRefused(ClusterError):
    """The broker does not allow a topic such settings."""


class ReplicasRefused(TopicRefused):
    """Either the platform wants more replicas, or too few brokers are up for so many."""


class Fenced(ClusterError):
    """Another producer took the transactional id, or the transaction timed out. Nothing of it was stored."""


class Rebalanced(ClusterError):
    """The group moved on while the transaction was open, which is routine."""


class RecordRefused(ClusterError):
    """An answer about a record itself, which no retry will change."""

    def __init__(self, message: str, error: KafkaError, topic: str | None) -> None:
        super().__init__(message)
        # Unknown for a record that was sent with no delivery report.
        self.topic = topic
        self.name = error.name()
        self.too_large = error.code() in _TOO_LARGE
        self.untimely = error.code() == KafkaError.INVALID_TIMESTAMP


_TYPES: dict[int, type[ClusterError]] = {
    **dict.fromkeys([*_PERMISSIONS, KafkaError.CLUSTER_AUTHORIZATION_FAILED], Denied),
    KafkaError._UNSUPPORTED_FEATURE: Unsupported,
    KafkaError.UNSUPPORTED_VERSION: Unsupported,
    KafkaError.POLICY_VIOLATION: TopicRefused,
    KafkaError.INVALID_CONFIG: TopicRefused,
    KafkaError.INVALID_REPLICATION_FACTOR: ReplicasRefused,
    KafkaError._FENCED: Fenced,
    KafkaError.PRODUCER_FENCED: Fenced,
    KafkaError.INVALID_PRODUCER_EPOCH: Fenced,
    KafkaError.INVALID_PRODUCER_ID_MAPPING: Fenced,
    KafkaError.INVALID_TXN_STATE: Fenced,
    KafkaError.ILLEGAL_GENERATION: Rebalanced,
    KafkaError.REBALANCE_IN_PROGRESS: Rebalanced,
    KafkaError.UNKNOWN_MEMBER_ID: Rebalanced,
    KafkaError.STALE_MEMBER_EPOCH: Rebalanced,
}


def error_of(exception: KafkaException) -> KafkaError:
    error: KafkaError = exception.args[0]
    return error


def timed_out(text: str) -> KafkaException:
    return KafkaException(KafkaError(KafkaError._TIMED_OUT, text))


def describe(error: KafkaError) -> str:
    text = re.sub(r" \(after \d+ms in state .*", "", error.str())
    if permission := _PERMISSIONS.get(error.code()):
        return f"{text}; this user lacks {permission}"
    if error.code() in (KafkaError._FENCED, KafkaError.PRODUCER_FENCED):
        return f"{text}; either a transaction timed out, or another worker has the same --worker-id"
    if error.code() in (KafkaError.FENCED_INSTANCE_ID, KafkaError.UNRELEASED_INSTANCE_ID):
        return f"{text}; either its last holder's session has yet to time out, or two workers have the same id"
    return text


def failure(error: KafkaError, action: str = "", needs: str = "", topic: str | None = None) -> ClusterError:
    """`action` follows "cannot". `needs` is the permission that it takes, and `topic` where a record was sent."""
    kind = _TYPES.get(error.code(), ClusterError)
    cause = f"this user lacks {needs}" if needs and kind is Denied else describe(error)
    message = f"cannot {action}: {cause}" if action else cause
    return RecordRefused(message, error, topic) if error.code() in REFUSALS else kind(message)


@contextmanager
def failing_as(action: str = "", needs: str = "") -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        raise failure(error_of(exception), action, needs) from None
