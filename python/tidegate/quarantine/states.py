"""The topic that remembers what each replay came to. docs/backtest.md describes its records."""

import time
from collections.abc import Collection
from contextlib import suppress
from typing import get_args

from tidegate._native import Record
from tidegate.kafka import Cluster
from tidegate.kafka.failures import Denied
from tidegate.quarantine.entries import Origin, State
from tidegate.routes.history import Histories
from tidegate.storage import Table, encode, topics, versioned

REPLAYS = topics.REPLAYS.default_name
# Any other record may be tried again.
FINAL: tuple[State, ...] = ("forwarded", "dropped")


def _stem(origin: Origin) -> str:
    return "/".join(map(str, origin))


def record_of(origin: Origin, group: str, state: State) -> tuple[bytes, str]:
    """Its value and its key."""
    return encode({"state": state, "time": time.time_ns() // 1_000_000}), f"{_stem(origin)}/{group}"


def _decode(record: Record) -> tuple[State, int]:
    if (fields := versioned(record))["state"] not in get_args(State):
        raise ValueError("an unknown state")
    return fields["state"], fields["time"]


class ReplayStates:
    """Of some records only, so that memory goes by them and not by the topic."""

    def __init__(self, cluster: Cluster, origins: Collection[Origin], *, elsewhere: bool = False) -> None:
        """With `elsewhere`, as the destination cluster has them. They are committed there, and then copied."""
        self._origins = wanted = {_stem(origin): origin for origin in origins}
        self._history, self._elsewhere = Histories(cluster), elsewhere
        keeper = cluster.destination if elsewhere else cluster
        self.table = Table(keeper, topics.REPLAYS, _decode, lambda key: key.rpartition("/")[0] in wanted)

    def stored_group(self, group: str) -> str:
        """As the keys have it. Call `read` first."""
        return self._history.group_elsewhere(group) if self._elsewhere else group

    def read(self, group: str | None = None, *, settled: bool = False) -> dict[Origin, State]:
        """Of those that some replay has tried, for one group or any."""
        states: dict[Origin, State] = {}
        if not self._origins:
            return states
        self.table.refresh(settled=settled)
        with suppress(Denied):
            self._history.refresh()
        for key, (state, replayed) in self.table.whole().items():
            stem, _, stored = key.rpartition("/")
            its_group = stored.removeprefix(self.stored_group(""))
            # Another installation's.
            if its_group.startswith("+") or stored != self.stored_group(its_group):
                continue
            origin = self._origins[stem]
            # After a rebuild, or in a new topic of the same name, that offset has a new verdict.
            current = replayed >= self._history.of(its_group, origin.route).read_since(origin.topic)
            if current and group in (None, its_group) and states.get(origin) not in FINAL:
                states[origin] = state
        return states
