"""HTTP to a schema registry, with failover between its URLs."""

import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import orjson

from tidegate.errors import RegistryUnavailable, UsageError

# For one request over all URLs, and one more attempt fits in the 10 s that the library promises.
_SECONDS = 4
_MAX_RESPONSE_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class RegistrySettings:
    # One URL, or several with commas between. One may carry user:password@.
    urls: str = field(repr=False)
    basic_auth: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    ca_file: Path | str | None = None


@dataclass(frozen=True)
class Response:
    status: int
    body: Any

    @property
    def error_code(self) -> object:
        return self.body.get("error_code") if isinstance(self.body, dict) else None


class RegistryClient:
    def __init__(self, settings: RegistrySettings) -> None:
        try:
            self._urls = [httpx.URL(url.strip().rstrip("/") + "/") for url in settings.urls.split(",")]
        except httpx.InvalidURL:
            self._urls = []
        if not self._urls or any(url.scheme not in ("http", "https") or not url.host for url in self._urls):
            raise UsageError("a schema registry's address is a URL, such as https://registry.example.org:8081")
        user, colon, password = (settings.basic_auth or "").partition(":")
        if settings.basic_auth and (settings.token or not colon):
            raise UsageError("give the schema registry either USER:PASSWORD or a token")
        headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if token := (settings.token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise UsageError("the schema registry's token holds a character that a header cannot")
            headers["Authorization"] = f"Bearer {token}"
        try:
            context = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise UsageError(f"cannot read the certificates in {settings.ca_file}: {error.strerror}") from None
        self._http = httpx.Client(headers=headers, auth=(user, password) if colon else None, verify=context)

    def unavailable(self, cause: str) -> RegistryUnavailable:
        addresses = ", ".join(f"{url.scheme}://{url.netloc.decode()}" for url in self._urls)
        return RegistryUnavailable(f"the schema registry at {addresses} is unavailable: {cause}")

    def request(self, path: str, content: object = None) -> Response:
        """A POST if there is content. Raises RegistryUnavailable unless some URL gives an answer of its own."""
        urls, cause = self._urls, ""
        for position, url in enumerate(urls):
            try:
                response = self._send(url.join(path), content, _SECONDS / len(urls))
            except httpx.HTTPError as error:
                cause = "it did not answer in time" if isinstance(error, httpx.TimeoutException) else str(error)
                continue
            if response.status < 500 and response.status not in (408, 429):
                self._urls = urls[position:] + urls[:position]
                return response
            cause = f"it answered {response.status}"
        raise self.unavailable(cause)

    def _send(self, url: httpx.URL, content: object, seconds: float) -> Response:
        deadline, body = time.monotonic() + seconds, bytearray()
        method, payload = ("GET", None) if content is None else ("POST", orjson.dumps(content))
        headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        with self._http.stream(method, url, content=payload, headers=headers, timeout=seconds) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > _MAX_RESPONSE_BYTES:
                    raise httpx.ReadError(f"its answer is past the limit of {_MAX_RESPONSE_BYTES >> 20} MiB")
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("")
        try:
            return Response(response.status_code, orjson.loads(body))
        except orjson.JSONDecodeError:
            return Response(response.status_code, None)
