"""How a topic's records get to their readers, and what a change to its masks would put at risk."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

from tidegate.backtest import Backtest, backtest
from tidegate.kafka import Cluster
from tidegate.policies import PolicySet, Selection
from tidegate.policies.routing import RouteSource, resolve
from tidegate.registry import SchemaSource
from tidegate.server.refusals import NotFound

SAMPLED = 500


@dataclass(frozen=True)
class Way:
    """Through one route, or through the topic's own policies where no route has it."""

    topic: str
    policies: PolicySet
    topics: Collection[str]
    route: RouteSource | None
    # Of every route, running or not.
    sources: list[RouteSource]
    # Every route that reads or writes the topic.
    others: list[RouteSource]

    @classmethod
    def of(
        cls,
        topic: str,
        route: str | None,
        policies: PolicySet,
        topics: Collection[str],
        elsewhere: Collection[str] = (),
    ) -> Self:
        routing = resolve(policies, topics, elsewhere)
        sources = [*routing.sources, *routing.stopped]
        ways = [each for each in sources if topic in (each.source, each.destination)]
        if not ways and topic not in topics:
            raise NotFound("topic", topic)
        # What a reader of this topic gets comes first.
        chosen = min(ways, key=lambda each: (each.route_name != route, each.destination != topic), default=None)
        return cls(topic, policies, topics, chosen, sources, ways)

    @property
    def source(self) -> str:
        return self.route.source if self.route else self.topic

    @property
    def destination(self) -> str | None:
        return self.route.destination if self.route else None

    @property
    def route_name(self) -> str | None:
        return self.route.route_name if self.route else None

    @property
    def selection(self) -> Selection:
        met = self.policies.targeting(self.source) | self.policies.targeting(self.destination)
        return met - self.route.upstream if self.route else met

    @property
    def masked_earlier(self) -> set[str]:
        """The masking policies of the routes that lead to the source, also while this route waits for its first."""
        topics = [self.source]
        for topic in topics:
            topics += {each.source for each in self.sources if each.local_destination == topic}.difference(topics)
        return {name for topic in topics for name in self.policies.targeting(topic).masking} if topics[1:] else set()

    @property
    def other_writers(self) -> list[RouteSource]:
        """Their records are in the same destination, and in no sample of this source."""
        return [
            each
            for each in self.sources
            if each.destination and each.destination == self.destination and each != self.route
        ]

    def tried(self, cluster: Cluster, schemas: SchemaSource | None) -> Backtest:
        """On the source's newest records, with all that its destination would refuse."""
        if self.source not in self.topics or not self.selection.names:
            return Backtest()
        found = backtest(self.policies, cluster, topics=[self.source], last=SAMPLED, schemas=schemas)
        return Backtest([each for each in found.routes if each.route == self.route_name], problems=found.problems)

    def other_audiences(self, policy: str) -> list[str]:
        """The other destinations that a masking policy covers."""
        targeting = self.policies.targeting
        return sorted(
            {
                each.destination
                for each in self.sources
                if each.destination and each.destination != self.destination
                if policy in (targeting(each.source) | targeting(each.destination)).masking
            }
        )


def risks(before: Backtest, after: Backtest) -> Iterator[str]:
    """With no counts, which would differ by the time that the visitor accepts them."""
    yield from (f"after this, {problem}" for problem in after.problems if problem not in before.problems)
    failed = [
        {(each.policy, each.part, each.path) for route in side.routes for each in route.masks if each.failed}
        for side in (before, after)
    ]
    for _, part, path in sorted(failed[1] - failed[0]):
        what = "hiding unlisted fields" if path == "keep" else f'the mask on "{path}" in the {part}'
        yield f"{what} fails on some of the newest records, and every such record will be blocked; a preview shows why"
