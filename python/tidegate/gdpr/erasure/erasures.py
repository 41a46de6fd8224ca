"""Planning, carrying out and checking erasure requests."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime

from tidegate.audit import AuditLog, Change
from tidegate.errors import TidegateError, UsageError
from tidegate.gdpr.erasure.assessment import Assessment
from tidegate.gdpr.erasure.model import (
    LegalHold,
    Override,
    Plan,
    Request,
    Status,
    Step,
)
from tidegate.gdpr.erasure.register import Register, event_of
from tidegate.gdpr.erasure.request_table import Book
from tidegate.gdpr.erasure.survey import Holding, survey
from tidegate.gdpr.erasure.tombstones import write_tombstones
from tidegate.gdpr.hash_keys import check_hash_keys
from tidegate.gdpr.lineage import Lineage
from tidegate.gdpr.scope import Scope
from tidegate.gdpr.search import Gaps, Progress, Search
from tidegate.gdpr.subject import Subject, new_request_id
from tidegate.kafka import Cluster
from tidegate.kafka.cluster import TopicConfig
from tidegate.registry import SchemaSource
from tidegate.vault import MasterKey, Place, Vault

WORKER_SECONDS = 60
_SUPPRESS = Step("workers", "suppress", "workers and replay drop the person's later records")
_INTERRUPTED = Step("workers", "suppress", "the erasure was interrupted, or is running; erase again to resume it")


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
        scope, book = self._scope(subject, lineage), self._requests.read()
        request = self._request_for(subject, book, "", received)
        steps = self._assess(scope, request, book, overrides, progress).steps()
        return Plan([_SUPPRESS, *book.with_sign_offs(request.id, steps)], book.holds().get(request.digest))

    def erase(
        self,
        subject: Subject,
        lineage: Lineage,
        *,
        actor: str,
        overrides: Collection[Override] = (),
        received: date | None = None,
        progress: Progress | None = None,
    ) -> Plan:
        """Does all that needs no person and no further override. If the person has an open request, resumes it.

        In any other order than this, a worker could bring back a record or make a new key.
        """
        scope = self._scope(subject, lineage)
        request, book = self._begin(subject, actor, overrides, received)
        self._suppress(request, scope)
        assessment = self._assess(scope, request, book, overrides, progress)
        steps = assessment.steps()
        due = {name: keys for name in scope.topics if (keys := assessment.tombstones(name))}

        def announce(book: Book) -> Change:
            _refuse_if_held(book, request)
            planned = assessment.remembered(book.request(request.id))
            keys = book.add_keys(request.id, {name: [each.key for each in due[name]] for name in due})
            counts = {"tombstones": {name: len(keys) for name, keys in due.items()}}
            return Change([event_of(actor, "erase.plan", request, counts)], [book.put_request(planned), *keys])

        self._requests.change(announce)
        ends = {name: write_tombstones(self._cluster.settings, name, keys) for name, keys in due.items()}
        _refuse_if_held(self._requests.read(), request)
        destroyed = [name for name in scope.keyspaces if assessment.may_destroy(name)]
        self._destroy_keys(scope, destroyed)

        def finish(book: Book) -> Change:
            known = book.request(request.id)
            merged = {name: {**known.tombstoned.get(name, {}), **ends[name]} for name in ends}
            done = replace(known, carried_out=True, tombstoned={**known.tombstoned, **merged})
            left = book.put_check(request.id, [_after_erasing(step) for step in steps])
            event = event_of(actor, "erase.done", request, {"keyspaces": destroyed})
            return Change([event], [book.put_request(done), *left])

        book = self._requests.change(finish)
        return Plan([_SUPPRESS, *book.with_sign_offs(request.id, steps)], request=request.id)

    def status(self, request_id: str, lineage: Lineage, *, actor: str, progress: Progress | None = None) -> Status:
        """Scans again. Once nothing is left, the request is complete, and its identifier is forgotten."""
        book = self._requests.read()
        if (request := book.request(request_id)).completed:
            return book.status(request)
        scope = self._scope(self._subject(request), lineage)
        assessment = self._assess(scope, request, book, (), progress)
        steps = assessment.steps() if request.carried_out else [_INTERRUPTED, *assessment.steps()]
        # Kafka compacts only a segment that a later record has closed, and that topic can be idle for long.
        waiting = [
            name for name in scope.keyspaces if (f"keyspace:{name}", "wait") in {(s.id, s.action) for s in steps}
        ]
        self._destroy_keys(scope, waiting)

        def conclude(book: Book) -> Change:
            if book.request(request_id) != request:
                return Change()
            records, known = book.put_check(request_id, steps), assessment.remembered(request)
            pending = [step.id for step in book.with_sign_offs(request_id, steps) if step.pending]
            if pending or request.digest in book.holds():
                return Change(
                    [event_of(actor, "status", request, {"pending": pending})], [*records, book.put_request(known)]
                )
            records += [
                book.put_request(replace(known, sealed=None, completed=datetime.now(UTC))),
                *book.forget_keys(request_id),
            ]
            return Change([event_of(actor, "complete", request, {})], records)

        book = self._requests.change(conclude)
        return book.status(book.request(request_id))

    def _scope(self, subject: Subject, lineage: Lineage) -> Scope:
        check_hash_keys(scope := Scope(subject, lineage), self._cluster)
        return scope

    def _request_for(self, subject: Subject, book: Book, actor: str, received: date | None) -> Request:
        today, digest = datetime.now(UTC).date(), subject.digest(self._master)
        # A day's grace, for those whose date is ahead of UTC.
        if received and (received - today).days > 1:
            raise UsageError("a request cannot have been received in the future")
        sealed = self._master.seal(subject.value.encode())
        return book.open_request(digest) or Request(
            new_request_id(), subject.tag, digest, actor, received or today, sealed
        )

    def _begin(
        self, subject: Subject, actor: str, overrides: Collection[Override], received: date | None
    ) -> tuple[Request, Book]:
        """A request under a hold is recorded too, as its deadline runs."""

        def begin(book: Book) -> Change:
            request = self._request_for(subject, book, actor, received)
            if request.digest in book.holds():
                return Change([event_of(actor, "erase.refused", request, {})], [book.put_request(request)])
            event = event_of(actor, "erase", request, {"overrides": sorted(overrides)})
            return Change([event], [book.put_request(replace(request, carried_out=False))])

        book = self._requests.change(begin)
        request = self._request_for(subject, book, actor, received)
        _refuse_if_held(book, request)
        return request, book

    def _suppress(self, request: Request, scope: Scope) -> None:
        topics = [topic for topic in scope.topics.values() if not topic.is_quarantine]
        named = [(topic.name, each) for topic in topics for each in topic.fields if scope.names(each)]
        offset = 0
        for space, texts in scope.spaces.items():
            places = [Place(topic, each.part, each.path) for topic, each in named if each.space == space]
            suffix = f"/{space}" if space else ""
            offset = self._vault.suppress(request.id + suffix, request.tag + suffix, texts, places)
        deadline = time.monotonic() + WORKER_SECONDS
        while behind := self._vault.workers_behind(offset):
            if time.monotonic() > deadline:
                raise TidegateError(
                    f"these workers have not taken up the suppression: {', '.join(behind)}. See to them, or stop them,"
                    f" and resume the request {request.id}; nothing was deleted yet"
                )
            time.sleep(0.2)

    def _assess(
        self, scope: Scope, request: Request, book: Book, overrides: Collection[Override], progress: Progress | None
    ) -> Assessment:
        search = Search(self._cluster, scope, self._schemas, committed=False, progress=progress)
        configs, errors = self._cluster.configs(scope.topics.keys() & self._cluster.topics())
        erased, holdings = book.keys(request.id), {}
        for name in scope.topics:
            if name in errors:
                holdings[name] = Holding(TopicConfig({}), Gaps(failure=errors[name]))
                continue
            # A tombstone is handed on with its key.
            feeding = [
                keys for source, keys in erased.items() if name == source or name in scope.lineage.downstream(source)
            ]
            holdings[name] = survey(search, name, configs.get(name, TopicConfig({})), set[bytes]().union(*feeding))
        for name, holding in holdings.items():
            below = (holdings[each] for each in scope.lineage.downstream(name) & holdings.keys())
            shared = {key.key for each in below for key in each.keys if key.shared}
            for key in holding.keys:
                key.shared |= key.key in shared
        return Assessment(scope, holdings, request, erased.keys(), overrides, self._cluster, self._vault)

    def _destroy_keys(self, scope: Scope, keyspaces: Sequence[str]) -> None:
        for keyspace in keyspaces:
            for text in scope.key_texts(keyspace):
                self._vault.destroy_key(keyspace, text)


def _refuse_if_held(book: Book, request: Request) -> None:
    if hold := book.holds().get(request.digest):
        raise LegalHold(
            f"a legal hold stops the erasure: {hold.reason}. Once it is released, resume the request {request.id}"
        )


def _after_erasing(step: Step) -> Step:
    texts = {"tombstone": "the tombstones are written", "destroy-key": "the key is destroyed"}
    return (
        replace(step, action="wait", text=f"{texts[step.action]}; compaction is to follow")
        if step.action in texts
        else step
    )
