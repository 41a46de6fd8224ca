"""The way to the OpenID Connect provider, and back."""

import logging
from contextlib import suppress
from urllib.parse import quote, unquote

from fastapi import APIRouter, Request, Response

from tidegate.console.pages.faults import Fault
from tidegate.console.pages.rendering import redirect, render
from tidegate.console.pages.sign_in import ASK_AGAIN_COOKIE, ask_again, signed_in
from tidegate.console.pages.typed import Form, KeptForms, Typed
from tidegate.console.security import TheService, address_of, session_of
from tidegate.server.oidc.provider import Attempt
from tidegate.server.refusals import Forbidden, Refusal, Unauthenticated

log = logging.getLogger("tidegate")
router = APIRouter()

_START = "/login/oidc"
_CALLBACK = f"{_START}/callback"
# Each attempt has a cookie of its own, so that two tabs do not undo each other.
_COOKIE = "tidegate_attempt_"
_ATTEMPT_SECONDS = 15 * 60
# Together they keep the cookies within what proxies allow a header.
_MAX_ATTEMPTS, _MAX_PAGE = 5, 1000


@router.post(_START)
def start(request: Request, service: TheService, typed: Form) -> Response:
    if not service.provider:
        return redirect("/")
    attempt, page = Attempt(), typed.address("next") or "/"
    try:
        address = service.provider.address(attempt, _callback(request), ask_again=ASK_AGAIN_COOKIE in request.cookies)
    except Refusal as error:
        return _refused(request, error, typed)
    if "unsent" in typed:
        page = _waiting(request).keep(attempt.state, page, typed)
    response = _onward(request, address)
    for name in [name for name in request.cookies if name.startswith(_COOKIE)][: 1 - _MAX_ATTEMPTS]:
        response.delete_cookie(name, _START)
    kept = f"{attempt.secret}.{quote(page, safe='') if len(quote(page, safe='')) <= _MAX_PAGE else ''}"
    # A strict cookie would not come back from the provider's site.
    response.set_cookie(_cookie(attempt.state), kept, _ATTEMPT_SECONDS, path=_START, httponly=True, samesite="lax")
    return response


@router.get(_CALLBACK)
def finish(request: Request, service: TheService, typed: Form) -> Response:
    if not service.provider or not service.provider_users:
        return redirect("/")
    if not (kept := request.cookies.get(_cookie(typed.text("state")))):
        # Back and reload lead here again.
        with suppress(Unauthenticated):
            service.sessions.by_session(session_of(request))
            return redirect("/")
        cause = "this browser has no sign-in under way with that state; it is used, too old or another browser's"
        return _refused(request, Unauthenticated(cause), Typed())
    secret, _, page = kept.partition(".")
    attempt, page = Attempt(secret), unquote(page)
    form = Typed.parse(page.partition("?")[2]).text("form")
    carried = (_waiting(request).get(attempt.state, form) or Typed()).but(next=page)
    try:
        claims = service.provider.claims(attempt, _callback(request), request.query_params)
        session = service.provider_users.sign_in(claims)
    except Refusal as error:
        response = _refused(request, error, carried)
    else:
        onward = signed_in(request, service, session, carried)
        response = _onward(request, onward.headers["location"])
        response.raw_headers += [header for header in onward.raw_headers if header[0] == b"set-cookie"]
        response.delete_cookie(ASK_AGAIN_COOKIE, "/login")
    response.delete_cookie(_cookie(attempt.state), _START)
    return response


def _cookie(state: str) -> str:
    return _COOKIE + state[:16]


def _callback(request: Request) -> str:
    """With no public URL the server is on loopback, where RequestGuard lets only loopback names through."""
    return str(request.app.state.public_url or request.base_url).rstrip("/") + _CALLBACK


def _waiting(request: Request) -> KeptForms:
    forms: KeptForms = request.app.state.forms_at_provider
    return forms


def _onward(request: Request, address: str) -> Response:
    """Not a redirect: form-action forbids one to the provider, and one from there carries no strict cookie."""
    return render(request, "onward.html", address=address, page="/login")


def _refused(request: Request, error: Refusal, typed: Typed) -> Response:
    log.warning("a sign-in from %s failed: %s", address_of(request), error)
    # `page` takes the code out of the address bar and the history.
    response = render(request, "login.html", error.status, typed=typed, problems=[Fault(str(error))], page="/login")
    if isinstance(error, Forbidden):
        ask_again(response)
    return response
