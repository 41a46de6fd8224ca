"""HTTP to a schema registry, with failover between its URLs."""

from dataclasses import dataclass, field
from pathlib import Path

import orjson

from tidegate.errors import RegistryUnavailable
from tidegate.http_client import TRANSIENT, HttpClient, HttpFailure, Response, base_url, origin

# For one request over all URLs, and one more attempt fits in the 10 s that the library promises.
_SECONDS = 4
_MAX_RESPONSE_BYTES = 16 * 1024 * 1024
_MEDIA_TYPE = b"application/vnd.schemaregistry.v1+json"
_HEADERS = {b"Accept": _MEDIA_TYPE + b", application/json", b"Content-Type": _MEDIA_TYPE}


@dataclass(frozen=True)
class RegistrySettings:
    # One URL, or several with commas between. One may carry user:password@.
    urls: str = field(repr=False)
    basic_auth: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    ca_file: Path | str | None = None


class RegistryClient:
    def __init__(self, settings: RegistrySettings) -> None:
        complaint = "a schema registry's address is a URL, such as https://registry.example.org:8081"
        self._urls = [base_url(url, complaint) for url in settings.urls.split(",")]
        self._http = HttpClient(
            "the schema registry",
            _MAX_RESPONSE_BYTES,
            basic_auth=settings.basic_auth,
            token=settings.token,
            ca_file=settings.ca_file,
        )

    def unavailable(self, cause: str) -> RegistryUnavailable:
        addresses = ", ".join(map(origin, self._urls))
        return RegistryUnavailable(f"the schema registry at {addresses} is unavailable: {cause}")

    def request(self, path: str, content: object = None) -> Response:
        """A POST if there is content. Raises RegistryUnavailable unless some URL gives an answer of its own."""
        urls, cause, payload = self._urls, "", None if content is None else orjson.dumps(content)
        for position, url in enumerate(urls):
            try:
                response = self._http.request(url.join(path), _SECONDS / len(urls), _HEADERS, payload)
            except HttpFailure as error:
                cause = str(error)
                continue
            if response.status not in TRANSIENT:
                self._urls = urls[position:] + urls[:position]
                return response
            cause = f"it answered {response.status}"
        raise self.unavailable(cause)
