"""Tokens for a schema registry, by OAuth's client credentials."""

import math
import ssl
import threading
import time
from urllib.parse import urlencode

from tidegate.errors import UsageError
from tidegate.http_client import HttpClient, HttpFailure, base_url, is_header_text, origin
from tidegate.registry.settings import RegistrySettings

_SECONDS, _ATTEMPTS = 3, 2
_MAX_RESPONSE_BYTES = 1024 * 1024
_HEADERS = {b"Accept": b"application/json", b"Content-Type": b"application/x-www-form-urlencoded"}
# The share of its life after which a token is renewed, and the life of one that states none.
_RENEWED_AFTER, _USUAL_LIFE = 0.8, 300
# Only these are quoted, because an answer may repeat the secret.
_ERRORS = ("invalid_request", "invalid_client", "invalid_scope", "unauthorized_client", "unsupported_grant_type")


class Tokens:
    """Threads may share one."""

    def __init__(self, server: str, settings: RegistrySettings, tls: ssl.SSLContext) -> None:
        if not (settings.oauth_url and settings.client_id and settings.client_secret):
            raise UsageError(f"OAuth for {server} needs a token endpoint's URL, a client id and a client secret")
        self._url = settings.oauth_url.strip()
        self._origin = origin(base_url(self._url, f"the token endpoint for {server} is not a URL"))
        login = f"{settings.client_id}:{settings.client_secret}"
        self._http = HttpClient("the token endpoint", _MAX_RESPONSE_BYTES, basic_auth=login, tls=tls)
        form = {"grant_type": "client_credentials"} | ({"scope": settings.scope} if settings.scope else {})
        self._form = urlencode(form).encode()
        self._lock = threading.Lock()
        self._token, self._renew_at, self._expires_at = "", -math.inf, -math.inf

    def get(self, refused: str | None = None) -> str:
        """Raises HttpFailure. `refused` is a token that the registry has just turned down."""
        with self._lock:
            if refused == self._token:
                self._renew_at = self._expires_at = -math.inf
            if time.monotonic() >= self._renew_at:
                try:
                    self._renew()
                except HttpFailure as error:
                    if time.monotonic() >= self._expires_at:
                        raise HttpFailure(f"the token endpoint at {self._origin} gave no token: {error}") from None
            return self._token

    def _renew(self) -> None:
        asked_at = time.monotonic()
        response = self._http.request(self._url, _SECONDS, _HEADERS, self._form, attempts=_ATTEMPTS)
        answer = response.json if isinstance(response.json, dict) else {}
        token = answer.get("access_token")
        if response.status != 200 or not (token and isinstance(token, str) and is_header_text(token)):
            error = f" ({answer['error']})" if answer.get("error") in _ERRORS else ""
            raise HttpFailure(f"it answered {response.status}{error}")
        try:
            life = float(answer["expires_in"])
        except (KeyError, TypeError, ValueError):
            life = _USUAL_LIFE
        self._token, self._renew_at, self._expires_at = token, asked_at + life * _RENEWED_AFTER, asked_at + life
