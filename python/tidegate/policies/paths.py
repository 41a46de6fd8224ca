"""Field paths. An array adds no step, `*` is any key of a map, and `**` is any number of steps."""

import re
from collections.abc import Iterator

from tidegate._native import Schema

Steps = tuple[str, ...]
ANY, ANYWHERE = "*", "**"
_BARE = re.compile(r"[^\s.\[\]*'\",$][^\s.\[\]*'\",]*")


def parse(text: str) -> Steps:
    """From a mask's syntax. Raises ValueError."""
    wild = {"every": ANY, "anywhere": ANYWHERE}
    steps = Schema.steps(text)
    # The engine reads `[*]` and `.*` alike, but the first is how people write an array.
    kinds = (kind for kind, _ in Schema.steps(text.replace("[*]", "[0]")))
    return tuple(wild.get(kind, name) for kind, (_, name) in zip(kinds, steps, strict=True) if kind != "index")


def spell(steps: Steps) -> str:
    """In a mask's syntax."""
    text = ""
    for step in steps:
        if step == ANYWHERE:
            text += "" if text.endswith("..") else ".."
        elif step == ANY or _BARE.fullmatch(step):
            text += step if not text or text.endswith("..") else f".{step}"
        else:
            text += "['" + step.replace("\\", "\\\\").replace("'", "\\'") + "']"
    return text + ANY if text.endswith("..") else text or "$"


def rests(path: Steps, prefix: Steps, *, any_case: bool = False) -> Iterator[Steps | None]:
    """What is left of a path below a prefix, for each way that they meet. None: the prefix goes deeper than it."""
    if not prefix:
        yield path
    elif not path:
        yield None
    elif path[0] == ANYWHERE:
        yield from rests(path[1:], prefix, any_case=any_case)
        yield from rests(path, prefix[1:], any_case=any_case)
    elif ANY in (path[0], prefix[0]) or path[0] == prefix[0] or (any_case and path[0].lower() == prefix[0].lower()):
        yield from rests(path[1:], prefix[1:], any_case=any_case)


def within(path: Steps, prefix: Steps, *, any_case: bool = False) -> bool:
    """Whether all that the path can mean lies at or below the prefix."""
    head = path[: len(prefix)]
    return [step.lower() for step in head] == [step.lower() for step in prefix] if any_case else head == prefix
