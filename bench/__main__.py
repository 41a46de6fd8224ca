"""`make bench`: every contender in one run, in turns. docs/performance.md has the method."""

import argparse
import os
import platform
import statistics
import sys
from pathlib import Path

import orjson
from rich.console import Console
from rich.table import Table

from bench import engine, pipeline, workload

# A contender, the one that it is measured against, and the least ratio of their rates.
TARGETS = [
    ("tidegate run", "copy loop", 0.5),
    ("Enforcer.evaluate, Avro", "Enforcer.evaluate, JSON", 1),
    ("Enforcer.evaluate, Protobuf", "Enforcer.evaluate, JSON", 1),
]


def main():
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("--records", type=int, default=2_000_000, help="records through Kafka in each turn")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["engine", "kafka"])
    options = parser.parse_args()
    os.environ["TIDEGATE_HASH_KEY"] = workload.HASH_KEY

    runs = {}
    if options.only != "kafka":
        runs |= engine.measure(options.rounds * 3)
    if options.only != "engine":
        runs |= pipeline.measure(options.records, options.rounds)

    table = Table("contender", "records a second", "range", "CPU s a million", "peak MB")
    for name, each in runs.items():
        spread = sorted(run.rate for run in each)
        cpu = statistics.median(run.cpu_per_million for run in each)
        peak = max(run.peak_megabytes for run in each)
        table.add_row(
            name,
            f"{statistics.median(spread):,.0f}",
            f"{spread[0]:,.0f} to {spread[-1]:,.0f}",
            f"{cpu:.2f}",
            f"{peak:.0f}" if peak else "",
        )
    Console(width=110).print(table)

    missed = False
    for name, peer, least in TARGETS:
        if name in runs:
            # Round by round, so that a slow spell of the machine falls on both sides of a ratio.
            ratio = statistics.median(own.rate / other.rate for own, other in zip(runs[name], runs[peer], strict=True))
            missed |= ratio < least
            print(f"{name} / {peer}: {ratio:.2f}, against a target of {least}: {'met' if ratio >= least else 'MISSED'}")
    results = Path(__file__).with_name("results")
    results.mkdir(exist_ok=True)
    report = {"machine": platform.machine(), "cores": os.cpu_count(), "options": vars(options), "runs": runs}
    (results / "latest.json").write_bytes(orjson.dumps(report, option=orjson.OPT_INDENT_2))
    sys.exit(missed)


main()
