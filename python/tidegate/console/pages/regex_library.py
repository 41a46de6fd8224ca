"""Patterns that the rule form offers, in RE2 syntax. `matches` is unanchored, so each has its own anchors."""

from typing import NamedTuple

FIELD = "value.field"


class RegexPreset(NamedTuple):
    label: str
    pattern: str
    example: str

    @property
    def expression(self) -> str:
        return f'{FIELD}.matches(r"^{self.pattern}$")'


_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"

REGEXES = [
    RegexPreset("Email address", r"[^@\s]+@[^@\s]+\.[^@\s]+", "ada@example.org"),
    RegexPreset("UUID", r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", "3f2b8c1e-7a4d-4e09-b6c5-1d2e3f4a5b6c"),
    RegexPreset("E.164 phone", r"\+[1-9]\d{6,14}", "+447700900123"),
    RegexPreset("Date", _DATE, "2026-01-31"),
    RegexPreset(
        "Date and time",
        _DATE + r"T([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?(Z|[+-]\d\d:\d\d)",
        "2026-01-31T12:00:00Z",
    ),
    RegexPreset("Web address", r"https?://[^\s/]+(/\S*)?", "https://example.org/a"),
    RegexPreset("IPv4 address", rf"({_OCTET}\.){{3}}{_OCTET}", "192.0.2.17"),
    RegexPreset("Country code", r"[A-Z]{2}", "DE"),
    RegexPreset("Currency code", r"[A-Z]{3}", "EUR"),
    RegexPreset("US ZIP code", r"\d{5}(-\d{4})?", "73301-0001"),
    RegexPreset("Digits only", r"\d+", "00421337"),
    RegexPreset("Letters and digits", r"[\p{L}\d]+", "Köln50667"),
]
