"""The pages for one person's requests. An identifier is only ever posted, and then stands behind a job's id."""

from dataclasses import replace

from fastapi import APIRouter, Response

from tidegate.console.pages.rendering import redirect
from tidegate.console.pages.visit import Visit
from tidegate.console.privacy.api import NewPlan
from tidegate.console.privacy.jobs import Job
from tidegate.console.privacy.service import CONFIRMATION, Intent, Privacy
from tidegate.gdpr.scan import render
from tidegate.server.refusals import Invalid
from tidegate.server.shapes import parse

router = APIRouter()


def _asked(visit: Visit) -> NewPlan:
    typed = visit.typed
    fields = {"subject": f"{typed.text('tag')}={typed.text('identifier')}", "received": typed.text("received") or None}
    return parse(NewPlan, {**fields, "overrides": typed.words("overrides")})


def _follow(job: Job) -> Response:
    return redirect(f"/privacy/jobs/{job.id}")


@router.get("/requests")
def requests(visit: Visit, privacy: Privacy) -> Response:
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
    context = {"requests": known, "unavailable": unavailable, "jobs": jobs}
    return visit.render("privacy/requests.html", tags=privacy.lineage().identifiers, **context)


@router.post("/exports")
def export(visit: Visit, privacy: Privacy) -> Response:
    with visit.attempt():
        return _follow(privacy.export(visit.who.name, _asked(visit).parsed, list(map(str, visit.typed.getlist("own")))))
    return requests(visit, privacy)


@router.post("/plans")
def plan(visit: Visit, privacy: Privacy) -> Response:
    with visit.attempt():
        asked = _asked(visit)
        return _follow(privacy.plan(visit.who.name, Intent(asked.parsed, received=asked.received)))
    return requests(visit, privacy)


@router.get("/jobs/{job_id}")
def progress(visit: Visit, privacy: Privacy, job_id: str) -> Response:
    job = privacy.jobs.get(visit.who.name, job_id)
    if job.state == "running":
        return visit.render("privacy/running.html", job=job)
    if job.state == "done" and job.kind in ("erasure", "status"):
        return redirect(f"/privacy/requests/{job.result.request if job.kind == 'erasure' else job.result.id}")
    return redirect(f"/privacy/jobs/{job_id}/result")


@router.get("/jobs/{job_id}/result")
def result(visit: Visit, privacy: Privacy, job_id: str) -> Response:
    job = privacy.jobs.get(visit.who.name, job_id)
    match job.state, job.kind:
        case "failed", _:
            return visit.render("privacy/failed.html", job=job)
        case "done", "scan":
            return visit.render("privacy/findings.html", job=job, policies=render(job.result))
        case "done", "export":
            return visit.render("privacy/export.html", job=job, export=job.result.export)
        case "done", "plan":
            typed = visit.typed.but(overrides=list(job.result.overrides))
            return visit.render("privacy/plan.html", job=job, intent=job.result, word=CONFIRMATION, typed=typed)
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
    with visit.attempt():
        intent = replace(privacy.intent(visit.who.name, job_id), overrides=_asked(visit).overrides, plan=None)
        job = privacy.plan(visit.who.name, intent)
        privacy.discard(visit.who.name, job_id)
        return _follow(job)
    return result(visit, privacy, job_id)


@router.post("/jobs/{job_id}/erase")
def erase(visit: Visit, privacy: Privacy, job_id: str) -> Response:
    with visit.attempt():
        return _follow(privacy.erase(visit.who.name, job_id, visit.typed.text("confirm")))
    return result(visit, privacy, job_id)


@router.get("/requests/{request_id}")
def status(visit: Visit, privacy: Privacy, request_id: str) -> Response:
    with privacy.erasures(request_id) as erasures:
        return visit.render("privacy/status.html", erasure=erasures.get(request_id))


@router.post("/requests/{request_id}/check")
def check(visit: Visit, privacy: Privacy, request_id: str) -> Response:
    return _follow(privacy.check(visit.who.name, request_id))


@router.post("/requests/{request_id}/resume")
def resume(visit: Visit, privacy: Privacy, request_id: str) -> Response:
    return _follow(privacy.resume(visit.who.name, request_id))


@router.post("/requests/{request_id}/sign-off")
def sign_off(visit: Visit, privacy: Privacy, request_id: str) -> Response:
    with visit.attempt(), privacy.erasures(request_id) as erasures:
        signed = erasures.sign_off(
            request_id, visit.typed.exactly("step"), actor=visit.who.name, note=visit.typed.text("note")
        )
        return redirect(f"/privacy/requests/{signed.id}", "The step is signed off")
    return status(visit, privacy, request_id)


@router.get("/holds")
def holds(visit: Visit, privacy: Privacy) -> Response:
    try:
        with privacy.erasures() as erasures:
            known, unavailable = erasures.holds(), None
    except Invalid as error:
        known, unavailable = [], str(error)
    return visit.render("privacy/holds.html", holds=known, unavailable=unavailable, tags=privacy.lineage().identifiers)


@router.post("/holds")
def hold(visit: Visit, privacy: Privacy) -> Response:
    with visit.attempt(), privacy.erasures() as erasures:
        erasures.hold(_asked(visit).parsed, visit.typed.text("reason"), actor=visit.who.name)
        return redirect("/privacy/holds", "The hold is placed")
    return holds(visit, privacy)


@router.post("/holds/{digest}/release")
def release(visit: Visit, privacy: Privacy, digest: str) -> Response:
    with visit.attempt(), privacy.erasures() as erasures:
        erasures.release(digest, actor=visit.who.name)
        return redirect("/privacy/holds", "The hold is released")
    return holds(visit, privacy)
