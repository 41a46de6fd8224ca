"""Judges what a reader sees against what was sent."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import orjson

from chaos import workload
from chaos.traffic import Sent
from chaos.workload import DESTINATION, QUARANTINE, is_blocked, is_marked

COUNTS = "_tidegate.counts.v1"
POSITIONS = "_tidegate.positions.v1"
VIOLATIONS = "_tidegate.violations.v1"
MARK = ("conduktor.dataquality.violations", b'{"should":["ten"]}')

Headers = list[tuple[str, Any]]


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.counts)

    def add(self, kind: str, example: str, count: int = 1) -> None:
        self.counts[kind] += count
        self.examples.setdefault(kind, example)

    def include(self, other: "Findings", when: str) -> None:
        for kind, count in other.counts.items():
            self.add(f"{kind}, {when}", other.examples[kind], count)


class Checker:
    """Takes each partition's committed records in order."""

    def __init__(self, sent: Sent, revisions: list[int]) -> None:
        """Both may grow while it reads. `revisions` are those of the policies that were fit to run."""
        self._sent = sent
        self._revisions = revisions
        self.findings = Findings()
        self.seen: set[int] = set()
        self.counted = 0
        self.by_revision: Counter[int] = Counter()
        self.by_schema: Counter[int] = Counter()
        self.by_partition: Counter[int] = Counter()
        self._latest: dict[tuple[str, int], int] = {}
        self._next_counted: dict[int, int] = defaultdict(int)
        self._events: set[tuple[int, int]] = set()
        self._events_omitted = 0

    def take(self, topic: str, partition: int, key: bytes | None, value: bytes | None, headers: Headers) -> None:
        if value and workload.PRIVATE in value:
            self.findings.add("unmasked", f"{key!r} in {topic}")
        if topic == COUNTS:
            self._take_count(orjson.loads(value or b""))
        elif topic == VIOLATIONS:
            self._take_event(orjson.loads(value or b""))
        elif key and key.isdigit() and int(key) < len(self._sent):
            self._take_record(topic, partition, int(key), value, headers)
        else:
            self.findings.add("never sent", f"{key!r} in {topic}")

    def finish(self) -> Findings:
        """Once all is read."""
        sent = self._sent
        if lost := [number for number in range(len(sent)) if number not in self.seen]:
            self.findings.add("lost", f"record {lost[0]}", len(lost))
        for partition, numbers in sent.numbers.items():
            if (counted := self._next_counted[partition]) != len(numbers):
                self.findings.add("miscounted", f"partition {partition}: {counted} of {len(numbers)} records")
        violations = sum(is_blocked(number) or is_marked(number) for number in range(len(sent)))
        if (events := len(self._events) + self._events_omitted) != violations:
            self.findings.add("wrong events", f"{events} written or counted as left out, of {violations}")
        return self.findings

    def _take_record(self, topic: str, partition: int, number: int, value: bytes | None, headers: Headers) -> None:
        sent = self._sent
        source = sent.partitions[number]
        if number in self.seen:
            self.findings.add("repeated", f"record {number} in {topic}")
            return
        self.seen.add(number)
        self.by_partition[source] += 1
        if number < self._latest.get((topic, source), -1):
            self.findings.add("reordered", f"record {number} after {self._latest[topic, source]} in {topic}")
        self._latest[topic, source] = number
        if is_blocked(number) or number in sent.oversize:
            in_place, well_headed = topic == QUARANTINE, self._names_its_source(number, dict(headers))
        else:
            in_place = topic == DESTINATION and partition == source
            well_headed = headers == ([MARK] if is_marked(number) else [])
        if not in_place:
            self.findings.add("misplaced", f"record {number} in partition {partition} of {topic}")
        elif not well_headed:
            self.findings.add("wrong headers", f"record {number} in {topic}")
        if not self._is_as_masked(number, value):
            self.findings.add("wrong value", f"record {number} in {topic}")

    def _names_its_source(self, number: int, headers: dict[str, bytes]) -> bool:
        source, offset = self._sent.partitions[number], int(headers.get("tidegate.source.offset", -1))
        at_offset = self._sent.numbers[source][offset : offset + 1]
        return headers.get("tidegate.source.partition") == b"%d" % source and at_offset == [number]

    def _is_as_masked(self, number: int, value: bytes | None) -> bool:
        if number in self._sent.oversize:
            return value is None
        schema_id = self._sent.schema_ids[number]
        for revision in reversed(self._revisions):
            if value == workload.masked_value(number, schema_id, revision):
                self.by_revision[revision] += 1
                self.by_schema[schema_id] += 1
                return True
        return False

    def _take_count(self, count: dict[str, Any]) -> None:
        partition, first, last = count["partition"], count["firstOffset"], count["lastOffset"]
        place = f"offsets {first} to {last} of partition {partition}"
        if first != self._next_counted[partition]:
            self.findings.add("miscounted", f"{place} follow offset {self._next_counted[partition] - 1}")
        self._next_counted[partition] = last + 1
        self.counted += count["records"]
        policies = count["policies"]
        self._events_omitted += sum(policy["eventsOmitted"] for policy in policies.values())
        stated = Counter({name: count[name] for name in ("records", "forwarded", "blocked", "dropped")})
        for name, policy in policies.items():
            stated.update({f"{name} evaluated": policy["evaluated"], f"{name} violated": policy["violations"]})
        for mask in count["masks"]:
            stated[f"{mask['path']} masked"] += mask["masked"]
        if stated != (actual := self._tally(self._sent.numbers[partition][first : last + 1])):
            self.findings.add("miscounted", f"{place}: {dict(stated)}, not {dict(actual)}")

    def _tally(self, numbers: Iterable[int]) -> Counter[str]:
        numbers = list(numbers)
        records, refused = len(numbers), sum(map(is_blocked, numbers))
        blocked = refused + len(self._sent.oversize.intersection(numbers))
        return Counter(
            {
                "records": records,
                "forwarded": records - blocked,
                "blocked": blocked,
                "must evaluated": records,
                "must violated": refused,
                "should evaluated": records - refused,
                "should violated": sum(map(is_marked, numbers)),
                "email masked": records,
                "note masked": records,
            }
        )

    def _take_event(self, event: dict[str, Any]) -> None:
        partition, offset = place = event["partition"], event["offset"]
        violates = is_blocked if event["policy"] == "must" else is_marked
        if place in self._events or not any(map(violates, self._sent.numbers[partition][offset : offset + 1])):
            self.findings.add("wrong events", f"offset {offset} of partition {partition}")
        self._events.add(place)
