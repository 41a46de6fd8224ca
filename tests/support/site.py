import itertools
import os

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

    def start(self, *options):
        arguments = ["-f", self.file, "-b", self.kafka.broker.address, "--group", self.group, *options]
        self.workers.append(WorkerProcess(arguments, self.folder / f"worker-{len(self.workers)}.log"))
        return self.workers[-1]

    def run(self, *options, exit_code=0):
        worker = self.start("--until-end", *options)
        assert worker.exit_code() == exit_code
        return worker

    def counts(self, route=None):
        counts = self.kafka.internal("_tidegate.counts.v1", self.group)
        return [count for count in counts if route in (None, count["route"])]

    def total(self, field, route=None):
        return sum(count[field] for count in self.counts(route))

    def events(self):
        return self.kafka.internal("_tidegate.violations.v1", self.group)
