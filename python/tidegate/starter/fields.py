"""Which fields of a sample may pass. A scan proves only what it finds, so a field needs evidence to be kept."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from tidegate.gdpr.scan import Finding, names
from tidegate.gdpr.scan.policy import evidence
from tidegate.gdpr.scan.walk import Field
from tidegate.policies.paths import ANY, Steps
from tidegate.starter.evidence import is_an_id, is_of_a_thing, is_private, judge

Fate = Literal["keep", "redact", "nullify", "remove", "hash", "token"]

# Fewer odd names beside an object's fields are left to `otherwise`, like any field that is added later.
_MANY_KEYS = 3


@dataclass(frozen=True)
class Decision:
    path: str
    fate: Fate
    why: str = ""
    # The fields at or below the path that hold values.
    leaves: Sequence[Field] = ()


def decide(topic: str, fields: Sequence[Field], findings: Sequence[Finding]) -> list[Decision]:
    """A field that gets no decision is left to the policy's `otherwise`."""
    if fields and not any(each.steps or dict in each.containers for each in fields):
        return [Decision("$", "redact", "the values have no fields")]
    found, members = {each.path: each for each in findings}, _members(fields)
    # A path that was judged in one shape would reach other things in another.
    varying = [each.path for each in fields if len(each.containers) + bool(each.values and each.steps) > 1]
    with_maps = [each.path for each in fields if each.steps[-1:] == (ANY,)]
    removals = [each for each in _removals(fields, findings) if not _is_within(each.path, set(varying) - {each.path})]
    emptied = [each.path.removesuffix(ANY).removesuffix(".") or "$" for each in removals]
    named = [each for each in fields if ANY not in each.steps and not _is_within(each.path, set(varying) - {each.path})]
    named = [each for each in named if each.path in emptied or not _is_within(each.path, emptied)]
    decisions: list[Decision] = []
    for field in named:
        # What a field holds comes straight after it.
        if _is_within(field.path, [each.path for each in decisions[-1:]]):
            continue
        if field.path in varying:
            has_map = bool(field.steps) and any(_is_within(each, [field.path]) for each in with_maps)
            decisions.append(Decision(field.path, "remove" if has_map else "redact", "it has several shapes"))
        # To keep the whole value would keep any field that it gains.
        elif field.steps and (verdict := _fate(topic, field, found.get(field.path), members)):
            below = [each for each in named if _is_within(each.path, [field.path])] if field.containers else [field]
            leaves = [each for each in below if each.values and each.path not in varying]
            decisions.append(Decision(field.path, *verdict, leaves))
    identifiers = [_texts(each) for each in decisions if each.fate in ("hash", "token")]
    repeats = {each.path for each in decisions if (texts := _texts(each)) in identifiers and len(set(texts)) > 1}
    return with_pseudonyms(decisions, repeats, "it repeats an id that gets a pseudonym") + removals


def pseudonym(values: Sequence[Any]) -> Fate:
    """By type alone, so that an identifier gets the same one in every topic, and joins still work."""
    return "token" if values and all(type(value) is int for value in values) else "hash"


def with_pseudonyms(decisions: Iterable[Decision], paths: Collection[str], why: str) -> list[Decision]:
    """A value in clear beside its pseudonym would give that pseudonym away, in every copy."""
    return [
        replace(each, fate=pseudonym(each.leaves[0].values), why=why)
        if each.fate == "keep" and each.path in paths
        else each
        for each in decisions
    ]


def _texts(decision: Decision) -> list[str]:
    return [str(value) for leaf in decision.leaves for value in leaf.values]


def _is_within(path: str, holders: Iterable[str]) -> bool:
    return any(holder in (path, "$") or path.startswith((f"{holder}.", f"{holder}[")) for holder in holders)


def _members(fields: Iterable[Field]) -> dict[Steps, set[str]]:
    """The names in each object."""
    members = defaultdict(set)
    for field in (each for each in fields if each.steps):
        members[field.steps[:-1]].add(field.steps[-1])
    return members


def _removals(fields: Sequence[Field], findings: Sequence[Finding]) -> Iterator[Decision]:
    """The entries of maps go, since no mask changes their names."""
    members = _members(fields)
    for field in fields:
        if dict in field.containers and ANY not in field.steps and field.steps not in members:
            entries = ANY if field.path == "$" else f"{field.path}.{ANY}"
            yield Decision(entries, "remove", "it is empty in the sample, and later names may be data")
        elif field.path.endswith(ANY) and field.steps.count(ANY) == 1:
            if personal := [each for each in findings if each.by == "keys" and _is_within(each.path, [field.path])]:
                yield Decision(field.path, "remove", evidence(personal[0]))
            elif field.keys >= _MANY_KEYS or members[field.steps[:-1]] == {ANY}:
                yield Decision(field.path, "remove", "these names may be data, or the sample is too small to tell")


def _fate(topic: str, field: Field, finding: Finding | None, members: dict[Steps, set[str]]) -> tuple[Fate, str] | None:
    *holders, name = topic, *field.steps
    if not field.values and not field.containers:
        return "nullify", "it is only ever null in the sample"
    if finding and finding.kinds != ("identifier",):
        return "redact", evidence(finding)
    if finding or (name.lower() in ("id", "_id") and names.describes_a_person(holders[-1], ())):
        return pseudonym(field.values), "it identifies a person"
    if field.is_annotated:
        return "redact", "its schema tags it"
    if is_private(name):
        return "redact", "its name suggests something private"
    if not field.values:
        return None
    if is_an_id(name, field.values):
        if is_of_a_thing(holders[-1], name, field.values):
            return "keep", "the id of a thing, by its name"
        return pseudonym(field.values), "an id that may be a person's"
    siblings = members[field.steps[:-1]]
    return judge(name, field.values, of_a_person=any(names.describes_a_person(each, siblings) for each in holders))
