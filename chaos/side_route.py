"""A second route, whose topics are deleted and made again while the first one carries the traffic."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from confluent_kafka import KafkaError, Producer

from chaos import workload
from chaos.checker import Findings
from chaos.cluster import Clusters
from chaos.readers import read_to_end
from chaos.waiting import Stalled, wait_until
from chaos.workload import SIDE_DESTINATION, SIDE_SOURCE

_PARTITIONS = 2
_RECORDS = 300


class SideRoute:
    def __init__(self, clusters: Clusters, arguments: Sequence[str], folder: Path, findings: Findings) -> None:
        """`arguments` are the workers'."""
        self._clusters, self._arguments, self._findings = clusters, arguments, findings
        self._log = folder / "rebuilds.log"
        self._sent = 0
        # The numbers that the source holds.
        self._held: list[int] = []
        self.create(SIDE_SOURCE)

    def create(self, topic: str) -> None:
        self._clusters.of(topic).create(topic, _PARTITIONS, workload.MAX_OUTPUT_BYTES)

    def recreate(self, topic: str) -> None:
        self._clusters.of(topic).delete(topic)
        self.create(topic)
        if topic == SIDE_SOURCE:
            self._held = []

    def send(self) -> list[int]:
        """More than before each time, so that an old offset lies inside a new topic."""
        numbers, errors = list(range(self._sent, 2 * self._sent + _RECORDS)), list[KafkaError | None]()
        own = {"enable.idempotence": True, "on_delivery": lambda error, _: errors.append(error)}
        producer = Producer(self._clusters.source.config | own)
        for number in numbers:
            producer.produce(SIDE_SOURCE, workload.side_value(number), b"%d" % number, number % _PARTITIONS)
        if producer.flush(120) or any(errors):
            raise Stalled(f"{SIDE_SOURCE} did not take every record: {next(filter(None, errors), 'no answer')}")
        self._sent, self._held = numbers[-1] + 1, self._held + numbers
        return numbers

    def refuse_any_of(self, numbers: Sequence[int]) -> None:
        for number in sorted({number for number, _ in self._read()}.intersection(numbers))[:1]:
            self._findings.add("forwarded by a route that had to pause", f"record {number} in {SIDE_DESTINATION}")

    def rebuild(self) -> None:
        """Again after a failure, as an operator would while brokers come and go."""
        command = [sys.executable, "-m", "tidegate", "route", "rebuild", workload.SIDE_ROUTE, "--group", workload.GROUP]
        command += ["--yes", "--accept-data-loss", *self._arguments]
        environment = os.environ | {"TIDEGATE_HASH_KEY": workload.HASH_KEY}
        with self._log.open("ab") as log:
            wait_until(
                "the route is rebuilt",
                lambda: not subprocess.run(command, stdout=log, stderr=log, env=environment, timeout=300).returncode,
            )

    def check(self) -> None:
        """The destination must hold just what the source does, masked, once and in order."""
        wait_until(f"{SIDE_DESTINATION} has every record", lambda: set(self._held) <= dict(self._read()).keys())
        wanted = [(number, workload.side_value(number, masked=True)) for number in self._held]
        by_partition = sorted(self._read(), key=lambda record: record[0] % _PARTITIONS)
        if by_partition != sorted(wanted, key=lambda record: record[0] % _PARTITIONS):
            self._findings.add("a wrong copy", f"{len(by_partition)} records in {SIDE_DESTINATION}, of {len(wanted)}")

    def _read(self) -> list[tuple[int, bytes | None]]:
        messages = read_to_end(self._clusters.destination, [SIDE_DESTINATION], "read_committed")
        return [(int(message.key() or b""), message.value()) for message in messages]
