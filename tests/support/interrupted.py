"""`tidegate`, but it sends itself a signal at one moment of its first commit that blocks a record on the way elsewhere.

The moment is "before" the two clusters' commits, "between" them, or "after" both.
"""

import runpy
import signal
import sys

from tidegate.kafka.writer import Writer
from tidegate.worker.crossing import Crossing

MOMENT, SIGNAL = sys.argv.pop(1), signal.Signals[sys.argv.pop(1)]
store, commit = Crossing._store, Writer.commit


def interrupt(moment):
    if moment == MOMENT:
        print("interrupted", flush=True)
        # To this very thread, which could otherwise run on for a moment.
        signal.raise_signal(SIGNAL)


def storing(self, writers):
    def committing(writer, *arguments):
        if writer is writers.source:
            interrupt("before")
        commit(writer, *arguments)
        interrupt("between" if writer is writers.source else "after")

    if self._quarantined:
        Crossing._store = store
        writers.source.commit = lambda *arguments: committing(writers.source, *arguments)
        writers.destination.commit = lambda *arguments: committing(writers.destination, *arguments)
    store(self, writers)
    for writer in (writers.source, writers.destination):
        vars(writer).pop("commit", None)


Crossing._store = storing
runpy.run_module("tidegate", run_name="__main__")
