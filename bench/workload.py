"""The reference workload."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from tidegate.demo.orders import orders

POLICY = Path(__file__).with_name("orders.yaml")
HASH_KEY = "benchmark"
DISTINCT_RECORDS = 100_000


@dataclass(frozen=True)
class Run:
    rate: float
    cpu_per_million: float
    peak_megabytes: float = 0


def sample_orders():
    return list(itertools.islice(orders(seed=1), DISTINCT_RECORDS))
