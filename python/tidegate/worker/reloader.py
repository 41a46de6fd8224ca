"""Policy files and stored resources, loaded again when they change."""

import itertools
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tidegate.errors import Place, PolicyError, Problem
from tidegate.metrics import Metrics
from tidegate.policies import PolicySet, Selection, load
from tidegate.policies.bundles import BundleWatcher
from tidegate.policies.catalog import Catalog, files_in
from tidegate.policies.resources import DataQualityPolicy, DataQualityRule, MaskingPolicy, RegoPolicy, Route
from tidegate.routes.applied import AppliedPolicy, applied, changes
from tidegate.store import Snapshot, Store
from tidegate.supervised import Supervised
from tidegate.textfile import file_state
from tidegate.worker.status import log

# Polling sees what notifications miss: a swapped symlink in Kubernetes, a network file system.
_POLL_SECONDS = 0.2

_FileStates = dict[Path, tuple[int, int, int, int] | None]


class Loaded(NamedTuple):
    policies: PolicySet
    # Of the stored resources among them.
    revision: int | None


class Reloader(Supervised):
    def __init__(
        self,
        paths: list[Path],
        cluster: str | None,
        metrics: Metrics,
        store: Store | None = None,
        unlock: Callable[[], object] | None = None,
    ) -> None:
        """Raises PolicyError if the first load fails, unless it has to wait for a `store`, or for `unlock`."""
        super().__init__("reloader", self._poll, _POLL_SECONDS, quiet=True)
        self._unlock = unlock
        self._paths = paths
        self._cluster = cluster
        self._metrics = metrics
        self._store = store
        self._dependencies: set[Path] = set()
        self._files: _FileStates = {}
        self._polled: _FileStates = {}
        self._stored: Snapshot | None = None
        self._counted: dict[BundleWatcher, Counter[bool]] = {}
        self._measured: object = None
        self._warned: set[str] = set()
        # The last good load, and why the latest one is not it.
        self.loaded: Loaded | None = None
        self.error: PolicyError | None = None
        if store or unlock:
            # The files may name stored rules and stored keys, so only their form can be checked yet.
            Catalog(paths, [])
        else:
            self.loaded = self._load()
            self._count(ok=True)
            self._measure_bundles(self.loaded.policies)

    def run(self) -> None:
        super().run()
        for feed in self._feeds():
            feed.stop()

    def _feeds(self) -> set[BundleWatcher]:
        return set(self.loaded.policies.feeds if self.loaded else ())

    def _poll(self) -> None:
        if self._unlock:
            self._unlock()
            self._unlock = None
        for feed in self._feeds():
            feed.watch()
        previous, self._polled = self._polled, self._file_states()
        stored = self._store.snapshot if self._store else None
        changed = self._polled != self._files or stored is not self._stored
        # Unchanged for one whole poll, so that a file is not read while it is being written.
        if changed and self._polled == previous and (stored or not self._store):
            self._stored = stored
            try:
                self._reload()
            except BaseException:
                # So that it is tried again, and stays a problem until it works.
                self._files = {}
                raise
        if self.loaded:
            self.loaded = self.loaded._replace(policies=self.loaded.policies.with_latest_bundles())
            self._measure_bundles(self.loaded.policies)

    def _reload(self) -> None:
        try:
            loaded = self._load()
            self._refuse_emptied_files(loaded.policies)
        except PolicyError as error:
            what = "the policies" if self._store else "the policy files"
            outcome = "the last good policies stay in force" if self.loaded else "nothing is forwarded"
            log.error("%s are bad, so %s\n%s", what, outcome, error)
            self.error = error
            self._count(ok=False)
            return
        for feed in self._feeds() - set(loaded.policies.feeds):
            feed.stop()
        earlier, self.loaded, self.error = self.loaded, loaded, None
        self._count(ok=True)
        revision = f" at revision {loaded.revision}" if self._store else ""
        if earlier:
            changed = (
                "; ".join(changes(_described(earlier.policies), _described(loaded.policies))) or "no resource changed"
            )
            log.info("reloaded the policies%s: %s", revision, changed)
        else:
            log.info("loaded the policies%s", revision)

    def _load(self) -> Loaded:
        # Taken first, so that an edit during the load is seen as a change.
        self._files = self._file_states()
        try:
            policies = load(
                self._paths,
                cluster=self._cluster,
                dependencies=self._dependencies,
                earlier=self.loaded.policies if self.loaded else None,
                patient=True,
                stored=self._stored.documents() if self._stored else None,
            )
        finally:
            self._files = {file: file_state(file) for file in self._dependencies} | self._files
        warnings = [f"{warning.message} at {warning.place}" for warning in policies.warnings()]
        if not policies.routes:
            if not self._store and not self.loaded:
                place = Place(", ".join(map(str, self._paths)))
                raise PolicyError([Problem("the worker needs a Route, and these files have none", place)])
            warnings.append("there is no Route yet, so nothing is copied; waiting for one")
        for warning in warnings:
            if warning not in self._warned:
                log.warning("%s", warning)
        self._warned = set(warnings)
        return Loaded(policies, self._stored.revision if self._stored else None)

    def _refuse_emptied_files(self, policies: PolicySet) -> None:
        """A write that failed halfway would otherwise switch that file's policies off."""
        earlier = self.loaded.policies.catalog.files_with_resources if self.loaded else set()
        for path in earlier - policies.catalog.files_with_resources:
            if (state := self._files.get(path)) and state[0] == 0:
                raise PolicyError(
                    [Problem("the file is now empty", Place(str(path)), "delete it to remove its resources")]
                )

    def _count(self, *, ok: bool) -> None:
        self._metrics.add("policy_loads_total", "ok" if ok else "failed")
        self._metrics.set("policy_load_ok", value=ok)

    def _measure_bundles(self, policies: PolicySet) -> None:
        feeds, metrics = policies.feeds, self._metrics
        if (state := (policies, [(feed.loads.total(), not feed.error) for feed in feeds])) == self._measured:
            return
        self._measured = state
        counted, self._counted = self._counted, {feed: feed.loads.copy() for feed in feeds}
        for feed, loads in self._counted.items():
            for name, ok in itertools.product({use.name for use in feed.uses}, (True, False)):
                new = loads[ok] - counted.get(feed, Counter())[ok]
                metrics.add("bundle_loads_total", name, "ok" if ok else "failed", amount=new)
        metrics.replace("bundle_load_ok", {(use.name,): not feed.error for feed in feeds for use in feed.uses})
        metrics.replace("bundle_info", dict.fromkeys(policies.revisions().items(), 1))

    def _file_states(self) -> _FileStates:
        try:
            files = [file for path in self._paths for file in files_in(path)]
        except PolicyError:
            files = []
        return {file: file_state(file) for file in [*files, *self._dependencies]}


def _described(policies: PolicySet) -> list[AppliedPolicy]:
    """Every resource, in the form that a route's history has for its policies."""
    masks = {each.name: each.masks for each in applied(policies, Selection(masking=frozenset(policies.masking)))}
    return [
        AppliedPolicy(
            kind=each.kind, name=name, digest=str(each.model_dump()), masks=masks[name] if kind is MaskingPolicy else ()
        )
        for kind in (Route, DataQualityRule, DataQualityPolicy, MaskingPolicy, RegoPolicy)
        for name, each in policies.catalog.all(kind).items()
    ]
