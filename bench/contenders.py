"""The programs that move records between topics. `running(job)` starts one, gives its process, and stops it."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import orjson

from bench import settings
from bench.workload import POLICY, Workload
from tests.support.resources import route, write

TIDEGATE, COPY_LOOP, STREAMS, PYTHON = "Tidegate", "Copy loop", "Kafka Streams", "Python"

_ROUTE = "bench"
_STREAMS_PROJECT = Path(__file__).with_name("streams")
_STOP_SECONDS = 40


@dataclass(frozen=True)
class Job:
    address: str
    name: str
    # Each is a topic, or a prefix with a trailing *.
    source: str
    destination: str
    workload: Workload
    folder: Path
    # Of the destination's cluster, where that is another one.
    destination_address: str | None = None

    @property
    def group(self):
        return f"{self.name}.{_ROUTE}"


@contextmanager
def _until_sigterm(arguments, log):
    with log.open("wb") as output:
        process = subprocess.Popen([sys.executable, *arguments], stdout=output, stderr=output)
    try:
        yield process
        process.terminate()
        if process.wait(_STOP_SECONDS):
            raise RuntimeError(f"the contender exited with {process.returncode}")
    except BaseException:
        print(log.read_text()[-3000:], file=sys.stderr)
        raise
    finally:
        # SIGTERM first, which a supervisor passes on to its workers.
        process.terminate()
        try:
            process.wait(_STOP_SECONDS)
        finally:
            process.kill()


class Tidegate:
    enforces = True

    def __init__(self, *options, crosses=False):
        self._options, self.crosses = options, crosses

    def running(self, job):
        resources = [*job.workload.resources, route(_ROUTE, job.source, job.destination)]
        arguments = ["-m", "tidegate", "run", "-f", write(job.folder / "policy.yaml", *resources), "-b", job.address]
        arguments += ["--group", job.name, "--commit-interval", f"{settings.COMMIT_MILLISECONDS}ms"]
        arguments += ["-X", f"producer.compression.type={job.workload.compression}", *self._options]
        arguments += ["--schema-registry", job.workload.registry] if job.workload.registry else []
        if job.destination_address:
            arguments += ["--destination-bootstrap-servers", job.destination_address]
            arguments += ["--destination-kafka-option", f"producer.compression.type={job.workload.compression}"]
        return _until_sigterm(arguments, job.folder / "contender.log")


class PythonLoop:
    crosses = False

    def __init__(self, module, *, enforces):
        self._module, self.enforces = module, enforces

    def running(self, job):
        arguments = ["-m", self._module, job.address, job.group, job.source, job.destination, job.workload.compression]
        return _until_sigterm(arguments, job.folder / "contender.log")


class KafkaStreams:
    """One JVM serves every turn, and idles between them, so that the JIT's work is kept."""

    enforces, crosses = True, False

    def __init__(self, threads):
        self._threads = threads

    def __enter__(self):
        maven = ["mvn", "--batch-mode", "--quiet", "--file", _STREAMS_PROJECT / "pom.xml"]
        subprocess.run([*maven, "compile", "dependency:copy-dependencies"], check=True, stdout=sys.stderr)
        class_path = os.pathsep.join(str(_STREAMS_PROJECT / "target" / each) for each in ("classes", "dependency/*"))
        options = ["-XX:+UseParallelGC", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
        command = ["java", *options, "-cp", class_path, "tidegate.bench.StreamsPeer"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def running(self, job):
        own = {"bootstrap.servers": job.address, "application.id": job.group, "state.dir": str(job.folder)}
        own |= {"num.stream.threads": self._threads, "producer.compression.type": job.workload.compression}
        order = {"policy": str(POLICY), "source": job.source, "destination": job.destination}
        order["settings"] = settings.STREAMS | own
        self._process.stdin.write(orjson.dumps(order, option=orjson.OPT_APPEND_NEWLINE))
        yield self._process
        self._process.stdin.write(b"stop\n")
        if not self._process.stdout.readline():
            raise RuntimeError("Kafka Streams failed")
