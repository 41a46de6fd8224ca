"""A route's thread. It replaces a task that fails or stalls, so that one route's trouble stops no other."""

import time
from collections.abc import Mapping

from tidegate.errors import TidegateError
from tidegate.kafka import Cluster, Partition
from tidegate.supervised import Supervised
from tidegate.worker.assignment import Context, RouteAssignment
from tidegate.worker.task import RouteTask

# A task that has had nothing to write for this long is taken to be well.
_QUIET_SECONDS = 3
_STALL_SECONDS = 20


class RouteRunner(Supervised):
    def __init__(self, context: Context, route: str, assignment: RouteAssignment, routes: int) -> None:
        super().__init__(f"route-{route}", self._run_task, 0, quiet=True)
        self._context, self.route, self._routes = context, route, routes
        # The supervisor replaces it, and the thread takes it up between batches.
        self.assignment = assignment
        # Every record that it has yet to commit is checked against the erasures up to here.
        self.erasures = assignment.erasures
        # The latest one, which stays after it has ended.
        self._task: RouteTask | None = None
        self.joined = False
        # Why it has input and commits nothing.
        self.stall: str | None = None
        # Of the partitions that it reads, as last measured.
        self.lags: dict[Partition, int] = {}
        # The partitions that have input, each with its offset and since when.
        self._behind: dict[Partition, tuple[int, float]] = {}
        self._well_at = self._renewed_at = self._watched_at = time.monotonic()

    @property
    def faults(self) -> list[str]:
        outage = self._task.outage if self._task else None
        found = [self.problem, outage and f'route "{self.route}" waits: {outage}']
        return list(filter(None, found)) or list(filter(None, [self.stall]))

    @property
    def gaps(self) -> dict[Partition, str]:
        """The partitions that are paused, each with what to tell the user."""
        paused = dict(self._task.checkpoint.paused) if self._task and not self._context.options.accept_data_loss else {}
        return {at: f"{cause}; it is paused until --accept-data-loss" for at, cause in paused.items() if cause}

    def offsets(self) -> dict[Partition, int]:
        """The committed offset of each partition that it should be reading."""
        if not (task := self._task):
            return {}
        committed, paused = dict(task.checkpoint.committed), dict(task.checkpoint.paused)
        return {at: offset for at, offset in committed.items() if at not in paused and at[0] in self.assignment.plans}

    def watch(self, cluster: Cluster, ends: Mapping[Partition, int]) -> None:
        """Called from outside, with the sources' ends, since a stuck thread or a dead client reports nothing."""
        now, task, patience = time.monotonic(), self._task, _STALL_SECONDS + self._context.options.commit_interval
        # The time during which the whole process was frozen says nothing of the route.
        earlier, self._watched_at = self._behind if now - self._watched_at < patience else {}, now
        offsets = self.offsets()
        self.lags = {at: max(0, ends[at] - offset) for at, offset in offsets.items() if at in ends}
        self._behind = {
            at: earlier[at] if at in earlier and earlier[at][0] == offset else (offset, now)
            for at, offset in offsets.items()
            if offset < ends.get(at, 0)
        }
        self._well_at = self._well_at if self.problem else now
        # A busy route gets round to each partition in its own time.
        idle = task and (now - task.committed_at > patience or now - task.drained_at < patience / 2)
        stuck = {at: offset for at, (offset, since) in self._behind.items() if idle and now - since > patience}
        if not task or not stuck:
            self.stall = self.problem if now - self._well_at > patience else None
            return
        readable = cluster.offsets(stuck, "latest")
        if unread := [at for at, offset in stuck.items() if offset < readable[at]]:
            cause = "its clients make no progress, and are being replaced"
            if not (self.problem or task.outage) and now - self._renewed_at > patience:
                task.finished, self._renewed_at = True, now
        else:
            cause = "a transaction that is still open on the source holds them back"
        self.stall = f"{task.checkpoint.name(min(unread or stuck))} has records, and none is committed: {cause}"

    def _run_task(self) -> None:
        self.erasures, task, joined_at = self.assignment.erasures, None, None
        try:
            task = self._task = RouteTask(self._context, self.route, self.assignment, self._routes)
            while not self.stopping.is_set() and not task.finished:
                task.step(lambda: self.assignment)
                self.erasures = task.erasures
                if task.joined:
                    self.joined, joined_at = True, joined_at or time.monotonic()
                    if self.problem and (
                        task.committed_at > joined_at or time.monotonic() - joined_at > _QUIET_SECONDS
                    ):
                        self.report(None)
            task.commit()
        except TidegateError as error:
            # Shown at once, because closing can take long when Kafka is the trouble.
            self.problem = f'route "{self.route}" will try again: {error}'
            raise TidegateError(self.problem) from None
        finally:
            if task:
                task.close()
