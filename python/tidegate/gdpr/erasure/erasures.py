"""Planning, carrying out and checking erasure requests."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cache, partial
from typing import Any

from tidegate.audit import AuditLog, Change
from tidegate.errors import TidegateError
from tidegate.gdpr.erasure.assessment import Assessment
from tidegate.gdpr.erasure.held import HeldPeople
from tidegate.gdpr.erasure.model import (
    Action,
    Hold,
    LegalHold,
    Override,
    Plan,
    Request,
    Status,
    Step,
)
from tidegate.gdpr.erasure.register import Register, checked_day, event_of
from tidegate.gdpr.erasure.request_table import Book
from tidegate.gdpr.erasure.suppression import await_workers, cover, suppress, worker_steps
from tidegate.gdpr.erasure.survey import Holding, survey
from tidegate.gdpr.erasure.tombstones import write_tombstones
from tidegate.gdpr.hash_keys import checked_scope
from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.lineage.model import kind_of, name_of
from tidegate.gdpr.lineage.past import Past
from tidegate.gdpr.lineage.remotes import locate
from tidegate.gdpr.lineage.tracing import with_history
from tidegate.gdpr.scope import Scope
from tidegate.gdpr.search import Gaps, Progress, Search
from tidegate.gdpr.subject import Subject, digest_of, new_request_id
from tidegate.kafka import Cluster
from tidegate.kafka.cluster import TopicConfig
from tidegate.registry import SchemaSource
from tidegate.vault import MasterKey, Vault

WORKER_SECONDS = 60
# A status waits only as long as a healthy worker takes.
_STATUS_SECONDS = 8
# A request is one record.
_MAX_OTHERS = 5000
_SUPPRESS = Step("workers", "suppress", "workers and replay drop the person's later records")


class Erasures(Register):
    """Its methods block, and raise TidegateError. Every change enters the audit log under `actor`."""

    def __init__(
        self, cluster: Cluster, master: MasterKey, schemas: SchemaSource | None = None, audit: AuditLog | None = None
    ) -> None:
        super().__init__(cluster, master, audit)
        self._cluster, self._schemas = cluster, schemas
        self._vault = Vault(cluster, master)

    def plan(
        self,
        subject: Subject,
        lineage: Lineage,
        *,
        overrides: Collection[Override] = (),
        received: date | None = None,
        progress: Progress | None = None,
    ) -> Plan:
        """Writes nothing."""
        scope, book = checked_scope(subject, lineage, self._cluster), self._requests.read()
        request = self._request_for(subject, book, "", received)
        workers = list(worker_steps(self._cluster, scope.lineage.groups, ()))
        steps = self._assess(scope, request, book, overrides, progress).steps()
        return _plan(book, request, [*workers, *steps])

    def erase(
        self,
        subject: Subject,
        lineage: Lineage,
        *,
        actor: str,
        overrides: Collection[Override] = (),
        received: date | None = None,
        progress: Progress | None = None,
        reference: str = "",
        verbatim: bool = False,
    ) -> Plan:
        """Does all that needs no person and no further override. If the person has an open request, resumes it.

        In any other order than this, a worker could bring back a record or make a new key.
        """
        reference = subject.checked_reference(reference, verbatim=verbatim)
        scope = checked_scope(subject, lineage, self._cluster)
        request = self._begin(subject, actor, overrides, received, reference)
        offset = suppress(self._vault, request, scope)
        book = self._note(request, actor, "erase.suppress", {}, lambda known: replace(known, suppressed=True))
        if behind := await_workers(self._vault, offset, WORKER_SECONDS):
            self._enter(request, actor, "erase.stopped", {"cause": "workers have not taken up the suppression"})
            raise TidegateError(
                f"these workers have not taken up the suppression: {', '.join(behind)}. See to them, or stop them,"
                f" and resume the request {request.id}; nothing was deleted yet"
            )
        workers = list(worker_steps(self._cluster, scope.lineage.groups, ()))
        assessment = self._assess(scope, request, book, overrides, progress)
        steps, holds = [*workers, *assessment.steps()], book.holds()
        due = {name: keys for name in scope.topics if (keys := assessment.tombstones(name))}
        others = {digest_of(self._master, *each) for keys in due.values() for key in keys for each in key.others}

        def announce(book: Book) -> Change:
            _refuse_if_held(book, request, holds)
            planned = assessment.remembered(book.request(request.id))
            planned = replace(planned, others=sorted({*planned.others, *others})[:_MAX_OTHERS])
            keys = book.add_keys(request.id, {name: [each.key for each in due[name]] for name in due})
            counts = {"tombstones": {name: len(keys) for name, keys in due.items()}}
            return Change([event_of(actor, "erase.plan", request, counts)], [book.put_request(planned), *keys])

        with self._entering_a_stop(request, actor):
            self._requests.change(announce)
        ends = {name: write_tombstones(self._cluster, scope.topics[name], keys) for name, keys in due.items()}

        def with_tombstones(known: Request) -> Request:
            merged = {name: {**known.tombstoned.get(name, {}), **ends[name]} for name in ends}
            return replace(known, tombstoned={**known.tombstoned, **merged})

        book = self._note(request, actor, "erase.tombstones", {"topics": sorted(ends)}, with_tombstones)
        with self._entering_a_stop(request, actor):
            _refuse_if_held(book, request, holds)
        keyspaces = [name for name in scope.keyspaces if assessment.may_destroy(name)]
        self._destroy_keys(scope, keyspaces)

        def finish(book: Book) -> Change:
            known = book.request(request.id)
            destroyed = sorted({*known.destroyed, *_keyspaces(steps, "destroy-key"), *_keyspaces(steps, "wait")})
            left = book.put_check(request.id, [_after_erasing(step) for step in steps])
            event = event_of(actor, "erase.done", request, {"keyspaces": keyspaces})
            return Change([event], [book.put_request(replace(known, carried_out=True, destroyed=destroyed)), *left])

        book = self._requests.change(finish)
        return replace(_plan(book, book.request(request.id), steps), request=request.id, resumes=None)

    def status(self, request_id: str, lineage: Lineage, *, actor: str, progress: Progress | None = None) -> Status:
        """Scans again. Once nothing is left, the request is complete, and its identifier is forgotten."""
        book = self._requests.read()
        if (request := book.request(request_id)).completed:
            return book.status(request)
        scope, steps = checked_scope(self._subject(request), lineage, self._cluster), list[Step]()
        if may_complete := request.carried_out and not book.holds(request.digest):
            # Topics and hash keys that have come since are covered too.
            announce = cache(partial(self._enter, request, actor, "status.suppress", {}))
            behind = await_workers(self._vault, suppress(self._vault, request, scope, announce), _STATUS_SECONDS)
            steps += worker_steps(self._cluster, scope.lineage.groups, behind)
        assessment = self._assess(scope, request, book, (), progress)
        steps += assessment.steps()
        # Kafka compacts only a segment that a later record has closed, and that topic can be idle for long.
        if keyspaces := _keyspaces(steps, "wait"):
            self._enter(request, actor, "status.keys", {"keyspaces": keyspaces})
            self._destroy_keys(scope, keyspaces)

        def conclude(book: Book) -> Change:
            if book.request(request_id) != request:
                return Change()
            records, known = book.put_check(request_id, steps), assessment.remembered(request)
            pending = [step.id for step in book.with_sign_offs(request_id, steps) if step.pending]
            if pending or not may_complete or book.holds(request.digest):
                return Change(
                    [event_of(actor, "status", request, {"pending": pending})], [*records, book.put_request(known)]
                )
            records += [
                book.put_request(replace(known, sealed=None, others=(), completed=datetime.now(UTC))),
                *book.forget_keys(request_id),
            ]
            return Change([event_of(actor, "complete", request, {})], records)

        book = self._requests.change(conclude)
        return book.status(book.request(request_id))

    def cover(self, lineage: Lineage, *, announce: Callable[[str, str, Any], object] | None = None) -> list[str]:
        """Has workers drop all erased people on the topics that have come since. Returns those topics.

        If there are any, `announce` is first given the action, target and details of an audit entry.
        """
        enter = (lambda topics: announce("gdpr.cover", "Erasures", {"topics": topics})) if announce else None
        return cover(self._vault, with_history(lineage, Past(self._cluster)), enter)

    def _request_for(self, subject: Subject, book: Book, actor: str, received: date | None) -> Request:
        today, digest, received = datetime.now(UTC).date(), subject.digest(self._master), checked_day(received)
        if request := book.open_request(digest):
            # To ask again does not give more time.
            return replace(request, received=min(request.received, received or request.received))
        sealed = self._master.seal(subject.value.encode())
        return Request(new_request_id(), subject.tag, digest, actor, received or today, sealed)

    def _begin(
        self, subject: Subject, actor: str, overrides: Collection[Override], received: date | None, reference: str
    ) -> Request:
        """A request under a hold is recorded too, as its deadline runs."""

        def begin(book: Book) -> Change:
            request = self._request_for(subject, book, actor, received)
            # The same person may ask again under another case.
            references = dict.fromkeys(filter(None, [*request.reference.split(" and "), reference]))
            request = replace(request, reference=" and ".join(references))
            details = {"received": str(request.received), "reference": request.reference}
            if book.holds(request.digest):
                return Change([event_of(actor, "erase.refused", request, details)], [book.put_request(request)])
            event = event_of(actor, "erase", request, {"overrides": sorted(overrides), **details})
            return Change([event], [book.put_request(replace(request, carried_out=False))])

        book = self._requests.change(begin)
        request = self._request_for(subject, book, actor, received)
        _refuse_if_held(book, request, book.holds())
        return request

    def _note(
        self, request: Request, actor: str, action: str, details: dict[str, Any], edit: Callable[[Request], Request]
    ) -> Book:
        """What is done is stored at once, so that a hold or a crash finds it."""
        event = event_of(actor, action, request, details)
        return self._requests.change(lambda book: Change([event], [book.put_request(edit(book.request(request.id)))]))

    def _enter(self, request: Request, actor: str, action: str, details: dict[str, Any]) -> None:
        self._audit.commit(lambda: Change([event_of(actor, action, request, details)]))

    @contextmanager
    def _entering_a_stop(self, request: Request, actor: str) -> Iterator[None]:
        try:
            yield
        except LegalHold:
            self._enter(request, actor, "erase.stopped", {"cause": "a legal hold was placed meanwhile"})
            raise

    def _assess(
        self, scope: Scope, request: Request, book: Book, overrides: Collection[Override], progress: Progress | None
    ) -> Assessment:
        search = Search(self._cluster, scope, self._schemas, committed=False, progress=progress)
        configs, errors, ids = self._settings(scope)
        erased, holdings, held = book.keys(request.id), {}, HeldPeople(book, self._master, scope.subject)
        for name, topic in scope.topics.items():
            if name in errors:
                holdings[name] = Holding(TopicConfig({}), Gaps(failure=errors[name]))
                continue
            # A tombstone is handed on with its key.
            feeding = [
                keys for source, keys in erased.items() if name == source or name in scope.lineage.downstream(source)
            ]
            holdings[name] = survey(search, name, configs.get(name, TopicConfig({})), set[bytes]().union(*feeding))
            holdings[name].topic_id = ids.get(name, "")
            held.mark(topic, holdings[name].keys)
        for name, holding in holdings.items():
            routed = scope.lineage.downstream(name, via="route")
            for below in scope.lineage.downstream(name) & holdings.keys():
                holding.inherit(holdings[below], is_copy=below in routed)
        return Assessment(scope, holdings, request, erased.keys(), overrides, self._cluster, self._vault, held)

    def _settings(self, scope: Scope) -> tuple[dict[str, TopicConfig], dict[str, str], dict[str, str]]:
        """For each topic that can be asked about: its settings or why they cannot be read, and its id."""
        by_cluster: dict[Cluster, dict[str, str]] = defaultdict(dict)
        for topic in (each for each in scope.topics.values() if not (each.remote and each.remote.unseen)):
            cluster, own = locate(self._cluster, topic)
            by_cluster[cluster][own] = topic.name
        configs, errors, ids = dict[str, TopicConfig](), dict[str, str](), dict[str, str]()
        for cluster, names in by_cluster.items():
            found, refused = cluster.configs(existing := names.keys() & cluster.topics())
            configs |= {names[own]: config for own, config in found.items()}
            errors |= {names[own]: error for own, error in refused.items()}
            ids |= {names[own]: each.id for own, each in cluster.describe(existing).items() if each}
        return configs, errors, ids

    def _destroy_keys(self, scope: Scope, keyspaces: Sequence[str]) -> None:
        for keyspace in keyspaces:
            self._vault.destroy_keys(keyspace, scope.key_texts(keyspace))


def _plan(book: Book, request: Request, steps: Sequence[Step]) -> Plan:
    holds, known = book.holds(request.digest), book.open_request(request.digest)
    return Plan(
        [_SUPPRESS, *book.with_sign_offs(request.id, steps)],
        next(iter(holds), None),
        holds=holds,
        resumes=known.id if known else None,
        done=book.done(request),
        received=request.received,
        deadline=request.deadline,
    )


def _keyspaces(steps: Sequence[Step], action: Action) -> list[str]:
    return [name_of(step.id) for step in steps if (kind_of(step.id), step.action) == ("keyspace", action)]


def _refuse_if_held(book: Book, request: Request, considered: Collection[Hold]) -> None:
    """A hold that was not `considered` may be on someone whose data the erasure would take too."""
    done = "; ".join(book.done(book.request(request.id)))
    so_far = f"Done before that: {done}" if done else "Nothing was erased"
    if reasons := "; ".join(each.reason for each in book.holds(request.digest)):
        raise LegalHold(
            f"the request {request.id} is recorded, but a legal hold stops it: {reasons}. {so_far}."
            " Resume the request once every hold is released",
            request.id,
        )
    if any(hold not in considered for hold in book.holds()):
        raise LegalHold(
            f"a legal hold on someone else was placed meanwhile. {so_far}. Resume the request {request.id}", request.id
        )


def _after_erasing(step: Step) -> Step:
    texts = {"tombstone": "the tombstones are written", "destroy-key": "the key is destroyed"}
    return (
        replace(step, action="wait", text=f"{texts[step.action]}; compaction is to follow")
        if step.action in texts
        else step
    )
