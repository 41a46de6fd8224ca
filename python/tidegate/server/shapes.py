"""What the service takes and gives, other than resources. The API's schemas come from these."""

import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from tidegate.policies.model import Model, invalid, problems_of
from tidegate.policies.resources import Count, TopicName, TopicOrPrefix
from tidegate.policies.stored import StoredDocument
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
        document = StoredDocument.of({"kind": model.__name__})
        raise Invalid(problems=problems_of(error, document, model.__name__)) from None


def describe_errors(errors: Any) -> str:
    def describe(error: Any) -> str:
        field, hint = ".".join(map(str, error["loc"])), error.get("ctx", {}).get("hint")
        return f"{field}{': ' if field else ''}{error['msg']}{f' ({hint})' if hint else ''}"

    return "; ".join(map(describe, errors[:20]))


class ApiModel(Model):
    # FastAPI warns of every body whose model is built late.
    model_config = ConfigDict(defer_build=False)


class User(ApiModel):
    name: UserName
    display_name: Label = ""
    admin: bool = False
    password: Password | None = Field(None, repr=False, description="Left out, it stays as it is.")


class Group(ApiModel):
    # So that a listed one can be sent back.
    ignores_read_only = True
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
    partition: Count = 0
    offset: int = Field(0, ge=0, lt=2**63)
    timestamp: int | None = Field(None, ge=0, lt=2**63, description="In milliseconds since the epoch.")
    framed: bool = Field(False, description="Write the value with the registry's latest schema for the topic.")


class Applied(ApiModel):
    kind: str
    name: str
    result: Literal["Created", "Updated", "NotChanged", "Deleted"]
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None
    warnings: list[str] = Field(default=[], description="The routes that the change pauses or releases.")
