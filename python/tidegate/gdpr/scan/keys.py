"""Which keys of objects name fields. The others are data, and so must never be printed."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from tidegate.gdpr.scan.names import is_common, words
from tidegate.policies.paths import ANY, Steps

_NAME = re.compile(r"(?!(.*\d){4})[@$_]*[^\W\d_][\w. -]{0,63}")
_ENOUGH_OBJECTS = 3
_MAX_OPTIONAL = 8
# A key is rare if at most this share of the objects have it.
_RARE = 0.125


def field_names(objects: Sequence[dict[str, Any]], steps: Steps, declared: Collection[Steps]) -> set[str]:
    """`objects` are all that the sample has at one path, and `declared` the paths of its schemas."""
    counts = Counter(key for each in objects for key in each)
    # Braces could be read as a variable where the policy is loaded.
    known = {key for key in counts if (*steps, key) in declared and key.isprintable() and not {*key} & {*"{*"}}
    if steps and not known and (*steps, ANY) in declared:
        return set()
    shaped = {key for key in counts if _NAME.fullmatch(key)}
    known |= set(filter(is_common, shaped))
    usual = {key for key, count in counts.items() if 2 * count > len(objects)}
    if not usual or _are_entries(objects, counts.keys() - known):
        return known
    shaped -= _crowd(objects, Counter({key: counts[key] for key in counts.keys() - usual - known}))
    if not steps:
        return known | shaped
    if len(objects) < _ENOUGH_OBJECTS:
        return known
    candidates = shaped if len(counts) - len(usual) <= _MAX_OPTIONAL else shaped & usual
    return known | {key for key in candidates if " " not in key and not _is_repeated_within(key, objects)}


def _crowd(objects: Sequence[dict[str, Any]], optional: Counter[str]) -> set[str]:
    """The keys of a map that shares its object with fields, as in {"game": 7, "ann_lee": 9}. Its values are alike."""
    by_type: dict[type, set[str]] = defaultdict(set)
    for key, value in (member for each in objects for member in each.items() if member[0] in optional):
        by_type[float if type(value) is int else type(value)].add(key)
    crowd: set[str] = set()
    for keys in by_type.values():
        rare = sum(optional[key] <= _RARE * len(objects) for key in keys)
        with_own_key = sum(any(key in keys and optional[key] == 1 for key in each) for each in objects)
        if rare > _MAX_OPTIONAL or with_own_key >= max(_ENOUGH_OBJECTS, len(objects) / 2):
            crowd |= keys
    return crowd


def _are_entries(objects: Sequence[dict[str, Any]], keys: Collection[str]) -> bool:
    """Several keys whose values are all objects with the same fields."""
    values = [each[key] for each in objects for key in each if key in keys]
    are_objects = len(keys) > 1 and all(isinstance(value, dict) for value in values)
    return are_objects and len(set(map(frozenset, values))) == 1


def _is_repeated_within(key: str, objects: Sequence[dict[str, Any]]) -> bool:
    """Such as {"ann": {"email": "ann@example.org"}}."""
    value = next(each[key] for each in objects if key in each)
    texts = [each for each in (value.values() if isinstance(value, dict) else [value]) if isinstance(each, str)]
    return any(f"_{words(key)}_" in f"_{words(text)}_" for text in texts)
