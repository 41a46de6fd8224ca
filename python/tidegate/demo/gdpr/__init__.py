"""A small shop on the embedded broker, for one customer's requests."""

import os
import secrets
import time
from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import orjson

from tidegate.demo.embedded import EmbeddedCluster
from tidegate.errors import TidegateError
from tidegate.gdpr.lineage import Sources, trace
from tidegate.gdpr.subject import Subject
from tidegate.kafka import ClusterError, NewTopic
from tidegate.kafka.cluster import TopicConfig
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import spans_of
from tidegate.vault import MasterKey
from tidegate.worker import Worker, WorkerOptions

TOPOLOGY = Path(__file__).with_name("topology.yaml")
SUBJECT = Subject("customerId", "42")
_PEOPLE = {42: "Ada", 420: "Grace", 7: "Linus"}
_WORKER_SECONDS = 60


class Shop(EmbeddedCluster):
    """The embedded broker keeps no topic settings, so these are the topology's. It neither compacts nor expires."""

    def __init__(self) -> None:
        super().__init__()
        # The worker takes its keys from the environment. A real master key is not for a demo.
        os.environ.pop("TIDEGATE_MASTER_KEY_FILE", None)
        os.environ.update({name: secrets.token_hex(32) for name in ("TIDEGATE_MASTER_KEY", "TIDEGATE_DEMO_HASH_KEY")})
        self.master = MasterKey.from_environment()
        self.lineage = trace(Sources([TOPOLOGY]))
        self.create(dict.fromkeys(self.lineage.topics, NewTopic(1)))

    def read_configs(self, names: Collection[str]) -> tuple[dict[str, TopicConfig], dict[str, ClusterError]]:
        known = self.lineage.topics
        return {name: TopicConfig(known[name].config if name in known else {}) for name in names}, {}

    def trade(self) -> None:
        """Writes customers and their events, computes the join and the aggregate, and runs the real worker."""
        for person, name in _PEOPLE.items():
            self._send(
                "customers", {"customerId": person, "name": name, "email": f"{name.lower()}@example.org"}, person
            )
        visits = Counter[int]()
        for number, person in enumerate([42, 420, 7, 42, 420, 42], 1):
            visits[person] += 1
            self._send("device-events", {"customerId": str(person), "ip": f"192.0.2.{number}", "battery": 42})
            self._send("visits", {"cid": person, "name": _PEOPLE[person], "ip": f"192.0.2.{number}"})
            self._send("visit-counts", {"cid": person, "visits": visits[person]}, person)
        self.host.flush()
        worker = Worker(TOPOLOGY, self, WorkerOptions(group="demo", worker_id="demo"))
        with ThreadPoolExecutor(1) as thread:
            running, deadline = thread.submit(worker.run), time.monotonic() + _WORKER_SECONDS
            try:
                while sum(worker.metrics.read("records_total").values()) < len(_PEOPLE):
                    if wait([running], 0.05).done or time.monotonic() > deadline:
                        raise TidegateError("the demo's worker did not pass the customers on")
            finally:
                worker.stop()

    def _send(self, topic: str, value: dict[str, object], key: int | None = None) -> None:
        self.host.produce(topic, orjson.dumps(value), None if key is None else str(key), 0)

    def encrypted_emails(self) -> dict[str, str]:
        """By name, as a reader of the masked topic gets them."""
        with Scanner(self.settings) as scanner:
            values = [each.value for each in scanner.records(spans_of(self, ["customers.analytics"]))]
        return {name: orjson.loads(value or b"")["email"] for name, value in zip(_PEOPLE.values(), values, strict=True)}
