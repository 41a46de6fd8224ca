"""A process's copy of the keys topic."""

import threading
import weakref
from collections.abc import Iterable

from tidegate._native import Batch, Keyring
from tidegate.kafka import Cluster, ClusterError
from tidegate.storage import Table
from tidegate.storage.topics import KEYS
from tidegate.vault.master import VARIABLE, MasterKey


class UnusableKeys(ClusterError):
    """No retry will mend it."""


class _Saver:
    """Outside any transaction: other routes may use a key while the one that made it aborts."""

    def __init__(self, table: Table[bytes]) -> None:
        self._table = table
        self._lock = threading.Lock()

    def __call__(self, keyring: Keyring) -> None:
        with self._lock:
            self._table.put(dict(unsaved := keyring.unsaved()))
            keyring.mark_saved(len(unsaved))


class Keys(Table[bytes]):
    """Its records go into the keyring, not into `entries`. A refresh forgets the keys that were destroyed."""

    def __init__(self, cluster: Cluster, master: MasterKey) -> None:
        super().__init__(cluster, KEYS, lambda _: b"")
        self.ring = Keyring(master.digest_key, master.wrapping_key, _Saver(weakref.proxy(self)))

    def absorb(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            try:
                self.ring.absorb(batch)
            except ValueError as error:
                raise UnusableKeys(
                    f'cannot use "{self.name}" at {error}; first check that {VARIABLE} is the key that the other '
                    "workers and readers have, and delete no record before that"
                ) from None
