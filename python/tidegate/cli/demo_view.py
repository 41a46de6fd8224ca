"""The demo's live view. Off a terminal it prints a line of progress a second, and the view once at the end."""

import time
from collections.abc import Iterator
from typing import Any, Self

import orjson
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from tidegate.demo import Demo, Example
from tidegate.demo.pipeline import DESTINATION, POLICIES, QUARANTINE, SOURCE

_COLOURS = {"forwarded JSON": "green", "forwarded Avro": "green", "marked": "yellow", "blocked": "red"}


class DemoView:
    def __init__(self, demo: Demo) -> None:
        self._demo = demo
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._shown_at = time.monotonic()
        self._handled = 0
        self._rate = 0.0

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
            self._live.update(self._render(), refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        self._rate = 0
        console = Console(highlight=False)
        console.print(self._render())
        console.print(Text(f"\nThe policies are in {POLICIES}"), soft_wrap=True)

    def update(self) -> None:
        elapsed = time.monotonic() - self._shown_at
        if elapsed < (0.5 if self._console.is_terminal else 1):
            return
        handled = sum(self._demo.totals().values())
        self._rate, self._handled, self._shown_at = (
            (handled - self._handled) / elapsed,
            handled,
            time.monotonic(),
        )
        if self._console.is_terminal:
            self._live.update(self._render(), refresh=True)
        else:
            self._console.print(self._progress())

    def _progress(self) -> Text:
        totals = self._demo.totals()
        if not totals:
            return Text("the worker is joining its group", "dim")
        rate = f", {self._rate:,.0f} a second" if self._rate else ""
        return Text.assemble(
            (f"{sum(totals.values()):,} records{rate}: ", "bold"),
            (f"{totals['forward']:,} forwarded", "green"),
            ", ",
            (f"{totals['block']:,} blocked", "red"),
        )

    def _render(self) -> Group:
        violations = self._demo.worker.metrics.read("rule_violations_total")
        by_rule = ", ".join(f"{rule} {count:,}" for (*_, rule), count in sorted(violations.items()))
        lines: list[Text | Table] = [
            Text(f"{SOURCE} -> Tidegate -> {DESTINATION}, or {QUARANTINE}", "bold cyan"),
            self._progress(),
            Text(f"violations: {by_rule or 'none yet'}"),
        ]
        metrics = self._demo.worker.metrics
        for _, _, path in metrics.read("unlisted_fields_total"):
            lines.append(Text(f"leak stopped: keep does not list {path}, so it is redacted", "green"))
        for (_, _, path, kind), count in metrics.read("suspected_leaks_total").items():
            lines.append(Text(f"leak caught: {path} holds a {kind} number in {count:,} sampled records", "magenta"))
        for kind, colour in _COLOURS.items():
            if sample := self._demo.samples.get(kind):
                lines += [
                    Text.assemble("\n", (f"A {kind} record ", f"bold {colour}"), sample.note),
                    _changes(sample, 4 if kind == "forwarded JSON" else 2),
                ]
        return Group(*lines)


def _changes(sample: Example, rows: int) -> Table:
    table = Table(box=None, show_header=rows > 2, header_style="dim")
    for heading, width in [("field", 15), ("before", 27), ("after", 28)]:
        table.add_column(heading, width=width, no_wrap=True, overflow="ellipsis")
    before, after = (dict(_leaves(orjson.loads(value))) for value in (sample.before, sample.after))
    for path in [path for path in before if before[path] != after.get(path)][:rows]:
        table.add_row(Text(path), Text(str(before[path])), Text(str(after.get(path)), "cyan"))
    return table


def _leaves(data: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        for name, member in data.items():
            yield from _leaves(member, f"{path}.{name}".lstrip("."))
    else:
        yield path, data
