"""Work that scans topics, and so outlasts a request. It is kept in memory only, since it knows an identifier."""

import logging
import secrets
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from tidegate.errors import TidegateError
from tidegate.server.refusals import NotFound, TooManyAttempts

log = logging.getLogger("tidegate")

KEPT_SECONDS = 3600
MAX_RUNNING = 4
MAX_KEPT = 200
Kind = Literal["scan", "export", "plan", "erasure", "status"]


@dataclass(eq=False)
class Job:
    kind: Kind
    owner: str
    # Of the case.
    reference: str = ""
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    state: Literal["running", "done", "failed"] = "running"
    # The topic that is being read, and how many of its offsets of how many.
    progress: tuple[str, int, int] = ("", 0, 0)
    result: Any = field(default=None, repr=False)
    error: str | None = None
    # The jobs that it has taken the place of, whose addresses lead to it.
    follows: tuple[str, ...] = ()
    # Closed when it is discarded.
    kept: ExitStack = field(default_factory=ExitStack)

    def advance(self, topic: str, done: int = 0, total: int = 0) -> None:
        self.progress = topic, done, total


class Jobs:
    """Each is seen only by whoever started it. It is discarded an hour after its end."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def start(self, kind: Kind, owner: str, work: Callable[[Job], object], reference: str = "") -> Job:
        job = Job(kind, owner, reference)
        with self._lock:
            if sum(each.state == "running" for each in self._jobs.values()) >= MAX_RUNNING:
                raise TooManyAttempts(f"{MAX_RUNNING} scans are running; try again when one has ended")
            if len(self._jobs) >= MAX_KEPT:
                raise TooManyAttempts(f"{MAX_KEPT} results are being kept; discard some, or wait for them to expire")
            self._jobs[job.id] = job
        threading.Thread(target=self._run, args=[job, work], name=f"privacy-{kind}", daemon=True).start()
        return job

    def _run(self, job: Job, work: Callable[[Job], object]) -> None:
        try:
            job.result, job.state = work(job), "done"
        except TidegateError as error:
            job.error, job.state = str(error), "failed"
        except Exception as error:
            # Without its message, which could quote the identifier or a record.
            log.error(
                "a %s failed with %s\n%s", job.kind, type(error), "".join(traceback.format_tb(error.__traceback__))
            )
            job.error, job.state = "it failed unexpectedly; the server's log has the place", "failed"
        expiry = threading.Timer(KEPT_SECONDS, self.discard, [job.id])
        expiry.daemon = True
        expiry.start()

    def of(self, owner: str) -> list[Job]:
        """The newest first."""
        with self._lock:
            return [job for job in reversed(self._jobs.values()) if job.owner == owner]

    def get(self, owner: str, job_id: str) -> Job:
        if (job := self._jobs.get(job_id)) and job.owner == owner:
            return job
        raise NotFound("job", job_id, "the server keeps one for an hour, and not through a restart")

    def succeed(self, earlier: Job, job: Job) -> None:
        job.follows = (*earlier.follows, earlier.id)
        self.discard(earlier.id)

    def successor(self, owner: str, job_id: str) -> Job | None:
        return next((job for job in self.of(owner) if job_id in job.follows), None)

    def discard(self, job_id: str) -> None:
        with self._lock:
            if job := self._jobs.pop(job_id, None):
                job.kept.close()
