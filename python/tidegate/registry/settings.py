"""Where a schema registry is, and how to log in."""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class RegistrySettings:
    # One URL, or several with commas between. One may carry user:password@.
    urls: str = field(repr=False)
    basic_auth: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    ca_file: Path | str | None = None
    _: KW_ONLY
    # The endpoint that gives tokens for OAuth's client credentials.
    oauth_url: str | None = field(default=None, repr=False)
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    scope: str | None = None
    # Confluent Cloud wants these two beside a token.
    logical_cluster: str | None = None
    identity_pool: str | None = None
    # A client certificate. Its file may hold the key too.
    cert_file: Path | str | None = None
    key_file: Path | str | None = None
    key_password: str | None = field(default=None, repr=False)
    # PEM text in place of `ca_file`, and in place of `cert_file` and its key.
    ca_pem: str | None = field(default=None, repr=False)
    cert_pem: str | None = field(default=None, repr=False)
    # The registry that the readers of routes' destinations use, where that is another one.
    destination: "RegistrySettings | None" = None
