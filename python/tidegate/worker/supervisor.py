"""The worker's main thread. It follows the policies and the cluster's topics, and keeps each route's thread at work."""

import time
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from tidegate.errors import TidegateError
from tidegate.kafka import Cluster, ClusterError, KafkaSettings
from tidegate.keychain import MasterKey, provide_hash_keys
from tidegate.keychain.kms import configured_kms
from tidegate.metrics import Metrics
from tidegate.policies import Paths, PolicySet
from tidegate.policies.hash_keys import stored_keys
from tidegate.policies.loader import as_paths
from tidegate.presence import Heartbeat, HeartbeatPublisher
from tidegate.presence.heartbeat import WRAPPING_KEY, usual_client_id
from tidegate.registry import SchemaSource
from tidegate.routes.history import Histories, KeyChanged
from tidegate.store import Store
from tidegate.worker.activity import RouteAccounts, in_force, told
from tidegate.worker.assignment import Context
from tidegate.worker.blocks import BlockWatch
from tidegate.worker.end_of_input import EndOfInput
from tidegate.worker.http import serving
from tidegate.worker.identity import claim_worker_id
from tidegate.worker.options import WorkerOptions
from tidegate.worker.planner import Planner, Schedule
from tidegate.worker.process import raise_file_limit
from tidegate.worker.reloader import Loaded, Reloader
from tidegate.worker.runner import RouteRunner
from tidegate.worker.status import Level, Trouble, WorkerStatus, log

_TICK_SECONDS = 0.15
_DISCOVERY_SECONDS = 2
_SHUTDOWN_SECONDS = 20
# A job that runs --until-end must end, so it gives up where a service would wait.
_PATIENCE_SECONDS = 5
_LOAD_PATIENCE_SECONDS = 15
_MAX_FAILURES = 5
# Open files: of the worker itself, of a route, and of a route for each broker.
_OWN_FILES, _ROUTE_FILES, _BROKER_FILES = 100, 12, 6


