"""The pages for one person's requests. An identifier is only ever posted, and then stands behind a job's id."""

from collections.abc import Callable
from dataclasses import replace

from fastapi import APIRouter, Response

from tidegate.console.pages.rendering import redirect
from tidegate.console.pages.visit import Visit
from tidegate.console.privacy.api import NewPlan
from tidegate.console.privacy.jobs import Job
from tidegate.console.privacy.service import CONFIRMATION, Privacy, PrivacyService
from tidegate.errors import TidegateError
from tidegate.gdpr.erasure.model import SHARED_ALREADY, STILL_STOPPED
from tidegate.gdpr.scan import render
from tidegate.gdpr.subject import Subject
from tidegate.server.refusals import Invalid
from tidegate.server.shapes import parse

router = APIRouter()

_LABELS = {
    "subject": ("identifier", "Identifier"),
    "reference": ("reference", "Case reference"),
    "received": ("received", "Received on"),
    "overrides": ("overrides", "Overrides"),
    "confirm": ("confirm", "Confirmation"),
}


def _asked(visit: Visit) -> NewPlan:
    typed = visit.typed
    fields = {"subject": f"{typed.text('tag')}={typed.text('identifier')}", "received": typed.text("received") or None}
    case = {"reference": typed.text("reference"), "verbatim": _is_verbatim(visit)}
    return parse(NewPlan, {**fields, **case, "overrides": typed.words("overrides")})


def _is_verbatim(visit: Visit) -> bool:
    return visit.typed.text("wording") == "keep"


def _warning(visit: Visit, subject: Subject, field: str) -> str | None:
    """What a text would become without the identifier, until the visitor has chosen between the two."""
    text = visit.typed.text(field)
    return subject.scrub(text) if subject.is_in(text) and not visit.typed.text("wording") else None


def _tags(privacy: PrivacyService) -> dict[str, object]:
    """Requests and holds are in Kafka, and do not need Kafka Connect or the registry."""
    try:
        return {"tags": privacy.lineage().identifiers, "no_lineage": None}
    except TidegateError as error:
        return {"tags": [], "no_lineage": str(error)}


def _follow(job: Job) -> Response:
    return redirect(f"/privacy/jobs/{job.id}")


@router.get("/requests")
def requests(visit: Visit, privacy: Privacy) -> Response:
    return _requests(visit, privacy)


def _requests(visit: Visit, privacy: PrivacyService, *, warned: bool = False) -> Response:
    jobs = [
        job
        for job in privacy.jobs.of(visit.who.name)
        if job.kind != "scan" and (job.kind in ("export", "plan") or job.state != "done")
    ]
    try:
        with privacy.erasures() as erasures:
            known, unavailable = erasures.requests(), None
    except Invalid as error:
        known, unavailable = [], str(error)
    context = {"requests": known, "unavailable": unavailable, "jobs": jobs, "warned": warned}
    return visit.render("privacy/requests.html", **context, **_tags(privacy))


def _start(visit: Visit, privacy: PrivacyService, start: Callable[[NewPlan], Job]) -> Response:
    warned = False
    with visit.attempt(_LABELS):
        asked = _asked(visit)
        if not (warned := bool(_warning(visit, asked.parsed, "reference"))):
            return _follow(start(asked))
    return _requests(visit, privacy, warned=warned)


@router.post("/exports")
def export(visit: Visit, privacy: Privacy) -> Response:
    name, own = visit.who.name, list(map(str, visit.typed.getlist("own")))
    return _start(visit, privacy, lambda asked: privacy.export(name, asked.parsed, own, asked.checked_reference))


@router.post("/plans")
def plan(visit: Visit, privacy: Privacy) -> Response:
    return _start(visit, privacy, lambda asked: privacy.plan(visit.who.name, asked.intent))


@router.post("/lookups")
def look_up(visit: Visit, privacy: Privacy) -> Response:
    with visit.attempt(_LABELS):
        subject = _asked(visit).parsed
        found, jobs = privacy.look_up(visit.who.name, subject), privacy.jobs.of(visit.who.name)
        kept = {job.result.export.id: job.id for job in jobs if (job.kind, job.state) == ("export", "done")}
        return visit.render("privacy/person.html", subject=subject, kept=kept, **found)
    return _requests(visit, privacy)


@router.get("/jobs/{job_id}")
def progress(visit: Visit, privacy: Privacy, job_id: str) -> Response:
    job = privacy.jobs.successor(visit.who.name, job_id) or privacy.jobs.get(visit.who.name, job_id)
    if job.state == "running":
        return visit.render("privacy/running.html", job=job)
    if job.state == "done" and job.kind in ("erasure", "status"):
        return redirect(f"/privacy/requests/{job.result.request if job.kind == 'erasure' else job.result.id}")
    return redirect(f"/privacy/jobs/{job.id}/result")


