"""HTTP to a schema registry: logging in, retries, and failover between its URLs."""

import math
import re
import time

import httpx
import orjson

from tidegate.errors import RegistryUnavailable, UsageError
from tidegate.http_client import (
    TRANSIENT,
    HttpClient,
    HttpFailure,
    Response,
    base_url,
    is_header_text,
    origin,
    tls_context,
)
from tidegate.registry.oauth import Tokens
from tidegate.registry.settings import RegistrySettings

# For one request over all URLs, and one more attempt fits in the 10 s that the library promises.
_SECONDS = 4
_ATTEMPTS = 3
# The longest Retry-After that is honoured.
_MAX_PAUSE_SECONDS = 30
_MAX_RESPONSE_BYTES = 16 * 1024 * 1024
_MEDIA_TYPE = b"application/vnd.schemaregistry.v1+json"
_HEADERS = {b"Accept": _MEDIA_TYPE + b", application/json", b"Content-Type": _MEDIA_TYPE}


def registry_urls(urls: str) -> list[httpx.URL]:
    complaint = "a schema registry's address is a URL, such as https://registry.example.org:8081"
    return [base_url(url, complaint) for url in urls.split(",")]


def error_code(response: Response) -> object:
    return response.json.get("error_code") if isinstance(response.json, dict) else None


class RegistryClient:
    def __init__(self, settings: RegistrySettings, name: str) -> None:
        """`name` is what errors call the registry."""
        self._name, self._urls = name, registry_urls(settings.urls)
        # Its URLs, without any login.
        self.addresses = tuple(sorted(origin(url) + url.path.rstrip("/") for url in self._urls))
        named = re.search(r"/contexts/:?\.?([^/:]+):?/$", self._urls[0].path)
        # What the registry puts before each subject that names no context of its own.
        self.context = f":.{named[1]}:" if named and named[1] != "." else ""
        tls = tls_context(
            settings.ca_file,
            settings.cert_file,
            settings.key_file,
            settings.key_password,
            ca_pem=settings.ca_pem,
            cert_pem=settings.cert_pem,
        )
        self._http = HttpClient(
            name, _MAX_RESPONSE_BYTES, basic_auth=settings.basic_auth, token=settings.token, tls=tls
        )
        self._tokens = None
        if settings.oauth_url or settings.client_id or settings.client_secret:
            if settings.basic_auth or settings.token or any(url.userinfo for url in self._urls):
                raise UsageError(f"give {name} only one of USER:PASSWORD, a token and OAuth")
            # A registry with a private CA often has a public identity provider.
            either = tls_context(settings.ca_file, ca_pem=settings.ca_pem)
            either.load_default_certs()
            self._tokens = Tokens(name, settings, either)
        cloud = {b"target-sr-cluster": settings.logical_cluster, b"Confluent-Identity-Pool-Id": settings.identity_pool}
        if not all(is_header_text(value or "") for value in cloud.values()):
            raise UsageError(f"{name}'s logical cluster or identity pool holds a character that a header cannot")
        self._headers = _HEADERS | {header: value.strip().encode() for header, value in cloud.items() if value}
        self._paused_until = -math.inf

    def __str__(self) -> str:
        return f"{self._name} at {', '.join(map(origin, self._urls))}"

    def unavailable(self, cause: str) -> RegistryUnavailable:
        return RegistryUnavailable(f"{self} is unavailable: {cause}")

    def request(self, path: str, content: object = None) -> Response:
        """A POST if there is content. Raises RegistryUnavailable unless some URL gives an answer of its own."""
        if time.monotonic() < self._paused_until:
            raise self.unavailable("it has asked for a pause, with Retry-After")
        payload = None if content is None else orjson.dumps(content)
        if not self._tokens:
            return self._send(path, payload, self._headers)
        token = None
        # A token can be revoked before its time, so one that is refused is renewed once.
        for _ in range(2):
            try:
                token = self._tokens.get(refused=token)
            except HttpFailure as error:
                raise self.unavailable(str(error)) from None
            response = self._send(path, payload, self._headers | {b"Authorization": f"Bearer {token}".encode()})
            if response.status != 401:
                break
        return response

    def _send(self, path: str, payload: bytes | None, headers: dict[bytes, bytes]) -> Response:
        urls, cause, pauses = self._urls, "", []
        for position, url in enumerate(urls):
            # Another URL is quicker than a wait.
            attempts = _ATTEMPTS if position == len(urls) - 1 else 1
            try:
                response = self._http.request(url.join(path), _SECONDS / len(urls), headers, payload, attempts=attempts)
            except HttpFailure as error:
                cause = str(error)
                continue
            if response.status not in TRANSIENT:
                self._urls = urls[position:] + urls[:position]
                return response
            cause = f"it answered {response.status}"
            pauses.append(response.retry_after or 0)
        self._paused_until = time.monotonic() + min(min(pauses, default=0), _MAX_PAUSE_SECONDS)
        raise self.unavailable(cause)
