"""A bundle on a web server."""

import os
from contextlib import closing

from tidegate.errors import UsageError
from tidegate.http_client import HttpClient, HttpFailure, HttpTimeout, ResponseTooLarge
from tidegate.policies.bundles.files import MAX_BYTES
from tidegate.policies.bundles.location import Location
from tidegate.textfile import read_text

_SILENCE_SECONDS = 5
_DOWNLOAD_SECONDS = 60


class Remote:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._etag: bytes | None = None
        self._content = b""

    def fetch(self) -> bytes:
        """The bundle as the server has it now. An unchanged one is not downloaded again."""
        location = self._location
        headers = {b"Accept-Encoding": b"identity"} | ({b"If-None-Match": self._etag} if self._etag else {})
        try:
            # A new client each time, because a mounted token is rotated and a fork must not share a connection.
            http = HttpClient(
                "the bundle server",
                MAX_BYTES,
                token=self._token(),
                ca_file=location.ca_file,
                silence_seconds=_SILENCE_SECONDS,
                follow_redirects=True,
            )
            with closing(http):
                response = http.request(str(location.address), _DOWNLOAD_SECONDS, headers)
        except UsageError as error:
            location.fail(str(error))
        except ResponseTooLarge:
            location.fail(f"the bundle is past the limit of {MAX_BYTES >> 20} MiB")
        except HttpTimeout:
            location.fail("cannot fetch the bundle: the server did not answer in time")
        except HttpFailure as error:
            location.fail(f"cannot fetch the bundle: {error}")
        if response.status == 200:
            self._content = response.content
            self._etag = response.headers.get("ETag", "").encode(response.headers.encoding)
        elif response.status != 304 or not self._etag:
            location.fail(f"cannot fetch the bundle: the server answered {response.status}")
        return self._content

    def _token(self) -> str | None:
        location = self._location
        if not location.token_file and not location.token_env:
            return None
        token = read_text(location.token_file) if location.token_file else os.environ.get(location.token_env or "", "")
        if not (token := token.strip()) or not (token.isascii() and token.isprintable()):
            location.fail(f"{location.token_file or location.token_env} does not hold a bearer token")
        return token
