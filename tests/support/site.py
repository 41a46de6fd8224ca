import itertools
import os
import subprocess
import sys

from tests.support.kafka import WorkerProcess
from tests.support.resources import write

_numbers = itertools.count()


class Site:
    """One test's own group, topic names, policy file and workers."""

    def __init__(self, kafka, folder):
        self.kafka, self.folder = kafka, folder
        self.group = f"t{os.getpid()}n{next(_numbers)}x"
        self.raw, self.clean, self.quarantine = map(self.topic, ["raw", "clean", "quarantine"])
        self.file = folder / "policy.yaml"
        self.workers = []

    def topic(self, name):
        return f"{self.group}.{name}"

    def configure(self, *resources):
        for each in resources:
            if each["kind"] == "Route":
                each["spec"].setdefault("quarantine", self.quarantine)
        write(self.file, *resources)

    def start(self, *options, **process):
        arguments = ["-f", self.file, "-b", self.kafka.broker.address, "--group", self.group, *options]
        self.workers.append(WorkerProcess(arguments, self.folder / f"worker-{len(self.workers)}.log", **process))
        return self.workers[-1]

    def run(self, *options, exit_code=0):
        worker = self.start("--until-end", *options)
        assert worker.exit_code() == exit_code
        return worker

    def command(self, *arguments, exit_code=0):
        """What a command prints, on both streams, for this test's cluster and group."""
        arguments = [*arguments, "-b", self.kafka.broker.address, "--group", self.group]
        done = subprocess.run([sys.executable, "-m", "tidegate", *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout if "json" in arguments else done.stdout + done.stderr

    def counts(self, route=None):
        counts = self.kafka.internal("_tidegate.counts.v1", self.group)
        return [count for count in counts if route in (None, count["route"])]

    def total(self, field, route=None):
        return sum(count[field] for count in self.counts(route))

    def events(self):
        return self.kafka.internal("_tidegate.violations.v1", self.group)
