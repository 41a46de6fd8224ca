"""A real Kafka Connect worker on loopback, with Apache Kafka's file connectors and transforms."""

import subprocess
from pathlib import Path

import httpx

from tests.support.broker import class_path, free_ports
from tests.support.kafka import eventually

POM = Path(__file__).with_name("connect-pom.xml")
FILE_SINK = "org.apache.kafka.connect.file.FileStreamSinkConnector"
FILE_SOURCE = "org.apache.kafka.connect.file.FileStreamSourceConnector"
STRINGS = "org.apache.kafka.connect.storage.StringConverter"
# Field transforms need the value's structure. A file sink then writes it as Java prints a map: {id=7, name=Ann}.
JSON_VALUES = {
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter.schemas.enable": False,
}


class Connect:
    """Keys and values pass as text, unless a connector names a converter. Its own topics start with `_<group>.`"""

    def __init__(self, folder, bootstrap_servers, group="connect"):
        [port] = free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        self._folder = Path(folder)
        self._http = httpx.Client(base_url=self.url, timeout=90)
        settings = {
            "bootstrap.servers": bootstrap_servers,
            "group.id": group,
            "listeners": self.url,
            "key.converter": STRINGS,
            "value.converter": STRINGS,
            # The default scans every class of every jar.
            "plugin.discovery": "service_load",
            "offset.flush.interval.ms": 200,
            "scheduled.rebalance.max.delay.ms": 0,
            "offset.storage.partitions": 1,
            "status.storage.partitions": 1,
        }
        for kind in ("config", "offset", "status"):
            settings |= {f"{kind}.storage.topic": f"_{group}.{kind}", f"{kind}.storage.replication.factor": 1}
        self._properties = self._folder / "connect.properties"
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def __enter__(self):
        java = ["java", "-Xmx384m", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        command = [*java, "-cp", class_path(POM), "org.apache.kafka.connect.cli.ConnectDistributed", self._properties]
        with (self._folder / "connect.log").open("ab") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            eventually(self._is_healthy, 180)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._http.close()
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self._folder / "connect.log").read_text()

    @property
    def version(self):
        return self._http.get("/").json()["version"]

    def _is_healthy(self):
        assert self.process.poll() is None, f"Kafka Connect did not start:\n{self.log[-3000:]}"
        try:
            return self._http.get("/health").is_success
        except httpx.TransportError:
            return False

    def add(self, name, config):
        """Creates or replaces a connector, and waits until its task has started."""

        def accepted():
            response = self._http.put(f"/connectors/{name}/config", json=config)
            # 409 is a rebalance in progress.
            assert response.is_success or response.status_code == 409, response.text
            return response.is_success

        eventually(accepted, 90)
        eventually(lambda: self.state(name) in ("RUNNING", "FAILED"), 90)

    def file_sink(self, name, topics, config=None):
        """Returns the file, which gets a line for each record: its value, or `null` for a tombstone."""
        file = self._folder / f"{name}.txt"
        file.touch()
        self.add(name, {"connector.class": FILE_SINK, "topics": topics, "file": str(file), **(config or {})})
        return file

    def state(self, name):
        """Of the connector's first task: RUNNING, FAILED and so on, or None while it has none."""
        tasks = self._http.get(f"/connectors/{name}/status").json().get("tasks")
        return tasks[0]["state"] if tasks else None

    def remove(self, name):
        eventually(lambda: self._http.delete(f"/connectors/{name}").status_code in (204, 404), 90)
