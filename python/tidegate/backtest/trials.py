"""Which policies to try on which topics, and the plans that a worker would have for them."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from tidegate.errors import UsageError
from tidegate.kafka import Cluster, Topic
from tidegate.kafka.cluster import TopicConfig
from tidegate.kafka.failures import Denied
from tidegate.policies import PolicySet, Selection
from tidegate.policies.model import suggest
from tidegate.policies.routing import RouteSource, Routing
from tidegate.routes.history import Histories
from tidegate.routes.outputs import OutputTopics
from tidegate.routes.plans import Plans, route_plans
from tidegate.topic_names import ordinary
from tidegate.vault import Guard, MasterKey
from tidegate.vault.guard import Unguarded


@dataclass(frozen=True, eq=False)
class Trial:
    route: str | None
    source: str
    destination: str | None
    selection: Selection
    plan: Plans


def choose(
    policies: PolicySet, routing: Routing, existing: Collection[str], topics: Collection[str], policy: str | None
) -> tuple[list[RouteSource], list[str]]:
    """The pairs that were asked about, and the topics that have no route."""
    known = [*policies.checks, *policies.masking, *policies.rego]
    if policy is not None and policy not in known:
        raise UsageError(f'there is no policy "{policy}"' + (f"; {suggest(policy, known)}" if known else ""))

    def applies(selection: Selection) -> bool:
        return policy in selection.names if policy else bool(selection.names)

    pairs = [pair for pair in routing.sources if not policy or applies(pair.selection)]
    if not topics:
        if pairs or (policies.routes and not policy):
            return pairs, []
        visible = set(ordinary(existing)) - {
            "tidegate.quarantine",
            *(route.spec.quarantine for route in policies.routes.values()),
        }
        return [], sorted(name for name in visible if applies(policies.targeting(name)))
    chosen, unrouted = [], []
    for topic in dict.fromkeys(topics):
        if found := [p for p in pairs if p.source == topic] or [p for p in pairs if p.destination == topic]:
            chosen += found
        elif applies(policies.targeting(topic)):
            unrouted.append(topic)
        else:
            raise UsageError(f'"{policy}" does not apply to "{topic}"' if policy else f'no policy targets "{topic}"')
    return list(dict.fromkeys(chosen)), unrouted


def erasure_guards(
    policies: PolicySet, cluster: Cluster, topics: Collection[str], warnings: list[str]
) -> dict[str, Guard]:
    """For each topic on which erased people can be told, so that their records are dropped as a worker drops them."""
    guard, guards = Guard(cluster, MasterKey.if_configured(cluster), read_only=True), {}
    problems = guard.refresh(encrypts=False)
    for topic in sorted(topics):
        try:
            guard.suppression(topic, policies)
            guards[topic] = guard
        except Unguarded as error:
            cause = problems[0] if problems else error
            warnings.append(f'the figures of "{topic}" may count records that a worker would drop: {cause}')
    return guards


def plan_pairs(
    policies: PolicySet,
    cluster: Cluster,
    pairs: Sequence[RouteSource],
    simulated: Collection[str],
    guards: Mapping[str, Guard],
    problems: list[str],
) -> dict[RouteSource, Trial]:
    """With their output topics, since a record that its destination cannot take is blocked too."""
    ends = {name for pair in pairs if pair.destination for name in (pair.source, pair.local_destination)}
    configs, far = _configs(cluster, ends, problems), {pair.destination for pair in pairs if pair.elsewhere}
    far_configs = _configs(cluster.elsewhere, far, problems) if far and cluster.elsewhere else {}
    history, trials, any_topic = Histories(cluster), {}, Topic(1, 1)
    chained = cluster.describe({pair.source for pair in pairs if pair.chained}.difference(simulated))
    with suppress(Denied):
        history.refresh()
    for pair in pairs:
        for_engine, topic = None, chained.get(pair.source)
        if pair.destination:
            config = _config_of(pair.local_destination or pair.source, configs, pairs)
            config = far_configs.get(pair.destination, config) if pair.elsewhere else config
            outputs = OutputTopics(
                any_topic, config, any_topic, replace(config, values={**config.values, "cleanup.policy": "delete"})
            )
            if cause := outputs.obstacle(policies, pair):
                problems.append(f"{pair} is paused: {cause}")
                continue
            for_engine = outputs.for_engine((cluster.destination if pair.elsewhere else cluster).settings, pair)
        written_under = partial(history.written_under, topic.id) if topic else None
        plans = route_plans(policies, pair, for_engine, guards.get(pair.source), written_under, trial=True)
        trials[pair] = Trial(pair.route_name, pair.source, pair.destination, pair.selection, plans)
    return trials


def _configs(cluster: Cluster, names: set[str | None], problems: list[str]) -> dict[str, TopicConfig]:
    configs, errors = cluster.configs([name for name in cluster.topics() if name in names])
    problems += (f"{error}; Kafka's defaults are assumed" for error in errors.values())
    return configs | dict.fromkeys(errors, TopicConfig({}))


def _config_of(topic: str, configs: Mapping[str, TopicConfig], pairs: Sequence[RouteSource]) -> TopicConfig:
    """A worker would create a missing destination like its source."""
    if topic in configs:
        return configs[topic]
    sources = [pair.source for pair in pairs if pair.local_destination == topic]
    return _config_of(sources[0], configs, pairs) if sources else TopicConfig({})
