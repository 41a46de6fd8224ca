"""The reference workload."""

import functools
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import orjson
import yaml

from tests.support.resources import write
from tidegate import Enforcer
from tidegate.demo.orders import orders

POLICY = Path(__file__).with_name("orders.yaml")
HASH_KEY = "a key for the benchmark"
DISTINCT_RECORDS = 100_000
# Every source topic's name starts with it.
TOPIC = "orders"


@dataclass(frozen=True)
class Run:
    rate: float
    cpu_per_million: float
    peak_megabytes: float = 0


@dataclass(frozen=True, eq=False)
class Workload:
    """Record n has the value `values[n % len(values)]`."""

    values: list[bytes]
    resources: list[dict]
    topics: int = 1
    compression: str = "none"
    # The URL of the registry that has its schemas.
    registry: str | None = None

    @property
    def mean_bytes(self):
        return sum(map(len, self.values)) / len(self.values)

    def enforcer(self, **options):
        with tempfile.TemporaryDirectory() as folder:
            return Enforcer.from_path(write(Path(folder, "policy.yaml"), *self.resources), self.registry, **options)


def sample_orders():
    return list(itertools.islice(orders(seed=1), DISTINCT_RECORDS))


@functools.cache
def reference():
    resources = list(yaml.safe_load_all(POLICY.read_text()))
    for each in resources:
        if "targets" in each["spec"]:
            each["spec"]["targets"] = [{"topic": f"{TOPIC}*"}]
    return Workload([orjson.dumps(order) for order in sample_orders()], resources)
