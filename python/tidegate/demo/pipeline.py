"""Traffic in, the worker between, and samples of what came out."""

import itertools
import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import orjson

from tidegate._native import Record
from tidegate.demo.embedded import EmbeddedCluster
from tidegate.demo.orders import orders
from tidegate.errors import TidegateError
from tidegate.kafka import NewTopic
from tidegate.kafka.scanner import Scanner
from tidegate.policies.schema_files import read_schema
from tidegate.samples import SampleEncoding
from tidegate.worker import Worker, WorkerOptions

POLICIES = Path(__file__).with_name("policies.yaml")
SOURCE, DESTINATION, QUARANTINE = "raw.orders", "orders", "tidegate.quarantine"
SCHEMA = Path(__file__).with_name("order.avsc")
_PARTITIONS = 4
_DISTINCT_ORDERS = 4001
# The embedded broker keeps 5 MB a partition, so the traffic may not run far ahead of the worker.
_MAX_AHEAD = 20_000


@dataclass(frozen=True)
class Example:
    before: bytes
    after: bytes
    # The marks, or the reasons for a block.
    note: str


class Demo:
    def __init__(self, records: int | None = None) -> None:
        os.environ.setdefault("TIDEGATE_DEMO_HASH_KEY", secrets.token_hex(32))
        self._limit = records
        self._avro = SampleEncoding(read_schema(SCHEMA))
        made = list(itertools.islice(orders(seed=7), _DISTINCT_ORDERS))
        # Some JSON orders have two fields that the policies were not written for.
        for order in made[::4]:
            order["taxId"], order["shipping"]["note"] = "536-22-1234", "Ring +44 7700 900123 at the gate"
        texts = map(orjson.dumps, made)
        # Every other order is Avro. The same policies serve both.
        self._orders = [
            self._avro.encode(text, "the demo") if number % 2 else text for number, text in enumerate(texts)
        ]
        self._cluster = EmbeddedCluster()
        self._cluster.create(dict.fromkeys([SOURCE, DESTINATION, QUARANTINE], NewTopic(_PARTITIONS)))
        self.worker = Worker(
            POLICIES,
            self._cluster,
            WorkerOptions(group="demo", worker_id="demo"),
            self._avro.schemas,
        )
        self._reader = Scanner(self._cluster.settings)
        self._threads = ThreadPoolExecutor(1)
        self.sent = 0
        # The latest of "forwarded JSON", "forwarded Avro", "marked" and "blocked".
        self.samples: dict[str, Example] = {}

    def __enter__(self) -> Self:
        self._running = self._threads.submit(self.worker.run)
        self._reader.follow({(DESTINATION, 0): 0, (QUARANTINE, 0): 0})
        return self

    def __exit__(self, *_: object) -> None:
        self.worker.stop()
        self._threads.shutdown()
        self._reader.close()

    def totals(self) -> dict[str, int]:
        """Committed records by outcome."""
        return {outcome: count for (_, outcome), count in self.worker.metrics.read("records_total").items()}

    def advance(self) -> bool:
        """Sends and samples for a moment. False once the last record has come out."""
        if self._running.done():
            self._running.result()
            raise TidegateError("the demo's worker stopped early")
        handled = sum(self.totals().values())
        if handled == self._limit:
            self._sample(0.3)
            return False
        until = min(handled + _MAX_AHEAD, self.sent + 2000, self._limit or self.sent + 2000)
        if until <= self.sent:
            time.sleep(0.005)
        for number in range(self.sent, until):
            self._cluster.host.produce(
                SOURCE, self._orders[number % _DISTINCT_ORDERS], b"%d" % number, number % _PARTITIONS
            )
        self.sent = max(self.sent, until)
        self._cluster.host.poll(0)
        self._sample(0)
        return True

    def _sample(self, timeout: float) -> None:
        latest: dict[str, tuple[Record, str]] = {}
        for record in self._reader.read(timeout).records():
            headers = dict(record.headers)
            reasons, marks = headers.get("tidegate.reasons"), headers.get("conduktor.dataquality.violations")
            forwarded = "forwarded JSON" if (record.value or b"").startswith(b"{") else "forwarded Avro"
            note = "; ".join(orjson.loads(reasons)) if reasons else (marks or b"").decode()
            latest["blocked" if reasons else "marked" if marks else forwarded] = record, note
        for kind, (record, note) in latest.items():
            values = (self._orders[int(record.key or 0) % _DISTINCT_ORDERS], record.value or b"")
            before, after = (value if value.startswith(b"{") else self._avro.decode(value) or b"" for value in values)
            self.samples[kind] = Example(before, after, note)
