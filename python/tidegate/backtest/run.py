"""Reading the topics of a backtest, and adding up what their trials found."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime

from tidegate.backtest.results import Backtest
from tidegate.backtest.tally import TopicTally, blank_result
from tidegate.backtest.trials import Trial, choose, erasure_guards, plan_pairs
from tidegate.errors import UsageError
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.scanner import Progress, Scanner, Spans
from tidegate.kafka.spans import spans_of
from tidegate.policies import PolicySet
from tidegate.policies.resources import Format, KeyFormat
from tidegate.policies.routing import RouteSource, resolve
from tidegate.registry import SchemaSource
from tidegate.routes.history import routes_elsewhere
from tidegate.routes.plans import build_plan


def backtest(
    policies: PolicySet,
    cluster: Cluster,
    *,
    topics: Collection[str] = (),
    policy: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    last: int | None = None,
    samples: int = 5,
    schemas: SchemaSource | None = None,
    format: Format = "auto",
    key_format: KeyFormat = "auto",
    progress: Progress | None = None,
) -> Backtest:
    """Runs every route over its sources' committed records, or only those that meet `topics` or run `policy`.

    `last` is the most offsets of each topic, newest first. The formats are for topics that no route reads.
    Raises UsageError, ClusterError or RegistryUnavailable.
    """
    if since and until and since.timestamp() >= until.timestamp():
        raise UsageError("--since must be before --until")
    existing = cluster.topics()
    routing, result = resolve(policies, existing, routes_elsewhere(cluster, policies)), Backtest()
    pairs, unrouted = choose(policies, routing, existing, topics, policy)
    if not policy:
        result.problems += (text for each, (_, text) in routing.stopped.items() if not topics or each.source in topics)

    written = {pair.source for pair in routing.sources if pair.chained}
    histories = spans_of(cluster, written & existing.keys())
    simulated = written - {topic for (topic, _), span in histories.items() if span}
    needed = _with_feeders(pairs, routing.sources, simulated)
    guards = erasure_guards(policies, cluster, {*(pair.source for pair in needed), *unrouted}, result.warnings)
    planned = plan_pairs(policies, cluster, needed, simulated, guards, result.problems)
    bare = [
        Trial(
            None,
            name,
            None,
            selection,
            build_plan(policies, name, selection, guards.get(name), trial=True, format=format, key_format=key_format),
        )
        for name, selection in ((name, policies.targeting(name)) for name in unrouted)
    ]
    by_source: dict[str, list[Trial]] = defaultdict(list)
    for trial in (*planned.values(), *bare):
        by_source[trial.source].append(trial)
    if not by_source and not result.problems:
        result.problems.append("no topic on this cluster meets these routes and policies")

    tallies = {
        name: TopicTally(policies, trials, schemas, samples, name in simulated) for name, trials in by_source.items()
    }
    downstream = {name: tally for name, tally in tallies.items() if name in simulated}
    spans = spans_of(cluster, tallies.keys() - simulated, since=since, until=until, last=last)
    for name, problem in _read(cluster, spans, tallies, downstream, progress).items():
        result.problems.append(problem)
        del tallies[name]

    asked = [*(planned[pair] for pair in pairs if pair in planned), *bare]
    result.routes = [tallies[trial.source].results[trial] for trial in asked if trial.source in tallies]
    for source in dict.fromkeys(route.source for route in result.routes):
        _add_totals(result, policies, tallies[source], samples)
    return result


def _with_feeders(
    pairs: Sequence[RouteSource], all_pairs: Sequence[RouteSource], simulated: Collection[str]
) -> list[RouteSource]:
    needed = list(pairs)
    for pair in needed:
        if pair.source in simulated:
            needed += [each for each in all_pairs if each.local_destination == pair.source and each not in needed]
    return needed


def _read(
    cluster: Cluster,
    spans: Spans,
    tallies: dict[str, TopicTally],
    downstream: dict[str, TopicTally],
    progress: Progress | None,
) -> dict[str, str]:
    """Returns why each topic that could not be read to its end could not."""
    failures, before, total = {}, 0, sum(map(len, spans.values()))

    def advance(done: int, _: int) -> None:
        if progress:
            progress(before + done, total)

    for topic in sorted({topic for topic, _ in spans}):
        own = {partition: span for partition, span in spans.items() if partition[0] == topic}
        try:
            with Scanner(cluster.settings) as scanner:
                for batch in scanner.batches(own, advance):
                    tallies[topic].add(batch, downstream)
        except ClusterError as error:
            failures[topic] = str(error)
        tallies[topic].finish(downstream)
        before += sum(map(len, own.values()))
    return failures


def _add_totals(result: Backtest, policies: PolicySet, tally: TopicTally, samples: int) -> None:
    """The counts have no offsets by rule, so a rule's total is that of the route on which it failed most."""
    for name in sorted({name for route in tally.results.values() for name in route.policies}):
        total = result.policies.setdefault(name, blank_result(policies, name))
        on_routes = [route.policies[name].rules for route in tally.results.values() if name in route.policies]
        by_failures = sorted((each for rules in on_routes for each in rules.items()), key=lambda each: -each[1].failed)
        worst = dict(reversed(by_failures))
        distinct = tally.distinct[name]
        total.add(distinct["evaluated"], distinct["violations"], {rule: each.failed for rule, each in worst.items()})
        for rule, each in worst.items():
            total.rules[rule].samples = (total.rules[rule].samples + each.samples)[:samples]
