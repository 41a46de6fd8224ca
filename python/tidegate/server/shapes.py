"""What the service takes and gives, other than resources. The API's schemas come from these."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from tidegate.policies.model import Model, invalid
from tidegate.policies.resources import TopicName, TopicOrPrefix
from tidegate.server.refusals import Invalid

M = TypeVar("M", bound=Model)


def _matching(pattern: str, message: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise invalid(message)
        return text

    return AfterValidator(check)


_NAME = "a name has lower-case letters, digits and {}, at most 200 of them, and is not only dots"
Name = Annotated[str, _matching(r"(?!\.+$)[0-9a-z_.-]{1,200}", _NAME.format("_ . -"))]
UserName = Annotated[str, _matching(r"(?!\.+$)[0-9a-z_.@+-]{1,200}", _NAME.format("_ . - @ +"))]
Label = Annotated[str, Field(max_length=1000)]
Password = Annotated[str, Field(max_length=1000)]


def parse(model: type[M], fields: dict[str, Any]) -> M:
    """From camelCase fields. Raises Invalid, which quotes no input."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise Invalid(describe_errors(error.errors())) from None


def describe_errors(errors: Any) -> str:
    def describe(error: Any) -> str:
        field, hint = ".".join(map(str, error["loc"])), error.get("ctx", {}).get("hint")
        return f"{field}{': ' if field else ''}{error['msg']}{f' ({hint})' if hint else ''}"

    return "; ".join(map(describe, errors[:20]))


def iso(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


class ApiModel(Model):
    # FastAPI warns of every body whose model is built late.
    model_config = ConfigDict(defer_build=False)


class User(ApiModel):
    name: UserName
    display_name: Label = ""
    admin: bool = False
    password: Password | None = Field(None, repr=False, description="Left out, it stays as it is.")


class Group(ApiModel):
    name: Name
    display_name: Label = ""
    description: Label = ""
    members: list[UserName] = Field([], max_length=1000)
    topics: list[TopicOrPrefix] = Field([], max_length=500, description="Where it manages data quality.")
    privacy: bool = False


class NewToken(ApiModel):
    """By default it is your own."""

    name: Annotated[str, _matching(r"[^\x00-\x1f\x7f-\x9f]{1,100}", "a name is one line of 1 to 100 characters")]
    user: UserName | None = None
    group: Name | None = None


class RecordText(ApiModel):
    """A record, with its parts as text."""

    value: str
    key: str | None = None
    headers: dict[str, str] = Field({}, max_length=100)
    topic: TopicName = "sample"


class Applied(ApiModel):
    kind: str
    name: str
    result: Literal["Created", "Updated", "NotChanged", "Deleted"]
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None
