import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

_PATIENCE_SECONDS = 120


class Stalled(Exception):
    """Something that must follow did not."""


def wait_until(what: str, condition: Callable[[], Result | None]) -> Result:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Stalled(f"waited {_PATIENCE_SECONDS} s until {what}")
        time.sleep(0.1)
    return result
