"""Which provider it is, and what its claim grants."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from tidegate.errors import UsageError
from tidegate.http_client import is_loopback


def is_protected(address: object) -> bool:
    """Whether nobody on the network can read or change what goes to that URL."""
    with suppress(ValueError):
        url = urlsplit(str(address))
        if url.hostname and "@" not in url.netloc:
            return url.scheme == "https" or (url.scheme == "http" and is_loopback(url.hostname))
    return False


@dataclass(frozen=True)
class OidcSettings:
    issuer: str
    client_id: str
    # None for a public client, which PKCE alone protects.
    client_secret: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    # Asked for beside "openid".
    scopes: Sequence[str] = ("profile", "email")
    name_claim: str = "preferred_username"
    claim: str = "groups"
    # The claim's values that grant each right. With no `groups`, a value stands for the group of that name.
    admins: Sequence[str] = ()
    privacy: Sequence[str] = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    session_hours: float = 8
    # How long after a user's last sign-in their API tokens work.
    token_days: float = 30

    def __post_init__(self) -> None:
        if not is_protected(self.issuer) or set(self.issuer) & set("?# "):
            example = "such as https://login.example.org/realms/bank; http is only for loopback"
            raise UsageError(f"--oidc-issuer takes an https URL with no user or query, {example}")
        if "/.well-known/" in self.issuer:
            raise UsageError("--oidc-issuer takes the issuer's URL without /.well-known/openid-configuration")
        if self.ca_file and urlsplit(self.issuer).scheme != "https":
            raise UsageError("--oidc-ca needs an https URL in --oidc-issuer")
        if not 0 < self.session_hours <= 12:
            raise UsageError("--oidc-session-hours takes a number above 0, up to 12")
        if not 0 <= self.token_days <= 366:
            raise UsageError("--oidc-token-days takes a number from 0 to 366")
