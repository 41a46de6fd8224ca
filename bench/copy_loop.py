"""A confluent-kafka loop that only copies."""

import sys

from bench import client_loop


def copy(messages, produce, destination):
    for each in messages:
        if each.error():
            sys.exit(str(each.error()))
        # By position, which is the fastest way to call it.
        produce(
            destination, each.value(), each.key(), each.partition(), None, None, each.timestamp()[1], each.headers()
        )


def copy_numbered_topics(messages, produce, destinations):
    """Apart from `copy`, so that one topic pays nothing for it."""
    stem = destinations.removesuffix("*")
    for each in messages:
        if each.error():
            sys.exit(str(each.error()))
        topic = stem + each.topic().rpartition(".")[2]
        produce(topic, each.value(), each.key(), each.partition(), None, None, each.timestamp()[1], each.headers())


if __name__ == "__main__":
    address, group, source, destination, compression = sys.argv[1:]
    forward = copy_numbered_topics if source.endswith("*") else copy
    client_loop.run(forward, address, group, source, destination, compression)
