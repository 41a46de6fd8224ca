"""The Alert resource as the server checks it. The worker sends no alerts, and accepts any."""

import re
from typing import Annotated, Any, Literal, Self

import httpx
from pydantic import AfterValidator, Field, model_validator

from tidegate.policies.model import Model, invalid
from tidegate.policies.resources import Described, Name, Text

HIDDEN = "********"
_WEEK_SECONDS = 7 * 24 * 60 * 60
# The first two would send the request elsewhere than the allowed host, or smuggle a second one.
_OWN_HEADERS = {"host", "transfer-encoding", "content-length", "connection"}
# For each type, the fields that it needs and those that it may have.
_DESTINATIONS: dict[str, tuple[set[str], set[str]]] = {
    "Webhook": ({"url"}, {"method", "headers", "authentification"}),
    "Slack": (set(), {"url", "channel"}),
    "Teams": ({"url"}, set()),
    "Email": ({"emails"}, {"subject", "body"}),
}
_LOGINS: dict[str, tuple[set[str], set[str]]] = {
    "BasicAuth": ({"username", "password"}, set()),
    "BearerToken": ({"token"}, set()),
}


def _url(text: str) -> str:
    # No message quotes the URL, since its path is often the secret.
    try:
        url = httpx.URL(text)
        usable = url.scheme in ("http", "https") and url.host and (url.port is None or 0 < url.port < 2**16)
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise invalid("url must be an http or https URL")
    if url.userinfo:
        raise invalid("url holds a user name or password", hint='they go in "authentification"')
    return text


def is_address(text: str) -> bool:
    return bool(re.fullmatch(r"[\w.!#$%&'*+/^`{|}~-][\w.!#$%&'*+/=^`{|}~-]{0,63}@[\w.-]{1,190}", text, re.ASCII))


def _address(text: str) -> str:
    if not is_address(text):
        raise invalid("each of emails is one address, such as team@example.org")
    return text


def _window(seconds: int) -> int:
    if not 1 <= seconds <= _WEEK_SECONDS:
        raise invalid("an alert looks back from 1 second to 7 days")
    return seconds


def _header_name(text: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", text, re.ASCII):
        raise invalid("a header's name has only letters, digits and punctuation such as -")
    if text.lower() in _OWN_HEADERS:
        raise invalid(f'the header "{text}" cannot be set')
    return text


def _header_value(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        raise invalid("a header's value or a token must be one line of ASCII")
    return text.strip()


_HeaderValue = Annotated[str, Field(max_length=8000), AfterValidator(_header_value)]


class _Exported(Model):
    @model_validator(mode="before")
    @classmethod
    def _skip_empty_fields(cls, data: Any) -> Any:
        # An export lists as null the fields that are not set.
        return {name: value for name, value in data.items() if value is not None} if isinstance(data, dict) else data

    def _check_fields(self, kind: str, needed: set[str], optional: set[str]) -> None:
        for name in sorted(self.given() - needed - optional - {"type"}):
            raise invalid(f'"{name}" does not go with "type: {kind}"', field=name)
        for name in sorted(needed - self.given()):
            raise invalid(f'"type: {kind}" needs "{name}"')


class Login(_Exported):
    type: Literal["BasicAuth", "BearerToken"]
    username: Text = ""
    password: str = Field("", repr=False)
    token: _HeaderValue = Field("", repr=False, min_length=1)

    @model_validator(mode="after")
    def _has_its_fields(self) -> Self:
        self._check_fields(self.type, *_LOGINS[self.type])
        return self


class Destination(_Exported):
    type: Literal["Webhook", "Slack", "Teams", "Email"]
    url: Annotated[str, AfterValidator(_url)] = Field("", repr=False)
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    headers: dict[Annotated[str, AfterValidator(_header_name)], _HeaderValue] = Field({}, repr=False, max_length=50)
    # Conduktor's spelling.
    authentification: Login | None = None
    channel: Text = ""
    emails: list[Annotated[str, AfterValidator(_address)]] = Field([], min_length=1, max_length=50)
    subject: str = Field("", max_length=200)
    body: str = Field("", max_length=10_000)

    @model_validator(mode="after")
    def _has_its_fields(self) -> Self:
        self._check_fields(self.type, *_DESTINATIONS[self.type])
        if self.type == "Slack" and bool(self.url) == bool(self.channel):
            raise invalid('"type: Slack" needs either "channel" or the "url" of an incoming webhook')
        return self


class AlertMetadata(_Exported):
    ignores_read_only = True
    name: Name
    group: Text | None = None
    user: Text | None = None
    labels: dict[str, Any] | None = None
    last_triggered_at: Any = None

    @model_validator(mode="before")
    @classmethod
    def _is_not_an_applications(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("appInstance"):
            raise invalid("an application cannot own an alert", field="appInstance", hint='use "group" or "user"')
        return data

    @model_validator(mode="after")
    def _has_an_owner(self) -> Self:
        if (self.group is None) == (self.user is None):
            raise invalid('an alert needs one owner: either "group" or "user"')
        return self


class AlertSpec(_Exported, Described):
    ignores_read_only = True
    type: Literal["DataQualityPolicyAlert"]
    policy_name: Name
    trigger_after: int = Field(ge=1, lt=2**63)
    within_in_seconds: Annotated[int, AfterValidator(_window)]
    disable: bool = False
    destination: Destination | None = None
    # An export has these. Neither changes what the alert does.
    cluster: str | None = None
    prom_ql: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_about_a_policy(cls, data: Any) -> Any:
        if isinstance(data, dict) and "metric" in data:
            raise invalid('alerts on metrics are not supported, only "type: DataQualityPolicyAlert"', field="metric")
        return data


class Alert(Model):
    ignores_read_only = True
    api_version: Literal["v3", "console/v3"]
    kind: Literal["Alert"]
    metadata: AlertMetadata
    spec: AlertSpec

    @property
    def name(self) -> str:
        return self.metadata.name


def without_secrets(data: dict[str, Any]) -> dict[str, Any]:
    """A valid alert's fields as they may be logged or shown to others."""
    if not (destination := dict(data["spec"].get("destination") or {})):
        return data
    if destination.get("url"):
        url = httpx.URL(destination["url"])
        destination["url"] = f"{url.scheme}://{url.netloc.decode()}/{HIDDEN}"
    if destination.get("headers"):
        destination["headers"] = dict.fromkeys(destination["headers"], HIDDEN)
    if login := destination.get("authentification"):
        destination["authentification"] = login | {name: HIDDEN for name in ("password", "token") if login.get(name)}
    return data | {"spec": data["spec"] | {"destination": destination}}
