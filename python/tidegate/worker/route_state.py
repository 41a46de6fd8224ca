"""What a route remembers between runs: that it has started, and which hash keys it has used."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import orjson

from tidegate.errors import TidegateError, UsageError
from tidegate.kafka import Cluster, Topic
from tidegate.policies import PolicySet
from tidegate.policies.resources import Route
from tidegate.policies.routing import Pair
from tidegate.worker.internal_topics import FORMAT_VERSION, ROUTES
from tidegate.worker.options import WorkerOptions


class KeyChanged(UsageError):
    """The worker's hash key is not the one that a route has used."""


class RouteState:
    def __init__(self, cluster: Cluster, options: WorkerOptions) -> None:
        self._cluster = cluster
        self._options = options
        # What this worker has already found to agree with the topic.
        self._agreed: dict[bytes, dict[str, Any]] = {}

    def _key(self, route: str, destination: str | None = None) -> bytes:
        return "/".join(filter(None, [self._options.group, route, destination])).encode()

    def is_settled(self, pair: Pair, policies: PolicySet) -> bool:
        return all(self._agreed.get(key) == entry for key, entry in self._entries(pair, policies).items())

    def _entries(self, pair: Pair, policies: PolicySet) -> dict[bytes, dict[str, Any]]:
        entries: dict[bytes, dict[str, Any]] = {self._key(pair.route_name): {}}
        if pair.destination and (fingerprints := policies.key_fingerprints(pair.selection)):
            entries[self._key(pair.route_name, pair.source)] = {"hashKeys": fingerprints}
        return entries

    def settle(self, policies: PolicySet, pairs: Sequence[Pair], topics: Mapping[str, Topic]) -> list[str]:
        """Starts new routes and records hash keys. Returns why the pairs whose key has changed must not run."""
        unsettled = [pair for pair in pairs if not self.is_settled(pair, policies)]
        unstarted = [route for route in policies.routes.values() if self._key(route.name) not in self._agreed]
        if not unsettled and not unstarted:
            return []
        stored = self._read(topics)
        wanted: dict[bytes, dict[str, Any]] = {}
        for route in unstarted:
            if self._key(route.name) not in stored:
                self._start(route, topics)
            wanted[self._key(route.name)] = {}
        refusals = []
        for pair in unsettled:
            entries, key = self._entries(pair, policies), self._key(pair.route_name, pair.source)
            used, current = (side.get(key, {}).get("hashKeys", {}) for side in (stored, entries))
            if _differs(used, current) and not self._options.rekey:
                refusals.append(
                    f"{pair}: the hash key is not the one that this route has used, so new hashes would not "
                    "match old ones; restore the key, or pass --rekey"
                )
            else:
                wanted |= entries
        versioned = {key: {"version": FORMAT_VERSION, **entry} for key, entry in wanted.items()}
        if changed := {key: orjson.dumps(entry) for key, entry in versioned.items() if stored.get(key) != entry}:
            self._cluster.write_table(ROUTES, changed)
        self._agreed |= wanted
        return refusals

    def _read(self, topics: Mapping[str, Topic]) -> dict[bytes, dict[str, Any]]:
        stored = {}
        table = self._cluster.read_table(ROUTES, topics[ROUTES].partitions, f"{self._options.group}.")
        for key, value in table.items():
            if key and key.startswith(f"{self._options.group}/".encode()):
                try:
                    entry = orjson.loads(value)
                except orjson.JSONDecodeError:
                    entry = None
                if not isinstance(entry, dict) or entry.get("version") != FORMAT_VERSION:
                    raise TidegateError(
                        f'"{ROUTES}" holds a record for {key!r} that is not in version {FORMAT_VERSION}'
                    )
                stored[key] = entry
        return stored

    def _start(self, route: Route, topics: Mapping[str, Topic]) -> None:
        """`start` holds for the partitions of today. Those that come later are read from their beginning."""
        start, group = route.spec.start, self._options.group_of(route.name)
        if start == "earliest" or self._cluster.committed(group):
            return
        partitions = [
            (name, number)
            for name, topic in topics.items()
            if route.source.matches(name)
            for number in range(topic.partitions)
        ]
        offsets = self._cluster.offsets(partitions, "latest")
        if isinstance(start, datetime):
            found = self._cluster.offsets(partitions, max(0, int(start.timestamp() * 1000)))
            offsets |= {partition: offset for partition, offset in found.items() if offset >= 0}
        if offsets:
            self._cluster.seed(group, offsets)


def _differs(used: Mapping[str, str], current: Mapping[str, str]) -> bool:
    """By mask, or where every mask was rewritten, by whether any key is still the same."""
    if shared := used.keys() & current.keys():
        return any(used[label] != current[label] for label in shared)
    return bool(used and current) and set(used.values()).isdisjoint(current.values())
