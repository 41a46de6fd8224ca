"""/metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from tidegate.errors import UsageError
from tidegate.worker.status import Level, log


class MetricSource(Protocol):
    registry: CollectorRegistry


class ProblemSource(Protocol):
    def levelled(self) -> list[tuple[Level, str]]: ...


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"--http cannot listen on {host}:{port}: {error.strerror}") from None
    log.info("serving /metrics, /healthz and /readyz on %s:%d", *listener.getsockname()[:2])
    return listener


def _create_server(metrics: MetricSource, status: ProblemSource) -> uvicorn.Server:
    def respond(path: str, query: bytes) -> tuple[int, str, bytes]:
        plain = "text/plain; charset=utf-8"
        if path == "/metrics":
            return 200, CONTENT_TYPE_LATEST, generate_latest(metrics.registry)
        if path == "/readyz" and (problems := status.levelled()):
            ready = max(problems)[0] < (Level.FAULT if query == b"for=rollout" else Level.PAUSED)
            lines = [*(["ok"] if ready else []), *(text for _, text in problems), ""]
            return 200 if ready else 503, plain, "\n".join(lines).encode()
        return (200, plain, b"ok\n") if path in ("/healthz", "/readyz") else (404, plain, b"not found\n")

    async def app(scope: dict[str, Any], _: object, send: Callable[[dict[str, Any]], Awaitable[None]]) -> None:
        code, content_type, body = respond(scope["path"], scope["query_string"])
        headers = [(b"content-type", content_type.encode()), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": code, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    return uvicorn.Server(
        uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=1)
    )


@contextmanager
def serving(address: tuple[str, int], metrics: MetricSource, status: ProblemSource) -> Iterator[None]:
    server = _create_server(metrics, status)
    thread = threading.Thread(target=server.run, args=[[_listen(*address)]], name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
