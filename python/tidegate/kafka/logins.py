"""An OAUTHBEARER token that all of a process's clients of one cluster share, renewed before it expires."""

import logging
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tidegate.errors import UsageError
from tidegate.kafka.failures import LoginFailed

log = logging.getLogger("tidegate")

Client = TypeVar("Client")

_MAX_BACKOFF_SECONDS = 8
# librdkafka asks again after 0.8 of the life that it is told of, and looks once a second.
_MIN_LEASE_SECONDS, _MAX_LEASE_SECONDS = 1.2, 60


@dataclass(frozen=True)
class Token:
    # Printable ASCII with no space.
    value: str = field(repr=False)
    # Seconds since 1970.
    expires_at: float


class Login:
    """Half of a token's life is left for getting the next, and a broker asks for that one at nine tenths."""

    def __init__(self, source: Callable[[], Token], address: str) -> None:
        """`source` raises LoginFailed. `address` is the cluster's, for messages."""
        self._source, self._address = source, address
        self._lock = threading.Lock()
        self._renewal: threading.Thread | None = None
        self._token = Token("", 0)
        self._due_at, self._failures = 0.0, 0
        # Why the last attempt to get a token failed.
        self.problem: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets its own tokens."""
        return Login, (self._source, self._address)

    def connect(self, kind: type[Client], config: Mapping[str, Any]) -> Client:
        """Raises LoginFailed if there is no token that still holds, and one more attempt gives none."""
        if time.time() >= self._token.expires_at:
            self._renewing().join()
            if problem := self.problem:
                raise LoginFailed(problem)
        extensions = _extensions(config)
        client, ready = kind.__new__(kind), Future[None]()

        # librdkafka calls it on a thread of its own, polled or not. That thread also delivers the admin client's
        # answers, so it never waits. It never raises either, or librdkafka would not ask again for ten seconds.
        def lend(_: str) -> tuple[str, float, str, dict[str, str]]:
            if time.time() >= self._due_at:
                self._renewing()
            if not ready.done():
                ready.set_result(None)
            lease = min(max(self._due_at - time.time(), _MIN_LEASE_SECONDS), _MAX_LEASE_SECONDS)
            return self._token.value, time.time() + lease, "", extensions

        def construct() -> None:
            try:
                client.__init__({**config, "oauth_cb": lend})  # type: ignore[misc]
            except Exception as error:
                ready.set_exception(error)

        # confluent-kafka's constructor finishes the client, and then sleeps a whole second for its first token.
        # Every read of a table makes a client, so that sleep is left to another thread.
        threading.Thread(target=construct, name="connect", daemon=False).start()
        ready.result()
        return client

    def _renewing(self) -> threading.Thread:
        with self._lock:
            if not (self._renewal and self._renewal.is_alive()):
                self._renewal = threading.Thread(target=self._renew, name="token", daemon=True)
                self._renewal.start()
            return self._renewal

    def _renew(self) -> None:
        if self._failures:
            time.sleep(min(max(0, self._due_at - time.time()), _MAX_BACKOFF_SECONDS))
        elif time.time() < self._due_at:
            return
        try:
            token = self._source()
            if (left := token.expires_at - time.time()) <= 0:
                raise LoginFailed(f"the token expired {-left:.0f} s before it came; check this machine's clock")
        except LoginFailed as error:
            problem = f"cannot get a token for Kafka at {self._address}: {error}"
            # Without a token, whoever needs one reports it.
            if self._token.value and not self._failures:
                log.warning("%s; trying again", problem)
            self.problem, self._failures = problem, self._failures + 1
            self._due_at = time.time() + min(0.25 * 2 ** min(self._failures, 10), _MAX_BACKOFF_SECONDS)
            return
        if self._failures:
            log.info("got a token for Kafka at %s", self._address)
        self._token, self._due_at, self.problem, self._failures = token, time.time() + left / 2, None, 0


def login_settings(given: Mapping[str, str]) -> dict[str, str]:
    """What a client with the settings `given` also needs for a token. Raises UsageError if they say otherwise."""
    fitting = {
        "security.protocol": ("SASL_SSL", "SASL_PLAINTEXT"),
        "sasl.mechanism": ("OAUTHBEARER",),
        "sasl.mechanisms": ("OAUTHBEARER",),
        "sasl.oauthbearer.method": ("DEFAULT",),
    }
    for name in fitting.keys() & given.keys():
        if given[name].upper() not in fitting[name]:
            raise UsageError(f"{name}={given[name]} does not go with a login by token; remove one of the two")
    _extensions(given)
    return {"security.protocol": given.get("security.protocol", "SASL_SSL"), "sasl.mechanism": "OAUTHBEARER"}


def _extensions(settings: Mapping[str, str]) -> dict[str, str]:
    """librdkafka sends these only with the tokens that it fetches itself."""
    pairs = [each.strip() for each in settings.get("sasl.oauthbearer.extensions", "").split(",") if each.strip()]
    if not all(re.fullmatch(r"(?!auth=)[A-Za-z]+=[ -~]+", each) for each in pairs):
        raise UsageError("sasl.oauthbearer.extensions takes name=value pairs between commas, with names of letters")
    return dict(each.split("=", 1) for each in pairs)
