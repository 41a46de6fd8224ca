"""What the pages and the API share: the lineage, and the calls into the library, as jobs."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import Depends, Request, Response
from fastapi.responses import FileResponse

from tidegate.console.privacy.jobs import Job, Jobs, Kind
from tidegate.errors import UsageError
from tidegate.gdpr.erasure import Erasures, LegalHold, Override, Plan, UnknownRequest
from tidegate.gdpr.export import Export, export
from tidegate.gdpr.lineage import Lineage, Sources, trace
from tidegate.gdpr.report import Report
from tidegate.gdpr.scan import scan_topics
from tidegate.gdpr.scan.sampling import matching_topics
from tidegate.gdpr.subject import Subject, archive_name
from tidegate.server.refusals import Conflict, Invalid, NotFound
from tidegate.server.service import Service
from tidegate.vault import MasterKey

CONFIRMATION = "ERASE"
_LINEAGE_SECONDS = 15
# An audit entry is one record.
_MAX_NAMED_TOPICS = 1000


@dataclass(frozen=True)
class ArchivedExport:
    export: Export
    archive: Path


@dataclass(frozen=True)
class Intent:
    """What an erasure was planned with, so that confirming it does just that."""

    subject: Subject
    overrides: Collection[Override] = ()
    received: date | None = None
    plan: Plan | None = None
    reach: object = None
    # It has been checked.
    reference: str = ""


def _reach(lineage: Lineage) -> object:
    """What decides where an erasure writes."""
    topics = [(each.fields, each.exists, each.compacted) for each in lineage.topics.values() if each.fields]
    return topics, lineage.keyspaces, lineage.personal_stores


@contextmanager
def refusing(field: str | None = None) -> Iterator[None]:
    """The library's errors for what a visitor typed, as the server's."""
    try:
        yield
    except UsageError as error:
        raise Invalid(str(error), field=field) from None


class PrivacyService:
    """Whoever uses it has authorised the actor."""

    def __init__(self, service: Service, sources: Sources) -> None:
        self._service = service
        self.sources = sources
        self.jobs = Jobs()
        self._shown: tuple[float, int, Lineage] | None = None

    def _trace(self) -> Lineage:
        return trace(replace(self.sources, stored=self._service.store.latest().documents()))

    def lineage(self) -> Lineage:
        """For looking at: a few seconds old at most. Every job traces anew."""
        revision, shown = self._service.store.wait().revision, self._shown
        if not shown or shown[0] < time.monotonic() or shown[1] != revision:
            lineage = self._trace()
            self._shown = shown = time.monotonic() + _LINEAGE_SECONDS, revision, lineage
        return shown[2]

    def report(self, form: Literal["html", "csv"]) -> Response:
        report = Report(self._trace())
        headers = {"content-disposition": f'attachment; filename="article-30.{form}"'}
        return Response(report.html() if form == "html" else report.csv(), headers=headers, media_type=f"text/{form}")

    @contextmanager
    def erasures(self, request_id: str = "") -> Iterator[Erasures]:
        try:
            with refusing():
                service = self._service
                master = MasterKey.from_environment(service.cluster)
                yield Erasures(service.cluster, master, self.sources.registry, service.audit_log)
        except UnknownRequest:
            raise NotFound("erasure request", request_id) from None

    def scan(self, actor: str, topics: Collection[str], records: int) -> Job:
        def work(job: Job) -> object:
            cluster, schemas = self._service.cluster, self.sources.registry
            # The topics' own names, since what was typed could be anything.
            names = matching_topics(topics, cluster.topics())
            details = {"topics": names[:_MAX_NAMED_TOPICS], "count": len(names), "last": records}
            self._service.trail.enter(actor, "gdpr.scan", "Topics", details)
            return scan_topics(
                cluster, topics, lineage=self._trace(), schemas=schemas, records=records, progress=job.advance
            )

        return self.jobs.start("scan", actor, work)

    def export(self, actor: str, subject: Subject, own: Collection[str], reference: str = "") -> Job:
        def work(job: Job) -> ArchivedExport:
            archive = Path(job.kept.enter_context(TemporaryDirectory(prefix="tidegate-export-")), "export.zip")
            found = export(
                subject,
                self._trace(),
                self._service.cluster,
                archive,
                actor=actor,
                schemas=self.sources.registry,
                master=MasterKey.if_configured(self._service.cluster),
                own=own,
                audit=self._service.audit_log,
                progress=job.advance,
                reference=reference,
                verbatim=True,
            )
            return ArchivedExport(found, archive)

        return self.jobs.start("export", actor, work, reference)

    def archive(self, actor: str, job_id: str) -> Response:
        copy: ArchivedExport = self._finished(actor, job_id, "export").result
        self._service.trail.enter(actor, "gdpr.download", f"Export/{copy.export.id}")
        return FileResponse(copy.archive, filename=archive_name(copy.export.reference, copy.export.id))

    def plan(self, actor: str, intent: Intent) -> Job:
        def work(job: Job) -> Intent:
            lineage, details = self._trace(), {"overrides": sorted(intent.overrides)}
            self._service.trail.enter(actor, "gdpr.plan", erasures.audit_target(intent.subject), details)
            plan = erasures.plan(
                intent.subject,
                lineage,
                overrides=intent.overrides,
                received=intent.received,
                progress=job.advance,
            )
            return replace(intent, plan=plan, reach=_reach(lineage))

        with self.erasures() as erasures:
            return self.jobs.start("plan", actor, work, intent.reference)

    def intent(self, actor: str, job_id: str) -> Intent:
        intent: Intent = self._finished(actor, job_id, "plan").result
        return intent

    def erase(self, actor: str, plan_id: str, confirmation: str) -> Job:
        planned = self._finished(actor, plan_id, "plan")
        intent: Intent = planned.result
        if confirmation != CONFIRMATION:
            raise Invalid(f"type {CONFIRMATION} to confirm; nothing was erased", field="confirm")

        def work(job: Job) -> Plan:
            lineage, holds = self._trace(), intent.plan.holds if intent.plan else ()
            if _reach(lineage) != intent.reach or (holds and not erasures.holds(intent.subject)):
                cause = "the lineage or a legal hold has changed"
                self._service.trail.enter(
                    actor, "gdpr.erase.refused", erasures.audit_target(intent.subject), {"cause": cause}
                )
                raise Conflict(f"{cause}; nothing was erased, so plan again")
            try:
                return erasures.erase(
                    intent.subject,
                    lineage,
                    actor=actor,
                    overrides=intent.overrides,
                    received=intent.received,
                    progress=job.advance,
                    reference=intent.reference,
                    verbatim=True,
                )
            except LegalHold as stopped:
                # To record the request is all that this plan was to do.
                if not (holds and intent.plan):
                    raise
                return replace(intent.plan, request=stopped.request)

        with self.erasures() as erasures:
            job = self.jobs.start("erasure", actor, work, intent.reference)
        self.jobs.succeed(planned, job)
        return job

    def resume(self, actor: str, request_id: str) -> Job:
        with self.erasures(request_id) as erasures:
            return self.plan(actor, Intent(erasures.subject_of(request_id)))

    def check(self, actor: str, request_id: str) -> Job:
        def work(job: Job) -> object:
            erasures.cover(lineage := self._trace(), announce=partial(self._service.trail.enter, actor))
            return erasures.status(request_id, lineage, actor=actor, progress=job.advance)

        with self.erasures(request_id) as erasures:
            return self.jobs.start("status", actor, work, erasures.get(request_id).reference)

    def look_up(self, actor: str, subject: Subject) -> dict[str, Any]:
        with self.erasures() as erasures:
            self._service.trail.enter_once(actor, "gdpr.look-up", erasures.audit_target(subject))
            requests, holds, exports = (each(subject) for each in (erasures.requests, erasures.holds, erasures.exports))
        return {"requests": requests, "holds": holds, "exports": exports}

    def discard(self, actor: str, job_id: str) -> None:
        if (job := self.jobs.get(actor, job_id)).state == "running":
            raise Conflict("it is still running")
        if isinstance(job.result, ArchivedExport):
            self._service.trail.enter(actor, "gdpr.discard", f"Export/{job.result.export.id}")
        self.jobs.discard(job_id)

    def _finished(self, actor: str, job_id: str, kind: Kind) -> Job:
        job = self.jobs.get(actor, job_id)
        if (job.kind, job.state) != (kind, "done"):
            raise Conflict(f"that is no finished {kind}")
        return job


async def _privacy(request: Request) -> PrivacyService:
    privacy: PrivacyService = request.app.state.privacy
    return privacy


Privacy = Annotated[PrivacyService, Depends(_privacy)]
