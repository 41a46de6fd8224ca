"""What every request must pass before it reaches a route, and the headers of every response."""

import logging
import traceback
from collections.abc import Callable
from urllib.parse import urlsplit

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidegate.console.security import SAFE_METHODS
from tidegate.http_client import is_loopback

log = logging.getLogger("tidegate")

MAX_BODY_BYTES = 4 * 1024 * 1024
_TOO_LARGE = 413, f"the request is larger than the limit of {MAX_BODY_BYTES >> 20} MiB"
_FAILED = 500, "the server met a fault of its own, and its log has the place; a change may or may not have been stored"
_HEADERS = {
    "content-security-policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class RequestGuard:
    def __init__(
        self, app: ASGIApp, refuse: Callable[[Request, int, str], Response], loopback: bool, public_url: str | None
    ) -> None:
        self._app = app
        self._refuse = refuse
        self._loopback = loopback
        self._public = urlsplit(public_url.lower()) if public_url else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answered = False

        async def send_with_headers(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                headers = MutableHeaders(scope=message)
                caching = {"cache-control": "no-cache" if scope["path"].startswith("/static/") else "no-store"}
                for name, value in (_HEADERS | caching).items():
                    headers.setdefault(name, value)
                if scope["scheme"] == "https" or (self._public and self._public.scheme == "https"):
                    message["headers"] = [
                        (name, value + b"; Secure" if name == b"set-cookie" else value) for name, value in headers.raw
                    ]
            await send(message)

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, body = Request(scope), bytearray()
        refusal, more = self._refusal(request), True
        while more and not refusal:
            if (message := await receive())["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            refusal, more = _TOO_LARGE if len(body) > MAX_BODY_BYTES else None, message.get("more_body", False)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        app = self._refuse(request, *refusal) if refusal else self._app
        try:
            return await app(scope, receive_again, send_with_headers)
        except Exception as error:
            # Without its message, which could quote a record or a password.
            place = "".join(traceback.format_tb(error.__traceback__))
            log.error("a request met an unexpected %s\nTraceback:\n%s", type(error).__name__, place)
        return None if answered else await self._refuse(request, *_FAILED)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        host = request.headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        # Another site can point its own name at 127.0.0.1, and so become this origin in a browser.
        if self._loopback and not is_loopback(name) and not (self._public and name == self._public.hostname):
            return 400, "this server answers to localhost only; behind a proxy, give it --public-url"
        # This also covers the sign-in form, which has no session to tie a token to.
        origins = {
            f"http://{host}",
            f"https://{host}",
            self._public and f"{self._public.scheme}://{self._public.netloc}",
        }
        if (
            request.method not in SAFE_METHODS
            and (origin := request.headers.get("origin"))
            and origin.lower() not in origins
        ):
            return 403, "the request comes from another site; behind a proxy, give the server --public-url"
        return _TOO_LARGE if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES else None
