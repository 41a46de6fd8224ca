"""The authorization code flow with PKCE. Authlib writes and checks its messages, and HttpClient carries them."""

import hmac
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import ClaimError, JoseError, UnsupportedAlgorithmError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from tidegate.http_client import HttpClient, HttpFailure
from tidegate.server.credentials import new_secret
from tidegate.server.oidc.settings import OidcSettings, is_protected
from tidegate.server.refusals import ProviderFailed, Unauthenticated

# With a symmetric one, whoever has the client's secret could sign.
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA", "Ed25519"]
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
_SECONDS = 10
_CLOCK_SKEW_SECONDS = 30
# Anyone can start a sign-in, and a provider that hangs must not take all the threads that the API needs.
_CALLS_AT_ONCE = 16
_FAULTS = {
    "iss": "is from another issuer",
    "aud": "is for another audience",
    "azp": "is for another audience",
    "nonce": "has another sign-in's nonce",
    "exp": "has expired, or a clock is wrong",
    "iat": "is from the future, or a clock is wrong",
}


@dataclass(frozen=True)
class Attempt:
    """One sign-in. All of it follows from a secret that the browser keeps, so it survives a restart of the server."""

    secret: str = field(default_factory=new_secret, repr=False)

    @property
    def state(self) -> str:
        return self._derive("state")

    @property
    def nonce(self) -> str:
        return self._derive("nonce")

    @property
    def verifier(self) -> str:
        return self._derive("verifier")

    def _derive(self, purpose: str) -> str:
        return hmac.new(self.secret.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()


class Provider:
    """Its addresses and keys are read for each sign-in, so a new key works and a withdrawn one stops at once."""

    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings
        self._http = HttpClient("the provider", 1 << 20, ca_file=settings.ca_file)
        self._calls = threading.Semaphore(_CALLS_AT_ONCE)

    def discover(self) -> dict[str, Any]:
        issuer = self._settings.issuer
        metadata = self._call("its configuration", f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        if (named := metadata.get("issuer")) != issuer:
            raise ProviderFailed(f"the provider calls itself {named!r:.200}, and --oidc-issuer must be exactly that")
        for name in _ENDPOINTS:
            if not is_protected(metadata.get(name)):
                raise ProviderFailed(f"the provider's configuration has no https URL for {name}")
        return metadata

    def address(self, attempt: Attempt, callback: str, *, ask_again: bool) -> str:
        """Where the browser goes. With `ask_again`, the provider does not take its own session's word."""
        return prepare_grant_uri(
            self.discover()["authorization_endpoint"],
            self._settings.client_id,
            "code",
            callback,
            list(dict.fromkeys(["openid", *self._settings.scopes])),
            attempt.state,
            nonce=attempt.nonce,
            code_challenge=create_s256_code_challenge(attempt.verifier),
            code_challenge_method="S256",
            prompt="login" if ask_again else None,
        )

    def claims(self, attempt: Attempt, callback: str, answer: Mapping[str, str]) -> dict[str, Any]:
        """Those of a valid ID token. `answer` is the query with which the browser has come back."""
        if not hmac.compare_digest(answer.get("state", "").encode(errors="replace"), attempt.state.encode()):
            raise Unauthenticated("the provider's answer has another sign-in's state")
        if answer.get("iss", self._settings.issuer) != self._settings.issuer:
            raise Unauthenticated("the answer is from another issuer")
        if "error" in answer or not answer.get("code"):
            raise Unauthenticated(f"the provider did not sign you in{_error_code(answer)}")
        metadata = self.discover()
        form = prepare_token_request(
            "authorization_code", redirect_uri=callback, code=answer["code"], code_verifier=attempt.verifier
        )
        url, headers, form = self._client(metadata).prepare(
            "POST", metadata["token_endpoint"], {"Content-Type": "application/x-www-form-urlencoded"}, form
        )
        tokens = self._call("a token", url, headers, form.encode())
        return self._verified(tokens, self._call("its keys", metadata["jwks_uri"]), attempt)

    def _client(self, metadata: dict[str, Any]) -> ClientAuth:
        offered = str(metadata.get("token_endpoint_auth_methods_supported", "client_secret_basic"))
        method = "client_secret_basic" if "client_secret_basic" in offered else "client_secret_post"
        secret = self._settings.client_secret
        return ClientAuth(self._settings.client_id, secret, method if secret else "none")

    def _verified(self, tokens: dict[str, Any], keys: Any, attempt: Attempt) -> dict[str, Any]:
        if not isinstance(signed := tokens.get("id_token"), str):
            raise ProviderFailed("the provider sent no ID token")
        settings, registry = self._settings, JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        try:
            token = jwt.decode(signed, KeySet.import_key_set(keys), registry=registry)
            CodeIDToken(
                token.claims,
                token.header,
                {"iss": {"value": settings.issuer}, "sub": {"essential": True}},
                {"nonce": attempt.nonce, "client_id": settings.client_id, "access_token": tokens.get("access_token")},
            ).validate(leeway=_CLOCK_SKEW_SECONDS)
        except ClaimError as error:
            fault = _FAULTS.get(error.claim, f'has no valid claim "{error.claim}"')
        except UnsupportedAlgorithmError:
            fault = "is not signed with an asymmetric algorithm, such as RS256"
        except (JoseError, ValueError, TypeError, LookupError):
            fault = "is malformed, or is not signed with one of the provider's keys"
        else:
            return token.claims
        raise Unauthenticated(f"the ID token {fault}")

    def _call(
        self, what: str, url: str, headers: Mapping[str, str] | None = None, form: bytes | None = None
    ) -> dict[str, Any]:
        if not self._calls.acquire(blocking=False):
            raise ProviderFailed("too many sign-ins are waiting for the provider; try again in a moment")
        try:
            sent = {name.encode(): value.encode() for name, value in (headers or {}).items()}
            response = self._http.request(url, _SECONDS, sent | {b"Accept": b"application/json"}, form)
        except HttpFailure as error:
            hint = "; if its CA is private, give --oidc-ca" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            raise ProviderFailed(f"the server cannot reach the provider: {error}{hint}") from None
        finally:
            self._calls.release()
        answer = response.json if isinstance(response.json, dict) else {}
        if answer.get("error") == "invalid_grant":
            raise Unauthenticated("the provider refused the code, which is used, too old or another sign-in's")
        if answer.get("error") in ("invalid_client", "unauthorized_client"):
            raise ProviderFailed("the provider refused the server's client id or client secret")
        if response.status != 200 or not answer:
            cause = f"with status {response.status}{_error_code(answer)}" if response.status != 200 else "without JSON"
            raise ProviderFailed(f"the provider answered the request for {what} {cause}")
        return answer


def _error_code(answer: Mapping[str, Any]) -> str:
    """Never the description, which is free text and can quote the code."""
    return f" ({code})" if re.fullmatch(r"[a-z_]{1,40}", code := str(answer.get("error", ""))) else ""
