"""One topic's Route, MaskingPolicy and PolicyTest, as the text of a file. It holds paths, and nothing of a record."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from tidegate._native import Schema
from tidegate.gdpr.scan.policy import comment, quoted
from tidegate.starter.fields import Decision

# Ends the name of the policy for a change event's own fields.
EVENT_SUFFIX = "-event"
_WIDTH = 110
_ABOUT_KEEP = (
    "Only these fields pass unchanged. Any other is redacted, including one that is added later, though its name "
    "shows. A listed field passes whatever it comes to hold, even free text or an object, and the leak watch does not "
    "report it. To let another field pass, list it here, delete its mask, and correct the test below."
)
_TEXT, _NEW_FIELD = "made up", "a_field_added_later"
_MADE_UP: dict[type, Any] = {str: _TEXT, bool: True}
_REDACTED: dict[type, Any] = {str: "****", bool: False, int: 0}


@dataclass(frozen=True)
class Draft:
    name: str
    source: str
    destination: str
    # With None, the hash key comes from the usual variable.
    key_file: str | None
    format: str = "auto"
    key_format: str = "auto"
    is_debezium: bool = False
    values: Sequence[Decision] = ()
    keys: Sequence[Decision] = ()
    # For a change event's own fields, which are outside its rows.
    events: Sequence[Decision] = ()
    # What its reader should know before running it.
    notes: Sequence[str] = ()

    @property
    def needs_hash_key(self) -> bool:
        return any(each.fate in ("hash", "token") for each in (*self.values, *self.keys, *self.events))

    def render(self) -> str:
        about = f"A safe copy of {self.source}, drafted from a sample. Read the keep list before you share the copy."
        lines = (line for text in [about, *self.notes] for line in textwrap.wrap(text, _WIDTH, break_long_words=False))
        route = [*map(comment, lines), *self._head("Route"), *self._route()]
        policy = [*self._head("MaskingPolicy"), *self._policy()]
        test = [comment("Its record is made up. Hashes and tokens are left out, so it passes with any hash key.")]
        test += [*self._head("PolicyTest"), yaml.safe_dump(self._test(), sort_keys=False, allow_unicode=True)]
        return "\n---\n".join("\n".join(each) for each in (route, policy, list(self._event_policy()), test) if each)

    def _head(self, kind: str, suffix: str = "") -> list[str]:
        return ["apiVersion: v1", f"kind: {kind}", f"metadata: {{name: {quoted(self.name + suffix)}}}"]

    def _route(self) -> Iterator[str]:
        yield from ("spec:", f"  source: {quoted(self.source)}", f"  destination: {quoted(self.destination)}")
        formats = {"format": self.format, "keyFormat": self.key_format}
        yield from (f"  {field}: {format}" for field, format in formats.items() if format != "auto")
        policies = [self.name, *([self.name + EVENT_SUFFIX] if self.events else [])]
        yield f"  requires: [{', '.join(map(quoted, policies))}]"

    def _policy(self) -> Iterator[str]:
        yield from ("spec:", f"  targets: [{{topic: {quoted(self.destination)}}}]")
        if self.is_debezium:
            yield "  envelope: debezium"
        yield from (f"  {comment(line)}" for line in textwrap.wrap(_ABOUT_KEEP, _WIDTH))
        kept = [f"    - {quoted(each.path)}  {comment(each.why)}" for each in self.values if each.fate == "keep"]
        yield from ["  keep:", *kept] if kept else ["  keep: []"]
        yield "  masks:"
        yield from (self._mask(each, "") for each in self.values if each.fate != "keep")
        yield from (self._mask(each, "in: key, ") for each in self.keys)
        yield self._mask(
            Decision("*", "remove", "keep does not cover headers, which can hold anything"), "in: headers, "
        )

    def _event_policy(self) -> Iterator[str]:
        if self.events:
            yield comment("The change event's own fields, which the policy above lets pass.")
            yield from self._head("MaskingPolicy", EVENT_SUFFIX)
            yield from ("spec:", f"  targets: [{{topic: {quoted(self.destination)}}}]", "  masks:")
            yield from (self._mask(each, "") for each in self.events)

    def _mask(self, decision: Decision, part: str) -> str:
        key = f", keyFile: {self.key_file}" if self.key_file and decision.fate in ("hash", "token") else ""
        return f"    - {{path: {quoted(decision.path)}, {part}with: {decision.fate}{key}}}  {comment(decision.why)}"

    def _test(self) -> dict[str, Any]:
        value: Any = None
        expected: Any = None
        for decision in (each for each in self.values if each.fate in ("keep", "redact")):
            for leaf in decision.leaves:
                made_up = _MADE_UP.get(type(leaf.values[0]), 1)
                result = made_up if decision.fate == "keep" else _REDACTED[type(made_up)]
                steps = [name if kind == "name" else None for kind, name in Schema.steps(leaf.path)]
                value, expected = _with(value, steps, made_up), _with(expected, steps, result)
        if not isinstance(value, list):
            is_removed = any(each.path == "*" for each in self.values)
            value = _with(value, [_NEW_FIELD], _TEXT)
            expected = {} if is_removed else _with(expected, [_NEW_FIELD], _REDACTED[str])
        if self.format != "auto":
            value, expected = _TEXT, _REDACTED[str] if self.format == "string" else ""
        elif self.is_debezium:
            value, expected = ({"op": "c", "before": None, "after": row} for row in (value, expected))
        record = {"topic": self.source, "route": self.name, "value": value}
        return {"spec": {"record": record, "expect": {"outcome": "forward", "value": expected}}}


def _with(holder: Any, steps: Sequence[str | None], leaf: Any) -> Any:
    """A copy with the leaf at those steps, of which None is a list's element."""
    if not steps:
        return leaf
    if (step := steps[0]) is None:
        return [_with(holder and holder[0], steps[1:], leaf)]
    return {**(holder or {}), step: _with(holder and holder.get(step), steps[1:], leaf)}
