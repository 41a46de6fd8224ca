"""The HTTP client for the schema registry, Kafka Connect and bundle servers. Its errors hold no secret."""

import ipaddress
import logging
import ssl
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import httpx
import orjson
from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_attempt, stop_before_delay

from tidegate.errors import TidegateError, UsageError

# The statuses that say "not now", and are no answer to the request itself.
TRANSIENT = frozenset({408, 429, *range(500, 600)})
_RETRY_SECONDS = 0.5
_MAX_REDIRECTS = 20

_deadline: ContextVar[float] = ContextVar("deadline")
# httpx logs each URL, with its password and its presigned query.
logging.getLogger("httpx").addFilter(lambda _: _deadline.get(None) is None)


class HttpFailure(TidegateError):
    """No whole answer came. The message is only the cause, so the caller names the server."""


class HttpTimeout(HttpFailure):
    pass


class ResponseTooLarge(HttpFailure):
    pass


@dataclass(frozen=True)
class Response:
    status: int
    headers: httpx.Headers = field(repr=False)
    content: bytes = field(repr=False)

    @cached_property
    def json(self) -> Any:
        """None if the content is not JSON."""
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(self.content)

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks a client to wait."""
        text: str = self.headers.get("Retry-After", "")
        with suppress(ValueError, OverflowError):
            return float(text) if text.isdigit() else max(0, parsedate_to_datetime(text).timestamp() - time.time())
        return None


def base_url(text: str, complaint: str) -> httpx.URL:
    """A URL that paths can be joined to. Raises UsageError with the complaint, since the text may hold a password."""
    with suppress(httpx.InvalidURL, ValueError):
        if (url := httpx.URL(text.strip().rstrip("/") + "/")).scheme in ("http", "https") and url.host:
            return url
    raise UsageError(complaint)


def origin(url: httpx.URL) -> str:
    """The part of a URL that is safe to show."""
    return f"{url.scheme}://{url.netloc.decode()}"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_header_text(text: str) -> bool:
    return text.isascii() and text.isprintable()


def tls_context(
    ca_file: Path | str | None = None,
    cert_file: Path | str | None = None,
    key_file: Path | str | None = None,
    key_password: str | None = None,
    *,
    ca_pem: str | None = None,
    cert_pem: str | None = None,
) -> ssl.SSLContext:
    """Raises UsageError. `cert_pem` is the text of a client's certificate and its key."""
    if key_file and not cert_file:
        raise UsageError(f"the key in {key_file} needs its certificate too")
    place = ca_file or "the trust store"
    try:
        tls = ssl.create_default_context(cafile=ca_file, cadata=ca_pem)
        place = " and ".join(str(file) for file in (cert_file, key_file) if file) or "the key store"
        # With no password given, OpenSSL would ask for one on the terminal.
        if cert_file:
            tls.load_cert_chain(cert_file, key_file, key_password or "")
        elif cert_pem:
            # Python takes a key only from a file. This one is the user's alone, and is gone at once.
            with tempfile.NamedTemporaryFile("w") as file:
                print(cert_pem, file=file, flush=True)
                tls.load_cert_chain(file.name, password=key_password or "")
    except OSError as error:
        raise UsageError(f"cannot read the certificates in {place}: {error.strerror}") from None
    return tls


