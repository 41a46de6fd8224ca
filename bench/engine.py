"""The engine alone, on one core, beside what only parsing and printing the same records costs."""

import time

import orjson

from bench.workload import POLICY, Run, sample_orders
from tidegate import Enforcer, Record

BATCH = 1000


def _timed(work, batches):
    started, cpu = time.perf_counter(), time.process_time()
    for batch in batches:
        work(batch)
    count = sum(map(len, batches))
    return Run(count / (time.perf_counter() - started), (time.process_time() - cpu) / count * 1e6)


def _batches(items):
    return [items[start : start + BATCH] for start in range(0, len(items), BATCH)]


def measure(rounds):
    values = [orjson.dumps(order) for order in sample_orders()]
    print(f"{len(values):,} seeded records, {sum(map(len, values)) / len(values):.0f} bytes on average")
    enforcer = Enforcer.from_path(POLICY)
    contenders = {
        "Enforcer.evaluate": (enforcer.evaluate, _batches([Record("orders", value) for value in values])),
        "orjson loads and dumps": (
            lambda batch: [orjson.dumps(orjson.loads(value)) for value in batch],
            _batches(values),
        ),
    }
    runs = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            runs[name].append(_timed(*contender))
    return {name: each[1:] for name, each in runs.items()}
