"""Keeping the index up to date: restore the last checkpoint, read on from it, and write new ones."""

import logging
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import orjson

from tidegate.kafka import Cluster
from tidegate.server.figures import history
from tidegate.server.figures.counts_consumer import CountsConsumer
from tidegate.server.figures.index import Entry, Index, Key
from tidegate.server.figures.rollups import HOUR, SECOND, now
from tidegate.server.figures.tally import Tally
from tidegate.storage import OwnedTopic
from tidegate.storage.topics import COUNTS, FIGURES, VIOLATIONS, InternalTopic
from tidegate.supervised import Supervised

log = logging.getLogger("tidegate.server")

_HEAD: Key = ("head", "", "")
_CHECKPOINT_EVERY = 5 * SECOND

Created = Callable[[], Mapping[str, int] | None]


class Indexer:
    """The entries always start from Kafka's checkpoint, never from the file, so the two cannot disagree."""

    def __init__(self, cluster: Cluster, index: Index, created: Created) -> None:
        self._cluster, self._index, self._created = cluster, index, created
        self.thread = Supervised("figures", self._follow, 1)
        # For each topic, a time before which all of it is in the index.
        self.complete: dict[InternalTopic, int] = {}
        # The times of creation that the index has taken in.
        self.created: dict[str, int] = {}

    def _follow(self) -> None:
        if self._index.damaged:
            self._index.reopen()
        with OwnedTopic(self._cluster, FIGURES) as checkpoints:
            self.complete, stored = {}, checkpoints.read()
            with self._index.transaction():
                self._index.writer.execute("DELETE FROM entries")
                self._index.put(dict(_entries(stored, checkpoints.name)))
                head = self._index.get(_HEAD) or {"id": secrets.token_hex(8), "positions": []}
                positions = {COUNTS: dict(head["positions"]), VIOLATIONS: history.resume(self._index, head["id"])}
            with CountsConsumer(self._cluster, positions) as consumer:
                self._read(consumer, checkpoints, head["id"])

    def _read(self, consumer: CountsConsumer, checkpoints: OwnedTopic, identity: str) -> None:
        tally, stopped = Tally(self._index, consumer.end_of), self.thread.stopping
        checkpointed, trimmed, reported = 0, 0, Counter[str]()
        while not self._index.damaged:
            last_round = stopped.is_set()
            if self._created() is None:
                if stopped.wait(0.1):
                    return
                continue
            counts, all_events = consumer.take()
            with self._index.transaction():
                # After the counts were read, so that none is of a policy newer than this.
                if (created := self._created()) is not None:
                    tally.note_created(created)
                tally.add(counts)
                events = [event for event in all_events if event.time >= tally.counts_from(event.policy)]
                history.add(self._index, events, identity, consumer.positions_in(VIOLATIONS))
                reported.update(event.policy for event in events)
                grown = [policy for policy, number in reported.items() if number >= history.KEPT_EVENTS // 10]
                if now() - trimmed >= HOUR:
                    trimmed, grown = now(), history.policies(self._index)
                for policy in grown:
                    history.trim(self._index, policy)
                    del reported[policy]
            self.created, self.complete = dict(tally.created), dict(consumer.complete)
            self.thread.report(None)
            if last_round or not 0 <= now() - checkpointed < _CHECKPOINT_EVERY:
                self._checkpoint(
                    tally, checkpoints, {"id": identity, "positions": list(consumer.positions_in(COUNTS).items())}
                )
                checkpointed = now()
            if last_round:
                return

    def _checkpoint(self, tally: Tally, checkpoints: OwnedTopic, head: Entry) -> None:
        """The entries and the position that they reach commit together, so no count is added twice."""
        with self._index.transaction():
            if not tally.changed and orjson.dumps(self._index.get(_HEAD)) == orjson.dumps(head):
                return
            self._index.put({_HEAD: head})
        checkpoints.commit({orjson.dumps(key): entry for key, entry in (tally.changed | {_HEAD: head}).items()})
        tally.note_checkpoint()


def _entries(records: Mapping[str, Entry], topic: str) -> Iterator[tuple[Key, Entry]]:
    for key, entry in records.items():
        try:
            kind, name, item = map(str, orjson.loads(key))
        except (ValueError, TypeError):
            log.warning('skipped a record of "%s" whose key is not in version 1', topic)
        else:
            yield (kind, name, item), entry
