"""What is wrong right now. Each problem is logged once, when it appears."""

import logging
import threading
from collections.abc import Iterable

from tidegate.metrics import Metrics

log = logging.getLogger("tidegate")


class Status:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._lock = threading.Lock()
        self._reported: dict[str, list[str]] = {}
        self._problems: dict[str, list[str]] = {}

    def report(self, scope: str, problems: Iterable[str], *, quiet: bool = False) -> None:
        """Replaces the problems of one scope. Any problem makes the worker not ready."""
        problems = list(problems)
        if not quiet:
            self.warn(scope, problems)
        with self._lock:
            self._problems[scope] = problems
            self._metrics.set("problems", value=sum(map(len, self._problems.values())))

    def warn(self, scope: str, warnings: list[str]) -> None:
        with self._lock:
            earlier, self._reported[scope] = self._reported.get(scope, []), warnings
        for warning in warnings:
            if warning not in earlier:
                log.warning("%s", warning)
        if earlier and not warnings:
            log.info("cleared: %s", earlier[0])

    def problems(self) -> list[str]:
        with self._lock:
            return [problem for problems in self._problems.values() for problem in problems]
