"""Calls to the server's API."""

import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
import orjson

from tidegate.errors import Place, PolicyError, Problem, TidegateError, UsageError

Resource = dict[str, Any]


class ApiError(TidegateError):
    """The server refused, or could not be reached, in which case `status` is None."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ApiClient:
    """Raises PolicyError for bad resources, UsageError for other bad input, and otherwise ApiError."""

    def __init__(self, server: str, token: str, ca_file: Path | None = None) -> None:
        try:
            url = httpx.URL(server.strip())
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
            raise UsageError("--server takes a URL, such as http://127.0.0.1:8080")
        if not (token := token.strip()) or not token.isascii() or not token.isprintable():
            raise UsageError("--token takes an API token, which is one line of ASCII")
        try:
            trust = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise UsageError(f"cannot use {ca_file} as a CA: {error.strerror}") from None
        self._server = str(url).rstrip("/")
        self._http = httpx.Client(
            base_url=f"{self._server}/api/v1",
            headers={"authorization": f"Bearer {token}", "content-type": "application/json"},
            timeout=httpx.Timeout(120, connect=10),
            verify=trust,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def apply(self, resources: Iterable[Resource], *, dry_run: bool = False) -> list[dict[str, Any]]:
        """All or none. Each result has `kind`, `name`, `result`, and for a change `before` and `after`."""
        return list(self.request("POST", "/resources", list(resources), dryRun=dry_run))

    def get(self, kind: str | None = None, name: str | None = None) -> list[Resource]:
        if kind and name is not None:
            if not name.strip(".") or "/" in name + kind:
                raise UsageError(f"{name!r} is not the name of a resource")
            return [self.request("GET", f"/resources/{quote(kind, safe='')}/{quote(name, safe='')}")]
        return list(self.request("GET", "/resources", **({"kind": kind} if kind else {})))

    def delete(self, names: Iterable[tuple[str, str]], *, dry_run: bool = False) -> list[dict[str, Any]]:
        """Each is a kind and a name. All go or none."""
        resources = [{"kind": kind, "name": name} for kind, name in names]
        return list(self.request("POST", "/deletions", resources, dryRun=dry_run))

    def request(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        """Any route below /api/v1."""
        try:
            response = self._http.request(
                method, path, params=query, content=None if body is None else orjson.dumps(body)
            )
        except httpx.HTTPError as error:
            hint = "; if its CA is private, give --server-ca" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            cause = f"{error or type(error).__name__}{hint}"
            raise ApiError(f"no answer from the server at {self._server}: {cause}") from None
        try:
            answer: Any = orjson.loads(response.content) if response.status_code != 204 else None
            if response.is_success:
                return answer
            message = str(answer["error"])
            problems = [Problem(each["message"], Place(**each["place"]), each["hint"]) for each in answer["problems"]]
        except (ValueError, LookupError, TypeError):
            message = f"{self._server} answered {response.status_code}, and not as a Tidegate server does"
            raise ApiError(message, response.status_code) from None
        if problems:
            raise PolicyError(problems)
        message = "".join(character if character.isprintable() else "?" for character in message)
        raise UsageError(message) if response.status_code in (413, 422) else ApiError(message, response.status_code)
