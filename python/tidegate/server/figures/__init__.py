"""What the workers counted: an index in SQLite, checkpointed to Kafka. docs/figures.md describes both."""

from tidegate.server.figures.figures import Figures
from tidegate.server.figures.results import (
    Bucket,
    Freshness,
    History,
    MaskTotals,
    RouteTotals,
    Series,
    Totals,
    Violation,
)
from tidegate.server.figures.rollups import SPANS

__all__ = [
    "SPANS",
    "Bucket",
    "Figures",
    "Freshness",
    "History",
    "MaskTotals",
    "RouteTotals",
    "Series",
    "Totals",
    "Violation",
]
