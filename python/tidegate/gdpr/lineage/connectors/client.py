"""The connectors of a Kafka Connect cluster, from its REST API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tidegate.errors import TidegateError
from tidegate.http_client import TRANSIENT, HttpClient, HttpFailure, base_url, origin

_MAX_RESPONSE_BYTES = 32 * 1024 * 1024
_REBALANCING = 409


class ConnectUnavailable(TidegateError):
    """Kafka Connect is down, slow or refuses the credentials."""


@dataclass(frozen=True)
class ConnectSettings:
    # It may carry user:password@.
    url: str = field(repr=False)
    basic_auth: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    ca_file: Path | str | None = None
    # A client certificate in PEM form, with its key unless `key_file` has it.
    cert_file: Path | str | None = None
    key_file: Path | str | None = None
    # For each request, with its retries.
    seconds: float = 15


@dataclass(frozen=True)
class LiveConnector:
    name: str
    # It holds passwords. Empty where Connect would not show it, which reads as unresolved.
    config: Mapping[str, object] = field(repr=False)
    # The topics that Connect has seen it use, or None where it does not say.
    active_topics: tuple[str, ...] | None = None
    # Of its plugin, or None where Connect does not say.
    version: str | None = None


class ConnectClient:
    def __init__(self, settings: ConnectSettings | str) -> None:
        settings = ConnectSettings(settings) if isinstance(settings, str) else settings
        self._url = base_url(settings.url, "Kafka Connect's address is a URL, such as https://connect.example.org:8083")
        self.address, self._seconds = origin(self._url), settings.seconds
        self._http = HttpClient(
            "Kafka Connect",
            _MAX_RESPONSE_BYTES,
            basic_auth=settings.basic_auth,
            token=settings.token,
            ca_file=settings.ca_file,
            cert_file=settings.cert_file,
            key_file=settings.key_file,
        )

    def connectors(self) -> list[LiveConnector]:
        """Raises ConnectUnavailable."""
        # Not `?expand=info`, which silently leaves out a connector that it cannot describe.
        status, names = self._get("connectors")
        if status in (401, 403):
            raise self._unavailable(f"it refuses the credentials ({status})")
        if status != 200 or not _is_names(names):
            raise self._unavailable(f"it answered {status}, with no list of connectors; check the URL")
        status, plugins = self._get("connector-plugins")
        plugins = plugins if status == 200 and isinstance(plugins, list) else []
        return [self._connector(name, plugins) for name in sorted(names)]

    def _connector(self, name: str, plugins: list[Any]) -> LiveConnector:
        path = f"connectors/{quote(name, safe='')}"
        status, config = self._get(f"{path}/config")
        if status != 200 or not isinstance(config, dict):
            config = {}
        version = _version(str(config.get("connector.class")), plugins)
        match self._get(f"{path}/topics"):
            case 200, {**answer} if isinstance(entry := answer.get(name), dict) and _is_names(entry.get("topics")):
                return LiveConnector(name, config, tuple(sorted(entry["topics"])), version)
        return LiveConnector(name, config, version=version)

    def _unavailable(self, cause: str) -> ConnectUnavailable:
        return ConnectUnavailable(f"Kafka Connect at {self.address} is unavailable: {cause}")

    def _get(self, path: str) -> tuple[int, Any]:
        url, headers = self._url.join(path), {b"Accept": b"application/json"}
        try:
            response = self._http.request(url, self._seconds, headers, attempts=5, retry_on=TRANSIENT | {_REBALANCING})
        except HttpFailure as error:
            raise self._unavailable(str(error)) from None
        return response.status, response.json


def _version(written: str, plugins: list[Any]) -> str | None:
    """None where several versions of the class are installed."""
    endings = (f".{written}", f".{written}Connector")
    found = (each for each in plugins if isinstance(each, dict) and f".{each.get('class')}".endswith(endings))
    match [each.get("version") for each in found]:
        case [str(version)]:
            return version
    return None


def _is_names(data: object) -> bool:
    return isinstance(data, list) and all(isinstance(name, str) for name in data)
