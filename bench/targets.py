"""A bound on a figure that is worked out from one part's results."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    # The figure in each round. Their median is judged.
    rounds: Callable[[dict], list[float]]
    at_least: float = -math.inf
    at_most: float = math.inf
    # Below the target is a miss either way; below this, a worse one.
    floor: float | None = None

    def judge(self, results):
        rounds = self.rounds(results)
        figure = statistics.median(rounds)
        if self.at_least > -math.inf:
            bound = f"at least {self.at_least:g}" + (f", floor {self.floor:g}" if self.floor else "")
        else:
            bound = f"at most {self.at_most:g}" if self.at_most < math.inf else ""
        if self.at_least <= figure <= self.at_most:
            verdict = "met" if bound else ""
        elif self.floor:
            verdict = "MISSED, above the floor" if figure >= self.floor else "MISSED, below the floor"
        else:
            verdict = "MISSED"
        return Judgement(self.name, figure, rounds, bound, verdict)


@dataclass(frozen=True)
class Judgement:
    name: str
    figure: float
    rounds: list[float]
    bound: str
    verdict: str

    @property
    def missed(self):
        return self.verdict.startswith("MISSED")


def ratios(results, own, peer, field):
    """Round by round, so that a slow spell of the machine falls on both sides of a ratio."""
    pairs = zip(results[own], results[peer], strict=True)
    return [getattr(ours, field) / getattr(theirs, field) for ours, theirs in pairs]


def rate(own, peer, **bounds):
    return Target(f"Rate: {own} / {peer}", lambda results: ratios(results, own, peer, "rate"), **bounds)


def peak_memory(name, **bounds):
    return Target(f"Peak MB: {name}", lambda results: [max(run.peak_megabytes for run in results[name])], **bounds)


def figure(name, **bounds):
    """For a result that is one number."""
    return Target(name, lambda results: [results[name]], **bounds)
