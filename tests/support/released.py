"""The cluster that the first release wrote. Its data and secrets are in ../shared/released."""

import tarfile

from tests.support.broker import Broker

NOTHING_EXPIRES = {"log.initial.task.delay.ms": 10**9, "offsets.retention.minutes": 10**8}
FORWARDED = [number for number in range(1, 101) if number % 10]


def released_broker(shared, folder):
    with tarfile.open(shared / "released/b76144a-cluster.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    (folder / "cluster").rename(folder / "data")
    return Broker(folder, overrides=NOTHING_EXPIRES)


def released_secrets(shared):
    return dict(line.split("=") for line in (shared / "released/files/test-secrets.env").read_text().split())
