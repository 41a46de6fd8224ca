"""Which fields of a sample may pass. A scan proves only what it finds, so a field needs evidence to be kept."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from tidegate.gdpr.scan import Finding, names
from tidegate.gdpr.scan.policy import evidence
from tidegate.gdpr.scan.walk import Field
from tidegate.policies.paths import ANY

Fate = Literal["keep", "redact", "remove", "hash", "token"]

# Each matches a name's words, as `names.words` spells them.
_PRIVATE = re.compile(
    r"(^|_)(pass(word|wd|phrase|code)?|pwd|pin|otp|secret|token|key|credential|auth(orization)?|session|cookie|login"
    r"|handle|by|salary|income|wage|age|born|birth|diagnosis|health|blood|religion|ethnicity|race|nationality"
    r"|marital|coord(inate)?|geo|location|position|gps)s?(_|$)"
)
_CODE = re.compile(
    r"(^|_)(id|uuid|sku|status|state|type|kind|category|currency|country|plan|tier|level|channel|version|unit|event"
    r"|action|method|amount|price|total|quantity)s?$"
)
_TIME = re.compile(r"(^|_)(at|on|ts|time|timestamp|date|ms|us|ns|created|updated)$")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-][\d:]+)?)?")
_WORD = re.compile(r"[\w.:+=/-]{0,64}")
_CONSTANT = re.compile(r"[a-z][a-z_-]{0,23}|[A-Z][A-Z_-]{0,23}")
# A number this long can be a phone number or an account's.
_LONG_NUMBER = 10**8
_MAX_CHOICES, _MIN_REPEATS = 12, 10


@dataclass(frozen=True)
class Decision:
    path: str
    fate: Fate
    why: str = ""
    # The fields at or below the path that hold values.
    leaves: Sequence[Field] = ()


def decide(topic: str, fields: Sequence[Field], findings: Sequence[Finding]) -> list[Decision]:
    """A field that gets no decision is left to the policy's `otherwise`."""
    found = {each.path: each for each in findings}
    # A path that was judged in one shape would reach other things in another.
    varying = [each.path for each in fields if len(each.containers) + bool(each.values and each.steps) > 1]
    removals = [each for each in _removals(fields, findings) if not _is_within(each.path, set(varying) - {each.path})]
    fields = [each for each in fields if not _is_within(each.path, varying)]
    emptied = [each.path.removesuffix(ANY).removesuffix(".") or "$" for each in removals]
    # To keep the whole value would keep any field that it gains.
    named = [each for each in fields if each.steps and ANY not in each.steps]
    named = [each for each in named if each.path in emptied or not _is_within(each.path, emptied)]
    decisions: list[Decision] = []
    for field in named:
        # What a field holds comes straight after it.
        is_decided = _is_within(field.path, [each.path for each in decisions[-1:]])
        if not is_decided and (verdict := _fate(topic, field, found.get(field.path))):
            below = [each for each in named if _is_within(each.path, [field.path])] if field.containers else [field]
            decisions.append(Decision(field.path, *verdict, [each for each in below if each.values]))
    identifiers = [_texts(each) for each in decisions if each.fate in ("hash", "token")]
    return [_unless_repeated(each, identifiers) for each in decisions] + removals


def pseudonym(values: Sequence[Any]) -> Fate:
    """By type alone, so that an identifier gets the same one in every topic, and joins still work."""
    return "token" if values and all(type(value) is int for value in values) else "hash"


def _texts(decision: Decision) -> list[str]:
    return [str(value) for leaf in decision.leaves for value in leaf.values]


def _unless_repeated(decision: Decision, identifiers: Sequence[list[str]]) -> Decision:
    """An identifier in clear beside its pseudonym would give that pseudonym away."""
    if decision.fate == "keep" and (texts := _texts(decision)) in identifiers and len(set(texts)) > 1:
        return replace(decision, fate=pseudonym(decision.leaves[0].values), why="it repeats a person's identifier")
    return decision


def _is_within(path: str, holders: Iterable[str]) -> bool:
    return any(holder in (path, "$") or path.startswith((f"{holder}.", f"{holder}[")) for holder in holders)


def _removals(fields: Sequence[Field], findings: Sequence[Finding]) -> Iterator[Decision]:
    """The entries of maps go, since no mask changes their names."""
    with_names = {each.steps[:-1] for each in fields if each.steps and each.steps[-1] != ANY}
    for field in (each for each in fields if each.path.endswith(ANY) and each.steps.count(ANY) == 1):
        if personal := [each for each in findings if each.by == "keys" and _is_within(each.path, [field.path])]:
            yield Decision(field.path, "remove", evidence(personal[0]))
        elif field.steps[:-1] not in with_names:
            yield Decision(field.path, "remove", "these names may be data, or the sample is too small to tell")


def _fate(topic: str, field: Field, finding: Finding | None) -> tuple[Fate, str] | None:
    holder, name = (topic, *field.steps)[-2:]
    if finding and finding.kinds != ("identifier",):
        return "redact", evidence(finding)
    if finding or (name.lower() in ("id", "_id") and names.describes_a_person(holder, ())):
        return pseudonym(field.values), "it identifies a person"
    if field.is_annotated:
        return "redact", "its schema tags it"
    if _PRIVATE.search(names.words(name)):
        return "redact", "its name suggests something private"
    if not field.values:
        return None
    return ("redact", doubt) if (doubt := _doubt(name, field.values)) else ("keep", "")


def _doubt(name: str, values: Sequence[Any]) -> str | None:
    words, texts = names.words(name), [value for value in values if isinstance(value, str)]
    is_code, is_time = _CODE.search(words), _TIME.search(words)
    if not (is_code or is_time) and any(isinstance(value, int) and abs(value) >= _LONG_NUMBER for value in values):
        return "a long number, which may be someone's"
    if not texts or (is_time and all(map(_INSTANT.fullmatch, texts))):
        return None
    if not all(map(_WORD.fullmatch, texts)):
        return "free text, which can hold anything"
    choices = set(texts)
    is_a_choice = 1 < len(choices) <= min(_MAX_CHOICES, len(texts) // _MIN_REPEATS)
    is_a_name = words.endswith("name") or names.describes_a_person(name, ())
    if is_code or (is_a_choice and all(map(_CONSTANT.fullmatch, choices)) and not is_a_name):
        return None
    return "text of an unknown kind"
