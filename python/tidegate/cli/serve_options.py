"""The options of `tidegate serve` for its provider and for TLS."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidegate.cli.groups import OptionGroup
from tidegate.cli.options import option
from tidegate.errors import UsageError
from tidegate.textfile import decode, read_secret

if TYPE_CHECKING:
    from ssl import SSLContext

    from tidegate.server.oidc.settings import OidcSettings


def _by_line(context: typer.Context, parameter: typer.CallbackParam, values: list[str] | None) -> list[str] | None:
    """Typer splits a variable at spaces, and "Kafka Admins" would then make admins of "Kafka" and of "Admins"."""
    source = context.get_parameter_source(parameter.name or "")
    if source and source.name == "ENVIRONMENT":
        return list(filter(None, map(str.strip, os.environ[str(parameter.envvar)].splitlines())))
    return values


def _values(name: str, metavar: str, help: str) -> Any:
    return option(name, metavar=metavar, help=f"{help} May repeat.", callback=_by_line)


def _secret(name: str, file: Path | None) -> str | None:
    """No flag takes the secret itself, since other users of the machine can read a command line."""
    variable = "TIDEGATE_" + name.removeprefix("--").replace("-", "_").upper()
    secret = os.environ.get(variable, "").rstrip("\r\n") or None
    if file and secret:
        raise UsageError(f"give either {name}-file or {variable}, not both")
    if file and not (secret := decode(file, read_secret(file))):
        raise UsageError(f"{name}-file: {file} is empty")
    return secret


@dataclass(frozen=True)
class OidcOptions(OptionGroup):
    oidc_issuer: Annotated[
        str | None, option("--oidc-issuer", metavar="URL", help="Sign in through this OpenID Connect provider.")
    ] = None
    oidc_client_id: Annotated[
        str | None, option("--oidc-client-id", metavar="ID", help="Tidegate's id at the provider.")
    ] = None
    oidc_client_secret_file: Annotated[
        Path | None, option("--oidc-client-secret-file", metavar="FILE", help="Or set TIDEGATE_OIDC_CLIENT_SECRET.")
    ] = None
    oidc_ca: Annotated[Path | None, option("--oidc-ca", metavar="FILE", help="Trust this CA, in PEM form.")] = None
    oidc_scope: Annotated[
        str | None, option("--oidc-scope", metavar="SCOPES", help='Asked for beside openid; "profile email" if unset.')
    ] = None
    oidc_name_claim: Annotated[
        str | None, option("--oidc-name-claim", metavar="CLAIM", help="Names a new user; preferred_username if unset.")
    ] = None
    oidc_claim: Annotated[
        str | None, option("--oidc-claim", metavar="CLAIM", help="The claim that gives rights; groups if unset.")
    ] = None
    oidc_admin: Annotated[list[str] | None, _values("--oidc-admin", "VALUE", "This value makes an admin.")] = None
    oidc_privacy: Annotated[
        list[str] | None, _values("--oidc-privacy", "VALUE", "This value gives the privacy permission.")
    ] = None
    oidc_group: Annotated[
        list[str] | None, _values("--oidc-group", "GROUP=VALUE", "Map groups this way, and not by their names.")
    ] = None
    oidc_session_hours: Annotated[
        float | None, option("--oidc-session-hours", metavar="HOURS", help="How long a session lasts; 8 if unset.")
    ] = None
    oidc_token_days: Annotated[
        float | None,
        option("--oidc-token-days", metavar="DAYS", help="How long API tokens work after a sign-in; 30 if unset."),
    ] = None

    def settings(self) -> "OidcSettings | None":
        from tidegate.server.oidc.settings import OidcSettings

        secret = _secret("--oidc-client-secret", self.oidc_client_secret_file)
        given = {f"--{each.name.replace('_', '-')}": getattr(self, each.name) for each in fields(self)}
        given = {name: value for name, value in given.items() if value not in (None, [])}
        if not given and not secret:
            return None
        for name, value in given.items():
            if any(not str(each).strip() for each in (value if isinstance(value, list) else [value])):
                raise UsageError(f"{name} is empty")
        if not self.oidc_issuer:
            raise UsageError(f"{next(iter(given), 'TIDEGATE_OIDC_CLIENT_SECRET')} needs --oidc-issuer")
        if not self.oidc_client_id:
            raise UsageError("--oidc-issuer needs --oidc-client-id")
        optional: dict[str, Any] = {
            "scopes": self.oidc_scope and self.oidc_scope.replace(",", " ").split(),
            "name_claim": self.oidc_name_claim,
            "claim": self.oidc_claim,
            "admins": self.oidc_admin,
            "privacy": self.oidc_privacy,
            "groups": self._groups(),
            "session_hours": self.oidc_session_hours,
            "token_days": self.oidc_token_days,
        }
        chosen = {name: value for name, value in optional.items() if value is not None}
        return OidcSettings(self.oidc_issuer.strip(), self.oidc_client_id.strip(), secret, self.oidc_ca, **chosen)

    def _groups(self) -> dict[str, list[str]]:
        from tidegate.server.refusals import Invalid
        from tidegate.server.shapes import Group, parse

        groups: dict[str, list[str]] = {}
        for text in self.oidc_group or ():
            group, _, value = text.partition("=")
            if not value:
                raise UsageError(f"--oidc-group takes GROUP=VALUE, such as crm=/sales/crm, and not {text!r}")
            try:
                groups.setdefault(parse(Group, {"name": group}).name, []).append(value)
            except Invalid:
                raise UsageError(f"--oidc-group takes GROUP=VALUE, and {group!r} is not a group's name") from None
        return groups


@dataclass(frozen=True)
class TlsOptions(OptionGroup):
    tls_cert: Annotated[
        Path | None, option("--tls-cert", metavar="FILE", help="Speak TLS with this certificate chain, in PEM form.")
    ] = None
    tls_key: Annotated[
        Path | None, option("--tls-key", metavar="FILE", help="Its key, if that is in a file of its own.")
    ] = None
    tls_key_password_file: Annotated[
        Path | None, option("--tls-key-password-file", metavar="FILE", help="Or set TIDEGATE_TLS_KEY_PASSWORD.")
    ] = None

    def context(self) -> "SSLContext | None":
        from tidegate.console.tls import server_context

        password = _secret("--tls-key-password", self.tls_key_password_file)
        if not self.tls_cert and (self.tls_key or password):
            raise UsageError(f"{'--tls-key' if self.tls_key else 'the password of a TLS key'} needs --tls-cert")
        return server_context(self.tls_cert, self.tls_key, password) if self.tls_cert else None
