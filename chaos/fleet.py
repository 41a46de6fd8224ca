"""The workers: one `tidegate run --workers 3`, known only by its log and its metrics."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import httpx
import orjson
from prometheus_client.parser import text_string_to_metric_families

from chaos import workload
from chaos.checker import Findings
from chaos.waiting import Stalled, wait_until
from tests.support.broker import free_ports

WORKER_IDS = ("w-0", "w-1", "w-2")


class Fleet:
    def __init__(self, folder: Path, arguments: Sequence[str], findings: Findings) -> None:
        [port] = free_ports(1)
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=20)
        self._log = folder / "workers.log"
        self._command = [sys.executable, "-m", "tidegate", "run", "--log-format", "json", "--http", f"127.0.0.1:{port}"]
        self._command += ["--workers", str(len(WORKER_IDS)), "--worker-id", "w", "--group", workload.GROUP, *arguments]
        self._findings = findings
        self._counters: dict[object, float] = {}
        self._ended = 0

    def __enter__(self) -> Self:
        environment = os.environ | {"TIDEGATE_HASH_KEY": workload.HASH_KEY}
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                self._command, stdout=subprocess.DEVNULL, stderr=log, env=environment, process_group=0
            )
        return self

    def __exit__(self, *_: object) -> None:
        # The whole group, since a frozen worker would not notice that its parent has gone.
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._http.close()

    def pid(self, worker_id: str) -> int:
        starts = [each for each in self._entries() if each["message"].startswith(f"worker {worker_id} in group")]
        return int(starts[-1]["pid"]) if starts else 0

    def replace(self, worker_id: str, by: signal.Signals) -> None:
        pid = self.pid(worker_id)
        self._ended += 1
        # A look on either side, for the counters.
        restarts = self.metric("worker_restarts_total")
        os.kill(pid, by)
        wait_until(f"{worker_id} is replaced", lambda: self.pid(worker_id) != pid)
        wait_until("the restart is counted", lambda: self.metric("worker_restarts_total") > restarts)

    def send_all(self, number: signal.Signals) -> None:
        for worker_id in WORKER_IDS:
            os.kill(self.pid(worker_id), number)

    def times_logged(self, words: str) -> int:
        return sum(words in each["message"] for each in self._entries())

    def problems(self) -> str:
        response = self._get("/readyz")
        return "no answer" if response is None else "" if response.status_code == 200 else response.text

    def metric(self, name: str, **labels: str) -> float:
        """Every look also checks that no counter has gone backwards."""
        response, total = wait_until("the metrics are served", lambda: self._get("/metrics")), 0.0
        for family in text_string_to_metric_families(response.text):
            for sample in family.samples:
                series = (sample.name, *sample.labels.values())
                if family.type == "counter":
                    if sample.value < self._counters.get(series, 0):
                        self._findings.add("a counter went backwards", str(series))
                    self._counters[series] = sample.value
                if sample.name == f"tidegate_{name}" and labels.items() <= sample.labels.items():
                    total += sample.value
        return total

    def stop(self) -> None:
        """Also judges how the workers behaved."""
        if (restarts := self.metric("worker_restarts_total")) != self._ended:
            self._findings.add("a worker died of itself", f"{restarts:g} restarts after {self._ended} signals")
        self._process.terminate()
        if code := self._process.wait(60):
            self._findings.add("a failed exit", f"code {code}")
        for number, line in enumerate(self._log.read_bytes().splitlines(), 1):
            # Paths may hold the bare word.
            if re.search(rb"@%s|%s note" % (workload.PRIVATE, workload.PRIVATE), line):
                self._findings.add("a record's contents in the log", f"line {number}")
            if not line.startswith(b"{") or "exception" in orjson.loads(line):
                self._findings.add("an unexpected error in the log", f"line {number}")

    def _entries(self) -> list[dict[str, Any]]:
        return [orjson.loads(line) for line in self._log.read_bytes().split(b"\n")[:-1] if line.startswith(b"{")]

    def _get(self, path: str) -> httpx.Response | None:
        if self._process.poll() is not None:
            raise Stalled(f"tidegate exited with code {self._process.returncode}")
        try:
            return self._http.get(path)
        except httpx.TransportError:
            return None
