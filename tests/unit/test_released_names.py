"""Every function, argument, flag and route of each release is still there. The lists are in ../shared/released."""

import subprocess
import sys


def test_every_released_name_is_still_offered(shared):
    releases = sorted((shared / "released").glob("*.txt"))
    assert releases
    for promises in releases:
        done = subprocess.run([sys.executable, promises.with_name("surface.py"), promises], capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
