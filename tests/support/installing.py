"""The tests run in two processes, which must not install one thing at once."""

import fcntl
import subprocess
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def installing():
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def from_conda_forge(package, folder):
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--channel", "conda-forge"]
    subprocess.run([*create, package], check=True)
