"""What a worker asks of a process that it has to itself."""

import gc
import resource
import signal
from collections.abc import Callable
from contextlib import suppress

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def stop_on_signals(stop: Callable[[], None]) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stop())


def relax_garbage_collection() -> None:
    """Messages hold no cycles, and a collection for every batch would walk them all."""
    gc.freeze()
    gc.set_threshold(50_000)


def raise_file_limit() -> int:
    """To as many open files as this process is allowed, which it returns."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
