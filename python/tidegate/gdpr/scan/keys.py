"""Which keys of objects name fields. The others are data, and so must never be printed."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from tidegate.gdpr.scan.names import is_common, words
from tidegate.policies.paths import ANY, Steps

_NAME = re.compile(r"(?!(.*\d){4})[@$_]*[^\W\d_][\w. -]{0,63}")
_ENOUGH_OBJECTS = 3
_MAX_OPTIONAL = 8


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
    if not steps:
        return known | shaped
    if len(objects) < _ENOUGH_OBJECTS:
        return known
    candidates = shaped if len(counts) - len(usual) <= _MAX_OPTIONAL else shaped & usual
    return known | {key for key in candidates if " " not in key and not _is_repeated_within(key, objects)}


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
