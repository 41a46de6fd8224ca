"""One bundle over time: its last good version, for every rule and policy that uses it."""

import logging
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from tidegate._native import RegoPolicy, RegoRule
from tidegate.errors import Place, PolicyError, Problem
from tidegate.policies.bundles import files
from tidegate.policies.bundles.contents import CompiledBundle, compile_bundle, located
from tidegate.policies.bundles.location import Location
from tidegate.supervised import Supervised
from tidegate.textfile import file_state

log = logging.getLogger("tidegate")

_FILE_POLL_SECONDS = 0.2
_RETRY_SECONDS = 5


@dataclass(frozen=True)
class Use:
    """A Rego rule, which has an `entrypoint`, or a RegoPolicy."""

    name: str
    input: str
    place: Place = field(compare=False)
    entrypoint: str | None = None
    filtering: str | None = None
    masking: str | None = None
    decision: str | None = None
    hash_key: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Version:
    contents: CompiledBundle
    rules: dict[str, RegoRule]
    policies: dict[str, RegoPolicy]


class BundleWatcher:
    """A version is taken for all of its uses or for none, so that no record meets two."""

    def __init__(self, location: Location, uses: Sequence[Use], earlier: "BundleWatcher | None" = None) -> None:
        """`earlier` followed the same location for other uses. Its version stands in while the bundle is bad."""
        self.location = location
        self.uses = uses
        self.version: Version | None = None
        # Loads by whether they succeeded.
        self.loads: Counter[bool] = Counter()
        self._seen: object = None
        self._polled: object = None
        self._logged = ""
        self._error: PolicyError | None = None
        self._refusal: PolicyError | None = None
        self._stopped = threading.Event()
        self._thread: Supervised | None = None
        if not isinstance(location.address, Path):
            # Only now, so that files alone never load an HTTP client.
            from tidegate.policies.bundles.remote import Remote

            self._remote = Remote(location)
        self._refresh()
        if not self.version and earlier and earlier.version:
            self.version = self._bind(earlier.version.contents)

    @property
    def error(self) -> PolicyError | None:
        """Why the bundle that is there now is not the one in use."""
        if problem := self._thread and self._thread.problem:
            return PolicyError([Problem(problem, Place(str(self.location)))])
        return self._error

    def watch(self) -> None:
        """Follows the bundle on a thread until `stop`. Calling it again mends what a fork has left behind."""
        if not self._thread or not self._thread.is_alive():
            thread = Supervised("tidegate-bundle", self._poll, 0)
            # Shared, so that `stop` also ends a thread that a racing call has started.
            thread.stopping = self._stopped
            thread.start()
            self._thread = thread

    def stop(self) -> None:
        self._stopped.set()

    def _poll(self) -> None:
        address, version, error = self.location.address, self.version, str(self._error or "")
        if error and error != self._logged:
            outcome = "the last good one stays in force" if version else "its policies wait"
            log.error("the bundle %s cannot be loaded, so %s\n%s", self.location, outcome, error)
        self._logged = error
        # The wait is here, because a failure shortens it.
        seconds = min(self.location.poll_seconds, _RETRY_SECONDS) if self.error else self.location.poll_seconds
        if self._stopped.wait(_FILE_POLL_SECONDS if isinstance(address, Path) else seconds):
            return
        before, self._polled = self._polled, self._disk_state(address) if isinstance(address, Path) else None
        # Unchanged for one whole poll, so that a file is not read while it is being written.
        if self._polled == before:
            self._refresh()
        if self.version and self.version is not version:
            log.info("loaded revision %r of the bundle %s", self.version.contents.revision, self.location)

    def _disk_state(self, path: Path) -> object:
        try:
            return {file: file_state(file) for file in files.on_disk(path)}
        except PolicyError as error:
            return str(error)

    def _refresh(self) -> None:
        location, address = self.location, self.location.address
        try:
            content = b"" if isinstance(address, Path) else self._remote.fetch()
        except PolicyError as error:
            self._error = error
            self.loads[False] += 1
            return
        key_state = location.public_key_file and file_state(location.public_key_file)
        seen = (self._disk_state(address) if isinstance(address, Path) else content, key_state)
        if seen != self._seen:
            try:
                found = files.read(location, address) if isinstance(address, Path) else files.unpack(location, content)
                self.version, self._refusal = self._load(found), None
            except PolicyError as error:
                # Without its traceback, which holds the whole bundle.
                self._refusal = PolicyError(error.problems)
            # Only now, so that a load that failed unexpectedly is tried again.
            self._seen = seen
            self.loads[not self._refusal] += 1
        self._error = self._refusal

    def _load(self, found: files.Files) -> Version:
        if key_file := self.location.public_key_file:
            from tidegate.policies.bundles.signature import verify

            verify(self.location, key_file, found)
        return self._bind(compile_bundle(self.location, found))

    def _bind(self, contents: CompiledBundle) -> Version:
        version = Version(contents, {}, {})
        for use in self.uses:
            label = f'{"DataQualityRule" if use.entrypoint else "RegoPolicy"} "{use.name}": '
            with located(self.location, contents.sources, label, use.place):
                if use.entrypoint:
                    version.rules[use.name] = contents.bundle.rule(use.entrypoint, use.input == "record")
                    continue
                spec = {name: getattr(use, name) for name in ("name", "input", "filtering", "masking", "decision")}
                spec["hash_key"] = use.hash_key and list(use.hash_key)
                version.policies[use.name] = contents.bundle.policy(orjson.dumps(spec))
        return version
