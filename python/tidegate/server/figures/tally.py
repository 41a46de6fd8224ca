"""Adding counts to the entries. A policy counts a source record once, whichever routes read it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import orjson

from tidegate.server.figures import history, runs
from tidegate.server.figures.index import Entry, Index, Key
from tidegate.server.figures.records import Count, PolicyCount
from tidegate.server.figures.rollups import RINGS, SECOND, SECONDS, now

# For each policy and source partition. Violations matter only where two routes judge a record differently.
EVALUATED_RUNS, VIOLATED_RUNS = 1024, 128
_READERS = 32
# For each policy. Whoever registers schemas can make up names of conditions without end.
_RULE_NAMES = 1000
# How long workers may go on counting for a policy that was deleted.
_UNLOADING = 5 * SECOND
_POLICY_KINDS = ["policy", "seen", *(ring.kind for ring in RINGS)]
# Among the times of creation, this comes before the name of a masking or Rego policy.
MASKS = "masks/"


class Tally:
    """Use it inside the index's transaction. `end_of` gives a source partition's end, or None if that is unknown."""

    def __init__(self, index: Index, end_of: Callable[[str, int], int | None]) -> None:
        self._index, self._end_of = index, end_of
        query = "SELECT iif(kind = 'masking', ?, '') || name, value FROM entries WHERE kind IN ('policy', 'masking')"
        rows = index.writer.execute(query, [MASKS])
        self.created: dict[str, int] = {name: orjson.loads(value).get("created", 0) for name, value in rows}
        self._deleted: dict[str, int] = {}
        # Since the last checkpoint.
        self.changed: dict[Key, Entry | None] = {}
        # Those before it, which are likely to change again.
        self._earlier: dict[Key, Entry | None] = {}
        self._open: dict[Key, Entry] = {}

    def note_created(self, created: Mapping[str, int]) -> None:
        """A policy with a new time of creation starts again, and one that was stored and is gone is forgotten."""
        gone = [policy for policy, time in self.created.items() if time and policy not in created]
        for policy in (policy for policy in gone if not policy.startswith(MASKS)):
            del self.created[policy]
            self._deleted[policy] = now() + _UNLOADING
            self._forget(policy, self._deleted[policy])
        for policy, time in created.items():
            if (before := self.created.get(policy)) == time:
                continue
            self.created[policy] = time
            if policy.startswith(MASKS):
                # With no earlier time, its counts are from a release that kept none.
                self._delete(policy.removeprefix(MASKS), ["mask"] if before else [])
                self._entry("masking", policy.removeprefix(MASKS))["created"] = time
            else:
                self._forget(policy, time)
                self._entry("policy", policy)["created"] = time
        self._write()

    def counts_from(self, policy: str) -> int:
        """What is older belongs to a policy of this name that is no more."""
        return self.created.get(policy) or self._deleted.get(policy, 0)

    def _forget(self, policy: str, until: int) -> None:
        self._delete(policy, _POLICY_KINDS)
        history.trim(self._index, policy, oldest=until)

    def _delete(self, policy: str, kinds: Iterable[str]) -> None:
        query = "SELECT kind, name, item FROM entries WHERE (kind, name) = (?, ?)"
        gone = {key: None for kind in kinds for key in self._index.writer.execute(query, (kind, policy))}
        self._index.put(gone)
        self.changed |= gone

    def add(self, counts: Iterable[Count]) -> None:
        # A worker's clock that runs ahead must not take over the slots of the present.
        latest = now()
        for count in counts:
            time = min(count.time, latest)
            self._add_route(count, time)
            for policy, own in count.policies.items():
                if count.time >= self.counts_from(policy):
                    self._add_policy(policy, own, count, time)
        self._write()

    def note_checkpoint(self) -> None:
        self._earlier, self.changed = self.changed, {}

    def _entry(self, kind: str, name: str, item: str = "", *, anew: bool = False) -> Entry:
        key = (kind, name, item)
        if (entry := self._open.get(key)) is None:
            known = self.changed if key in self.changed else self._earlier
            entry = self._open[key] = (known[key] if key in known else not anew and self._index.get(key)) or {}
        return entry

    def _write(self) -> None:
        self._index.put(self._open)
        self.changed |= self._open
        self._open.clear()

    def _add_route(self, count: Count, time: int) -> None:
        route = self._entry("route", count.route, count.group)
        _increase(route, records=count.records, forwarded=count.forwarded, blocked=count.blocked)
        _increase(route, dropped=count.dropped, tombstones=count.tombstones)
        route |= {"watchOnly": count.watch_only, "lastCount": max(time, route.get("lastCount", 0))}
        for mask in (mask for mask in count.masks if count.time >= self.counts_from(MASKS + mask.policy)):
            item = orjson.dumps([count.group, count.route, mask.path, mask.part, mask.method]).decode()
            entry = self._entry("mask", mask.policy, item)
            _increase(entry, masked=mask.masked, unmatched=mask.unmatched, failed=mask.failed)

    def _add_policy(self, policy: str, own: PolicyCount, count: Count, time: int) -> None:
        first, seen = count.first_offset, self._seen(policy, count)
        new = runs.add(seen["evaluated"], runs.edges_of(first, own.evaluated_offsets))
        violated = runs.edges_of(first, own.violated_offsets)
        new_violated = runs.add(seen["violated"], violated)
        if new_violated != violated:
            # They may lie in a gap that was filled to save space.
            runs.add(new_violated, runs.common(violated, new))
        runs.shrink(seen["evaluated"], EVALUATED_RUNS)
        runs.shrink(seen["violated"], VIOLATED_RUNS)
        evaluated, violations = runs.size(new), runs.size(new_violated)

        totals = self._entry("policy", policy)
        _increase(totals, evaluated=evaluated, violations=violations)
        left_out = count.records - count.tombstones - sum(length for _, length in own.evaluated_offsets)
        # Not again for another group of workers, or for a rebuild.
        if left_out > 0 and first > seen.setdefault("leftOutUntil", {}).get(count.route, -1):
            seen["leftOutUntil"][count.route] = count.last_offset
            _increase(totals.setdefault("leftOut", {}), **{count.route: left_out})
        previous = totals.get("lastCount", 0)
        totals["lastCount"] = max(time, previous)
        if violations:
            totals["lastViolation"] = max(time, totals.get("lastViolation", 0))
            share = violations / runs.size(violated)
            _increase(totals, eventsOmitted=round(own.events_omitted * share))
            rules = totals.setdefault("rules", {})
            for rule, number in own.rules.items():
                if "/" in rule and rule not in rules and len(rules) >= _RULE_NAMES:
                    continue
                if share < 1 and own.rule_offsets and rule in own.rule_offsets:
                    number = runs.size(runs.common(runs.edges_of(first, own.rule_offsets[rule]), new_violated))
                else:
                    number = round(number * share)
                rules[rule] = rules.get(rule, 0) + number
        for ring in RINGS:
            if violations or (evaluated and ring is not SECONDS):
                start = ring.start_of(time)
                bucket = self._entry(ring.kind, policy, ring.slot_of(time), anew=start > previous)
                if bucket.get("start", -1) < start:
                    bucket |= {"start": start, "evaluated": 0, "violations": 0}
                if bucket["start"] == start:
                    _increase(bucket, evaluated=evaluated, violations=violations)

    def _seen(self, policy: str, count: Count) -> Entry:
        seen, reader = self._entry("seen", policy, f"{count.topic}/{count.partition}"), f"{count.group}/{count.route}"
        if not seen or self._is_another_topic(seen, reader, count):
            seen |= {"evaluated": [], "violated": [], "readers": {}}
            seen.pop("leftOutUntil", None)
        readers: dict[str, int] = seen["readers"]
        readers.pop(reader, None)
        readers[reader] = count.last_offset
        if len(readers) > _READERS:
            del readers[next(iter(readers))]
        return seen

    def _is_another_topic(self, seen: Entry, reader: str, count: Count) -> bool:
        """A topic that was deleted and made again reuses offsets. Only a route that starts or goes back asks."""
        counted: int = seen["evaluated"][-1] if seen["evaluated"] else 0
        if count.first_offset >= counted or count.first_offset > seen["readers"].get(reader, count.first_offset):
            return False
        end = self._end_of(count.topic, count.partition)
        return end is not None and end < counted


def _increase(entry: dict[str, Any], /, **amounts: int) -> None:
    for name, amount in amounts.items():
        entry[name] = entry.get(name, 0) + amount