class Worker:
    def __init__(
        self,
        paths: Paths,
        kafka: KafkaSettings | Cluster,
        options: WorkerOptions | None = None,
        schemas: SchemaSource | None = None,
    ) -> None:
        """Loads the policies, and raises PolicyError if they are bad. With `options.follow`, `paths` may be empty.

        With a KMS key, it is `run` that loads them, once it has the secrets.
        """
        self._options = options or WorkerOptions()
        self._schemas = schemas
        self.metrics = Metrics()
        self.status = WorkerStatus(self.metrics)
        self._blocks = BlockWatch()
        # They go out with each heartbeat.
        self.marks: dict[str, Any] = {WRAPPING_KEY: None}
        self._cluster = kafka if isinstance(kafka, Cluster) else Cluster(kafka)
        self._store = Store(self._cluster) if self._options.follow else None
        self._master, unlock = MasterKey.in_variables(), self._unlock if configured_kms() else None
        self._reloader = Reloader(as_paths(paths), self._options.cluster, self.metrics, self._store, unlock)
        self._cluster.settings.check()
        self._history = Histories(self._cluster)
        self._file_limit = raise_file_limit()
        self._runners: dict[str, RouteRunner] = {}
        self._stopped: dict[str, RouteRunner] = {}
        self._schedule = Schedule()
        self._scheduled: PolicySet | None = None
        self._in_force: Loaded | None = None
        self._activity = RouteAccounts(self.metrics, self._blocks, self._cluster.settings.destination)
        self._reachable = False
        # A plain flag, because a signal handler sets it and must take no lock.
        self._stopping = False

    def blocking(self) -> dict[str, str]:
        """For each route that blocks every record, why, and what to try."""
        return dict(self._blocks.accounts)

    def stop(self) -> None:
        """Asks `run` to finish the open batch and return. Safe from a signal handler or another thread."""
        self._stopping = True

    def run(self) -> bool:
        """Runs until `stop`, or the end of the input. False if Kafka kept a route from stopping cleanly."""
        options = self._options
        self.status.report("kafka", ["connecting to Kafka"], quiet=True)
        with ExitStack() as stack:
            worker_id = options.worker_id or stack.enter_context(claim_worker_id(options.group))
            log.info("worker %s in group %s, %s", worker_id, options.group, options.guarantee)
            context = Context(
                self._cluster, options, worker_id, self.metrics, self._history, self._schemas, self._blocks
            )
            if options.http:
                stack.enter_context(serving(options.http, self.metrics, self.status))
            if self._store:
                stack.enter_context(self._store)
            stack.enter_context(self._reloader)
            publisher = HeartbeatPublisher(self._cluster, lambda: self._heartbeat(worker_id))
            publisher.start()
            try:
                self._await_first_load()
                self._supervise(context, publisher)
            finally:
                clean = self._stop_routes()
                publisher.stop(clean=clean)
        return clean

    def _unlock(self) -> None:
        """All that it needs of the KMS, so that an outage there does not stop it later."""
        self._master = MasterKey.if_configured(self._cluster)
        provide_hash_keys(self._cluster)
        stored_keys()

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self._cluster, self._options, self._history, self._schemas, self._master)

    def _await_first_load(self) -> None:
        started_at = time.monotonic()
        store = self._store
        while not self._reloader.loaded and not self._stopping:
            waited, error = time.monotonic() - started_at, self._reloader.error
            cause = (store and store.problem) or self._reloader.problem
            problems = [f"the policies are bad: {each}" for each in self._load_problems()]
            problems = problems or [cause or "loading the policies"]
            self.status.report("kafka", problems, quiet=bool(error) or not cause or waited < _DISCOVERY_SECONDS)
            is_overdue = error or (store and store.lost) or waited > _LOAD_PATIENCE_SECONDS
            if (error and not store) or (self._options.until_end and is_overdue):
                raise error or TidegateError(f"not all input was read: {problems[0]}")
            time.sleep(_TICK_SECONDS)

    def _load_problems(self) -> list[str]:
        """Without the quoted lines, which may hold a secret."""
        error = self._reloader.error
        return [f"{each.message} at {each.place}" for each in (error.problems if error else ())]

    def _heartbeat(self, worker_id: str) -> Heartbeat:
        problems, load_problems, loaded = self.status.problems(), self._load_problems(), self._in_force
        routes = []
        if loaded:
            problems += [f"the policies are bad, so the last good ones stay in force: {each}" for each in load_problems]
            runners = dict(self._runners)
            routes = self._activity.of_routes(loaded.policies, self._schedule, runners, reachable=self._reachable)
        return Heartbeat(
            group=self._options.group,
            id=worker_id,
            time=time.time_ns() // 1_000_000,
            client=self._cluster.settings.for_role("consumer").get("client.id", usual_client_id(worker_id)),
            follows=self._options.follow,
            revision=loaded.revision if loaded else None,
            policies=in_force(loaded.policies) if loaded else [],
            from_files=loaded.policies.catalog.from_files() if loaded else [],
            problems=told(problems),
            load_problems=told(load_problems),
            # Before the first good load, the status only repeats why there has been none.
            own_problems=told(self.status.of_no_route()) if loaded or not load_problems else [],
            routes=routes,
            marks=self.marks,
        )

    def _supervise(self, context: Context, publisher: HeartbeatPublisher) -> None:
        end = EndOfInput(self._cluster, self._options) if self._options.until_end else None
        started_at, planned_at, seen = time.monotonic(), float("-inf"), None
        while not self._stopping and (loaded := self._reloader.loaded):
            policies = loaded.policies
            if policies is not seen or time.monotonic() - planned_at > _DISCOVERY_SECONDS:
                self._plan(context, policies)
                self._watch_for_stalls()
                planned_at, seen = time.monotonic(), policies
            if self._scheduled is policies and loaded != self._in_force:
                self._in_force = loaded
                publisher.beat_now()
            self._report_threads()
            self._update_marks(publisher)
            if end and self._has_ended(end, patient=time.monotonic() - started_at < _PATIENCE_SECONDS):
                return
            time.sleep(_TICK_SECONDS)

    def _report_threads(self) -> None:
        self.status.report("threads", filter(None, [each.problem for each in (self._reloader, self._store) if each]))
        runners = self._runners.items()
        joining = [Trouble(f'route "{name}" is joining its group', name) for name, each in runners if not each.joined]
        self.status.report("joining", joining, quiet=True)
        self.status.report("runners", [Trouble(fault, name) for name, each in runners for fault in each.faults])
        gaps = [Trouble(gap, name) for name, each in runners for gap in each.gaps.values()]
        self.status.report("gaps", gaps, Level.PAUSED)

    def _watch_for_stalls(self) -> None:
        partitions = {partition for runner in self._runners.values() for partition in runner.offsets()}
        try:
            ends = self._cluster.offsets(partitions, "latest", committed_only=False) if self._reachable else {}
            for runner in self._runners.values():
                runner.watch(self._cluster, ends)
            self.status.report("stalls", [])
        except ClusterError as error:
            for runner in self._runners.values():
                runner.lags = {}
            self.status.report("stalls", [f"whether the routes keep up is unknown: {error}"])
        self.metrics.replace("route_stalled", {(name,): bool(each.stall) for name, each in self._runners.items()})

    def _update_marks(self, publisher: HeartbeatPublisher) -> None:
        running = (runner for runner in (*self._runners.values(), *self._stopped.values()) if runner.is_alive())
        reached = min([self._schedule.erasures, *(runner.erasures for runner in running)])
        generation = self._schedule.wrapping_key
        if (reached, generation) != (self.marks.get("erasures", 0), self.marks[WRAPPING_KEY]):
            self.marks |= {"erasures": reached, WRAPPING_KEY: generation}
            publisher.beat_now()

    def _plan(self, context: Context, policies: PolicySet) -> None:
        first = self._scheduled is None
        try:
            self._planner.refresh()
        except ClusterError as error:
            self._reachable = False
            self.status.report("kafka", [str(error)])
            if not first and policies is not self._scheduled:
                self._hand_out(context, self._planner.schedule(policies, reachable=False))
                self._scheduled = policies
            return
        if self._store and self._store.lost:
            # Any route may have had a stored mask.
            schedule = Schedule(faults=[Trouble("every route is paused until the stored resources are back")])
        else:
            schedule = self._planner.schedule(policies, reachable=True)
        if first and schedule.changed_keys:
            raise KeyChanged("\n".join(each.text for each in schedule.changed_keys))
        self._hand_out(context, schedule)
        earlier = set(self._schedule.running)
        for source in (each for each in schedule.running if each not in earlier):
            log.info("%s runs with %s", source, ", ".join(source.selection.names) or "no policy of its own")
        self._reachable, self._scheduled, self._schedule = True, policies, schedule
        self._report_threads()
        self.status.warn("warnings", schedule.warnings)
        self.status.report("faults", schedule.faults)
        self.status.report("paused", schedule.paused, Level.PAUSED)
        # With no route at work, there is no evidence that one could be.
        self.status.report("missing", schedule.missing, Level.MISSING if schedule.running else Level.PAUSED)
        self.status.report("kafka", [])

    def _hand_out(self, context: Context, schedule: Schedule) -> None:
        self._fit_file_limit(schedule)
        for route in self._runners.keys() - schedule.assignments.keys():
            self._stopped[route] = self._runners.pop(route)
            self._stopped[route].stop(0)
        self._stopped = {route: runner for route, runner in self._stopped.items() if runner.is_alive()}
        for route, assignment in schedule.assignments.items():
            if runner := self._runners.get(route):
                if runner.assignment != assignment:
                    runner.assignment = assignment
                continue
            # Two threads of one route would fence each other.
            if stopped := self._stopped.pop(route, None):
                stopped.join(_SHUTDOWN_SECONDS)
            self._runners[route] = RouteRunner(context, route, assignment, len(schedule.assignments))
            self._runners[route].start()

    def _fit_file_limit(self, schedule: Schedule) -> None:
        """librdkafka would only time out, on every route."""
        each = _ROUTE_FILES + _BROKER_FILES * sum(each.brokers for each in {self._cluster, self._cluster.destination})
        routes = sorted(schedule.assignments, key=lambda route: route not in self._runners)
        if excess := routes[max(1, (self._file_limit - _OWN_FILES) // each) :]:
            cause = (
                f"{len(excess)} of {len(routes)} routes do not run: they need about {_OWN_FILES + each * len(routes)} "
                f"open files, and the limit is {self._file_limit}; raise it with ulimit -n"
            )
            schedule.faults.append(Trouble(cause))
            schedule.assignments = {route: each for route, each in schedule.assignments.items() if route not in excess}
            schedule.running = [source for source in schedule.running if source.route_name not in excess]

    def _has_ended(self, end: EndOfInput, *, patient: bool) -> bool:
        runners, schedule = self._runners.values(), self._schedule
        if self._reachable and not any(runner.failures_in_a_row >= _MAX_FAILURES for runner in runners):
            gaps = {runner.route: runner.gaps for runner in runners}
            try:
                if not all(runner.joined for runner in runners) or not end.reached(schedule, gaps):
                    return False
            except ClusterError as error:
                self.status.warn("end", [str(error)])
                return False
            if not (schedule.faults or schedule.paused or schedule.missing or any(gaps.values())):
                return True
        if patient or (self._scheduled and not self._reachable):
            return False
        self._report_threads()
        raise TidegateError("\n  ".join(["not all input was read:", *self.status.problems()]))

    def _stop_routes(self) -> bool:
        runners = [*self._runners.values(), *self._stopped.values()]
        for runner in runners:
            runner.stop(0)
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        for runner in runners:
            runner.join(max(0, deadline - time.monotonic()))
        if unfinished := [runner.name for runner in runners if runner.is_alive()]:
            log.warning(
                "Kafka did not answer %s in time; what was not committed will be read again",
                ", ".join(unfinished),
            )
        return not unfinished
