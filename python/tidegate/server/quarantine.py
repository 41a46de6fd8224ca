"""Quarantined records. A group reaches those that only its own policies blocked, on its own topics."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from tidegate.errors import UsageError
from tidegate.kafka import Cluster
from tidegate.policies.catalog import Catalog
from tidegate.policies.patterns import Pattern
from tidegate.policies.resources import DataQualityPolicy, MaskingPolicy, RegoPolicy, Route
from tidegate.presence import LiveWorkers, RouteActivity
from tidegate.quarantine import Contents, Entry, EntryId, Filter, NoSuchEntry, Quarantine, Replayed, replay
from tidegate.quarantine.reader import DEFAULT_QUARANTINE
from tidegate.routes.events import Period
from tidegate.routes.history import Histories
from tidegate.server.actor import POLICY, Actor
from tidegate.server.monitoring import manages_route
from tidegate.server.options import ServerOptions
from tidegate.server.refusals import Conflict, Invalid, NotFound, Refusal
from tidegate.server.state import FORMER_POLICY, State, View
from tidegate.server.trail import Trail
from tidegate.server.validation import compile_for_route, reporting_to

MAX_REPLAY = 500
# How long workers may go on blocking for a policy that was deleted.
_UNLOADING_MS = 10_000
_LACKS_FILES = "the workers have policy files that this server lacks; give tidegate serve the same -f"
_APPLIED = (DataQualityPolicy, MaskingPolicy, RegoPolicy, Route)


class QuarantineService:
    def __init__(self, cluster: Cluster, state: State, live: LiveWorkers, options: ServerOptions, trail: Trail) -> None:
        self._trail = trail
        self._cluster = cluster
        self._state = state
        self._live = live
        self._options = options
        self._histories = Histories(cluster)

    def newest(
        self, actor: Actor, where: Filter | None = None, limit: int = 100, before: Collection[str] = ()
    ) -> list[Entry]:
        """`before` has, for each partition, the id of the oldest entry that earlier pages showed."""
        quarantine, allows = self._open(actor)
        where = replace(where or Filter(), allows=allows)
        if not actor.admin:
            # Else a group with few entries would read all of a shared quarantine.
            if not (tenures := _tenures(self._state.view(), actor)):
                return []
            oldest = datetime.fromtimestamp(min(each.start for _, each in tenures) / 1000, UTC)
            where = replace(where, since=max(oldest, where.since or oldest))
        try:
            return quarantine.newest(where, limit=limit, before=list(map(EntryId.parse, before)))
        except UsageError as error:
            raise Invalid(str(error)) from None

    def deleted_policies(self, actor: Actor) -> list[str]:
        """Those whose blocked records the actor may still reach."""
        former = (each.data for each in self._state.view().all(FORMER_POLICY).values())
        return sorted({each["name"] for each in former if actor.admin or each["group"] in actor.groups})

    def show(self, actor: Actor, entry_id: str) -> dict[str, Any]:
        """The entry, with its key, value and headers as the route masked them."""
        # Only the record's own headers tell whether the actor may see it.
        [contents] = _contents(*self._open(actor), [entry_id])
        self._trail.enter_once(actor.name, "show", f"Quarantine/{contents.entry.id}", contents.entry.origin._asdict())
        return contents.to_json(self._options.registry)

    def replay(self, actor: Actor, entry_ids: Collection[str]) -> list[Replayed]:
        if not 0 < len(entry_ids) <= MAX_REPLAY:
            raise Invalid(f"a replay here takes 1 to {MAX_REPLAY} records")
        quarantine, allows = self._open(actor)
        entries = [contents.entry for contents in _contents(quarantine, allows, entry_ids)]
        with reporting_to(actor):
            catalog = Catalog(self._options.files, self._state.draft(actor.name).resources.documents())
        by_route: dict[tuple[str, str], list[Entry]] = {}
        for entry in entries:
            by_route.setdefault((entry.route, entry.topic), []).append(entry)
        results, failures = [], []
        for its_entries in by_route.values():
            try:
                results += self._replay_source(actor, quarantine, catalog, its_entries)
            except (Refusal, UsageError) as error:
                # One route's trouble stops no other.
                failures.append(error)
                results += (Replayed(entry, "refused", [str(error)]) for entry in its_entries)
        if len(failures) == len(by_route):
            raise failures[0]
        order = {entry.id: position for position, entry in enumerate(entries)}
        results.sort(key=lambda result: order[result.entry.id])
        # Today it may be another group's policy that blocks.
        return results if actor.admin else [replace(result, reasons=[]) for result in results]

    def _replay_source(
        self, actor: Actor, quarantine: Quarantine, catalog: Catalog, entries: list[Entry]
    ) -> list[Replayed]:
        group, ids = self._group_of(entries[0], catalog), [entry.id for entry in entries]
        if not (route := catalog.all(Route).get(entries[0].route)):
            raise Conflict(f'there is no route "{entries[0].route}"')
        with reporting_to(actor):
            policies = compile_for_route(catalog, route, self._options)
        # Entered first, so that no record moves without a trace.
        self._state.audit_log.append(actor.name, "replay", "Quarantine", None, list(map(str, ids)))
        return replay(policies, quarantine, ids, group=group, schemas=self._options.registry)

    def _open(self, actor: Actor) -> tuple[Quarantine, Callable[[Entry], bool]]:
        view = self._state.view()
        with reporting_to(actor):
            known = Catalog(self._options.files, [route.data for route in view.all("Route").values()]).all(Route)
        routes: dict[str, RouteActivity] = {
            name: RouteActivity(name=name, **route.spec.model_dump(include={"source", "destination", "quarantine"}))
            for name, route in known.items()
        }
        routes |= {route.name: route for worker in self._live.workers for route in worker.routes}
        tenures = [] if actor.admin else _tenures(view, actor)
        # A route that is deleted, or has moved on to another quarantine, has left its records where they were.
        self._histories.refresh()
        periods = [
            (each.name, event) for each in self._histories.all() for event in each.events if isinstance(event, Period)
        ]
        ends = {(name, period.source): period.destination for name, period in periods}

        def allows(entry: Entry) -> bool:
            if actor.admin:
                return True
            # Another policy may have had the name at the time.
            own = {name for name, times in tenures if entry.time in times}
            if not entry.policies or not own.issuperset(entry.policies):
                return False
            if route := routes.get(entry.route):
                return manages_route(actor, route.source, route.destination, entry.topic)
            return manages_route(actor, entry.topic, ends.get((entry.route, entry.topic)), entry.topic)

        used = [*(each.quarantine for each in routes.values()), *(each.quarantine for _, each in periods)]
        return Quarantine(self._cluster, {DEFAULT_QUARANTINE, *filter(None, used)}), allows

    def _group_of(self, entry: Entry, catalog: Catalog) -> str:
        """An entry does not name its workers' group, and only they can tell whether the server has all their files."""
        running = [
            (worker, route)
            for worker in self._live.workers
            for route in worker.routes
            if route.name == entry.route and entry.topic in route.sources
        ]
        if len(groups := {worker.group for worker, _ in running}) != 1:
            how_many = "workers of several groups run" if groups else "no live worker runs"
            raise Conflict(f'{how_many} the route "{entry.route}"; use tidegate quarantine replay')
        known = {f"{each.kind}/{name}" for kind in _APPLIED for name, each in catalog.all(kind).items()}
        for worker, route in running:
            local = (each for each in worker.routes if not each.destination_cluster)
            writers = (each for each in local if Pattern.parse(each.destination or "").matches(entry.topic))
            for each in (route, *writers):
                needed = {f"{kind.__name__}/{name}" for kind in _APPLIED for name in (each.name, *each.policies)}
                if needed.intersection(worker.from_files) - known:
                    raise Conflict(_LACKS_FILES)
        return groups.pop()


def _tenures(view: View, actor: Actor) -> list[tuple[str, range]]:
    """Each name that a policy of the actor's has or had, with the times at which it did."""
    stored, former = view.all(POLICY), view.all(FORMER_POLICY).values()
    tenures = [(name, range(each.created_at, 2**62)) for name, each in stored.items() if actor.owns(each.data)]
    starts = [(name, each.created_at) for name, each in stored.items()]
    starts += ((each.data["name"], each.data["since"]) for each in former)
    for each in (each for each in former if each.data["group"] in actor.groups):
        name, since = each.data["name"], each.data["since"]
        successors = (start for other, start in starts if other == name and start > since)
        tenures.append((name, range(since, min([each.created_at + _UNLOADING_MS, *successors]))))
    return tenures


def _contents(quarantine: Quarantine, allows: Callable[[Entry], bool], ids: Collection[str]) -> list[Contents]:
    with suppress(NoSuchEntry, UsageError):
        found = quarantine.show_all(dict.fromkeys(map(EntryId.parse, ids)))
        if all(allows(contents.entry) for contents in found):
            return found
    raise NotFound("quarantined record", '" or "'.join(ids)[:200])
