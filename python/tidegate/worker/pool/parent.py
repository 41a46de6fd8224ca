"""The supervising process of a pool. It touches no record."""

import time
from contextlib import nullcontext

from tidegate.errors import UsageError
from tidegate.kafka import KafkaSettings
from tidegate.policies import Paths
from tidegate.policies.loader import as_paths
from tidegate.registry import RegistrySettings
from tidegate.worker.http import serving
from tidegate.worker.logs import LogSettings
from tidegate.worker.options import WorkerOptions
from tidegate.worker.pool.child import Orders
from tidegate.worker.pool.overview import PoolMetrics, PoolStatus
from tidegate.worker.pool.slot import Slot

_MAX_WORKERS = 256
_TICK_SECONDS = 0.1
# Longer than a worker itself waits for Kafka.
_SHUTDOWN_SECONDS = 25


class WorkerPool:
    """Processes are spawned, so a script that runs a pool needs `if __name__ == "__main__":`."""

    def __init__(
        self,
        paths: Paths,
        kafka: KafkaSettings,
        options: WorkerOptions | None = None,
        registry: RegistrySettings | None = None,
        *,
        workers: int,
        logs: LogSettings | None = None,
    ) -> None:
        """`logs` is for the worker processes. This one's logging is left as it is."""
        if not 1 <= workers <= _MAX_WORKERS:
            raise UsageError(f"--workers is from 1 to {_MAX_WORKERS}")
        self._options = options or WorkerOptions()
        orders = Orders(as_paths(paths), kafka, self._options, registry, logs or LogSettings())
        self._slots = [Slot(number, orders) for number in range(workers)]
        self.metrics = PoolMetrics(self._slots)
        self.status = PoolStatus(self._slots)
        # A plain flag, because a signal handler sets it and must take no lock.
        self._stopping = False

    def blocking(self) -> dict[str, str]:
        """For each route of which some worker blocks every record, why, and what to try."""
        return {route: account for slot in self._slots for route, account in slot.blocking.items()}

    def stop(self) -> None:
        """Asks every worker to finish its open batch. Safe from a signal handler or another thread."""
        self._stopping = True

    def run(self) -> None:
        """Runs until `stop`, or the end of the input. Raises what keeps workers from starting, such as PolicyError."""
        address = self._options.http
        with serving(address, self.metrics, self.status) if address else nullcontext():
            for slot in self._slots:
                slot.start()
            try:
                self._watch()
            finally:
                self._stop_slots()
        for failure in filter(None, (slot.failure for slot in self._slots)):
            raise failure

    def _watch(self) -> None:
        # The input ends for the whole group at once, so one worker's word is enough.
        while not self._stopping and all(slot.is_alive() for slot in self._slots):
            for slot in self._slots:
                if slot.hung:
                    slot.kill()
            time.sleep(_TICK_SECONDS)

    def _stop_slots(self) -> None:
        for slot in self._slots:
            slot.stop()
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        for slot in self._slots:
            slot.join(max(0, deadline - time.monotonic()))
            slot.kill()
            slot.join()
