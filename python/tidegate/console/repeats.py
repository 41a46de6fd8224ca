"""A form that is sent twice, by a double click or a reload, acts once and gets its first answer again."""

import asyncio
import hashlib
from urllib.parse import parse_qs

from cachetools import TTLCache
from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tidegate.console.security import session_of

_KEPT_SECONDS = 600
_MAX_KEPT = 2000


class ActOnce:
    """Each form on a page has a random field `once`. It goes behind RequestGuard, which passes the body on whole."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._answers: TTLCache[bytes, asyncio.Task[list[Message]]] = TTLCache(_MAX_KEPT, _KEPT_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST" or scope["path"].startswith("/api/"):
            return await self._app(scope, receive, send)
        request = await receive()
        key = hashlib.sha256(repr((session_of(Request(scope)), scope["path"], request["body"])).encode()).digest()
        if not (answer := self._answers.get(key)):
            answer = asyncio.create_task(self._answer(scope, request))
            if "once" in parse_qs(request["body"].decode("latin-1")):
                self._answers[key] = answer
        succeeded = False
        try:
            # The browser drops the first request of a double click, and the second needs its answer.
            messages = await asyncio.shield(answer)
            succeeded = messages[0]["status"] < 400
        finally:
            if answer.done() and not succeeded:
                self._answers.pop(key, None)
        for message in messages:
            await send(message)
        return None

    async def _answer(self, scope: Scope, request: Message) -> list[Message]:
        incoming, messages = asyncio.Queue[Message](), []
        incoming.put_nowait(request)

        async def collect(message: Message) -> None:
            messages.append(message)

        await self._app(scope, incoming.get, collect)
        return messages
