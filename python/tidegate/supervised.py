"""The one kind of thread that runs until it is stopped, and tries again after a failure."""

import logging
import threading
from collections.abc import Callable
from typing import Self

from tidegate.errors import TidegateError

log = logging.getLogger("tidegate")

_MAX_BACKOFF_SECONDS = 8


class Supervised(threading.Thread):
    """Calls `work` again and again, `seconds` apart. Its owner shows `problem` to the probes.

    A call that returns clears the problem. One that goes on for long watches `stopping`, and calls `report` itself.
    """

    def __init__(self, name: str, work: Callable[[], object], seconds: float, *, quiet: bool = False) -> None:
        """Each new problem is logged, unless `quiet`."""
        super().__init__(name=name, daemon=True)
        self._work, self._seconds, self._quiet = work, seconds, quiet
        self._due = threading.Event()
        self.stopping = threading.Event()
        self.problem: str | None = None
        self.failures_in_a_row = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wake(self) -> None:
        self._due.set()

    def stop(self, seconds: float | None = None) -> None:
        """Waits that long for the thread to end."""
        self.stopping.set()
        self._due.set()
        if self.is_alive() and self is not threading.current_thread():
            self.join(seconds)

    def report(self, problem: str | None) -> None:
        if problem and problem != self.problem and not self._quiet:
            log.warning("%s", problem)
        self.problem = problem
        self.failures_in_a_row = self.failures_in_a_row + 1 if problem else 0

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                self._work()
                self.report(None)
            except TidegateError as error:
                self.report(str(error))
            except BaseException as error:  # A panic in Rust is no Exception.
                # Not its message: one that Tidegate did not write could quote a record.
                problem = f'the thread "{self.name}" met an unexpected {type(error).__name__}, and starts again'
                if problem != self.problem:
                    log.exception("%s", problem)
                self.problem, self.failures_in_a_row = problem, self.failures_in_a_row + 1
            backoff = 0.125 * 2 ** min(self.failures_in_a_row, 10) if self.failures_in_a_row else 0
            self._due.wait(max(self._seconds, min(backoff, _MAX_BACKOFF_SECONDS)))
            self._due.clear()
