"""What policies would have done to a topic's history. Nothing is written."""

from tidegate.backtest.results import Backtest, MaskResult, PolicyResult, RouteResult, RuleResult, Sample, Sighting
from tidegate.backtest.run import backtest

__all__ = ["Backtest", "MaskResult", "PolicyResult", "RouteResult", "RuleResult", "Sample", "Sighting", "backtest"]
