"""A connector's settings, read as Kafka Connect reads them."""

import re
from collections.abc import Mapping

DEAD_LETTERS = "errors.deadletterqueue.topic.name"
PLUGIN_VERSION = "connector.plugin.version"
# Connect's own ${provider:path:key}, which only the worker can look up.
_PROVIDED = re.compile(r"\$\{[^}:$]*:")
_TOPIC = re.compile(r"[\w.-]{1,249}", re.ASCII)
_CLASS = re.compile(r"[\w.$]{1,200}", re.ASCII)
# Not a range or a preview, which may lack what its release has.
_RELEASE = re.compile(r"\[?(\d{1,4})\.(\d{1,4})\.(\d{1,4})(\.Final[\w-]*)?\]?")
_MAX_CHARACTERS = 100_000


class UnreadableConfig(Exception):
    """Why lineage cannot be followed. It names settings and never quotes one, since they hold passwords."""


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


class Config:
    def __init__(self, settings: Mapping[str, object], prefix: str = "") -> None:
        self._settings, self._prefix = settings, prefix

    def section(self, prefix: str) -> "Config":
        return Config(self._settings, self._prefix + prefix)

    def overridden(self, prefix: str) -> "Config":
        """With each setting under the prefix in place of the one of its name."""
        overrides = {name: self._settings[prefix + name] for name in self.section(prefix).names()}
        return Config({**self._settings, **overrides})

    def names(self) -> list[str]:
        return [name.removeprefix(self._prefix) for name in map(str, self._settings) if name.startswith(self._prefix)]

    def has(self, name: str) -> bool:
        return self._settings.get(self._prefix + name) not in (None, "", [])

    def mentions(self, field: str) -> bool:
        """Whether any transform's setting lists the field."""
        texts = (_as_text(value) for name, value in self._settings.items() if str(name).startswith("transforms."))
        return any(field in map(str.strip, re.split("[,:]", text)) for text in texts)

    def fault(self, name: str, cause: str) -> UnreadableConfig:
        return UnreadableConfig(f'"{self._prefix}{name}" {cause}')

    def text(self, name: str, default: str | None = None) -> str:
        """With no default, the setting is required."""
        if not self.has(name):
            if default is None:
                raise self.fault(name, "is not set")
            return default
        text = _as_text(self._settings[self._prefix + name])
        if len(text) > _MAX_CHARACTERS:
            raise self.fault(name, f"is past the limit of {_MAX_CHARACTERS:,} characters")
        if _PROVIDED.search(text):
            raise self.fault(name, "comes from a config provider")
        return text

    def current(self, *names: str) -> str:
        """Of the names that a setting has had, the first that is set."""
        return next(filter(self.has, names), names[0])

    def choice(self, name: str, default: str, *others: str) -> str:
        if (text := self.text(name, default).lower()) not in (default, *others):
            raise self.fault(name, f"is none of {', '.join((default, *others))}")
        return text

    def flag(self, name: str, default: bool = False) -> bool:
        return self.choice(name, _as_text(default), _as_text(not default)) == "true"

    def items(self, name: str, default: str | None = "") -> list[str]:
        return [item.strip() for item in self.text(name, default).split(",") if item.strip()]

    def pairs(self, name: str, separator: str = ":") -> list[tuple[str, str]]:
        pairs = [item.partition(separator) for item in self.items(name)]
        if not all(left.strip() and right.strip() for left, _, right in pairs):
            raise self.fault(name, f"is not a list of pairs such as a{separator}b")
        return [(left.strip(), right.strip()) for left, _, right in pairs]

    def topic(self, name: str, text: str | None = None, *, wild: bool = False, default: str | None = None) -> str:
        """The setting, or a text made from it, if that can be a topic's name. If `wild`, it may hold `*`."""
        text = self.text(name, default) if text is None else text
        if not _TOPIC.fullmatch(text.replace("*", "_") if wild else text):
            raise self.fault(name, "does not give a topic's name")
        return text

    def java_class(self, name: str, default: str | None = None) -> str:
        """Safe to quote."""
        if (text := self.text(name, default)) and not _CLASS.fullmatch(text):
            raise self.fault(name, "is not the name of a class")
        return text

    def simple_class(self, name: str, default: str, *others: str) -> str:
        """A class's name without its package, if it is one of these."""
        if (simple := self.java_class(name, default).rpartition(".")[2]) not in (default, *others):
            raise self.fault(name, "is not known")
        return simple

    def version(self, name: str) -> tuple[int, ...] | None:
        """None unless the setting names one release."""
        found = _RELEASE.fullmatch(_as_text(self._settings.get(self._prefix + name)))
        return tuple(map(int, found.groups()[:3])) if found else None
