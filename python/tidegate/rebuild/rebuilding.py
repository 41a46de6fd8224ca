"""Emptying a route's destinations, and writing them again under today's policies."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from tidegate.errors import TidegateError, UsageError
from tidegate.kafka import Cluster, ClusterError, Topic
from tidegate.kafka.cluster import partitions_of
from tidegate.kafka.spans import settled_ends
from tidegate.policies import PolicySet, Selection
from tidegate.policies.model import suggest
from tidegate.policies.routing import RouteSource, resolve
from tidegate.presence import live_workers
from tidegate.rebuild.timeline import open_history
from tidegate.registry import SchemaSource, destination_registry
from tidegate.routes.applied import applied, changes, effects_of
from tidegate.routes.destinations import cluster_at
from tidegate.routes.events import Began, Emptying, Period, Retired
from tidegate.routes.history import RouteHistory, by_name
from tidegate.routes.last_masks import missing_masks
from tidegate.routes.neighbours import Neighbours
from tidegate.routes.plans import build_plan
from tidegate.storage import Table, versioned
from tidegate.storage.topics import REQUESTS
from tidegate.vault import Guard, MasterKey
from tidegate.worker import WorkerOptions

log = logging.getLogger("tidegate")

# Longer than a static member keeps its place.
_LEAVE_SECONDS = 60


@dataclass(frozen=True)
class Rewrite:
    source: str
    destination: str
    # Markers and compaction leave gaps, so there may be fewer records than offsets.
    offsets_to_delete: int
    offsets_to_read: int
    policies: list[str]
    # From what the route last ran with.
    changes: list[str]


class Rebuild:
    """Making one only plans it, and refuses what cannot be done. Raises UsageError or ClusterError."""

    def __init__(
        self, cluster: Cluster, policies: PolicySet, name: str, options: WorkerOptions, *, schemas: SchemaSource | None
    ) -> None:
        if not (route := policies.routes.get(name)):
            raise UsageError(
                f'these policies have no route "{name}"'
                + (f"; {suggest(name, policies.routes)}" if policies.routes else "")
            )
        if not route.destination:
            raise UsageError(f'the route "{name}" only watches, so it has nothing to rebuild')
        self._cluster, self._policies, self._options, self._schemas = cluster, policies, options, schemas
        self._history, self._route = open_history(cluster, options.group, name)
        routing = resolve(policies, existing := cluster.topics(), policies.routes if cluster.elsewhere else ())
        for kind, cause in routing.of_route(name).stopped.values():
            if kind != "skipped":
                raise TidegateError(cause)
        self._sources = [each for each in routing.of_route(name).sources if each.source in existing]
        last = self._route.periods[-1].elsewhere if self._route.periods else None
        # Where the route writes, if that is a cluster which this command cannot reach.
        self._unreached = last.address if last and not cluster_at(cluster, last) else None
        if not self._sources and self._unreached:
            raise UsageError(self._describe_unreached())
        if not self._sources:
            raise TidegateError(f'the route "{name}" has no source topic to write its destination from')
        periods = [each for each in self._route.events if isinstance(each, Period) and each.destination]
        here = [each for each in periods if cluster_at(cluster, each.elsewhere) is cluster.destination]
        written = {(each.source, each.destination) for each in here}
        # A prefix's destination is still the route's own when its source is gone.
        own = {each.destination for each in self._sources}
        own |= {to for source, to in written if route.source.matches(source) and route.destination_of(source) == to}
        self._topics = cluster.describe([each.source for each in self._sources])
        destinations = cluster.destination.describe(list(filter(None, {*own, *(to for _, to in written)})))
        self._emptied = {name: topic for name, topic in destinations.items() if topic and name in own}
        # Earlier destinations, which may hold the leak too.
        self.left = sorted({to for _, to in written if to and to not in own and destinations.get(to)})
        self._left_on_other_clusters = sorted(
            {
                (each.destination, each.elsewhere.address if each.elsewhere else cluster.settings.bootstrap_servers)
                for each in periods
                if each not in here
            }
        )
        self._refuse_other_writers([each for each in routing.sources if each.route_name != name])
        self._check_keys()
        self._refuse_other_policies()
        if not schemas and any(each.uses_registry for each in self._route.periods[-1:]):
            raise UsageError(f'the workers of the route "{name}" have a schema registry; pass --schema-registry')

        run, start = self._route.run, str(route.spec.start)
        # "latest" means where the route first began, not where the source ends today.
        kept = run and run.start == start == "latest"
        self._began = Began(
            start=start,
            start_offsets=run.start_offsets if run and kept else self._history.start_offsets(route),
            rebuilt=True,
        )
        self.rewrites = [self._rewrite(source) for source in self._sources]
        # What the destinations hold, or once held, and cannot be written again.
        self.losses = list(dict.fromkeys(self._losses()))
        self.unmasked = list(
            filter(None, (missing_masks(cluster, self._route, policies, each, blocks=True) for each in self._sources))
        )
        self.notes = list(dict.fromkeys(self._notes(routing.sources)))

    def empty(self, *, unmask: bool = False, announce: Callable[[], object] = lambda: None) -> None:
        """Pauses the route everywhere, empties its destinations, and sets it back. It can be repeated.

        `announce` is called before the first change.
        """
        if self.losses and not self._options.accept_data_loss:
            raise TidegateError(f"{self.losses[0]}; pass --accept-data-loss to rebuild all the same")
        if self.unmasked and not unmask:
            raise UsageError(f"{self.unmasked[0]}; give the workers' policies, or pass --unmask if that is meant")
        cluster, history, route = self._cluster.destination, self._history, self._route
        configs, errors = cluster.read_configs(self._emptied)
        for error in errors.values():
            raise error
        compacted = {name for name, config in configs.items() if config.values.get("cleanup.policy") == "compact"}
        compacted.update(self._emptied.keys() & (route.emptying.compacted if route.emptying else ()))
        emptying = Emptying(
            destinations={name: topic.id for name, topic in self._emptied.items()}, compacted=tuple(sorted(compacted))
        )
        announce()
        history.append(route, emptying)
        try:
            self._await_workers()
        except BaseException:
            # Nothing has been deleted, so the route may go on.
            history.put({route.record(emptying)[0]: None})
            raise
        positions = by_name(history.positions(route))
        history.append(route, emptying.model_copy(update={"deleting": True, "positions": positions}))
        for name, topic in self._emptied.items():
            ends = settled_ends(cluster, partitions_of({name: topic}))
            if name in compacted:
                cluster.configure(name, "cleanup.policy", "compact,delete")
            try:
                cluster.delete_records(ends)
            finally:
                if name in compacted:
                    cluster.configure(name, "cleanup.policy", "compact")
            log.info('emptied "%s"', name)
        history.forget_positions(route)
        forgotten = {route.key(source.source): None for source in self._sources if self._options.rekey}
        history.append(route, self._began, forgotten)

    @property
    def worker_options(self) -> WorkerOptions:
        """For a worker that writes the destinations again, beside any that are live."""
        return replace(self._options, until_end=True, only_route=self._route.name, accept_data_loss=False)

    def verify(self) -> None:
        """Raises unless every worker that took part had these very policies."""
        self._history.refresh(settled=True)
        wanted = {source.source: applied(self._policies, source.met, source.upstream) for source in self._sources}
        for period in self._history.of(self._route.group, self._route.name).periods:
            if period.source in wanted and period.policies != wanted[period.source]:
                difference = "; ".join(changes(wanted[period.source], period.policies or ()))
                raise TidegateError(
                    f'a live worker wrote part of "{period.destination}" under other policies ({difference}); '
                    "give every worker the same policies, and rebuild again"
                )

    def _await_workers(self) -> None:
        """Kafka deletes a group only while it has no members, and then none of them can commit."""
        deadline = time.monotonic() + _LEAVE_SECONDS
        log.info("waiting for the route's workers to pause")
        while not self._cluster.delete_group(self._options.group_of(self._route.name)):
            if time.monotonic() > deadline:
                raise TidegateError(
                    "the route's workers did not pause, so nothing was changed; a worker of a release with no route "
                    "history never does, so stop them, and try again"
                )
            time.sleep(0.25)

    def _writers(self) -> Iterator[tuple[RouteHistory, Period]]:
        """The periods whose records the destinations still hold."""
        ids = {topic.id for topic in self._emptied.values()}
        for route in self._history.all():
            for event in route.events:
                if (
                    isinstance(event, Period)
                    and event.destination_id in ids
                    and not self._history.emptied_after(event.destination_id or "", event)
                ):
                    yield route, event

    def _describe_unreached(self) -> str:
        return (
            f"the route writes to the cluster at {self._unreached}, and nothing there is purged unless that is given "
            "as --destination-bootstrap-servers"
        )

    def _refuse_other_writers(self, others: list[RouteSource]) -> None:
        shared = [(each.route_name, each.destination or "") for each in others if each.destination in self._emptied]
        shared += [
            (route.name, period.destination or "")
            for route, period in self._writers()
            if route is not self._route and not isinstance(route.events[-1], Retired)
        ]
        for name, period in Neighbours(self._cluster, self._history).at_destination():
            if any(period.destination_id == topic.id for topic in self._emptied.values()):
                raise TidegateError(
                    f'the route "{name}" of another installation writes "{period.destination}" too, and would lose its '
                    "records; retire that route first"
                )
        for name, destination in shared:
            raise TidegateError(
                f'the route "{name}" writes "{destination}" too, and would lose its records; remove that route and '
                "retire it, rebuild with --accept-data-loss, and then add it again"
            )

    def _refuse_other_policies(self) -> None:
        """Live workers take part in a rebuild, and would write the leak again."""
        for worker in (each for each in live_workers(self._cluster) if each.group == self._route.group):
            running = {name for each in worker.routes if each.name == self._route.name for name in each.sources}
            for source in self._sources:
                if source.source in running and (difference := self._changes(source)):
                    raise TidegateError(
                        f"the worker {worker.id} runs the route with other policies than these ({difference[0]}); "
                        "give it the same ones and a moment to take them up, or stop it"
                    )

    def _changes(self, source: RouteSource) -> list[str]:
        latest = self._route.latest(source.source)
        known = latest.policies if latest else None
        return [] if known is None else list(changes(known, applied(self._policies, source.met, source.upstream)))

    def _check_keys(self) -> None:
        """Before anything is deleted, since without its keys nothing could be written again."""
        guard = Guard(self._cluster, MasterKey.if_configured(self._cluster))
        for problem in guard.refresh(encrypts=any(self._policies.encrypts(each.met) for each in self._sources)):
            raise TidegateError(problem)
        for source in self._sources:
            build_plan(self._policies, source.source, source.met, guard, trial=False, route=source.route_name)
            if not self._options.rekey:
                self._route.check_hash_keys(source, self._policies.key_fingerprints(source.selection))

    def _span(self, cluster: Cluster, name: str, topic: Topic | None) -> dict[int, range]:
        """What a topic holds, or for a source, what would be read of it."""
        if not topic:
            return {}
        firsts, ends = (cluster.offsets(partitions_of({name: topic}), at) for at in ("earliest", "latest"))
        starts = self._began.start_offsets.get(topic.id, {})
        return {
            number: range(max(first, starts.get(number, 0)), ends[name, number])
            for (_, number), first in firsts.items()
        }

    def _rewrite(self, source: RouteSource) -> Rewrite:
        destination = source.destination or ""
        held = self._span(self._cluster.destination, destination, self._emptied.get(destination))
        to_read = self._span(self._cluster, source.source, self._topics.get(source.source))
        deleted, read = (sum(map(len, each.values())) for each in (held, to_read))
        return Rewrite(source.source, destination, deleted, read, source.met.names, self._changes(source))

    def _losses(self) -> Iterator[str]:
        if self._unreached:
            yield self._describe_unreached()
        for last in self._route.periods[-1:]:
            if last.destination_registry and not destination_registry(self._schemas):
                yield (
                    f"the destination has the schema ids of the registry at {','.join(last.destination_registry)}, and "
                    "gets the source's unless that is given as --destination-schema-registry"
                )
        own = {topic.id: each.source for each in self._sources if (topic := self._topics[each.source])}
        spans = {source: self._span(self._cluster, source, self._topics[source]) for source in own.values()}
        run = self._route.run
        # A route with no history may have read its sources from their first offset.
        unknown = not run or run.adopted
        edited = run is not None and run.start != self._began.start
        reached = {
            (source, number): 0
            for source, span in spans.items()
            for number in span
            if unknown or not self._route.latest(source)
        }
        periods = [(self._route, each) for each in self._route.periods if each.source in spans]
        for route, period in [*periods, *self._writers()]:
            if route is not self._route:
                yield f'"{period.destination}" holds records of the retired route "{route.name}"'
            elif period.source_id not in own:
                yield f'the topic "{period.source}" that the route read was deleted, or is no longer its source'
            else:
                for number, first in period.starts.items():
                    reached[period.source, number] = min(first, reached.get((period.source, number), first))
        for (source, number), first in sorted(reached.items()):
            # A source that was itself rebuilt has been written again whole, at higher offsets.
            rewritten = (latest := self._route.latest(source)) and self._history.emptied_after(latest.source_id, latest)
            if (span := spans[source][number]).start > first and not rewritten:
                cause = f"start: {self._began.start}" if edited else f'"{source}"'
                yield (
                    f"{cause} no longer reaches back as far: partition {number} would be read from offset "
                    f"{span.start}, and the route has read it from {first}"
                )

    def _masks_twice(self, source: RouteSource) -> bool:
        """In a chain, masks are applied where the history cannot vouch for them. Outside one, it is not asked."""
        topic, masking = self._topics[source.source], Selection(masking=source.met.masking)
        masks = effects_of(applied(self._policies, masking))
        upstream = effects_of(applied(self._policies, Selection(masking=source.upstream.masking)))
        if not topic:
            return False
        writers = [route for route in self._history.all() for each in route.periods if each.destination_id == topic.id]
        unknown = any((each.run and each.run.adopted) or None in (p.policies for p in each.periods) for each in writers)
        stretches = (
            each for number in range(topic.partitions) for each in self._history.written_under(topic.id, number)
        )
        return bool(upstream and unknown) or any(done & (masks - upstream) for _, done in stretches)

    def _may_have_holds(self) -> bool:
        holds = Table(self._cluster, REQUESTS, versioned, lambda key: key.startswith("hold/"))
        try:
            holds.refresh()
        except ClusterError:
            return True
        return bool(holds.entries)

    def _notes(self, sources: list[RouteSource]) -> Iterator[str]:
        if self._may_have_holds():
            yield "People may be under a legal hold, and their records are deleted from the destination like any other."
        for name in self.left:
            yield f'The earlier destination "{name}" is left as it is. Delete it if it holds a leak.'
        for topic, address in self._left_on_other_clusters:
            yield f'The earlier destination "{topic}" at {address} is left as it is. Delete it if it holds a leak.'
        for source in self._sources:
            if self._masks_twice(source):
                yield (
                    f'Some records of "{source.source}" may be masked already, and would be hashed a second time. '
                    "To avoid that, have the route that writes it in the same files, and rebuild that route first."
                )
            yield f'The quarantine "{source.route.spec.quarantine}" is not emptied, and gets each blocked record again.'
        for later in sources:
            if later.source in self._emptied and later.destination and not self._cluster.elsewhere:
                yield f'The route "{later.route_name}" reads "{later.source}". It pauses until you rebuild it too.'
        yield "Readers of a destination get every record again. What they have already read stays with them."