@router.get("/jobs/{job_id}/result")
def result(visit: Visit, privacy: Privacy, job_id: str) -> Response:
    if later := privacy.jobs.successor(visit.who.name, job_id):
        return _follow(later)
    job = privacy.jobs.get(visit.who.name, job_id)
    match job.state, job.kind:
        case "failed", _:
            return visit.render("privacy/failed.html", job=job)
        case "done", "scan":
            return visit.render("privacy/findings.html", job=job, policies=render(job.result))
        case "done", "export":
            return visit.render("privacy/export.html", job=job, export=job.result.export)
        case "done", "plan":
            typed = (
                visit.typed
                if visit.problems or visit.resumed
                else visit.typed.but(overrides=list(job.result.overrides))
            )
            return visit.render(
                "privacy/plan.html",
                job=job,
                intent=job.result,
                word=CONFIRMATION,
                typed=typed,
                still_stopped=STILL_STOPPED,
            )
    return _follow(job)


@router.get("/jobs/{job_id}/archive")
def archive(visit: Visit, privacy: Privacy, job_id: str) -> Response:
    return privacy.archive(visit.who.name, job_id)


@router.post("/jobs/{job_id}/discard")
def discard(visit: Visit, privacy: Privacy, job_id: str) -> Response:
    privacy.discard(visit.who.name, job_id)
    return redirect("/privacy/requests", "It is deleted from this server")


@router.post("/jobs/{job_id}/overrides")
def plan_again(visit: Visit, privacy: Privacy, job_id: str) -> Response:
    with visit.attempt(_LABELS):
        intent = replace(privacy.intent(visit.who.name, job_id), overrides=_asked(visit).overrides, plan=None)
        job = privacy.plan(visit.who.name, intent)
        privacy.jobs.succeed(privacy.jobs.get(visit.who.name, job_id), job)
        return _follow(job)
    return result(visit, privacy, job_id)


@router.post("/jobs/{job_id}/erase")
def erase(visit: Visit, privacy: Privacy, job_id: str) -> Response:
    with visit.attempt(_LABELS):
        if set(_asked(visit).overrides) != set(privacy.intent(visit.who.name, job_id).overrides):
            raise Invalid("the overrides that are ticked are not this plan's, so nothing was erased; plan again first")
        return _follow(privacy.erase(visit.who.name, job_id, visit.typed.text("confirm")))
    return result(visit, privacy, job_id)


@router.get("/requests/{request_id}")
def status(visit: Visit, privacy: Privacy, request_id: str) -> Response:
    return _status(visit, privacy, request_id)


def _status(visit: Visit, privacy: PrivacyService, request_id: str, warning: str | None = None) -> Response:
    with privacy.erasures(request_id) as erasures:
        context = {"erasure": erasures.get(request_id), "warning": warning, "still_stopped": STILL_STOPPED}
    return visit.render("privacy/status.html", **context)


@router.post("/requests/{request_id}/check")
def check(visit: Visit, privacy: Privacy, request_id: str) -> Response:
    return _follow(privacy.check(visit.who.name, request_id))


@router.post("/requests/{request_id}/resume")
def resume(visit: Visit, privacy: Privacy, request_id: str) -> Response:
    return _follow(privacy.resume(visit.who.name, request_id))


@router.post("/requests/{request_id}/sign-off")
def sign_off(visit: Visit, privacy: Privacy, request_id: str) -> Response:
    warning, step, note = None, visit.typed.exactly("step"), visit.typed.text("note")
    with visit.attempt(_LABELS), privacy.erasures(request_id) as erasures:
        if not (warning := _warning(visit, erasures.subject_of(request_id), "note")):
            signed = erasures.sign_off(request_id, step, actor=visit.who.name, note=note, verbatim=_is_verbatim(visit))
            return redirect(f"/privacy/requests/{signed.id}", "The step is signed off")
    return _status(visit, privacy, request_id, warning)


@router.get("/holds")
def holds(visit: Visit, privacy: Privacy) -> Response:
    return _holds(visit, privacy)


def _holds(visit: Visit, privacy: PrivacyService, warning: str | None = None) -> Response:
    try:
        with privacy.erasures() as erasures:
            known, requests, unavailable = erasures.holds(), erasures.requests(), None
    except Invalid as error:
        known, requests, unavailable = [], [], str(error)
    context = {"holds": known, "requests": requests, "unavailable": unavailable, "warning": warning}
    return visit.render("privacy/holds.html", **context, **_tags(privacy))


@router.post("/holds")
def hold(visit: Visit, privacy: Privacy) -> Response:
    warning = None
    with visit.attempt(_LABELS), privacy.erasures() as erasures:
        subject = _asked(visit).parsed
        if not (warning := _warning(visit, subject, "reason")):
            erasures.hold(subject, visit.typed.text("reason"), actor=visit.who.name, verbatim=_is_verbatim(visit))
            # That page says what the hold has come too late for.
            begun = [f"/privacy/requests/{each.id}" for each in erasures.requests(subject) if each.done and each.holds]
            said = ["The hold is placed", *map(SHARED_ALREADY.format, erasures.reaching(subject)[:1])]
            return redirect(next(iter(begun), "/privacy/holds"), ". ".join(said))
    return _holds(visit, privacy, warning)


@router.post("/holds/{digest}/release")
def release(visit: Visit, privacy: Privacy, digest: str) -> Response:
    with visit.attempt(_LABELS), privacy.erasures() as erasures:
        left = erasures.release(digest, actor=visit.who.name)
        return redirect("/privacy/holds", "The hold is released" + (", and another still stands" if left else ""))
    return _holds(visit, privacy)
