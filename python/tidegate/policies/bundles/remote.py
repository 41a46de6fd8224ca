"""A bundle on a web server."""

import os
import ssl
import time

import httpx

from tidegate.policies.bundles.files import MAX_BYTES
from tidegate.policies.bundles.location import Location
from tidegate.textfile import read_text

_SILENCE_SECONDS = 5
_DOWNLOAD_SECONDS = 60


class Remote:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._tls: ssl.SSLContext | None = None
        self._etag: bytes | None = None
        self._content = b""

    def fetch(self) -> bytes:
        """The bundle as the server has it now. An unchanged one is not downloaded again."""
        location = self._location
        headers = {b"Accept-Encoding": b"identity", **self._authorization()}
        if self._etag:
            headers[b"If-None-Match"] = self._etag
        try:
            self._tls = self._tls or ssl.create_default_context(cafile=location.ca_file)
        except OSError as error:
            location.fail(f"cannot read the certificates in {location.ca_file}: {error.strerror}")
        try:
            # httpx drops the token when a redirect leaves the server.
            with (
                httpx.Client(verify=self._tls, timeout=_SILENCE_SECONDS, follow_redirects=True) as client,
                client.stream("GET", str(location.address), headers=headers) as response,
            ):
                if response.status_code != 304 or not self._etag:
                    self._download(response)
        except httpx.TimeoutException:
            location.fail("cannot fetch the bundle: the server did not answer in time")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            location.fail(f"cannot fetch the bundle: {error}")
        return self._content

    def _download(self, response: httpx.Response) -> None:
        if response.status_code != 200:
            self._location.fail(f"cannot fetch the bundle: the server answered {response.status_code}")
        deadline, content = time.monotonic() + _DOWNLOAD_SECONDS, bytearray()
        for chunk in response.iter_raw():
            content += chunk
            if len(content) > MAX_BYTES:
                self._location.fail(f"the bundle is past the limit of {MAX_BYTES >> 20} MiB")
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("")
        self._content = bytes(content)
        self._etag = next((value for name, value in response.headers.raw if name.lower() == b"etag"), None)

    def _authorization(self) -> dict[bytes, bytes]:
        """Read for each request, because a mounted token is rotated."""
        location = self._location
        if not location.token_file and not location.token_env:
            return {}
        token = read_text(location.token_file) if location.token_file else os.environ.get(location.token_env or "", "")
        if not (token := token.strip()) or not (token.isascii() and token.isprintable()):
            location.fail(f"{location.token_file or location.token_env} does not hold a bearer token")
        return {b"Authorization": f"Bearer {token}".encode()}
