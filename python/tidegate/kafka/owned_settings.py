"""The client settings on which Tidegate's guarantee rests."""

# For each setting that Tidegate owns: the value that is the same as its own, if any, and why it cannot change.
_OWNED: dict[str, tuple[tuple[str, ...], str]] = {
    "enable.auto.commit": (("false",), "offsets are committed with the records that they produced"),
    "auto.commit.enable": (("false",), "offsets are committed with the records that they produced"),
    "enable.auto.offset.store": (("false",), "offsets are committed with the records that they produced"),
    "isolation.level": (("read_committed",), "aborted records would be forwarded"),
    "auto.offset.reset": ((), "it would hide a gap; use the route's start, or --accept-data-loss"),
    "enable.partition.eof": (("true",), "the end of a partition moves the offset past transaction markers"),
    "partition.assignment.strategy": (("cooperative-sticky",), "partitions are handed over one by one"),
    "group.id": ((), "each route has its own group; use --group"),
    "transactional.id": ((), "each route and worker has its own; use --worker-id"),
    "enable.idempotence": (("true",), "a retry could repeat or reorder records"),
    "acks": (("all", "-1"), "a record could be lost after its offset was committed"),
    "request.required.acks": (("all", "-1"), "a record could be lost after its offset was committed"),
    "partitioner": (("murmur2_random",), "keys would move; use the route's partitioning"),
    "allow.auto.create.topics": (("false",), "a destination must be created like its source"),
    "delivery.report.only.error": (("true",), "every delivery report is read as a failure"),
}


def split_role(name: str) -> tuple[str, str]:
    """The prefix that gives a setting to one kind of client, if it has one, and the rest."""
    role, dot, rest = name.partition(".")
    return (role + dot, rest) if role in ("consumer", "producer", "admin") else ("", name)


def refusal(name: str, value: str) -> str | None:
    """Why a user may not set it so."""
    same, cause = _OWNED.get(split_role(name)[1].removeprefix("topic."), ((), None))
    return f'the Kafka setting "{name}" is refused: {cause}' if cause and value.lower() not in same else None
