"""What a worker asks of a process that it has to itself."""

import gc
import signal
from collections.abc import Callable

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def stop_on_signals(stop: Callable[[], None]) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stop())


def relax_garbage_collection() -> None:
    """Messages hold no cycles, and a collection for every batch would walk them all."""
    gc.freeze()
    gc.set_threshold(50_000)
