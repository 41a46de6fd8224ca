"""Policy files, loaded again when they change."""

import asyncio
from pathlib import Path

from tidegate.errors import Place, PolicyError, Problem
from tidegate.metrics import Metrics
from tidegate.policies import PolicySet, load
from tidegate.policies.catalog import files_in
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
        self.policies = self._load()
        self._count(ok=True)

    async def watch(self) -> None:
        previous = self._loaded
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            current = await asyncio.to_thread(self._snapshot)
            # Unchanged for one whole poll, so that a file is not read while it is being written.
            if current == previous and current != self._loaded:
                await asyncio.to_thread(self._reload)
            previous = current

    def _reload(self) -> None:
        try:
            policies = self._load()
            self._refuse_emptied_files(policies)
        except PolicyError as error:
            log.error("the policy files are bad, so the last good policies stay in force\n%s", error)
            self._count(ok=False)
            return
        self.policies = policies
        self._count(ok=True)
        log.info("reloaded the policies")

    def _load(self) -> PolicySet:
        # Taken first, so that an edit during the load is seen as a change.
        self._loaded = self._snapshot()
        try:
            policies = load(self._paths, cluster=self._cluster, dependencies=self._dependencies)
        finally:
            self._loaded = {file: _state(file) for file in self._dependencies} | self._loaded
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

    def _snapshot(self) -> _Snapshot:
        try:
            files = [file for path in self._paths for file in files_in(path)]
        except PolicyError:
            files = []
        return {file: _state(file) for file in [*files, *self._dependencies]}


def _state(file: Path) -> tuple[int, int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
