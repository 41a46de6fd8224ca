"""One commit, on a thread of its own, so that the route can read ahead meanwhile and can give up on it."""

import threading
import time
from collections.abc import Callable, Sequence

from confluent_kafka import KafkaError, KafkaException

# Every call gets one, because some of librdkafka's would otherwise wait for ever.
TIMEOUT = 15


class Stuck(KafkaException):
    """A call is still inside the producer, which must then be left, not closed."""


class Commit(threading.Thread):
    def __init__(self, steps: Sequence[Callable[[], object]]) -> None:
        super().__init__(name="commit", daemon=True)
        self._steps = steps
        self._step_started = time.monotonic()
        self._error: Exception | None = None
        self._given_up = False
        self.start()

    def run(self) -> None:
        try:
            for step in self._steps:
                self._step_started = time.monotonic()
                if not self._given_up:
                    step()
        except Exception as error:
            self._error = error

    def wait(self) -> None:
        """Once the group's coordinator has left the cluster, sending offsets outlasts its own timeout."""
        while self.is_alive():
            self.join(0.5)
            if self.is_alive() and time.monotonic() - self._step_started > TIMEOUT + 1:
                self._given_up = True
                raise Stuck(KafkaError(KafkaError._TIMED_OUT, "Kafka did not take the offsets in time"))
        if self._error:
            raise self._error