class HttpClient:
    """Keeps its connections open until `close`. Threads may share one."""

    def __init__(
        self,
        server: str,
        max_bytes: int,
        *,
        basic_auth: str | None = None,
        token: str | None = None,
        ca_file: Path | str | None = None,
        cert_file: Path | str | None = None,
        key_file: Path | str | None = None,
        tls: ssl.SSLContext | None = None,
        silence_seconds: float | None = None,
        follow_redirects: bool = False,
    ) -> None:
        """Raises UsageError for a bad setting. `server` is what such an error calls the server.

        `tls` takes the place of the three files.
        """
        user, colon, password = (basic_auth or "").partition(":")
        token = (token or "").strip()
        if basic_auth and (token or not colon):
            raise UsageError(f"give {server} either USER:PASSWORD or a token")
        if not is_header_text(token):
            raise UsageError(f"{server}'s token holds a character that a header cannot")
        tls = tls or tls_context(ca_file, cert_file, key_file)
        self._max_bytes, self._silence_seconds, self._follow_redirects = max_bytes, silence_seconds, follow_redirects
        self._auth = (user, password) if colon else None
        self._http = httpx.Client(headers={"Authorization": f"Bearer {token}"} if token else None, verify=tls)

    def close(self) -> None:
        self._http.close()

    def request(
        self,
        url: httpx.URL | str,
        seconds: float,
        headers: Mapping[bytes, bytes] | None = None,
        content: bytes | None = None,
        *,
        attempts: int = 1,
        retry_on: Collection[int] = TRANSIENT,
    ) -> Response:
        """A POST if there is content. Raises HttpFailure. A status is never a failure: the last answer is returned.

        `seconds` covers every attempt and redirect. Only the system's look-up of a host name can outlast it.
        """
        retrying = Retrying(
            retry=retry_if_result(lambda response: response.status in retry_on),
            wait=_retry_after,
            stop=stop_after_attempt(attempts) | stop_before_delay(seconds),
            retry_error_callback=_last_response,
        )
        outer = _deadline.set(time.monotonic() + seconds)
        try:
            request = self._http.build_request(
                "GET" if content is None else "POST", url, content=content, headers=headers
            )
            return retrying(self._send, request)
        except httpx.TimeoutException:
            raise HttpTimeout("it did not answer in time") from None
        except (httpx.ProtocolError, httpx.DecodingError):
            # Their messages quote the answer, which can hold a password.
            raise HttpFailure("its answer is broken, or not HTTP") from None
        except (httpx.InvalidURL, UnicodeError):
            raise HttpFailure("its URL is not valid") from None
        except httpx.HTTPError as error:
            raise HttpFailure(str(error)) from None
        finally:
            _deadline.reset(outer)

    def _send(self, request: httpx.Request) -> Response:
        auth = self._auth
        # Not httpx's own loop, which reads the body of each redirect with no limit.
        for _ in range(_MAX_REDIRECTS + 1):
            timeout = httpx.Timeout(_seconds_left(self._silence_seconds))
            request.extensions = {"timeout": timeout.as_dict(), "trace": _hold_to_deadline}
            with closing(self._http.send(request, stream=True, auth=auth)) as response:
                if not (self._follow_redirects and response.next_request):
                    return Response(response.status_code, response.headers, self._read(response))
            # The next request keeps the Authorization header only while it stays on the same server.
            request, auth = response.next_request, None
        raise HttpFailure("it redirects too many times")

    def _read(self, response: httpx.Response) -> bytes:
        # Object stores label a .tar.gz as gzip-encoded, whatever was asked for.
        raw = response.request.headers["Accept-Encoding"] == "identity"
        content = bytearray()
        for chunk in response.iter_raw() if raw else response.iter_bytes():
            content += chunk
            if len(content) > self._max_bytes:
                raise ResponseTooLarge(f"its answer is past the limit of {self._max_bytes >> 20} MiB")
        return bytes(content)


def _last_response(state: RetryCallState) -> Any:
    return state.outcome and state.outcome.result()


def _retry_after(state: RetryCallState) -> float:
    asked: float | None = _last_response(state).retry_after
    return _RETRY_SECONDS if asked is None else asked


def _seconds_left(most: float | None) -> float:
    if (left := _deadline.get() - time.monotonic()) <= 0:
        raise httpx.TimeoutException("")
    return min(left, most or left)


def _hold_to_deadline(event: str, details: dict[str, Any]) -> None:
    """httpx times each read alone, which never stops a server that drips. So each new stream gets the deadline."""

    def bounded(call: Callable[..., object], *arguments: object, timeout: float | None, **options: object) -> object:
        return call(*arguments, timeout=_seconds_left(timeout), **options)

    if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
        stream = details["return_value"]
        for name in ("read", "write", "start_tls"):
            setattr(stream, name, partial(bounded, getattr(stream, name)))
