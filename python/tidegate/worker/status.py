"""What is wrong right now. Each problem is logged once, when it appears."""

import logging
import threading
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from tidegate.metrics import Metrics

log = logging.getLogger("tidegate")


class Level(IntEnum):
    # A source does not exist, so no record waits. /readyz lists it, and answers 200.
    MISSING = 0
    # Every worker of the group meets it alike, so it is no reason to hold up a rollout.
    PAUSED = 1
    FAULT = 2


class Trouble(NamedTuple):
    text: str
    # None if it is the whole worker's.
    route: str | None = None


class WorkerStatus:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._lock = threading.Lock()
        self._reported: dict[str, list[str]] = {}
        self._problems: dict[str, list[tuple[Level, Trouble]]] = {}

    def report(
        self, scope: str, problems: Iterable[str | Trouble], level: Level = Level.FAULT, *, quiet: bool = False
    ) -> None:
        """Replaces the problems of one scope."""
        troubles = [Trouble(each) if isinstance(each, str) else each for each in problems]
        if not quiet:
            self.warn(scope, [each.text for each in troubles])
        with self._lock:
            if (found := [(level, each) for each in troubles]) != self._problems.get(scope):
                self._problems[scope] = found
                self._metrics.set("problems", value=sum(map(len, self._problems.values())))

    def warn(self, scope: str, warnings: list[str]) -> None:
        with self._lock:
            earlier, self._reported[scope] = self._reported.get(scope, []), warnings
        for warning in warnings:
            if warning not in earlier:
                log.warning("%s", warning)
        if earlier and not warnings:
            log.info("cleared: %s", earlier[0])

    def levelled(self) -> list[tuple[Level, str]]:
        with self._lock:
            return [(level, each.text) for problems in self._problems.values() for level, each in problems]

    def of_no_route(self) -> list[str]:
        with self._lock:
            return [each.text for problems in self._problems.values() for _, each in problems if not each.route]

    def problems(self) -> list[str]:
        return [problem for _, problem in self.levelled()]
