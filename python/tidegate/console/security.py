"""From a request to an Actor: bearer tokens, the session cookie and its CSRF token."""

import hmac
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tidegate.server.actor import Actor
from tidegate.server.refusals import Forbidden, Unauthenticated
from tidegate.server.service import Service
from tidegate.server.sessions import SESSION_SECONDS

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
SESSION_COOKIE = "tidegate_session"


class ForeignForm(Forbidden):
    """It may be from an earlier session of the same browser."""


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]


def session_of(request: Request) -> str:
    return request.cookies.get(SESSION_COOKIE, "")


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def start_session(response: Response, secret: str) -> None:
    response.set_cookie(SESSION_COOKIE, secret, SESSION_SECONDS, httponly=True, samesite="lax")


def end_session(response: Response) -> None:
    response.delete_cookie(SESSION_COOKIE)


async def _sent_csrf(request: Request) -> str:
    if request.method in SAFE_METHODS or not session_of(request):
        return ""
    return request.headers.get("x-csrf-token") or str((await request.form()).get("csrf", ""))


def _actor(
    request: Request,
    service: TheService,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    sent_csrf: Annotated[str, Depends(_sent_csrf)],
) -> Actor:
    """Also sets `request.state.viewer` and `request.state.csrf`, for templates."""
    if bearer:
        actor, csrf = service.sessions.by_token(bearer.credentials), ""
    elif session := session_of(request):
        actor, csrf = service.sessions.by_session(session), hmac.new(session.encode(), b"csrf", "sha256").hexdigest()
    else:
        raise Unauthenticated("sign in, or send a bearer token")
    request.state.viewer, request.state.csrf = actor, csrf
    if (
        csrf
        and request.method not in SAFE_METHODS
        and not hmac.compare_digest(sent_csrf.encode(errors="replace"), csrf.encode())
    ):
        raise ForeignForm("the form is not from this session; reload the page and try again")
    return actor


Viewer = Annotated[Actor, Depends(_actor)]
