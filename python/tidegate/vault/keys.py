"""A process's copy of the keys topic."""

import functools
import logging
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable

from tidegate._native import Batch, Keyring, Wrapping
from tidegate.errors import UsageError
from tidegate.kafka import Cluster
from tidegate.keychain.master import VARIABLE
from tidegate.storage import Table
from tidegate.storage.topics import KEYS
from tidegate.vault.wrapping import AllKeyspaces, OneKeyspace, UnusableKeys

log = logging.getLogger("tidegate")

INDEX_VARIABLE = "TIDEGATE_KEY_INDEX_DIR"


def index_folder() -> str | None:
    """Where an index of keys goes once it is large. None if it has to stay in memory."""
    return _usable_folder(os.environ.get(INDEX_VARIABLE) or None)


@functools.cache
def _usable_folder(given: str | None) -> str | None:
    try:
        tempfile.TemporaryFile(dir=given).close()
    except OSError as error:
        if given:
            raise UsageError(f"{INDEX_VARIABLE}: cannot make a file in {given}: {error.strerror}") from None
        log.warning("there is no temporary folder, so people's keys are all kept in memory; set %s", INDEX_VARIABLE)
        return None
    return given or tempfile.gettempdir()


class Keys(Table[bytes]):
    """Its records go into the keyring, not into `entries`. A refresh forgets the keys that were destroyed."""

    def __init__(self, cluster: Cluster, access: AllKeyspaces | OneKeyspace, *, encrypts: bool = False) -> None:
        super().__init__(cluster, KEYS, lambda _: b"")
        self._access, self._encrypts, self._folder = access, encrypts, index_folder()
        self._saving, self._refreshing = threading.Lock(), threading.Lock()
        self.wrapping = Wrapping(access.digest_key, {})
        # For each generation whose wrapping key was not at hand, the first record that had to be left out.
        self._left_out: dict[int, int] = {}
        # The records of a save that may have come too late for a rotation.
        self._doubtful: set[str] = set()
        self.ring = self._empty_ring()

    def refresh(self, *, settled: bool = False, since: int | None = None) -> bool:
        with self._refreshing:
            if fault := self.ring.fault:
                self.ring = self._empty_ring()
                self.rewind(0)
                raise self._broken(fault)
            self.wrapping = self._access.wrapping(encrypts=self._encrypts)
            if self._left_out and min(self._left_out) <= self.wrapping.newest > 0:
                self.rewind(min(self._left_out.values()))
                self._left_out = {}
            changed = super().refresh(settled=settled)
        if self._encrypts:
            self._require_accepted(self.wrapping.newest)
        return changed

    def absorb(self, batches: Iterable[Batch]) -> None:
        # Asked for now that the end is fixed, so that a rotation which began before any of these records is known.
        wrapping = self.wrapping = self._access.wrapping(encrypts=self._encrypts)
        for batch in batches:
            try:
                lacking = dict(self.ring.absorb(batch, wrapping))
            except ValueError as error:
                if fault := self.ring.fault:
                    raise self._broken(fault) from None
                raise UnusableKeys(
                    f'cannot use "{self.name}" at {error}; first check that {VARIABLE} is the key that the other '
                    "workers and readers have, and delete no record before that"
                ) from None
            if lacking.keys() - self._left_out.keys() and max(lacking) > self._access.stage().generation:
                raise UnusableKeys(
                    f'"{self.name}" has keys under wrapping key {max(lacking)}, which "{self._access.keychain.name}" '
                    "does not show; this user needs Read on that topic, or the topic must be restored"
                )
            self._left_out = lacking | self._left_out

    def save(self, ring: Keyring) -> None:
        """Outside any transaction: other routes may use a key while the one that made it aborts."""
        with self._saving:
            if fault := ring.fault:
                raise self._broken(fault)
            wrapping = self.wrapping
            self.put(records := dict(ring.unsaved(wrapping)))
            self._doubtful.update(records)
            # Afterwards, since this process can have been frozen for a whole rotation just before it wrote.
            self._require_accepted(wrapping.newest)
            self.put(dict.fromkeys(self._doubtful - records.keys()))
            self._doubtful = set()
            ring.mark_saved(len(records))

    def _require_accepted(self, generation: int) -> None:
        if not self._access.stage().accepts(generation):
            raise UnusableKeys(self._access.problem or f"wrapping key {generation} was replaced just now")

    def _empty_ring(self) -> Keyring:
        # The ring must not keep its table alive, since the collector cannot see into it.
        table = weakref.proxy(self)
        return Keyring(self._access.digest_key, lambda ring: table.save(ring), self._folder)

    def _broken(self, fault: str) -> UnusableKeys:
        return UnusableKeys(f"cannot use the index of people's keys in {self._folder}: {fault}; see {INDEX_VARIABLE}")
