"""The REST API for personal data. An identifier travels only in a request's body."""

from datetime import date
from typing import Any, Literal

from fastapi import Response
from pydantic import Field

from tidegate.console.api.replies import routes
from tidegate.console.privacy.jobs import Job
from tidegate.console.privacy.service import ArchivedExport, Intent, Privacy, refusing
from tidegate.console.security import Viewer
from tidegate.gdpr.erasure import Hold, Override, Status
from tidegate.gdpr.inventory import Inventory
from tidegate.gdpr.lineage.openlineage import events
from tidegate.gdpr.report import Report
from tidegate.gdpr.scan import masking_policies
from tidegate.gdpr.subject import Subject
from tidegate.server.shapes import ApiModel

router = routes("privacy")
MAX_SAMPLED = 100_000
Json = dict[str, Any]


class Sampling(ApiModel):
    topics: list[str] = Field(default_factory=list)
    records: int = Field(default=1000, ge=1, le=MAX_SAMPLED)


class Person(ApiModel):
    subject: str = Field(description="Such as customerId=42.")

    @property
    def parsed(self) -> Subject:
        with refusing("subject"):
            return Subject.parse(self.subject)


_VERBATIM = Field(default=False, description="Keep the text as it is, though it reads like the identifier.")


class Case(Person):
    reference: str = ""
    verbatim: bool = _VERBATIM

    @property
    def checked_reference(self) -> str:
        with refusing("reference"):
            return self.parsed.checked_reference(self.reference, verbatim=self.verbatim)


class NewExport(Case):
    own: list[str] = Field(default_factory=list)


class NewPlan(Case):
    overrides: list[Override] = Field(default_factory=list)
    received: date | None = None

    @property
    def intent(self) -> Intent:
        return Intent(self.parsed, self.overrides, self.received, reference=self.checked_reference)


class NewHold(Person):
    reason: str
    verbatim: bool = _VERBATIM


class Confirmation(ApiModel):
    plan: str = Field(description="The id of a finished plan's job.")
    confirm: str = Field(description="ERASE")


class NewSignOff(ApiModel):
    step: str
    note: str = ""
    verbatim: bool = _VERBATIM


def _job(job: Job) -> Json:
    state, result = job.state, job.result
    if isinstance(result, ArchivedExport):
        result = result.export.to_json()
    elif isinstance(result, Intent):
        result = result.plan
    elif isinstance(result, list):
        result = {"topics": result, "policies": masking_policies(result)}
    progress = dict(zip(("topic", "done", "total"), job.progress, strict=True))
    return {"id": job.id, "kind": job.kind, "state": state, "progress": progress, "result": result, "error": job.error}


@router.get("/lineage")
def lineage(privacy: Privacy) -> Json:
    return privacy.lineage().as_json()


@router.get("/openlineage")
def openlineage_events(privacy: Privacy) -> list[Json]:
    return list(events(privacy.lineage(), privacy.sources.bootstrap_servers))


@router.get("/inventory")
def inventory(privacy: Privacy) -> Json:
    return Inventory(privacy.lineage()).as_json()


@router.get("/report", response_model=None)
def record_of_processing(privacy: Privacy, format: Literal["json", "html", "csv"] = "json") -> Json | Response:
    return Report(privacy.lineage()).as_json() if format == "json" else privacy.report(format)


@router.post("/scans", status_code=202)
def start_scan(actor: Viewer, privacy: Privacy, scan: Sampling) -> Json:
    return _job(privacy.scan(actor.name, scan.topics, scan.records))


@router.post("/exports", status_code=202)
def start_export(actor: Viewer, privacy: Privacy, export: NewExport) -> Json:
    return _job(privacy.export(actor.name, export.parsed, export.own, export.checked_reference))


@router.post("/plans", status_code=202)
def plan_erasure(actor: Viewer, privacy: Privacy, plan: NewPlan) -> Json:
    """Writes only an audit entry."""
    return _job(privacy.plan(actor.name, plan.intent))


@router.post("/erasures", status_code=202)
def erase(actor: Viewer, privacy: Privacy, confirmation: Confirmation) -> Json:
    return _job(privacy.erase(actor.name, confirmation.plan, confirmation.confirm))


@router.get("/jobs/{job_id}")
def job(actor: Viewer, privacy: Privacy, job_id: str) -> Json:
    return _job(privacy.jobs.get(actor.name, job_id))


@router.get("/jobs/{job_id}/archive")
def export_archive(actor: Viewer, privacy: Privacy, job_id: str) -> Response:
    return privacy.archive(actor.name, job_id)


@router.delete("/jobs/{job_id}", status_code=204)
def discard_job(actor: Viewer, privacy: Privacy, job_id: str) -> None:
    """Deletes an export's archive now."""
    privacy.discard(actor.name, job_id)


@router.get("/erasures")
def erasure_requests(privacy: Privacy) -> list[Status]:
    """As of each one's last scan."""
    with privacy.erasures() as erasures:
        return erasures.requests()


@router.get("/erasures/{request_id}")
def erasure_request(privacy: Privacy, request_id: str) -> Status:
    with privacy.erasures(request_id) as erasures:
        return erasures.get(request_id)


@router.post("/erasures/{request_id}/checks", status_code=202)
def scan_again(actor: Viewer, privacy: Privacy, request_id: str) -> Json:
    return _job(privacy.check(actor.name, request_id))


@router.post("/erasures/{request_id}/plans", status_code=202)
def plan_to_resume(actor: Viewer, privacy: Privacy, request_id: str) -> Json:
    return _job(privacy.resume(actor.name, request_id))


@router.post("/erasures/{request_id}/sign-offs")
def sign_off(actor: Viewer, privacy: Privacy, request_id: str, signed: NewSignOff) -> Status:
    with privacy.erasures(request_id) as erasures:
        return erasures.sign_off(request_id, signed.step, actor=actor.name, note=signed.note, verbatim=signed.verbatim)


@router.post("/lookups")
def look_up(actor: Viewer, privacy: Privacy, person: Person) -> Json:
    """One person's erasure requests, legal holds and exports. Writes only an audit entry."""
    return privacy.look_up(actor.name, person.parsed)


@router.get("/holds")
def legal_holds(privacy: Privacy) -> list[Hold]:
    with privacy.erasures() as erasures:
        return erasures.holds()


@router.post("/holds", status_code=201)
def place_hold(actor: Viewer, privacy: Privacy, hold: NewHold) -> Hold:
    with privacy.erasures() as erasures:
        return erasures.hold(hold.parsed, hold.reason, actor=actor.name, verbatim=hold.verbatim)


@router.delete("/holds/{digest}", status_code=204)
def release_hold(actor: Viewer, privacy: Privacy, digest: str) -> None:
    """Takes a hold's id, or the digest of a person who has one hold."""
    with privacy.erasures() as erasures:
        erasures.release(digest, actor=actor.name)
