"""A worker id that a restart gets again, and that no two live workers on a host share."""

import fcntl
import hashlib
import itertools
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from tidegate.errors import UsageError
from tidegate.worker.options import WorkerOptions


@contextmanager
def identified(options: WorkerOptions) -> Iterator[tuple[str, WorkerOptions]]:
    """The given id or a claimed one, and the options with it filled in."""
    with nullcontext(options.worker_id) if options.worker_id else claim_worker_id(options.group) as worker_id:
        yield worker_id, replace(options, worker_id=worker_id)


@contextmanager
def claim_worker_id(group: str) -> Iterator[str]:
    """The kernel lets go of the lock when its holder dies, even by SIGKILL."""
    stem = hashlib.sha256(group.encode()).hexdigest()[:16]
    for number in itertools.count():
        try:
            descriptor = _open(Path(tempfile.gettempdir(), f"tidegate-{stem}-{number}.lock"))
        except OSError as error:
            raise UsageError(f"cannot choose a worker id: {error.strerror}; pass --worker-id") from None
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield f"{socket.gethostname()}-{number}"
            return
        finally:
            os.close(descriptor)


def _open(path: Path) -> int:
    # Linux refuses O_CREAT on another user's file in /tmp, though that file can be read and locked.
    try:
        return os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o444)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
