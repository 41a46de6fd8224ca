"""Quarantined records. A group reaches those that only its own policies blocked, on its own topics."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from tidegate.errors import UsageError
from tidegate.kafka import Cluster
from tidegate.policies import PolicySet, load
from tidegate.policies.catalog import Catalog
from tidegate.policies.resources import DataQualityPolicy, MaskingPolicy, RegoPolicy, Route
from tidegate.presence import LiveWorkers, RouteActivity
from tidegate.quarantine import Contents, Entry, EntryId, Filter, NoSuchEntry, Quarantine, Replayed, replay
from tidegate.server.actor import POLICY, Actor
from tidegate.server.monitoring import manages_route
from tidegate.server.options import ServerOptions
from tidegate.server.refusals import Conflict, Invalid, NotFound
from tidegate.server.state import State
from tidegate.server.validation import reporting_to

MAX_REPLAY = 500
_APPLIED = (DataQualityPolicy, MaskingPolicy, RegoPolicy, Route)


class QuarantineService:
    def __init__(self, cluster: Cluster, state: State, live: LiveWorkers, options: ServerOptions) -> None:
        self._cluster = cluster
        self._state = state
        self._live = live
        self._options = options

    def newest(self, actor: Actor, where: Filter | None = None, limit: int = 100) -> list[Entry]:
        quarantine, allows = self._open(actor)
        where = replace(where or Filter(), allows=allows)
        if not actor.admin:
            # Else a group with few entries would read all of a shared quarantine.
            own = [each.created_at for each in self._state.view().all(POLICY).values() if actor.owns(each.data)]
            if not own:
                return []
            oldest = datetime.fromtimestamp(min(own) / 1000, UTC)
            where = replace(where, since=max(oldest, where.since or oldest))
        return quarantine.newest(where, limit=limit)

    def show(self, actor: Actor, entry_id: str) -> dict[str, Any]:
        """The entry, with its key, value and headers as the route masked them."""
        return _contents(*self._open(actor), [entry_id])[0].to_json(self._options.registry)

    def replay(self, actor: Actor, entry_ids: Collection[str]) -> list[Replayed]:
        if not 0 < len(entry_ids) <= MAX_REPLAY:
            raise Invalid(f"a replay here takes 1 to {MAX_REPLAY} records")
        quarantine, allows = self._open(actor)
        entries = [contents.entry for contents in _contents(quarantine, allows, entry_ids)]
        options = self._options
        with reporting_to(actor):
            stored = self._state.draft(actor.name).resources.documents()
            policies = load(options.files, stored=stored, cluster=options.cluster)
        by_group: dict[str, list[EntryId]] = {}
        for entry in entries:
            by_group.setdefault(self._group_of(entry, policies), []).append(entry.id)
        # Entered first, so that no record moves without a trace.
        self._state.audit_log.append(actor.name, "replay", "Quarantine", None, [str(each.id) for each in entries])
        results = [
            result
            for group, ids in by_group.items()
            for result in replay(policies, quarantine, ids, group=group, schemas=options.registry)
        ]
        # Today it may be another group's policy that blocks.
        return results if actor.admin else [replace(result, reasons=[]) for result in results]

    def _open(self, actor: Actor) -> tuple[Quarantine, Callable[[Entry], bool]]:
        view = self._state.view()
        with reporting_to(actor):
            known = Catalog(self._options.files, [route.data for route in view.all("Route").values()]).all(Route)
        routes: dict[str, RouteActivity] = {
            name: RouteActivity(name=name, **route.spec.model_dump(include={"source", "destination", "quarantine"}))
            for name, route in known.items()
        }
        routes |= {route.name: route for worker in self._live.workers for route in worker.routes}
        own = {name: policy.created_at for name, policy in view.all(POLICY).items() if actor.owns(policy.data)}

        def allows(entry: Entry) -> bool:
            if actor.admin:
                return True
            route = routes.get(entry.route)
            # A policy that is newer than the entry only has the name of the one that blocked it.
            by_own = entry.policies and all(own.get(name, entry.time + 1) <= entry.time for name in entry.policies)
            return bool(by_own and route and manages_route(actor, route.source, route.destination, entry.topic))

        return Quarantine(
            self._cluster, {"tidegate.quarantine", *(each.quarantine for each in routes.values())}
        ), allows

    def _group_of(self, entry: Entry, policies: PolicySet) -> str:
        """An entry does not name its workers' group, and only they can tell whether the server has all their files."""
        workers = [
            worker
            for worker in self._live.workers
            if any(route.name == entry.route and entry.topic in route.sources for route in worker.routes)
        ]
        if len(groups := {worker.group for worker in workers}) != 1:
            how_many = "workers of several groups run" if groups else "no live worker runs"
            raise Conflict(f'{how_many} the route "{entry.route}"; use tidegate quarantine replay')
        known = {f"{each.kind}/{name}" for kind in _APPLIED for name, each in policies.catalog.all(kind).items()}
        kinds = tuple(f"{kind.__name__}/" for kind in _APPLIED)
        if any(key.startswith(kinds) and key not in known for worker in workers for key in worker.from_files):
            raise Conflict("the workers have policy files that this server lacks; give tidegate serve the same -f")
        return groups.pop()


def _contents(quarantine: Quarantine, allows: Callable[[Entry], bool], ids: Collection[str]) -> list[Contents]:
    with suppress(NoSuchEntry, UsageError):
        found = quarantine.show_all(dict.fromkeys(map(EntryId.parse, ids)))
        if all(allows(contents.entry) for contents in found):
            return found
    raise NotFound("quarantined record", '" or "'.join(ids)[:200])
