"""The keys topic as a rotation and a status see it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tidegate._native import Batch, Census
from tidegate.kafka import Cluster
from tidegate.storage import Table
from tidegate.storage.topics import KEYS
from tidegate.vault.keys import index_folder
from tidegate.vault.wrapping import UnusableKeys


class KeyCensus(Table[bytes]):
    """Its records go into `native`, which knows the keys in force but holds none."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, KEYS, lambda _: b"")
        self.native = Census(index_folder())

    def absorb(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            with self.naming_faults():
                self.native.absorb(batch)

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise UnusableKeys(f'cannot use "{self.name}" at {error}') from None

    def by_keyspace(self, generation: int | None = None) -> dict[str, int]:
        """The keys in force, of one generation or of all. An empty name stands for a keyspace that is not known."""
        counts: dict[str, int] = {}
        for (each, keyspace), count in self.native.counts().items():
            if generation in (None, each):
                counts[keyspace] = counts.get(keyspace, 0) + count
        return counts

    def generations(self) -> set[int]:
        return {generation for generation, _ in self.native.counts()}
