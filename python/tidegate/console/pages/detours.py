"""Where a request leads when its page cannot answer it. What was typed goes along."""

from fastapi import Request, Response

from tidegate.console.pages.rendering import redirect, render
from tidegate.console.pages.typed import Typed, kept_forms, with_query
from tidegate.console.pages.visit import Unapproved, approval_of

_SECTIONS = {
    "policies": "Policies",
    "rules": "Rules",
    "alerts": "Alerts",
    "quarantine": "Quarantine",
    "routes": "Routes and workers",
    "groups": "Groups",
    "tokens": "API tokens",
}
_ADMINS_SECTIONS = {"masking": "Masking and Rego", "users": "Users"}


def to_sign_in(request: Request, typed: Typed) -> Response:
    if request.method == "POST" and (page := typed.address("page")):
        # The sign-in form carries it, since nothing is kept for someone who is not signed in.
        carried = Typed(next=page, unsent=typed.without_secrets.query, retype="yes" if typed.has_secret else "")
        return render(request, "login.html", 401, typed=carried)
    wanted = with_query(f"{request.scope['raw_path'].decode()}?{request.url.query}") if request.method == "GET" else "/"
    return redirect(with_query("/login", next=None if wanted == "/" else wanted))


def back_to_form(request: Request, owner: str, page: str, typed: Typed, *, retype: bool) -> Response:
    """For a form that was sent from a session which has ended."""
    address = kept_forms(request).keep(owner, page, typed)
    told = "Your session had ended, so nothing was changed. Please send it again."
    return redirect(address, f"{told} The password or token must be typed again." if retype else told, "warn")


def to_approval(request: Request, typed: Typed, change: Unapproved) -> Response:
    sent = typed.without_secrets.but(accepted=approval_of(change.warnings))
    back = _form_address(request, typed) or "/"
    return render(request, "approve.html", 409, warnings=change.warnings, sent=sent.multi_items(), page=back)


def error_page(request: Request, status: int, message: str, typed: Typed) -> Response:
    viewer, section = getattr(request.state, "viewer", None), request.scope["path"].split("/")[1]
    names = _SECTIONS | (_ADMINS_SECTIONS if viewer and viewer.admin else {})
    links = (
        [(f"/{section}", f"Go to {names[section]}")]
        if section in names and f"/{section}" != request.scope["path"]
        else []
    )
    if section == "privacy" and viewer and viewer.privacy:
        links.append(("/privacy/requests", "Go to the requests"))
    if (form := _form_address(request, typed)) and status != 404:
        links.insert(0, (form, "Back to the form"))
    return render(
        request, "error.html", status, code=status, message=message, links=links or [("/", "Back to the console")]
    )


def _form_address(request: Request, typed: Typed) -> str | None:
    viewer, page = getattr(request.state, "viewer", None), typed.address("page")
    return kept_forms(request).keep(viewer.name, page, typed) if viewer and page and request.method == "POST" else None
