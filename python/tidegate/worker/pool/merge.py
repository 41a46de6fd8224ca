"""The metrics of several processes as one set. A metric's type and name decide how, so a new one needs no entry."""

from collections.abc import Callable, Iterable
from copy import copy

from prometheus_client.core import Metric
from prometheus_client.samples import Sample

_CUMULATIVE = {"counter", "histogram", "summary"}


def cumulative(families: Iterable[Metric]) -> list[Metric]:
    """What still counts once its process is gone."""
    return [family for family in families if family.type in _CUMULATIVE]


def merge(families: Iterable[Metric]) -> list[Metric]:
    first: dict[str, Metric] = {}
    series: dict[str, dict[object, list[Sample]]] = {}
    for family in families:
        first.setdefault(family.name, family)
        of_family = series.setdefault(family.name, {})
        for sample in family.samples:
            of_family.setdefault((sample.name, *sample.labels.items()), []).append(sample)
    merged = [copy(family) for family in first.values()]
    for family in merged:
        family.samples = [
            alike[0]._replace(value=_combiner(family, alike[0])([sample.value for sample in alike]))
            for alike in series[family.name].values()
        ]
    return merged


def _combiner(family: Metric, sample: Sample) -> Callable[[list[float]], float]:
    if sample.name.endswith(("_ok", "_created", "_time_seconds", "_timestamp_seconds")):
        # Well only if all are, and as old as the oldest.
        return min
    if family.type not in _CUMULATIVE and (sample.name.endswith("_info") or "revision" in sample.labels):
        return max
    # Rounded, because a sum that fell by its last bit would read as a counter's reset.
    return lambda values: round(sum(values), 6)
