"""Policy files, loaded again when they change."""

import asyncio
import itertools
from collections import Counter
from pathlib import Path

from tidegate.errors import Place, PolicyError, Problem
from tidegate.metrics import Metrics
from tidegate.policies import PolicySet, load
from tidegate.policies.bundles import Feed
from tidegate.policies.catalog import files_in
from tidegate.textfile import file_state
from tidegate.worker.status import log

# Polling sees what notifications miss: a swapped symlink in Kubernetes, a network file system.
_POLL_SECONDS = 0.2

_Snapshot = dict[Path, tuple[int, int, int, int] | None]


class Reloader:
    def __init__(self, paths: list[Path], cluster: str | None, metrics: Metrics) -> None:
        """Raises PolicyError if the first load fails."""
        self._paths = paths
        self._cluster = cluster
        self._metrics = metrics
        self._dependencies: set[Path] = set()
        self._loaded: _Snapshot = {}
        self._counted: dict[Feed, Counter[bool]] = {}
        self.policies = self._load(None)
        self._count(ok=True)
        self._measure_bundles()

    async def watch(self) -> None:
        try:
            await self._poll()
        finally:
            for feed in self.policies.feeds:
                feed.stop()

    async def _poll(self) -> None:
        previous = self._loaded
        while True:
            for feed in self.policies.feeds:
                feed.watch()
            await asyncio.sleep(_POLL_SECONDS)
            current = await asyncio.to_thread(self._snapshot)
            # Unchanged for one whole poll, so that a file is not read while it is being written.
            if current == previous and current != self._loaded:
                await asyncio.to_thread(self._reload)
            previous = current
            if self.policies.feeds:
                self.policies = await asyncio.to_thread(self.policies.with_latest_bundles)
            self._measure_bundles()

    def _reload(self) -> None:
        try:
            policies = self._load(self.policies)
            self._refuse_emptied_files(policies)
        except PolicyError as error:
            log.error("the policy files are bad, so the last good policies stay in force\n%s", error)
            self._count(ok=False)
            return
        for feed in set(self.policies.feeds) - set(policies.feeds):
            feed.stop()
        self.policies = policies
        self._count(ok=True)
        log.info("reloaded the policies")

    def _load(self, earlier: PolicySet | None) -> PolicySet:
        # Taken first, so that an edit during the load is seen as a change.
        self._loaded = self._snapshot()
        try:
            policies = load(
                self._paths, cluster=self._cluster, dependencies=self._dependencies, earlier=earlier, patient=True
            )
        finally:
            self._loaded = {file: file_state(file) for file in self._dependencies} | self._loaded
        if not policies.routes:
            place = Place(", ".join(map(str, self._paths)))
            raise PolicyError([Problem("the worker needs a Route, and these files have none", place)])
        for warning in policies.warnings():
            log.warning("%s at %s", warning.message, warning.place)
        return policies

    def _refuse_emptied_files(self, policies: PolicySet) -> None:
        """A write that failed halfway would otherwise switch that file's policies off."""
        for path in self.policies.catalog.files_with_resources - policies.catalog.files_with_resources:
            if (state := self._loaded.get(path)) and state[0] == 0:
                raise PolicyError(
                    [Problem("the file is now empty", Place(str(path)), "delete it to remove its resources")]
                )

    def _count(self, *, ok: bool) -> None:
        self._metrics.add("policy_loads_total", "ok" if ok else "failed")
        self._metrics.set("policy_load_ok", value=ok)

    def _measure_bundles(self) -> None:
        feeds, metrics = self.policies.feeds, self._metrics
        counted, self._counted = self._counted, {feed: feed.loads.copy() for feed in feeds}
        for feed, loads in self._counted.items():
            for name, ok in itertools.product({use.name for use in feed.uses}, (True, False)):
                new = loads[ok] - counted.get(feed, Counter())[ok]
                metrics.add("bundle_loads_total", name, "ok" if ok else "failed", amount=new)
        metrics.replace("bundle_load_ok", {(use.name,): not feed.error for feed in feeds for use in feed.uses})
        metrics.replace("bundle_info", dict.fromkeys(self.policies.revisions().items(), 1))

    def _snapshot(self) -> _Snapshot:
        try:
            files = [file for path in self._paths for file in files_in(path)]
        except PolicyError:
            files = []
        return {file: file_state(file) for file in [*files, *self._dependencies]}
