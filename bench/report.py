"""A part's results as tables, and the whole run as JSON."""

import dataclasses
import os
import platform
import shutil
import statistics
import subprocess
from datetime import UTC, datetime
from importlib.metadata import distributions

import orjson
from rich.console import Console
from rich.table import Table

_HEADINGS = {
    "rate": "records a second",
    "cpu_per_million": "CPU s a million",
    "peak_megabytes": "peak MB",
    "p50_milliseconds": "p50, ms",
    "p99_milliseconds": "p99, ms",
}
_LIBRARIES = {"tidegate", "confluent-kafka", "orjson", "cel-expr-python", "jsonschema-rs", "presidio-analyzer"}

_console = Console(width=130, markup=False, highlight=False)


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _spread(values):
    median = _number(statistics.median(values))
    return f"{median} ({_number(min(values))} to {_number(max(values))})" if len(values) > 1 else median


def print_results(title, results):
    """Single numbers are left to the table of targets."""
    columns = {}
    series = {name: rounds for name, rounds in results.items() if isinstance(rounds, list)}
    for name, rounds in series.items():
        for field in dataclasses.fields(rounds[0]):
            if any(values := [getattr(each, field.name) for each in rounds]):
                columns.setdefault(_HEADINGS[field.name], {})[name] = _spread(values)
    table = Table("", *columns, title=title, title_justify="left")
    for name in series:
        table.add_row(name, *(cells.get(name, "") for cells in columns.values()))
    _console.print(table)


def print_targets(judgements):
    table = Table("part", "figure", "median (range)", "target", "", title="Targets", title_justify="left")
    for part, each_of_part in judgements.items():
        for each in each_of_part:
            table.add_row(part, each.name, _spread(each.rounds), each.bound, each.verdict)
    _console.print(table)


def _machine():
    java = shutil.which("java") and subprocess.check_output(["java", "--version"], text=True).splitlines()[0]
    libraries = {each.name: each.version for each in distributions() if each.name.replace("_", "-") in _LIBRARIES}
    system = {"system": platform.system(), "architecture": platform.machine(), "cores": os.cpu_count()}
    return system | {"python": platform.python_version(), "java": java, "libraries": libraries}


def write_json(path, **content):
    report = {"finished": datetime.now(UTC), "machine": _machine(), **content}
    path.write_bytes(orjson.dumps(report, option=orjson.OPT_INDENT_2 | orjson.OPT_OMIT_MICROSECONDS))
