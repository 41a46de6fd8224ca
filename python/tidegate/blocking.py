"""What to tell someone whose records are all blocked. It goes by the engine's reasons, which hold no contents."""

from collections.abc import Sequence

_MAX_REASONS = 3
# Words of a reason, and what to try. The first that is found counts, so a cause comes before its effects.
_REMEDIES = {
    "no schema registry is set": "pass --schema-registry",
    "the registry does not know": "check that --schema-registry names the registry that the producers use",
    "the key cannot be decoded": "set the route's keyFormat to what the keys are, such as long, string or bytes",
    "the value cannot be decoded": "set the route's format to string or bytes, or name its valueSchema",
    "no Debezium change event": "leave envelope out of the policy, if the records are plain rows",
    "has no key": "give the records keys, or write to a destination that is not compacted",
    "too large for": "raise max.message.bytes of the destination",
    "refused the record": "check the settings of the destination",
    " is not listed": "add the field to keep, give it a mask, or set otherwise: redact",
    "is required": "correct the mask's path or tag, or leave required out",
    "no schema to say": "mask by path, since only a record with a schema has tags",
    "cannot hold the result": "choose a method that fits the field's type, such as redact",
    '", rule "': "correct the rule, or switch its policy's block action off",
    '", mask "': "choose another method or other options for that mask",
}
# A sample is text in a file, so what helps is different.
_FOR_SAMPLES = {
    "the value cannot be decoded": "give one JSON value a line, or a JSON array; for plain text, pass --format string",
    "no schema to say": "name the records' schema with --schema",
}


def remedy(reasons: Sequence[str], *, samples: bool = False) -> str:
    remedies = _REMEDIES | _FOR_SAMPLES if samples else _REMEDIES
    found = (each for words, each in remedies.items() if any(words in reason for reason in reasons))
    return next(found, "correct that policy")


def explain(reasons: Sequence[str]) -> str:
    """Why the latest record was blocked, and what to try."""
    more = [f"and {len(reasons) - _MAX_REASONS} more"] if len(reasons) > _MAX_REASONS else []
    return f"The latest reason: {'; '.join([*reasons[:_MAX_REASONS], *more])}. What to try: {remedy(reasons)}."
