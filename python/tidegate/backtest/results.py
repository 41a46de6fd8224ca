"""What a backtest found. It holds counts and offsets, and no record's contents."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Sample(NamedTuple):
    topic: str
    partition: int
    offset: int


@dataclass
class RuleResult:
    failed: int = 0
    # Of the records that its policy evaluated.
    share: float = 0
    samples: list[Sample] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {"failed": self.failed, "share": self.share, "samples": [each._asdict() for each in self.samples]}


@dataclass
class PolicyResult:
    # Block is on, so each violation is a blocked record.
    blocks: bool
    rules: dict[str, RuleResult]
    evaluated: int = 0
    violations: int = 0

    @property
    def share(self) -> float:
        return self.violations / (self.evaluated or 1)

    def add(self, evaluated: int, violations: int, failures: dict[str, int]) -> None:
        self.evaluated += evaluated
        self.violations += violations
        # The conditions of a schema are known only once they fail.
        self.rules |= {name: RuleResult() for name in failures if name not in self.rules}
        for name, rule in self.rules.items():
            rule.failed += failures.get(name, 0)
            rule.share = rule.failed / (self.evaluated or 1)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"share": self.share, "rules": _as_json(self.rules)}


@dataclass
class MaskResult:
    policy: str
    path: str
    part: str
    method: str
    masked: int = 0
    unmatched: int = 0
    failed: int = 0

    @property
    def never_matched(self) -> bool:
        """An undecodable record fails every mask, and is no sign that the path is right."""
        return not self.masked and self.unmatched > 0 and self.path != "keep"

    def to_json(self) -> dict[str, Any]:
        counts = {"masked": self.masked, "unmatched": self.unmatched, "failed": self.failed}
        named = {"policy": self.policy, "path": self.path, "in": self.part, "with": self.method}
        return named | counts | {"neverMatched": self.never_matched}


@dataclass
class Sighting:
    """A field that would pass with what looks like personal data of a `kind`, or with none, one that `keep` lacks."""

    part: str
    path: str
    kind: str | None
    records: int


@dataclass
class RouteResult:
    """One source topic of a route, or a topic that no route reads."""

    route: str | None
    source: str
    destination: str | None
    # The source holds nothing yet, so these records are what the routes before it would write there.
    simulated: bool = False
    records: int = 0
    forwarded: int = 0
    blocked: int = 0
    dropped: int = 0
    tombstones: int = 0
    policies: dict[str, PolicyResult] = field(default_factory=dict)
    masks: list[MaskResult] = field(default_factory=list)
    suspected_leaks: list[Sighting] = field(default_factory=list)
    unlisted_fields: list[Sighting] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        fields = vars(self) | {"policies": _as_json(self.policies), "masks": [mask.to_json() for mask in self.masks]}
        fields["suspectedLeaks"] = list(map(vars, fields.pop("suspected_leaks")))
        fields["unlistedFields"] = list(map(vars, fields.pop("unlisted_fields")))
        return fields


@dataclass
class Backtest:
    routes: list[RouteResult] = field(default_factory=list)
    # A source record counts once here, however many routes read it.
    policies: dict[str, PolicyResult] = field(default_factory=dict)
    # What was left out, and why.
    problems: list[str] = field(default_factory=list)
    # Where a worker's figures could differ.
    warnings: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        routes = [route.to_json() for route in self.routes]
        return {
            "routes": routes,
            "policies": _as_json(self.policies),
            "problems": self.problems,
            "warnings": self.warnings,
        }


def _as_json(results: dict[str, RuleResult] | dict[str, PolicyResult]) -> dict[str, Any]:
    return {name: result.to_json() for name, result in results.items()}
