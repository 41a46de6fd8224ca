"""A policy's page over HTTP, with 7 days of counts for 200 policies, while 50 workers commit ten times a second."""

import itertools
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import orjson

from bench.latency import Latency
from bench.rig import progress
from tests.support import counts
from tests.support.kafka import eventually
from tests.support.resources import cel, policy
from tests.support.server import ServerProcess, ok
from tidegate.server.figures import SPANS
from tidegate.server.figures.rollups import DAY, RINGS
from tidegate.storage.topics import COUNTS, VIOLATIONS
from tidegate.store import RESOURCES, Stored

PAGE, LIST = "A policy's page", "The list of policies"
DELAY = "Seconds from a count to the figures, at worst"
INTAKE = "Counts of 4 policies indexed a second"
RESTART = "Seconds to restart without the SQLite file"

WORKERS, POLICIES_EACH = 50, 4
POLICIES = [f"policy-{number}" for number in range(WORKERS * POLICIES_EACH)]
_RECORDS, _FAILING = 100, {"first": {3, 40, 41, 77}, "second": {40, 90}}
_VIOLATIONS = len(set().union(*_FAILING.values()))
_EVENTS_EACH, _REQUESTS = 500, 200


class Traffic:
    """Each worker has a topic and its policies."""

    def __init__(self, kafka):
        self._producer, self._count = kafka.producer(), counts.count("any", range(_RECORDS), _FAILING)
        self.commits = 0

    def commit(self, moment):
        first, own = self.commits * _RECORDS, self._count["policies"]["any"]
        for worker in range(WORKERS):
            policies = dict.fromkeys(POLICIES[worker::WORKERS], own)
            fields = {"route": f"route-{worker}", "topic": f"topic-{worker}", "time": moment, "policies": policies}
            fields |= {"firstOffset": first, "lastOffset": first + _RECORDS - 1}
            self._producer.produce(COUNTS.default_name, orjson.dumps(self._count | fields))
        self.commits += 1

    def fill(self):
        """A count in every slot of every rollup, which is the most that the index ever holds."""
        now = counts.now()
        for moment in sorted({now - age for ring in RINGS for age in range(0, ring.reach, ring.width)}):
            self.commit(moment)
        for offset, name in itertools.product(range(_EVENTS_EACH), POLICIES):
            self._producer.produce(VIOLATIONS.default_name, orjson.dumps(counts.event(name, offset)))
        self._producer.flush()

    def flow(self, stopped, sent):
        due = time.monotonic()
        while not stopped.wait((due := due + 0.1) - time.monotonic()):
            self.commit(counts.now())
            sent[self.commits] = time.monotonic()
        self._producer.flush()


def measure(rig):
    kafka = rig.kafka
    traffic = Traffic(kafka)
    with tempfile.TemporaryDirectory() as folder, ServerProcess(kafka, Path(folder)) as server:
        _store_last_week(kafka)
        eventually(lambda: len(ok(server.admin.get("/api/v1/figures/policies"))) == len(POLICIES))
        server.apply(*(_alert(name) for name in POLICIES))
        server.kill()
        traffic.fill()
        started = time.monotonic()
        server.start()
        eventually(lambda: _commits_shown(server) == traffic.commits)
        results = {INTAKE: traffic.commits * WORKERS / (time.monotonic() - started), PAGE: [], LIST: [], DELAY: 0}

        stopped, sent = Event(), {}
        with ThreadPoolExecutor(1) as thread:
            flowing = thread.submit(traffic.flow, stopped, sent)
            try:
                for _ in range(min(rig.options.rounds, 3)):
                    _round(server, sent, results)
            finally:
                stopped.set()
            flowing.result()

        server.kill()
        server.index.unlink()
        started = time.monotonic()
        server.start()
        eventually(lambda: _commits_shown(server) == traffic.commits)
        return results | {RESTART: time.monotonic() - started}


def _round(server, sent, results):
    pages, lists = [], []
    for number, name, span in zip(range(_REQUESTS), itertools.cycle(POLICIES), itertools.cycle(SPANS)):
        pages.append(_milliseconds(server, f"/policies/{name}?span={span}", name))
        if number % 10 == 0:
            lists.append(_milliseconds(server, "/policies", name))
        if missing := sent.get(_commits_shown(server) + 1):
            results[DELAY] = max(results[DELAY], time.monotonic() - missing)
    for name, times in [(PAGE, pages), (LIST, lists)]:
        percentiles = statistics.quantiles(times, n=100, method="inclusive")
        results[name].append(Latency(percentiles[49], percentiles[98]))
        progress(f"{name}: p50 {percentiles[49]:.0f} ms, p99 {percentiles[98]:.0f} ms")


def _milliseconds(server, path, name):
    started = time.perf_counter()
    response = server.admin.get(path)
    elapsed = time.perf_counter() - started
    if response.status_code != 200 or name not in response.text:
        raise RuntimeError(f"{path} answered with HTTP {response.status_code}, and without {name}")
    return elapsed * 1000


def _commits_shown(server):
    totals = ok(server.admin.get(f"/api/v1/policies/{POLICIES[-1]}/figures"))["totals"]
    if totals["evaluated"] * _VIOLATIONS != totals["violations"] * _RECORDS:
        raise RuntimeError("the figures are wrong")
    return totals["evaluated"] // _RECORDS


def _store_last_week(kafka):
    """Not through the API, since a policy counts only from when it was created."""
    resources = [cel(rule, "true") for rule in _FAILING]
    resources += [policy(name, list(_FAILING), f"topic-{n % WORKERS}", "report") for n, name in enumerate(POLICIES)]
    then = counts.now() - 8 * DAY
    stamps = {"created_at": then, "updated_at": then, "created_by": "admin", "updated_by": "admin"}
    keys = [{"key": f"{each['kind']}/{each['metadata']['name']}"} for each in resources]
    kafka.send(RESOURCES, *zip((Stored(data=each, **stamps).encode() for each in resources), keys, strict=True))


def _alert(name):
    alert = counts.alert(name, name, triggerAfter=10**9, withinInSeconds=600)
    return alert | {"metadata": {"name": name, "user": "admin"}}
