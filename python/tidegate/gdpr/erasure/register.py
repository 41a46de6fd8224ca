"""The paperwork of erasure: requests, sign-offs and legal holds."""

import sys
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any

from tidegate.audit import AuditLog, Change, Event
from tidegate.errors import UsageError
from tidegate.gdpr.erasure.model import (
    Hold,
    PastExport,
    Request,
    SignOff,
    Status,
    UnknownRequest,
)
from tidegate.gdpr.erasure.request_table import Book, RequestTable
from tidegate.gdpr.subject import Subject, new_request_id
from tidegate.kafka import Cluster
from tidegate.vault import MasterKey

_MAX_NOTE_CHARACTERS = 2000


class Register:
    def __init__(self, cluster: Cluster, master: MasterKey, audit: AuditLog | None = None) -> None:
        self._master, self._audit = master, audit or AuditLog(cluster, master)
        self._requests = RequestTable(cluster, master, self._audit)

    def requests(self, subject: Subject | None = None) -> list[Status]:
        """Everybody's or one person's, as of each one's last scan, the newest first."""
        book, digest = self._requests.read(), subject and subject.digest(self._master)
        found = (book.status(each) for each in book.requests() if digest in (None, each.digest))
        return sorted(found, key=lambda each: (each.received, each.id), reverse=True)

    def get(self, request_id: str) -> Status:
        book = self._requests.read()
        return book.status(book.request(request_id))

    def latest(self, subject: Subject) -> Status:
        """The person's pending request, or else their newest."""
        if not (found := self.requests(subject)):
            raise UnknownRequest("there is no erasure request for that person")
        return min(found, key=lambda each: each.state != "pending")

    def exports(self, subject: Subject) -> list[PastExport]:
        """From the audit log, the newest first. One that was made without the master key cannot be told."""
        digest = subject.digest(self._master)
        return [
            PastExport(
                each.target.removeprefix("Export/"),
                datetime.fromisoformat(each.time),
                each.actor,
                each.after["records"],
                each.after.get("reference", ""),
            )
            for each in self._audit.entries(sys.maxsize)
            if each.action == "gdpr.export" and each.after["subject"] == digest
        ]

    def audit_target(self, subject: Subject) -> str:
        """For an entry about a person who may have no request. It leaves out the tag, which nothing has checked."""
        return f"Person/{subject.digest(self._master)}"

    def subject_of(self, request_id: str) -> Subject:
        return self._subject(self._requests.read().request(request_id))

    def reaching(self, subject: Subject) -> list[str]:
        """The ids of other people's open requests whose tombstones cover records that name this person."""
        digest = subject.digest(self._master)
        return [each.id for each in self._requests.read().requests() if digest in each.others]

    def amend(
        self,
        request_id: str,
        *,
        actor: str,
        received: date | None = None,
        reference: str | None = None,
        verbatim: bool = False,
    ) -> Status:
        """Corrects an open request's day of receipt, or its reference."""

        def correct(book: Book) -> Change:
            old = book.request(request_id)
            checked = self._subject(old).checked_reference(reference or "", verbatim=verbatim)
            new = replace(old, received=checked_day(received) or old.received)
            new = replace(new, reference=old.reference if reference is None else checked)
            before, after = ({"received": str(each.received), "reference": each.reference} for each in (old, new))
            return Change([replace(event_of(actor, "amend", new, after), before=before)], [book.put_request(new)])

        book = self._requests.change(correct)
        return book.status(book.request(request_id))

    def sign_off(self, request_id: str, step_id: str, *, actor: str, note: str = "", verbatim: bool = False) -> Status:
        """Says that a person has done a step. Unless it is `verbatim`, the note loses the identifier."""

        def sign(book: Book) -> Change:
            request = book.request(request_id)
            kept = _note(self._subject(request), note, verbatim)
            steps = {step.id: step for step in book.status(request).steps if step.signable}
            if step_id not in steps:
                raise UsageError(f"that step cannot be signed off; those that can are: {', '.join(steps) or 'none'}")
            signed = SignOff(actor, datetime.now(UTC), kept, steps[step_id].records, steps[step_id].ends)
            event = event_of(actor, "sign-off", request, {"step": step_id, "note": kept})
            return Change([event], [book.put(f"signed/{request_id}/{step_id}", signed)])

        book = self._requests.change(sign)
        return book.status(book.request(request_id))

    def holds(self, subject: Subject | None = None) -> list[Hold]:
        """Everybody's or one person's, the newest first."""
        return self._requests.read().holds(subject.digest(self._master) if subject else None)[::-1]

    def hold(self, subject: Subject, reason: str, *, actor: str, verbatim: bool = False) -> Hold:
        """Each hold needs its own release. Unless it is `verbatim`, the reason loses the identifier."""
        if not reason.strip():
            raise UsageError("a legal hold needs a reason")
        digest, kept = subject.digest(self._master), _note(subject, reason, verbatim)
        hold = Hold(subject.tag, digest, kept, actor, datetime.now(UTC), new_request_id())

        def alike(book: Book) -> list[Hold]:
            """A second click or run places no second hold."""
            holds = (each for each in book.holds(digest) if book.held_identifier(each))
            return [each for each in holds if (each.reason, each.actor) == (kept, actor)]

        def place(book: Book) -> Change:
            event = Event(actor, "gdpr.hold", f"Hold/{digest}", after=_described(hold))
            return Change() if alike(book) else Change([event], book.put_hold(hold, subject.value))

        return next(iter(alike(self._requests.change(place))), hold)

    def release(self, digest: str, *, actor: str) -> list[Hold]:
        """Takes a hold's id, or the digest of a person who has one hold. Returns that person's other holds."""
        named: list[Hold] = []

        def lift(book: Book) -> Change:
            named[:] = [each for each in book.holds() if digest in (each.id, each.digest)]
            if not named:
                raise UsageError("there is no such legal hold; it may have been released already")
            if len(named) > 1:
                ids = ", ".join(each.id for each in named)
                raise UsageError(f"that person is under {len(named)} legal holds, so release one by its id: {ids}")
            event = Event(actor, "gdpr.release", f"Hold/{named[0].digest}", before=_described(named[0]))
            return Change([event], book.forget_hold(named[0]))

        return self._requests.change(lift).holds(named[0].digest)

    def _subject(self, request: Request) -> Subject:
        if request.sealed is None:
            raise UsageError(f"the request {request.id} is complete")
        return Subject(request.tag, self._master.open(request.sealed).decode())


def checked_day(received: date | None) -> date | None:
    # A day's grace, for those whose date is ahead of UTC.
    if received and (received - datetime.now(UTC).date()).days > 1:
        raise UsageError("a request cannot have been received in the future")
    return received


def event_of(actor: str, action: str, request: Request, details: dict[str, Any]) -> Event:
    after = {"tag": request.tag, "subject": request.digest, **details}
    return Event(actor, f"gdpr.{action}", f"Erasure/{request.id}", after=after)


def _described(hold: Hold) -> dict[str, str]:
    return {"id": hold.id, "tag": hold.tag, "reason": hold.reason}


def _note(subject: Subject, text: str, verbatim: bool) -> str:
    if len(text) > _MAX_NOTE_CHARACTERS:
        raise UsageError(f"a note or reason has at most {_MAX_NOTE_CHARACTERS:,} characters")
    return "".join(each if each.isprintable() else " " for each in (text if verbatim else subject.scrub(text)).strip())
