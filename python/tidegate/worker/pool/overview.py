"""A pool's one set of metrics and problems."""

from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tidegate.metrics import Name
from tidegate.worker.pool.merge import merge
from tidegate.worker.pool.slot import Slot
from tidegate.worker.status import Level


class PoolStatus:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots

    def levelled(self) -> list[tuple[Level, str]]:
        return [problem for slot in self._slots for problem in slot.problems()]

    def problems(self) -> list[str]:
        return [problem for _, problem in self.levelled()]


class PoolMetrics(Collector):
    """With no slots, it gives just the metrics that a pool adds to a worker's."""

    def __init__(self, slots: Sequence[Slot] = ()) -> None:
        self._slots = slots
        self._own_process = ProcessCollector(registry=None)
        self.registry = CollectorRegistry()
        self.registry.register(self)

    def read(self, name: Name) -> dict[tuple[str, ...], int]:
        samples = [sample for family in self.collect() for sample in family.samples]
        return {tuple(each.labels.values()): int(each.value) for each in samples if each.name == f"tidegate_{name}"}

    def collect(self) -> Iterator[Metric]:
        slots = self._slots
        own = [
            CounterMetricFamily(
                "tidegate_worker_restarts_total",
                "Worker processes started in place of one that ended",
                sum(slot.restarts for slot in slots),
            ),
            GaugeMetricFamily(
                "tidegate_workers", "Worker processes that run and answer", sum(slot.reporting for slot in slots)
            ),
            # The others count their own.
            GaugeMetricFamily(
                "tidegate_problems",
                "How many problems /readyz lists",
                sum(not slot.reporting for slot in slots),
            ),
        ]
        yield from merge([*own, *self._own_process.collect(), *(each for slot in slots for each in slot.metrics())])
