import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

_PATIENCE_SECONDS = 120


class Stalled(Exception):
    """Something that must follow did not."""


def wait_until(what: str, condition: Callable[[], Result | None], progress: Callable[[], int] = int) -> Result:
    """The time starts again whenever `progress` changes."""
    deadline, done = time.monotonic() + _PATIENCE_SECONDS, progress()
    while not (result := condition()):
        if done != (done := progress()):
            deadline = time.monotonic() + _PATIENCE_SECONDS
        if time.monotonic() > deadline:
            raise Stalled(f"waited {_PATIENCE_SECONDS} s until {what}")
        time.sleep(0.1)
    return result
