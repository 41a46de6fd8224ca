"""A broker of their own: it cleans up fast, and an erasure pauses any worker that lacks the master key."""

import itertools
import zipfile

import orjson
import pytest
from confluent_kafka import TopicPartition, admin

from tests.support.broker import Broker
from tests.support.kafka import Kafka, WorkerProcess, eventually
from tests.support.resources import resource, write
from tidegate.audit import AuditLog
from tidegate.gdpr.erasure import Erasures
from tidegate.gdpr.export import export
from tidegate.gdpr.lineage import Sources, trace
from tidegate.gdpr.subject import Subject
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.vault import MasterKey

COMPACT = {"cleanup.policy": "compact"}
ELASTIC = "io.confluent.connect.elasticsearch.ElasticsearchSinkConnector"
QUICK = {"segment.ms": 100, "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 100}
DELETING = {"behavior.on.null.values": "delete"}
_QUICK_CLEANING = {
    "log.cleaner.backoff.ms": 100,
    "log.retention.check.interval.ms": 200,
    "log.initial.task.delay.ms": 100,
    "auto.create.topics.enable": "false",
}
_numbers = itertools.count(1)


@pytest.fixture(scope="package")
def kafka(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka"), overrides=_QUICK_CLEANING) as broker:
        yield Kafka(broker)


@pytest.fixture(scope="package")
def cluster(kafka):
    return Cluster(KafkaSettings.from_options(kafka.broker.address))


@pytest.fixture(autouse=True)
def master(monkeypatch):
    monkeypatch.setenv("TIDEGATE_MASTER_KEY", "a master key that is only for the tests")
    return MasterKey.from_environment()


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def lines(data):
    return [orjson.loads(line) for line in data.splitlines()]


def under(key, value, **more):
    return value, {"key": key, **more}


def tombstones(kafka, topic):
    return sorted((each.partition(), each.key()) for each in kafka.read(topic) if each.value() is None)


def pending(result):
    return {step.id: step for step in result.steps if step.pending}


def elastic(topic, **config):
    return resource("Connector", "search", config={"connector.class": ELASTIC, "topics": topic, **config})


def delete_records(office, topic, before=-1, partition=0):
    [future] = office.kafka.admin.delete_records([TopicPartition(topic, partition, before)]).values()
    future.result()


def copied(files, topic=None):
    return [each["value"] for each in lines(files["records.jsonl"]) if topic in (None, each["topic"])]


class Office:
    """One test's topology, person and workers. Its topics are deleted afterwards."""

    def __init__(self, kafka, cluster, master, folder):
        self.kafka, self.cluster, self.master, self.folder = kafka, cluster, master, folder
        self.number = next(_numbers)
        self.id = 770_000_000 + self.number
        self.subject = Subject("customerId", str(self.id))
        self.audit = AuditLog(cluster)
        self.erasures = Erasures(cluster, master, audit=self.audit)
        self.file, self.resources, self.workers = folder / "topology.yaml", [], []
        # The settings that internal topics get back, since they outlast the test.
        self.restored = {}

    def declare(self, *resources):
        self.resources += resources
        write(self.file, *self.resources)

    def withdraw(self, *kinds):
        self.resources = [each for each in self.resources if each["kind"] not in kinds]
        self.declare()

    def run(self, *options):
        worker = self.start_worker("--until-end", *options)
        assert worker.exit_code() == 0, worker.log

    def plan(self, *overrides, **options):
        return self.erasures.plan(self.subject, self.lineage, overrides=overrides, **options)

    def command(self, *arguments):
        return ["gdpr", *arguments, "-f", self.file, "-b", self.kafka.broker.address]

    def topic(self, name, *records, config=None, partitions=1, **spec):
        name = self.kafka.create(f"{name}{self.number}", partitions, config)
        self.declare(resource("Topic", name, **(spec or {"identifiers": {"id": "customerId"}})))
        self.kafka.send(name, *records)
        return name

    @property
    def lineage(self):
        return trace(Sources([self.file]))

    def export(self, **options):
        target = self.folder / f"{next(_numbers)}.zip"
        result = export(self.subject, self.lineage, self.cluster, target, actor="dpo", audit=self.audit, **options)
        return result, unzipped(target)

    def erase(self, *overrides, **options):
        return self.erasures.erase(self.subject, self.lineage, actor="dpo", overrides=overrides, **options)

    def status(self):
        return self.erasures.status(self.erasures.latest(self.subject).id, self.lineage, actor="dpo")

    def start_worker(self, *options):
        arguments = ["-f", self.file, "-b", self.kafka.broker.address, "--group", f"g{self.number}", *options]
        self.workers.append(WorkerProcess(arguments, self.folder / f"worker-{len(self.workers)}.log"))
        return self.workers[-1]

    def alter(self, topic, settings):
        if topic.startswith("_"):
            self.restored.setdefault(topic, {name: self.kafka.settings(topic)[name] for name in settings})
        change = admin.AlterConfigOpType.SET
        entries = [
            admin.ConfigEntry(name, str(value), incremental_operation=change) for name, value in settings.items()
        ]
        changed = admin.ConfigResource("topic", topic, incremental_configs=entries)
        self.kafka.admin.incremental_alter_configs([changed])[changed].result()


@pytest.fixture
def office(kafka, cluster, master, tmp_path):
    office = Office(kafka, cluster, master, tmp_path)
    yield office
    for worker in office.workers:
        if worker.process.poll() is None:
            worker.stop()
        assert "Traceback" not in worker.log
    for topic, settings in office.restored.items():
        office.alter(topic, settings)
    for hold in office.erasures.holds():
        office.erasures.release(hold.id, actor="test")
    if topics := [name for name in cluster.topics() if not name.startswith(("__", "_tidegate."))]:
        for future in kafka.admin.delete_topics(topics).values():
            future.result()
        eventually(lambda: not cluster.topics().keys() & topics)
