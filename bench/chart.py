"""The README's chart. `python -m bench.chart REPORT.json OUT.svg` draws it again from a saved run, also as PNG."""

import statistics
import sys
from pathlib import Path

import orjson
from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.contenders import COPY_LOOP, PYTHON, STREAMS, TIDEGATE

_LABELS = {
    COPY_LOOP: "Copy loop\nno checks, no masks",
    TIDEGATE: "Tidegate",
    STREAMS: "Kafka Streams\ncel-java, networknt",
    PYTHON: "Python\ncel-expr, jsonschema-rs",
}
_PANELS = {
    "rate": ("Records a second (more is better)", lambda value: f"{round(value, -2):,.0f}"),
    "cpu_per_million": ("CPU seconds a million (less is better)", lambda value: f"{value:.1f}"),
}
# An image cannot know the colour of the page, so it brings its own background.
_PAPER, _INK, _FAINT_INK, _OWN, _PEER = "#f6f8fa", "#1f2328", "#59636e", "#0969da", "#afb8c1"
_STYLE = {"font.size": 10, "text.color": _INK, "ytick.labelcolor": _INK, "svg.hashsalt": "tidegate"}


def draw(report_path, chart_path):
    report = orjson.loads(report_path.read_bytes())
    runs = report["results"]["kafka"]
    with rc_context(_STYLE):
        figure = Figure(figsize=(9, 3.2), facecolor=_PAPER, layout="constrained")
        figure.get_layout_engine().set(w_pad=0.15, h_pad=0.1)
        for axes, field in zip(figure.subplots(1, len(_PANELS), sharey=True), _PANELS, strict=True):
            _panel(axes, [[run[field] for run in runs[name]] for name in _LABELS], *_PANELS[field])
        caption = (
            f"5 rules and 3 masks on 508-byte JSON, exactly once, on {report['machine']['cores']} cores shared with "
            f"the broker. Median and range of {len(runs[TIDEGATE])} rounds."
        )
        figure.supxlabel(caption, size=9, color=_FAINT_INK)
        figure.savefig(chart_path, metadata={"Date": None, "Creator": None})


def _panel(axes, samples, title, as_text):
    widest = max(map(max, samples))
    for row, (name, values) in enumerate(zip(_LABELS, samples, strict=True)):
        median, own = statistics.median(values), name == TIDEGATE
        axes.barh(row, median, height=0.62, color=_OWN if own else _PEER)
        axes.hlines(row, min(values), max(values), color=_INK, linewidth=1)
        weight = "bold" if own else "normal"
        axes.text(max(values) + widest * 0.02, row, as_text(median), va="center", weight=weight)
    axes.set_title(title, loc="left", size=10, weight="bold")
    axes.set(xlim=(0, widest * 1.25), ylim=(len(samples) - 0.5, -0.5), xticks=[], frame_on=False)
    axes.set_yticks(range(len(samples)), _LABELS.values())
    axes.tick_params(length=0)


if __name__ == "__main__":
    draw(*map(Path, sys.argv[1:]))
