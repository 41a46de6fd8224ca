"""The paperwork of erasure: requests, sign-offs and legal holds."""

from datetime import UTC, datetime
from typing import Any

from tidegate.audit import AuditLog, Change, Event
from tidegate.errors import UsageError
from tidegate.gdpr.erasure.model import (
    Hold,
    Request,
    SignOff,
    Status,
    UnknownRequest,
)
from tidegate.gdpr.erasure.request_table import REQUESTS, Book, RequestTable
from tidegate.gdpr.subject import Subject
from tidegate.kafka import Cluster
from tidegate.vault import MasterKey

_MAX_NOTE_CHARACTERS = 2000


class Register:
    def __init__(self, cluster: Cluster, master: MasterKey, audit: AuditLog | None = None) -> None:
        self._master = master
        self._requests = RequestTable(cluster, master, audit or AuditLog(cluster))

    def requests(self) -> list[Status]:
        """As of each one's last scan, the newest first."""
        book = self._requests.read()
        return sorted(map(book.status, book.requests()), key=lambda each: (each.received, each.id), reverse=True)

    def get(self, request_id: str) -> Status:
        book = self._requests.read()
        return book.status(book.request(request_id))

    def latest(self, subject: Subject) -> Status:
        """The person's pending request, or else their newest."""
        found = [each for each in self.requests() if each.digest == subject.digest(self._master)]
        if not found:
            raise UnknownRequest("there is no erasure request for that person")
        return min(found, key=lambda each: each.state != "pending")

    def subject_of(self, request_id: str) -> Subject:
        return self._subject(self._requests.read().request(request_id))

    def sign_off(self, request_id: str, step_id: str, *, actor: str, note: str = "") -> Status:
        """Says that a person has done a step. The next `status` takes it into account."""

        def sign(book: Book) -> Change:
            request = book.request(request_id)
            kept = _note(self._subject(request), note)
            steps = {step.id: step for step in book.status(request).steps if step.signable}
            if step_id not in steps:
                raise UsageError(f"that step cannot be signed off; those that can are: {', '.join(steps) or 'none'}")
            signed = SignOff(actor, datetime.now(UTC), kept, steps[step_id].records)
            event = event_of(actor, "sign-off", request, {"step": step_id, "note": kept})
            return Change([event], [book.put(f"signed/{request_id}/{step_id}", signed)])

        book = self._requests.change(sign)
        return book.status(book.request(request_id))

    def holds(self) -> list[Hold]:
        return sorted(self._requests.read().holds().values(), key=lambda each: each.time, reverse=True)

    def hold(self, subject: Subject, reason: str, *, actor: str) -> Hold:
        if not reason.strip():
            raise UsageError("a legal hold needs a reason")
        hold = Hold(subject.tag, subject.digest(self._master), _note(subject, reason), actor, datetime.now(UTC))

        def place(book: Book) -> Change:
            event = Event(actor, "gdpr.hold", f"Hold/{hold.digest}", after={"tag": hold.tag, "reason": hold.reason})
            return Change([event], [book.put(f"hold/{hold.digest}", hold)])

        self._requests.change(place)
        return hold

    def release(self, digest: str, *, actor: str) -> None:
        def lift(book: Book) -> Change:
            if not (hold := book.holds().get(digest)):
                raise UsageError("that person is under no legal hold")
            event = Event(actor, "gdpr.release", f"Hold/{digest}", before={"tag": hold.tag, "reason": hold.reason})
            return Change([event], [(REQUESTS, f"hold/{digest}", None)])

        self._requests.change(lift)

    def _subject(self, request: Request) -> Subject:
        if request.sealed is None:
            raise UsageError(f"the request {request.id} is complete")
        return Subject(request.tag, self._master.open(request.sealed).decode())


def event_of(actor: str, action: str, request: Request, details: dict[str, Any]) -> Event:
    after = {"tag": request.tag, "subject": request.digest, **details}
    return Event(actor, f"gdpr.{action}", f"Erasure/{request.id}", after=after)


def _note(subject: Subject, text: str) -> str:
    if len(text) > _MAX_NOTE_CHARACTERS:
        raise UsageError(f"a note or reason has at most {_MAX_NOTE_CHARACTERS:,} characters")
    return "".join(each if each.isprintable() else " " for each in subject.scrub(text.strip()))
