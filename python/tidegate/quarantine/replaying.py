"""Passing the originals of quarantine entries through today's policies, on the same plans as a worker's."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tidegate.errors import UsageError
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.scanner import Progress
from tidegate.policies import PolicySet
from tidegate.policies.routing import RouteSource, resolve
from tidegate.quarantine.entries import Entry, EntryId, Filter, Origin
from tidegate.quarantine.evidence import doubts
from tidegate.quarantine.reader import Quarantine
from tidegate.quarantine.route_replay import Report, Result, SourceReplay
from tidegate.quarantine.states import FINAL, ReplayStates
from tidegate.registry import SchemaSource
from tidegate.routes.destinations import find_destinations
from tidegate.routes.history import Histories
from tidegate.routes.last_masks import missing_masks
from tidegate.routes.outputs import Provisioner
from tidegate.routes.plans import route_plans
from tidegate.vault import Guard, MasterKey
from tidegate.vault.guard import Unguarded


@dataclass(frozen=True, slots=True)
class Replayed:
    entry: Entry
    result: Result
    reasons: list[str]

    def to_json(self) -> dict[str, Any]:
        return {"id": str(self.entry.id), **self.entry.origin._asdict(), "result": self.result, "reasons": self.reasons}


def replay(
    policies: PolicySet,
    quarantine: Quarantine,
    wanted: Collection[EntryId] | Filter,
    *,
    group: str = "tidegate",
    schemas: SchemaSource | None = None,
    progress: Progress | None = None,
    announce: Callable[[list[Entry]], object] | None = None,
) -> list[Replayed]:
    """A filter takes only entries of these policies' routes. `group` is that of the workers that blocked them.

    If any entries are left to try, `announce` is given them before anything is written.

    Raises a TidegateError where it cannot go on. What it had replayed by then is not replayed again.
    """
    cluster = quarantine.cluster
    history = Histories(cluster)
    history.refresh()
    if isinstance(wanted, Filter):
        entries = [each for each in quarantine.claims(wanted.since) if each.route in policies.routes and wanted(each)]
    else:
        entries = [contents.entry for contents in quarantine.show_all(dict.fromkeys(wanted))]

    def is_outdated(entry: Entry) -> bool:
        """The route has since read that offset anew, so it is in the destination, or has a newer entry."""
        return entry.time < history.of(group, entry.route).read_since(entry.topic)

    outdated = {each.id for each in entries if is_outdated(each)}
    current = [entry for entry in entries if entry.id not in outdated]
    origins = {entry.origin for entry in current}
    results: dict[Origin, tuple[Result, list[str]]] = {}

    def report(origin: Origin, result: Result, reasons: list[str]) -> None:
        results[origin] = result, reasons
        if progress:
            progress(len(results), len(origins))

    for origin, state in ReplayStates(cluster, origins).read(group).items():
        if state in FINAL:
            report(origin, "already", [])
    topics = cluster.topics()
    for origin in origins - results.keys():
        if not (route := policies.routes.get(origin.route)):
            report(origin, "refused", [f'there is no route "{origin.route}"'])
        elif not route.source.matches(origin.topic) or not route.destination:
            report(origin, "refused", [f'the route "{origin.route}" does not forward from "{origin.topic}"'])
        elif origin.topic not in topics or origin.partition >= topics[origin.topic].partitions:
            report(origin, "expired", ["the source partition does not exist, or this user may not describe it"])
    undecided = [each for each in current if each.origin not in results]
    for origin, doubt in doubts(quarantine, group, undecided, is_outdated).items():
        report(origin, "refused", [doubt])
    left: dict[tuple[str, str], list[Origin]] = defaultdict(list)
    for origin in origins - results.keys():
        left[origin.route, origin.topic].append(origin)
    routing = resolve(policies, topics, history.elsewhere(policies, group))
    sources = [each for each in routing.sources if (each.route_name, each.source) in left]
    for source in sources:
        _refuse_other_masks(cluster, history, group, policies, source)
    for stopped, (_, cause) in routing.stopped.items():
        for origin in left.get((stopped.route_name, stopped.source), ()):
            report(origin, "refused", [cause])
    if announce and (due := [each for each in current if each.origin not in results]):
        announce(due)
    for source in sources:
        _replay_source(
            cluster, history, group, policies, source, schemas, left[source.route_name, source.source], report
        )
    return _by_entry(entries, outdated, results)


def _refuse_other_masks(
    cluster: Cluster, history: Histories, group: str, policies: PolicySet, source: RouteSource
) -> None:
    route = history.of(group, source.route_name)
    if missing := missing_masks(cluster, route, policies, source):
        raise UsageError(f"{missing}; give the replay the workers' policies")
    route.check_hash_keys(source, policies.key_fingerprints(source.selection))


def _replay_source(
    cluster: Cluster,
    history: Histories,
    group: str,
    policies: PolicySet,
    source: RouteSource,
    schemas: SchemaSource | None,
    origins: list[Origin],
    report: Report,
) -> None:
    def refuse(some: Collection[Origin], cause: str) -> None:
        for origin in some:
            report(origin, "refused", [f"{source} is paused: {cause}"])

    route, destination = history.of(group, source.route_name), source.destination or ""
    if cluster.elsewhere and not source.elsewhere:
        # A server has one pair of clusters, and not every route need cross.
        cluster = Cluster(replace(cluster.settings, destination=None))
    topic = cluster.describe([source.source]).get(source.source)
    if route.emptying or (route.events and not route.run):
        return refuse(origins, "it is being rebuilt" if route.emptying else "it is retired")
    if obstacle := history.obstacle(route, source, topic, find_destinations(cluster, [destination], schemas)):
        return refuse(origins, obstacle)
    if source.elsewhere and not cluster.elsewhere:
        return refuse(origins, "its destination is on another cluster; pass --destination-bootstrap-servers")
    provisioner = Provisioner(cluster)
    provisioner.refresh()
    provisioner.provide([source])
    outputs = provisioner.outputs(source, destination)
    if obstacle := outputs.obstacle(policies, source):
        return refuse(origins, obstacle)
    guard = Guard(cluster, MasterKey.if_configured(cluster))
    for problem in guard.refresh(encrypts=policies.encrypts(source.met)):
        raise ClusterError(problem)
    try:
        written_under = partial(history.written_under, topic.id if topic else "")
        for_engine = outputs.for_engine(cluster.destination.settings, source)
        plans = route_plans(policies, source, for_engine, guard, written_under)
    except Unguarded as error:
        return refuse(origins, str(error))
    by_key = source.route.spec.partitioning == "key"
    waiting = {each for each in origins if not by_key and each.partition >= outputs.destination.partitions}
    refuse(waiting, "the destination lacks this partition")
    replaying = SourceReplay(cluster, history, group, source, plans, outputs, guard, schemas)
    return replaying.run(set(origins) - waiting, report)


def _by_entry(
    entries: list[Entry], outdated: Collection[EntryId], results: dict[Origin, tuple[Result, list[str]]]
) -> list[Replayed]:
    replayed = []
    for entry in entries:
        if entry.id in outdated:
            replayed.append(Replayed(entry, "superseded", ["the route has since read its source anew"]))
            continue
        result, reasons = results[entry.origin]
        replayed.append(Replayed(entry, result, reasons))
        if result in FINAL:
            results[entry.origin] = "already", []
    return replayed
