"""One place in a pool: a thread that starts a worker process, hears its reports, and replaces it when it dies."""

import multiprocessing
import signal
import threading
import time
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess

from prometheus_client.core import Metric

from tidegate.errors import TidegateError
from tidegate.worker.pool import child
from tidegate.worker.pool.merge import cumulative, merge
from tidegate.worker.process import STOP_SIGNALS
from tidegate.worker.status import Level, log

_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 30
# After a life this long, a death starts the backoff afresh.
_STEADY_SECONDS = 15
# A job that runs --until-end must end, so it gives up where a service would go on.
_MAX_DEATHS = 5
_SILENT_SECONDS = 5
_HUNG_SECONDS = 60

# librdkafka's threads do not survive a fork.
_SPAWN = multiprocessing.get_context("spawn")
# Whoever starts a process also reaps the others, and their own threads would then miss the exit code.
_REAPING = threading.Lock()


class Slot(threading.Thread):
    """Its thread ends when it is stopped, when the input has ended, or with a `failure` that ends the pool."""

    def __init__(self, number: int, orders: child.Orders) -> None:
        super().__init__(name=f"slot-{number}", daemon=True)
        self._orders = orders.for_process(number)
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._process: BaseProcess | None = None
        self._worker_id = self._orders.options.worker_id or f"number {number}"
        self._report: child.WorkerReport | None = None
        self._heard_at = time.monotonic()
        self._absence = "is starting"
        self._earlier_lives: list[Metric] = []
        self.restarts = 0
        # As last reported. It outlasts the process, for the pool's summary.
        self.blocking: dict[str, str] = {}
        self.failure: BaseException | None = None

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            if self._process:
                self._process.terminate()

    def kill(self) -> None:
        with self._lock:
            if self._process:
                log.warning("worker %s does not answer, and is killed", self._worker_id)
                self._process.kill()
                self._heard_at = time.monotonic()

    @property
    def hung(self) -> bool:
        # Not before its first report: loading the policies may take long.
        return self._report is not None and time.monotonic() - self._heard_at > _HUNG_SECONDS

    @property
    def reporting(self) -> bool:
        return self._report is not None and time.monotonic() - self._heard_at < _SILENT_SECONDS

    def metrics(self) -> list[Metric]:
        with self._lock:
            current = self._report.metrics if self._report else []
            # A silent worker's partitions move on, so its lag would be counted twice.
            return [*self._earlier_lives, *(current if self.reporting else cumulative(current))]

    def problems(self) -> list[tuple[Level, str]]:
        with self._lock:
            if self._report and self.reporting:
                return [(level, f"worker {self._worker_id}: {text}") for level, text in self._report.problems]
            return [(Level.FAULT, f"worker {self._worker_id} {'does not answer' if self._report else self._absence}")]

    def run(self) -> None:
        try:
            self._keep_filled()
        except BaseException as error:  # The pool raises it.
            self.failure = error

    def _keep_filled(self) -> None:
        deaths, until_end = 0, self._orders.options.until_end
        while True:
            started_at = time.monotonic()
            last_word, ending = self._live()
            # Later on, files that a bad edit keeps this worker from loading must not stop those that run.
            if isinstance(last_word, TidegateError) and (until_end or not self.restarts):
                raise last_word
            if self._stopping.is_set() or isinstance(last_word, child.InputEnded):
                return
            deaths = 1 if time.monotonic() - started_at > _STEADY_SECONDS else deaths + 1
            if until_end and deaths >= _MAX_DEATHS:
                raise TidegateError(f"not all input was read: worker {self._worker_id} {ending}, {deaths} times in all")
            backoff = min(_MAX_BACKOFF_SECONDS, _FIRST_BACKOFF_SECONDS * 2 ** min(deaths - 1, 10))
            cause = f"\n{last_word}" if last_word else ""
            log.warning("worker %s %s, and starts again in %g s%s", self._worker_id, ending, backoff, cause)
            self._absence = f"{ending}, and is starting again"
            if self._stopping.wait(backoff):
                return
            self.restarts += 1

    def _live(self) -> tuple[child.InputEnded | TidegateError | None, str]:
        """Runs one process to its end."""
        notices, childs_end = _SPAWN.Pipe(duplex=False)
        process = _SPAWN.Process(target=child.main, args=(self._orders, childs_end), name=self.name, daemon=True)
        last_word = None
        with notices:
            with childs_end:
                _start(process)
            with self._lock:
                self._process = process
            if self._stopping.is_set():
                self.stop()
            with suppress(EOFError, OSError):
                while True:
                    if isinstance(notice := notices.recv(), child.WorkerReport):
                        with self._lock:
                            self._report, self._worker_id, self._heard_at = notice, notice.worker_id, time.monotonic()
                            self.blocking = notice.blocking
                    else:
                        last_word = notice
        with self._lock:
            if self._report:
                self._earlier_lives = merge([*self._earlier_lives, *cumulative(self._report.metrics)])
            self._process = self._report = None
        with _REAPING:
            process.join()
            code = process.exitcode or 0
            process.close()
        return last_word, f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"


def _start(process: BaseProcess) -> None:
    # First, because starting this helper of multiprocessing unblocks the signals.
    resource_tracker.ensure_running()
    # The child inherits this thread's mask. Otherwise an early Ctrl-C would end it with a traceback.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        with _REAPING:
            process.start()
    except OSError as error:
        raise TidegateError(f"cannot start a worker process: {error.strerror}") from None
