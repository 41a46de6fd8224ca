"""What is wrapped by which key, and what the brokers' disks still hold. It needs no secret."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from tidegate._native import Census
from tidegate.kafka import Cluster
from tidegate.kafka.failures import Denied
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import spans_of
from tidegate.keychain import Keychain
from tidegate.keychain.keychain import decode
from tidegate.keychain.records import Sealed, Stage
from tidegate.keys.census import KeyCensus
from tidegate.storage import Table

State = Literal["current", "being replaced", "on disk", "gone"]
# No key or reader has this name, and every release passes over its tombstone.
_NOBODY = "0" * 32


@dataclass(frozen=True)
class WrappingKey:
    generation: int
    state: State
    # The keys in force under it, by keyspace. An empty name stands for a keyspace that is not known.
    keyspaces: dict[str, int]
    # The records that can still be read: keys that it wraps, and keychain records that hold it.
    wrapped_on_disk: int
    copies_on_disk: int


@dataclass(frozen=True)
class KeyStatus:
    # The KMS key, or "the master key". None if there is no keychain.
    wrapped_by: str | None
    master_key: str | None
    wrapping_keys: list[WrappingKey]
    # Each one's keyspace.
    readers: dict[str, str]
    # What wrapped the keychain before, as long as such a copy can be read.
    formerly_wrapped_by: list[str]
    # For each topic that waits for compaction, its max.compaction.lag.ms.
    compaction_lags: dict[str, int | None]
    problems: list[str]


def key_status(cluster: Cluster) -> KeyStatus:
    """It writes one empty record to each topic that waits for compaction."""
    keychain, census = Keychain(cluster), KeyCensus(cluster)
    # Not `read`, which takes a topic that this user may not see for no keychain.
    keychain.refresh(settled=True)
    sealed = keychain.read()
    census.refresh(settled=True)
    stage = sealed.stage if sealed else Stage()
    wrapped, (copies, wrappers) = _wrapped_on_disk(cluster, census), _copies_on_disk(cluster, keychain)
    keys, problems = [], []
    for each in sorted({*range(max(0, stage.oldest - 1), stage.generation + 1), *wrapped, *copies}, reverse=True):
        in_force, state = census.by_keyspace(each), _state(each, stage, wrapped[each] + copies[each])
        keys.append(WrappingKey(each, state, in_force, wrapped[each], copies[each]))
        if in_force and state == "on disk":
            step = "see whether a topic was restored from a backup" if each else "run `tidegate keys rotate`"
            problems.append(f"wrapping key {each} is not in use, so nothing opens the keys that are under it; {step}")
    if stage.rotating:
        problems.append("a rotation has not finished; unless it is running, resume it with `tidegate keys rotate`")
    former = sorted(wrappers - {sealed.wrapped_by} if sealed else wrappers)
    old, lags = [each for each in keys if each.state == "on disk"], {}
    if any(each.wrapped_on_disk for each in old):
        lags[census.name] = _close_segment(cluster, census)
    if former or any(each.copies_on_disk for each in old):
        lags[keychain.name] = _close_segment(cluster, keychain)
    return KeyStatus(
        sealed.wrapped_by if sealed else None,
        sealed.master if sealed else None,
        keys,
        {each.name: each.keyspace for each in keychain.grants().values()},
        former,
        lags,
        problems,
    )


def _state(generation: int, stage: Stage, on_disk: int) -> State:
    if generation == stage.generation:
        return "current"
    return "being replaced" if generation == stage.oldest else "on disk" if on_disk else "gone"


def _wrapped_on_disk(cluster: Cluster, census: KeyCensus) -> Counter[int]:
    """Aborted records are on the disk too."""
    counts = Counter[int]()
    with Scanner(cluster.settings, committed=False) as scanner:
        for batch in scanner.batches(spans_of(cluster, [census.name] if census.id else [], committed=False)):
            counts.update(Census.wrapped(batch))
    return counts


def _copies_on_disk(cluster: Cluster, keychain: Keychain) -> tuple[Counter[int], set[str]]:
    copies, wrappers = Counter[int](), set[str]()
    with Scanner(cluster.settings, committed=False) as scanner:
        for record in scanner.records(spans_of(cluster, [keychain.name] if keychain.id else [], committed=False)):
            with suppress(ValueError):
                if isinstance(found := decode(record), Sealed):
                    # Generation 0 is derived from the master key, and so is in no record.
                    copies.update({found.stage.oldest, found.stage.generation} - {0})
                    wrappers.add(found.wrapped_by)
                else:
                    copies.update(found.keys.keys())
    return copies, wrappers


def _close_segment(cluster: Cluster, table: Table[bytes] | Keychain) -> int | None:
    """Kafka compacts only a segment that a later record has closed."""
    with suppress(Denied):
        table.put({_NOBODY: None})
    configs = cluster.configs([table.name])[0].values()
    return next((int(lag) for each in configs if (lag := each.values.get("max.compaction.lag.ms"))), None)
