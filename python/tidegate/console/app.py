"""The FastAPI application, and running it."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from starlette.exceptions import HTTPException

from tidegate._native import VERSION
from tidegate.console import api, pages, privacy
from tidegate.console.guard import RequestGuard
from tidegate.console.pages import detours
from tidegate.console.pages.typed import Typed, typed_in
from tidegate.console.pages.visit import Unapproved
from tidegate.console.repeats import ActOnce
from tidegate.console.security import ForeignForm, TheService
from tidegate.errors import PolicyError, Problem, TidegateError, UsageError
from tidegate.gdpr.lineage import Sources
from tidegate.http_client import is_loopback
from tidegate.server.refusals import Invalid, Refusal
from tidegate.server.service import Service
from tidegate.server.shapes import describe_errors

log = logging.getLogger("tidegate")


def create_app(
    service: Service, sources: Sources | None = None, *, loopback: bool = True, public_url: str | None = None
) -> FastAPI:
    """`service` must be running. `sources` are lineage's, by default the service's own.

    If `loopback`, only loopback names and that of `public_url` are answered.
    """
    # FastAPI's documentation pages load their scripts from a CDN.
    app = FastAPI(title="Tidegate", version=VERSION, docs_url=None, redoc_url=None)
    app.state.service, app.state.public_url = service, public_url
    app.add_middleware(ActOnce)
    app.add_middleware(RequestGuard, refuse=_refuse, loopback=loopback, public_url=public_url)
    for kind in (TidegateError, HTTPException, RequestValidationError, Unapproved):
        app.add_exception_handler(kind, _explain)

    @app.get("/healthz", response_class=PlainTextResponse, tags=["probes"])
    async def healthz() -> str:
        return "ok\n"

    @app.get("/readyz", response_class=PlainTextResponse, tags=["probes"], responses={503: {}})
    def readyz(service: TheService) -> Response:
        problems = service.problems()
        return PlainTextResponse("\n".join(problems or ["ok"]) + "\n", 503 if problems else 200)

    app.include_router(api.router)
    privacy.install(app, sources)
    pages.install(app)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    typed = Typed()
    if not _is_api(request):
        # Reading the form may be the very thing that failed.
        with suppress(HTTPException):
            typed = await typed_in(request)
    refuse = partial(_refuse, request, typed=typed)
    match error:
        case Unapproved():
            return detours.to_approval(request, typed, error)
        case ForeignForm() if page := typed.address("page"):
            return detours.back_to_form(request, request.state.viewer.name, page, typed, retype=typed.has_secret)
        case Invalid():
            return refuse(error.status, str(error), error.problems)
        case Refusal():
            return refuse(error.status, str(error))
        case HTTPException():
            return refuse(error.status_code, error.detail.lower())
        case RequestValidationError():
            # FastAPI's own answer would repeat the input, which may be a password.
            return refuse(422, describe_errors(error.errors()))
    status = 422 if isinstance(error, PolicyError | UsageError) else 503
    log.warning("a request failed: %s", error)
    if getattr(getattr(request.state, "viewer", None), "privacy", False):
        return refuse(status, str(error))
    return refuse(status, "Kafka, the registry or a setting failed; the server's log has the cause")


def _refuse(
    request: Request, status: int, message: str, problems: Sequence[Problem] = (), typed: Typed | None = None
) -> Response:
    if _is_api(request):
        headers = {"www-authenticate": "Bearer"} if status == 401 else None
        return JSONResponse(api.Failure(error=message, problems=list(problems)).model_dump(), status, headers)
    typed = typed or Typed()
    return detours.to_sign_in(request, typed) if status == 401 else detours.error_page(request, status, message, typed)


def _is_api(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/api/"))


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"--http cannot listen on {host}:{port}: {error.strerror}") from None


@contextmanager
def serving(
    service: Service,
    listener: socket.socket,
    public_url: str | None = None,
    sources: Sources | None = None,
    tls: ssl.SSLContext | None = None,
) -> Iterator[str]:
    """Answers on a thread of its own, and yields its URL."""
    host, port = listener.getsockname()[:2]
    app = create_app(service, sources, loopback=is_loopback(host), public_url=public_url)
    if not is_loopback(host) and not tls and not (public_url or "").startswith("https:"):
        log.warning("passwords and tokens will cross the network in plain text; give --tls-cert, or use a TLS proxy")
    # Without a proxy, X-Forwarded-For would let a client choose the address that its attempts count against.
    config = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        # It would show the code with which the provider sends a browser back.
        access_log=False,
        server_header=False,
        proxy_headers=bool(public_url),
        timeout_graceful_shutdown=5,
    )
    # Older releases of uvicorn take only files, and no context.
    config.load()
    config.ssl = tls
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="console", daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise TidegateError("the console did not start")
            time.sleep(0.01)
        yield f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        server.should_exit = True
        thread.join()
