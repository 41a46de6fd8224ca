"""A real Apache Kafka broker on loopback, for the tests and the benchmark."""

import base64
import hashlib
import socket
import subprocess
import time
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.installing import installing
from tidegate.kafka.failures import client_log

POM = Path(__file__).with_name("pom.xml")
DOWNLOADS = Path(__file__).parents[2] / ".kafka"
PASSWORD = "correct-horse"
# They have no permission until a test grants it.
USERS = ["reader", "writer", "fixed", "operator"]
# The optimising compiler costs a test's broker more than it saves.
SHORT_LIVED = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


@installing()
def class_path(pom=POM):
    jars = DOWNLOADS / hashlib.sha256(pom.read_bytes()).hexdigest()[:12]
    if not (jars / "complete").exists():
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", pom, *goal], check=True)
        (jars / "complete").touch()
    return f"{jars}/*"


class Broker:
    """`address` needs no password and may do anything. `sasl_address` asks for one, and enforces ACLs."""

    def __init__(self, folder, heap="768m", *, ports=None, listeners=None, overrides=None, java_options=SHORT_LIVED):
        """`listeners` adds to the two, as {name: (protocol, address)}. `overrides` are broker settings."""
        port, sasl_port, controller_port = ports or free_ports(3)
        self.address, self.sasl_address = f"127.0.0.1:{port}", f"127.0.0.1:{sasl_port}"
        self._folder = Path(folder)
        self._java = ["java", f"-Xmx{heap}", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", *java_options]
        self._java += ["-cp", class_path()]
        self._properties = self._folder / "server.properties"
        listeners = {
            "PLAINTEXT": ("PLAINTEXT", self.address),
            "SASL_PLAINTEXT": ("SASL_PLAINTEXT", self.sasl_address),
            **(listeners or {}),
        }
        addresses = ",".join(f"{name}://{address}" for name, (_, address) in listeners.items())
        protocols = ",".join(f"{name}:{protocol}" for name, (protocol, _) in listeners.items())
        users = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{addresses},CONTROLLER://127.0.0.1:{controller_port}",
            "advertised.listeners": addresses,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
                f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "log.dirs": self._folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 3,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 3,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "group.consumer.min.heartbeat.interval.ms": 500,
            "group.consumer.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 1000,
            # Some tests write records with timestamps from 1970.
            "log.retention.ms": -1,
            "log.cleaner.dedupe.buffer.size": 8 * 1024 * 1024,
            **(overrides or {}),
        }
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        # The nodes of one cluster have the same voters, and no other cluster has them.
        voters = hashlib.sha256(settings["controller.quorum.voters"].encode()).digest()
        cluster_id = base64.urlsafe_b64encode(b"t" + voters[:15]).decode().rstrip("=")
        storage = ["kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", self._properties]
        if not (self._folder / "data").exists():
            subprocess.run([*self._java, *storage], check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.launch()
        self.await_answer()

    def launch(self):
        """Without waiting, since a node of a cluster answers only once a majority is up."""
        with (self._folder / "broker.log").open("ab") as output:
            self.process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._properties], stdout=output, stderr=output
            )

    def await_answer(self):
        admin = AdminClient({"bootstrap.servers": self.address, "reconnect.backoff.max.ms": 200, "logger": client_log})
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if admin.list_topics(timeout=1).brokers:
                    return
            except KafkaException:
                continue
        self.kill()
        raise RuntimeError(f"Kafka did not start:\n{(self._folder / 'broker.log').read_text()[-3000:]}")

    def kill(self):
        self.process.kill()
        self.process.wait()
