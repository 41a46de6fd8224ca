"""A form that is sent twice, by a double click or a reload, acts once and gets its first answer again."""

import asyncio
import hashlib
from functools import partial
from urllib.parse import parse_qs

from cachetools import TTLCache
from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidegate.console.security import session_of

_KEPT_SECONDS = 600
_KEPT_BYTES = 32 * 1024 * 1024

_Answer = asyncio.Task[list[Message]]


def _size(answer: _Answer) -> int:
    return 1000 + sum(len(message.get("body", b"")) for message in (answer.result() if answer.done() else ()))


class ActOnce:
    """Each form on a page has a random field `once`. It goes behind RequestGuard, which passes the body on whole."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._answers: TTLCache[bytes, _Answer] = TTLCache(_KEPT_BYTES, _KEPT_SECONDS, getsizeof=_size)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST" or scope["path"].startswith("/api/"):
            return await self._app(scope, receive, send)
        request = await receive()
        # Signing in changes the cookie.
        session = "" if scope["path"] == "/login" else session_of(Request(scope))
        key = hashlib.sha256(repr((session, scope["path"], request["body"])).encode()).digest()
        if not (answer := self._answers.get(key)):
            answer = asyncio.create_task(self._answer(scope, request))
            if "once" in parse_qs(request["body"].decode("latin-1")):
                self._answers[key] = answer
                answer.add_done_callback(partial(self._settle, key))
        # The browser drops the first request of a double click, and the second needs its answer.
        for message in await asyncio.shield(answer):
            await send(message)
        return None

    def _settle(self, key: bytes, answer: _Answer) -> None:
        """A refused form has done nothing, and may be tried again."""
        self._answers.pop(key, None)
        if not answer.cancelled() and not answer.exception() and answer.result()[0]["status"] < 400:
            self._answers[key] = answer

    async def _answer(self, scope: Scope, request: Message) -> list[Message]:
        incoming, messages = asyncio.Queue[Message](), []
        incoming.put_nowait(request)

        async def collect(message: Message) -> None:
            messages.append(message)

        await self._app(scope, incoming.get, collect)
        return messages
