"""What all resource models share: strictness about fields, and errors in the user's terms."""

import re
from collections.abc import Iterable
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, PydanticCustomError

from tidegate._native import meant
from tidegate.errors import Problem
from tidegate.policies.documents import Document

# What a Conduktor export adds. None of it can change what is enforced.
READ_ONLY = re.compile(
    r"(created|updated|lastUpdated?)(At|By|Time)|status|attached\w+|nameForDisplay|\w+Counts?|counts?|id|builtIn"
    r"|resourceVersion"
)
_TYPE_NAMES = {
    "string_type": "text; put it in quotes",
    "model_type": "a mapping of fields",
    "dict_type": "a mapping",
    "list_type": "a list",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], "a whole number"),
    **dict.fromkeys(["float_type", "float_parsing"], "a number"),
}
_LIMITS = {
    "greater_than_equal": "be at least {ge:,}",
    "less_than_equal": "be at most {le:,}",
    "less_than": "be below {lt:,}",
    "string_too_short": "not be empty",
    "string_too_long": "have at most {max_length:,} characters",
    "too_long": "have at most {max_length:,} entries",
}
# Words that are no slip of the keys, each with the names that it can stand for.
_MEANINGS = {
    "condition": ("when", "celExpression"),
    "expression": ("celExpression",),
    "ksqldb": ("ksql",),
    "mask": ("masks",),
    "method": ("with",),
    "topics": ("targets", "topic"),
}


def did_you_mean(written: str, known: Iterable[str]) -> str | None:
    """None unless one name is clearly the one, since a wrong hint is worse than none."""
    names = list(known)
    if written in _MEANINGS:
        name = next((each for each in _MEANINGS[written] if each in names), None)
    else:
        name = meant(written.encode(errors="replace").decode(), names)
    return name and f'did you mean "{name}"?'


def suggest(written: str, known: Iterable[str]) -> str:
    names = list(known)
    return did_you_mean(written, names) or f"expected one of: {', '.join(names)}"


def invalid(message: str, *, field: str | None = None, hint: str | None = None) -> PydanticCustomError:
    return PydanticCustomError("tidegate", "{message}", {"message": message, "field": field, "hint": hint})


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, defer_build=True)
    ignores_read_only: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for name in data if isinstance(data, dict) else ():
            if name not in known and not (cls.ignores_read_only and READ_ONLY.fullmatch(name)):
                raise invalid(f'unknown field "{name}"', field=name, hint=suggest(name, known))
        return data

    def given(self) -> set[str]:
        """The fields that the file sets, by the names that it uses."""
        return {type(self).model_fields[name].alias or name for name in self.model_fields_set}


def problems_of(error: ValidationError, document: Document, label: str) -> list[Problem]:
    return [_problem(details, document, label) for details in error.errors(include_url=False)]


def _problem(details: ErrorDetails, document: Document, label: str) -> Problem:
    location, kind, context = details["loc"], details["type"], details.get("ctx", {})
    name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")
    hint, place = context.get("hint"), document.place(*location)
    if kind == "tidegate":
        message = f"{context['message']} in {name}" if context["field"] and name else context["message"]
        if context["field"]:
            place = document.place(*location, context["field"], of_key=True)
    elif kind == "missing":
        message = f"{name} is missing"
    elif kind == "too_short":
        message = f"{name} needs at least one entry"
    elif kind == "literal_error":
        message = f"{name} must be {context['expected']}"
        hint = did_you_mean(str(details["input"]), re.findall(r"'([^']*)'", context["expected"]))
    elif kind in _LIMITS:
        message = f"{name} must {_LIMITS[kind].format(**context)}"
    elif kind in _TYPE_NAMES:
        message = f"{name} must be {_TYPE_NAMES[kind]}"
    else:
        message = f"{name}: {details['msg']}"
    return Problem(f"{label}: {message}", place, hint)
