"""Wrapping every key again under a new wrapping key, while workers run.

The keychain says which of three steps is next, so whoever runs this again goes on from there.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from tidegate._native import Batch, Wrapping
from tidegate.audit import Change
from tidegate.errors import TidegateError, UsageError
from tidegate.kafka import Cluster
from tidegate.kafka.scanner import Progress, Scanner
from tidegate.keychain import MasterKey
from tidegate.keychain.kms import configured_kms
from tidegate.keychain.sealing import new_key
from tidegate.keys.census import KeyCensus
from tidegate.keys.editor import Draft, Editor
from tidegate.policies.resources import key_scope
from tidegate.presence import live_workers
from tidegate.presence.heartbeat import WRAPPING_KEY
from tidegate.storage.topics import KEYS

# Programs that encrypt send no heartbeat, and look for a new wrapping key every two seconds.
_NOTICE_SECONDS = 3
# Few enough to be written well within the audit log's transaction timeout.
_TRANSACTION_RECORDS = 20_000


@dataclass(frozen=True)
class Rotated:
    generation: int
    # It went on with a rotation that had begun earlier.
    resumed: bool
    # The keys under the new wrapping key. An empty name stands for a keyspace that is not known.
    keyspaces: dict[str, int]
    kms_key: str | None


def rotate(
    cluster: Cluster,
    *,
    actor: str,
    subjects: Mapping[str, Iterable[str]] = {},
    assumed_keyspace: str = "",
    wait: float = 60,
    progress: Progress | None = None,
) -> Rotated:
    """Raises TidegateError if a worker has not taken up the new wrapping key after `wait` seconds.

    A key that records no keyspace goes to the one whose `subjects` have its person, or else to `assumed_keyspace`.
    """
    master = MasterKey.from_environment(cluster)
    known = {
        bytes.fromhex(master.digest(key_scope(keyspace), text)): keyspace
        for keyspace, texts in subjects.items()
        for text in texts
    }
    rotation = _Rotation(cluster, Editor(cluster, master, actor), known, assumed_keyspace)
    resumed = rotation.announce()
    rotation.close(wait)
    rotation.rewrap(progress)
    return Rotated(rotation.generation, resumed, *rotation.retire())


class _Rotation:
    def __init__(self, cluster: Cluster, editor: Editor, known: dict[bytes, str], assumed: str) -> None:
        self._cluster, self._editor, self._known, self._assumed = cluster, editor, known, assumed
        self._census, self.generation = KeyCensus(cluster), 0

    def announce(self) -> bool:
        """Workers save new keys under the new wrapping key as they hear of it. True if that was done before."""
        self._census.ensure()
        self._census.refresh(settled=True)
        before = self._editor.draft()
        if not before.kms and configured_kms():
            raise UsageError("the keychain is not under the KMS key yet; run `tidegate keys init` first")
        if (newest := max(self._census.generations(), default=0)) > before.stage.generation:
            raise TidegateError(f"the keychain lacks wrapping key {newest}, which wraps some keys; restore its topic")
        if old := [f"{each.group}/{each.id}" for each in live_workers(self._cluster) if WRAPPING_KEY not in each.marks]:
            raise TidegateError(f"upgrade these workers first, as they cannot follow a rotation: {', '.join(old)}")
        self.generation = before.stage.oldest + 1

        def edit(draft: Draft) -> dict[str, Any] | None:
            if draft.stage.generation >= self.generation:
                return None
            draft.stage.generation, draft.stage.rotating = self.generation, True
            draft.secrets.wrapping_keys = draft.secrets.wrapping_keys | {self.generation: new_key()}
            return {"generation": self.generation}

        self._editor.change("keys.rotate", edit)
        return before.stage.rotating

    def close(self, wait: float) -> None:
        """From here on, no key that is saved under the old wrapping key is used."""
        if self._editor.keychain.require().stage.closed_at is None:
            self._await_workers(wait)
        self._census.refresh(settled=True)

        def edit(draft: Draft) -> dict[str, Any] | None:
            if draft.stage.oldest >= self.generation or draft.stage.closed_at is not None:
                return None
            draft.stage.closed_at = self._census.position
            return {"generation": self.generation}

        self._editor.change("keys.rotate.rewrap", edit)

    def rewrap(self, progress: Progress | None) -> None:
        wrapping, census = self._editor.wrapping(self._editor.draft()), self._census
        census.refresh(settled=True)
        while self._is_under_way():
            with Scanner(self._cluster.settings) as scanner:
                for batches in _gathered(scanner.batches({(census.name, 0): range(census.position)}, progress)):
                    self._editor.audit.commit(partial(self._copies, batches, wrapping))
            census.refresh(settled=True)
            if census.generations().isdisjoint({0, self.generation - 1}):
                return

    def retire(self) -> tuple[dict[str, int], str | None]:
        counts = self._census.by_keyspace(self.generation)

        def edit(draft: Draft) -> dict[str, Any] | None:
            if draft.stage.oldest >= self.generation:
                return None
            draft.stage.rotating, draft.stage.closed_at = False, None
            draft.secrets.wrapping_keys = {self.generation: draft.secrets.wrapping_keys[self.generation]}
            return {"generation": self.generation, "keys": counts, "assumedKeyspace": self._assumed or None}

        kms = self._editor.change("keys.rotate.done", edit).kms
        return counts, kms.uri if kms else None

    def _copies(self, batches: list[Batch], wrapping: Wrapping) -> Change:
        """An erasure marks the person and then fences this writer, so no copy is written from an older reading."""
        self._census.refresh(settled=True)
        if not self._is_under_way():
            return Change()
        with self._census.naming_faults():
            changes = [self._census.native.rewrap(batch, wrapping, self._known, self._assumed) for batch in batches]
        records = [(KEYS, name, value.encode() if value else None) for each in changes for name, value in each]
        return Change(records=records, routine=True)

    def _is_under_way(self) -> bool:
        """A second run may have finished it."""
        return self._editor.keychain.require().stage.oldest < self.generation

    def _await_workers(self, seconds: float) -> None:
        """Only so that none has to pause. No key is lost if one is missed."""
        deadline = time.monotonic() + seconds
        time.sleep(_NOTICE_SECONDS)
        while behind := [
            f"{worker.group}/{worker.id}"
            for worker in live_workers(self._cluster)
            if (generation := worker.marks.get(WRAPPING_KEY, 0)) is not None and generation < self.generation
        ]:
            if time.monotonic() > deadline:
                raise TidegateError(
                    f"these workers have not taken up wrapping key {self.generation}, and their logs say why: "
                    f"{', '.join(behind)}; nothing is lost, so mend or stop them, and run `tidegate keys rotate` again"
                )
            time.sleep(0.5)


def _gathered(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    gathered: list[Batch] = []
    for batch in batches:
        gathered.append(batch)
        if sum(map(len, gathered)) >= _TRANSACTION_RECORDS:
            yield gathered
            gathered = []
    yield gathered
