"""Java's regular expressions and replacements, in Python's terms."""

import re

from tidegate.gdpr.lineage.connectors.config import Config

_CLASSES = {"Lower": "a-z", "Upper": "A-Z", "Alpha": "a-zA-Z", "Digit": "0-9", "Alnum": "a-zA-Z0-9", "L": "a-zA-Z"}
_PIECE = re.compile(r"\\Q.*?(?:\\E|\Z)|\\p\{\w+\}|\\k<\w+>|\\.|\(\?<(?=[a-zA-Z])|&&|.", re.DOTALL)
_REFERENCE = re.compile(r"\\(.)|\$\{(\w+)\}|\$([0-9]+)|[\\$]", re.DOTALL)


class Regex:
    """A setting's pattern, or one item of it. Connect always matches whole names."""

    def __init__(self, config: Config, name: str, item: str | None = None, flags: int = 0) -> None:
        self._config = config
        try:
            self._pattern = re.compile(_translate(config.text(name) if item is None else item), re.ASCII | flags)
        except (re.error, OverflowError, RecursionError):
            raise config.fault(name, "is a regular expression that Tidegate cannot read") from None

    def matches(self, text: str) -> bool:
        return self._pattern.fullmatch(text) is not None

    def groups(self, text: str) -> list[str]:
        found = self._pattern.fullmatch(text)
        return [found[0], *found.groups("")] if found else []

    def rename(self, topic: str, setting: str, replacement: str | None = None) -> list[str]:
        """What a topic can become. With a `*` in it, whether it matches and what the groups hold is not known."""
        if "*" not in topic and not self.matches(topic):
            return [topic]
        # Java's replaceFirst searches afresh, so a lazy pattern replaces less than it matched.
        found = None if "*" in topic else self._pattern.match(topic)

        def expand(reference: re.Match[str]) -> str:
            escaped, name, digits = reference.groups()
            if escaped:
                return escaped
            if digits:
                # As many digits as still name a group.
                fitting = [size for size in range(1, 4) if int(digits[:size]) <= self._pattern.groups]
                if fitting:
                    return ((found[int(digits[: fitting[-1]])] or "") if found else "*") + digits[fitting[-1] :]
            elif name in self._pattern.groupindex:
                return (found[name] or "") if found else "*"
            raise self._config.fault(setting, "refers to a group that the pattern lacks")

        renamed = _REFERENCE.sub(expand, self._config.text(setting) if replacement is None else replacement)
        return [renamed + topic[found.end() :]] if found else [topic, re.sub(r"\*+", "*", renamed)]


def matches_any(config: Config, name: str, text: str, default: str = "", flags: int = 0) -> bool:
    """For a setting that lists patterns."""
    return any(Regex(config, name, item, flags).matches(text) for item in config.items(name, default))


def _translate(pattern: str) -> str:
    pieces, in_class = [], False
    for piece in _PIECE.findall(pattern):
        if in_class and piece in ("[", "&&"):
            raise re.error("Python would read a union or an intersection as plain characters")
        in_class = piece == "[" or (in_class and piece != "]")
        if piece.startswith(r"\Q"):
            piece = re.escape(piece[2:].removesuffix(r"\E"))
        elif piece.startswith(r"\p{") and (members := _CLASSES.get(piece[3:-1])):
            piece = members if in_class else f"[{members}]"
        elif piece.startswith(r"\k<"):
            piece = f"(?P={piece[3:-1]})"
        pieces.append({"(?<": "(?P<", r"\z": r"\Z"}.get(piece, piece))
    return "".join(pieces)


def hash_code(text: str) -> int:
    """Of an ASCII string."""
    total = sum(ord(character) * 31**power for power, character in enumerate(reversed(text)))
    return (total + 2**31) % 2**32 - 2**31
