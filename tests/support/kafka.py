"""Producing, reading and running workers against the real broker."""

import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import orjson
import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition, admin
from prometheus_client.parser import text_string_to_metric_families

from tests.support import wire
from tests.support.broker import PASSWORD, free_ports
from tidegate.kafka.failures import client_log


def eventually(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def values(messages):
    return [message.value() and orjson.loads(message.value()) for message in messages]


def reasons(message):
    return orjson.loads(dict(message.headers())["tidegate.reasons"])


class Kafka:
    def __init__(self, broker):
        self.broker = broker
        self.config = {"bootstrap.servers": broker.address, "logger": client_log}
        self.admin = admin.AdminClient(self.config)

    def partitions(self, topic):
        found = self.admin.list_topics(timeout=20).topics.get(topic)
        return len(found.partitions) if found else 0

    def create(self, topic, partitions=1, config=None):
        futures = self.admin.create_topics([admin.NewTopic(topic, partitions, config=config or {})])
        futures[topic].result()
        eventually(lambda: self.partitions(topic) == partitions)
        return topic

    def delete(self, *topics):
        for future in self.admin.delete_topics(list(topics)).values() if topics else ():
            future.result()
        eventually(lambda: not self.admin.list_topics(timeout=20).topics.keys() & topics)

    def delete_group(self, group):
        eventually(lambda: not self.admin.delete_consumer_groups([group])[group].exception())

    def recreate(self, topic, partitions=1, config=None):
        self.delete(topic)
        return self.create(topic, partitions, config)

    @contextmanager
    def emptied(self):
        """For tests of what belongs to a whole cluster, such as keys, erasures and stored resources."""

        def empty():
            self.delete(*(name for name in self.admin.list_topics(timeout=20).topics if not name.startswith("__")))

        empty()
        yield self
        empty()

    def grow(self, topic, partitions):
        self.admin.create_partitions([admin.NewPartitions(topic, partitions)])[topic].result()
        eventually(lambda: self.partitions(topic) == partitions)

    def settings(self, topic):
        [future] = self.admin.describe_configs([admin.ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in future.result().items()}

    def grant(self, user, kind, prefix, *operations, pattern="prefixed"):
        bindings = [
            admin.AclBinding(kind, prefix, pattern, f"User:{user}", "*", operation, "allow") for operation in operations
        ]
        for future in self.admin.create_acls(bindings).values():
            future.result()

    def login(self, user, password=PASSWORD):
        settings = ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN"]
        settings += [f"sasl.username={user}", f"sasl.password={password}"]
        return ["-b", self.broker.sasl_address, *(word for setting in settings for word in ("-X", setting))]

    def producer(self, config=None):
        defaults = {"enable.idempotence": True, "message.max.bytes": 64 << 20, "queue.buffering.max.messages": 0}
        return Producer(self.config | defaults | (config or {}))

    def send(self, topic, *records, config=None, **fields):
        """A record is bytes, None, JSON data, or a tuple of a value and the other arguments of produce."""
        failures = []
        producer = self.producer({"on_delivery": lambda error, _: error and failures.append(error), **(config or {})})
        producer.list_topics(topic, timeout=20)
        for record in records:
            value, own = record if isinstance(record, tuple) else (record, {})
            value = value if isinstance(value, bytes | None) else orjson.dumps(value)
            producer.produce(topic, value, **{"partition": 0, **fields, **own})
        assert producer.flush(60) == 0
        assert not failures

    def send_raw(self, topic, value, headers=(), timestamp=None):
        timestamp = int(time.time() * 1000) if timestamp is None else timestamp
        eventually(lambda: wire.produce(self.broker.address, topic, value, headers, timestamp) == 0)

    def read(self, topic, isolation="read_committed"):
        """All that a topic holds, or a list of topics, by partition and offset."""
        names = [topic] if isinstance(topic, str) else topic
        unfinished = {(name, number) for name in names for number in range(self.partitions(name))}
        settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        settings |= {"isolation.level": isolation, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        messages, deadline = [], time.monotonic() + 60
        with Consumer(self.config | settings) as consumer:
            consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in unfinished])
            while unfinished:
                assert time.monotonic() < deadline
                for message in consumer.consume(5000, 0.02):
                    if not message.error():
                        messages.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard((message.topic(), message.partition()))
                    else:
                        raise KafkaException(message.error())
        return sorted(messages, key=lambda message: (message.partition(), message.offset()))

    def wait_for(self, topic, count, seconds=40):
        """Exactly that many records. A transaction's markers reach readers a moment after its commit."""
        messages = eventually(lambda: (found := self.read(topic)) and len(found) >= count and found, seconds)
        assert len(messages) == count
        return messages

    def internal(self, topic, group):
        return [record for record in values(self.read(topic)) if record["group"] == group]


class WorkerProcess:
    def __init__(self, arguments, log, program=("-m", "tidegate"), **options):
        self._log = log
        [self.port] = free_ports(1)
        command = [sys.executable, *program, "run", "--http", f"127.0.0.1:{self.port}", *map(str, arguments)]
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, **options)

    @property
    def log(self):
        return self._log.read_text()

    def logs(self, text, seconds=40):
        return eventually(lambda: text in self.log, seconds)

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=5) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except urllib.error.URLError:
            return None, ""

    def not_ready(self, cause, seconds=40):
        eventually(lambda: (answer := self.get("/readyz"))[0] == 503 and cause in answer[1], seconds)

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)

    def ready(self):
        eventually(lambda: self.get("/readyz")[0] == 200)
        return self

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples if sample.name == f"tidegate_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def entries(self):
        """The log, under --log-format json."""
        return [orjson.loads(line) for line in self.log.split("\n")[:-1]]

    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 2**20

    def peak_megabytes(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024

    def exit_code(self, seconds=120):
        return self.process.wait(seconds)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.exit_code() == 0

    def kill(self):
        self.process.kill()
        self.process.wait()
