"""The worker's Prometheus metrics. Record counts rise only once their transaction has committed."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

Name = Literal[
    "records_total",
    "policy_evaluated_total",
    "policy_violations_total",
    "rule_violations_total",
    "mask_records_total",
    "suspected_leaks_total",
    "unlisted_fields_total",
    "events_omitted_total",
    "transactions_total",
    "policy_loads_total",
    "policy_load_ok",
    "bundle_loads_total",
    "bundle_load_ok",
    "bundle_info",
    "lag_records",
    "route_stalled",
    "problems",
]

_DEFINITIONS: dict[Name, tuple[str, list[str]]] = {
    "records_total": ("Records by outcome", ["route", "outcome"]),
    "policy_evaluated_total": ("Records that a policy evaluated", ["route", "policy"]),
    "policy_violations_total": ("Records that violated a policy", ["route", "policy"]),
    "rule_violations_total": ("Records that violated a rule", ["route", "policy", "rule"]),
    "mask_records_total": ("Records by what a mask did", ["route", "policy", "part", "path", "result"]),
    "suspected_leaks_total": ("Sampled records with what looks like personal data", ["route", "part", "path", "kind"]),
    "unlisted_fields_total": ("1 once a field has come that keep does not list", ["route", "part", "path"]),
    "events_omitted_total": ("Violation events that the rate limit left out", ["route", "policy"]),
    "transactions_total": ("Transactions by result", ["route", "result"]),
    "policy_loads_total": ("Loads of the policy files by result", ["result"]),
    "policy_load_ok": ("0 while the files are bad and the last good policies run", []),
    "bundle_loads_total": ("Loads of the bundle of a Rego policy or rule, by result", ["policy", "result"]),
    "bundle_load_ok": ("0 while the bundle is bad or unreachable", ["policy"]),
    "bundle_info": ("The revision of the bundle that is in force", ["policy", "revision"]),
    "lag_records": ("Offsets between this worker's commits and the end of its partitions", ["route"]),
    "route_stalled": ("1 while a route has input and commits nothing, or keeps failing", ["route"]),
    "problems": ("How many problems /readyz lists", []),
}
_OUTCOMES = {"forwarded": "forward", "blocked": "block", "dropped": "drop"}


class Metrics(Collector):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: dict[Name, dict[tuple[str, ...], int]] = {name: defaultdict(int) for name in _DEFINITIONS}
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def add(self, name: Name, *labels: str, amount: int = 1) -> None:
        with self._lock:
            self._values[name][labels] += amount

    def set(self, name: Name, *labels: str, value: int) -> None:
        with self._lock:
            self._values[name][labels] = value

    def remove(self, name: Name, *labels: str) -> None:
        with self._lock:
            self._values[name].pop(labels, None)

    def replace(self, name: Name, values: Mapping[tuple[str, ...], int]) -> None:
        """Labels that are not given go away."""
        with self._lock:
            self._values[name] = defaultdict(int, values)

    def read(self, name: Name) -> dict[tuple[str, ...], int]:
        with self._lock:
            return dict(self._values[name])

    def add_counts(self, counts: Iterable[Mapping[str, Any]]) -> None:
        """Takes records of the counts topic."""
        values = self._values
        with self._lock:
            for count in counts:
                route = count["route"]
                for field, outcome in _OUTCOMES.items():
                    values["records_total"][route, f"would_{outcome}" if count["watchOnly"] else outcome] += count[
                        field
                    ]
                for name, policy in count["policies"].items():
                    values["policy_evaluated_total"][route, name] += policy["evaluated"]
                    values["policy_violations_total"][route, name] += policy["violations"]
                    values["events_omitted_total"][route, name] += policy["eventsOmitted"]
                    for rule, violations in policy["rules"].items():
                        values["rule_violations_total"][route, name, rule] += violations
                for mask in count["masks"]:
                    for result in ("masked", "unmatched", "failed"):
                        values["mask_records_total"][route, mask["policy"], mask["in"], mask["path"], result] += mask[
                            result
                        ]

    def collect(self) -> Iterator[Metric]:
        for name, (description, labels) in _DEFINITIONS.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"tidegate_{name}", description, labels=labels)
            for label_values, value in sorted(self.read(name).items()):
                family.add_metric(label_values, value)
            yield family
