"""What runs in each process of a pool: one worker, and a thread that reports on it."""

import os
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path

from prometheus_client.core import Metric

from tidegate.errors import TidegateError
from tidegate.kafka import KafkaSettings
from tidegate.registry import Registry, RegistrySettings
from tidegate.worker.clients import numbered
from tidegate.worker.identity import identified
from tidegate.worker.logs import LogSettings
from tidegate.worker.options import WorkerOptions
from tidegate.worker.process import STOP_SIGNALS, relax_garbage_collection, stop_on_signals
from tidegate.worker.status import Level
from tidegate.worker.supervisor import Worker

_REPORT_SECONDS = 0.25


@dataclass(frozen=True)
class Orders:
    """It travels by pipe, so its secrets are in no command line."""

    paths: list[Path]
    kafka: KafkaSettings
    options: WorkerOptions
    registry: RegistrySettings | None
    logs: LogSettings

    def for_process(self, number: int) -> "Orders":
        worker_id = self.options.worker_id and f"{self.options.worker_id}-{number}"
        options = replace(self.options, worker_id=worker_id, http=None)
        return replace(self, kafka=numbered(self.kafka, number), options=options)


@dataclass(frozen=True)
class WorkerReport:
    worker_id: str
    metrics: list[Metric]
    problems: list[tuple[Level, str]]
    blocking: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class InputEnded:
    """The group has committed all that the sources held."""


Notice = WorkerReport | InputEnded | TidegateError


def main(orders: Orders, parent: "Connection[Notice, None]") -> None:
    code = 1
    try:
        _work(orders, parent)
        code = 0
    except TidegateError as error:
        # The parent says it once, however many workers meet it.
        _tell(parent, error)
    except BaseException as error:  # Logged as it would be by a worker that runs alone.
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        # A thread that is stuck inside librdkafka would hang or crash the interpreter's own exit.
        os._exit(code)


def _work(orders: Orders, parent: "Connection[Notice, None]") -> None:
    with identified(orders.options) as (worker_id, options):
        orders.logs.apply(worker_id, shared=True)
        worker = Worker(orders.paths, orders.kafka, options, Registry(orders.registry) if orders.registry else None)
        reporter = _Reporter(worker_id, worker, parent)
        stop_on_signals(reporter.stop_worker)
        # The parent started this process with them blocked, so that an early one waits for its handler.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        relax_garbage_collection()
        reporter.start()
        try:
            worker.run()
        finally:
            reporter.finish()
        if not reporter.stopped_worker:
            _tell(parent, InputEnded())


class _Reporter(threading.Thread):
    def __init__(self, worker_id: str, worker: Worker, parent: "Connection[Notice, None]") -> None:
        super().__init__(name="reporter", daemon=True)
        self._worker_id = worker_id
        self._worker = worker
        self._parent = parent
        self._finished = threading.Event()
        self.stopped_worker = False

    def stop_worker(self) -> None:
        self.stopped_worker = True
        self._worker.stop()

    def finish(self) -> None:
        self._finished.set()
        self.join()
        self._report()

    def run(self) -> None:
        try:
            while not self._finished.wait(_REPORT_SECONDS):
                if not self._report():
                    break
        finally:
            # The parent is gone, or would hear no more: no worker may run unwatched.
            if not self._finished.is_set():
                self.stop_worker()

    def _report(self) -> bool:
        metrics = list(self._worker.metrics.registry.collect())
        report = WorkerReport(self._worker_id, metrics, self._worker.status.levelled(), self._worker.blocking())
        return _tell(self._parent, report)


def _tell(parent: "Connection[Notice, None]", notice: Notice) -> bool:
    with suppress(OSError):
        parent.send(notice)
        return True
    return False
