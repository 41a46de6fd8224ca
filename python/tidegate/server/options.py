"""How a server is set up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tidegate.errors import UsageError
from tidegate.policies.catalog import Catalog
from tidegate.registry import Registry
from tidegate.server.alerts import AlertError, AlertSettings, check_host
from tidegate.server.oidc.settings import OidcSettings


@dataclass(frozen=True)
class ServerOptions:
    # The SQLite file of the figures, which is rebuilt from Kafka if it is lost.
    index: Path = Path("tidegate.sqlite")
    admin_token: str | None = field(default=None, repr=False)
    # What the workers are given with -f and --cluster.
    files: Sequence[Path] = ()
    cluster: str | None = None
    registry: Registry | None = None
    # Allowed beside those that admins store.
    alert_hosts: Sequence[str] = ()
    alerts: AlertSettings = field(default_factory=AlertSettings.from_environment)
    oidc: OidcSettings | None = None
    passwords: bool = True

    def __post_init__(self) -> None:
        # Guesses at a token are not limited, as those at a password are.
        if self.admin_token is not None and not re.fullmatch(r"[!-~]{16,}", self.admin_token):
            hint = "make one with: openssl rand -hex 32"
            raise UsageError(f"TIDEGATE_ADMIN_TOKEN needs at least 16 ASCII characters and no space; {hint}")
        Catalog(self.files, stored=[])
        try:
            object.__setattr__(self, "alert_hosts", list(map(check_host, self.alert_hosts)))
        except AlertError as error:
            raise UsageError(f"--alert-host: {error}") from None
