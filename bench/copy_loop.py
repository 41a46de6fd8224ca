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


if __name__ == "__main__":
    client_loop.run(copy, *sys.argv[1:])
