"""What a field's name and sampled values say for or against letting it pass."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from tidegate.gdpr.scan import names

# Each matches a name's words, as `names.words` spells them.
_PRIVATE = re.compile(
    r"(^|_)(pass(word|wd|phrase|code)?|pwd|pin|otp|secret|token|key|credential|auth(orization)?|session|cookie|login"
    r"|handle|by|salary|income|wage|age|born|birth|yob|diagnosis|disease|disability|health|medical|hiv|pregnant|blood"
    r"|religion|ethnicity|race|nationality|marital|coord(inate)?|geo|location|pos|position|gps|zip|plz)s?(_|$)"
)
_ID = re.compile(r"(^|_)(uuid|guid|ref|reference|no|nr|number)s?$|(?<!pa)(?<!val)(?<!vo)(?<!gr)(?<!_b)(?<!^b)ids?$")
_THING = re.compile(
    r"(^|_)(order|product|item|line|article|invoice|payment|refund|transaction|shipment|parcel|cart|ticket|shop|store"
    r"|warehouse|category|categorie|brand|plan|campaign|game|event|job|batch|batche|sku)s?(_v_\d+)?$"
)
_CATEGORY = re.compile(
    r"(^|_)(sku|status|state|type|kind|category|currency|country|plan|tier|level|channel|version|unit|event|action"
    r"|method|mode|stage|priority|severity|outcome|platform|theme|colou?r)s?$"
)
_AMOUNT = re.compile(r"(^|_)(amount|price|total|quantity|qty|count)s?$")
_TIME = re.compile(r"(^|_)(at|on|ts|time|timestamp|date|ms|us|ns|created|updated)$")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-][\d:]+)?)?")
_WORD = re.compile(r"[\w.:+=/-]{0,64}")
# A number this long can be a phone number or an account's.
_LONG_NUMBER = 10**6
# A fourth decimal of a degree tells houses apart.
_MAX_DEGREES, _COARSE_DECIMALS = 180, 3


def is_private(name: str) -> bool:
    return bool(_PRIVATE.search(names.words(name)))


def is_an_id(name: str, values: Sequence[Any]) -> bool:
    """A `customer` that is an integer is one too."""
    types = set(map(type, values))
    return bool(_ID.search(names.words(name)) and types != {bool}) or (
        types == {int} and names.describes_a_person(name, ())
    )


def is_of_a_thing(holder: str, name: str, values: Sequence[Any]) -> bool:
    """For an id. `holder` is the name of its object or topic, which says what a bare `id` is of."""
    owner = names.words(name).rpartition("_")[0] or (names.words(holder) if _is_bare(name) else "")
    # The `id` in customer-plans may be the customer's.
    is_doubtful = _is_bare(name) and any(names.describes_a_person(word, ()) for word in owner.split("_"))
    return bool(_THING.search(owner)) and not is_doubtful and all(_WORD.fullmatch(str(value)) for value in values)


def _is_bare(name: str) -> bool:
    return names.words(name) in ("id", "uuid", "guid", "no", "nr", "number")


def _is_precise_angle(value: Any) -> bool:
    return isinstance(value, float) and abs(value) <= _MAX_DEGREES and round(value, _COARSE_DECIMALS) != value


def judge(name: str, values: Sequence[Any], *, of_a_person: bool) -> tuple[Literal["keep", "redact"], str]:
    """For a field that is no id, with the reason."""
    words, texts = names.words(name), [value for value in values if isinstance(value, str)]
    if any(map(_is_precise_angle, values)) and not _AMOUNT.search(words):
        return "redact", "a precise fraction, which may be a coordinate"
    if _TIME.search(words) and all(map(_INSTANT.fullmatch, texts)) and bool not in map(type, values):
        return "keep", "a time, by its name"
    if not all(map(_WORD.fullmatch, texts)):
        return "redact", "free text, which can hold anything"
    if _AMOUNT.search(words):
        return "keep", "an amount, by its name"
    if _CATEGORY.search(words):
        return "keep", "a category, by its name"
    if texts:
        return "redact", "text of an unknown kind"
    if any(isinstance(value, int) and abs(value) >= _LONG_NUMBER for value in values):
        return "redact", "a long number, which may be someone's"
    kind = "flag" if all(isinstance(value, bool) for value in values) else "number"
    if of_a_person:
        return "redact", f"a {kind} of unknown meaning, in what describes a person"
    return "keep", f"CHECK: a {kind} of unknown meaning"
