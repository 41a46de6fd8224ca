"""A running index whose file cannot be written."""

import multiprocessing
import resource
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress

import orjson
import pytest
from confluent_kafka import Producer

from tests.support.counts import count
from tests.support.kafka import eventually
from tidegate.errors import TidegateError
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.server.figures import Figures
from tidegate.server.figures.index import Index
from tidegate.storage.topics import COUNTS


@contextmanager
def full_disk(_path, room=0):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def in_subprocess(function, *arguments):
    """The limit on file sizes holds for a whole process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def outage(address, path, policy, obstacle):
    """Returns the problems that the tries showed, once a count that was sent meanwhile is in the index."""
    cluster, problems = Cluster(KafkaSettings.from_options(address)), []
    with Figures(cluster, path, dict) as figures:
        eventually(lambda: figures.ready and not figures.problem, 90)
        reopen = figures._index.reopen
        figures._index.reopen = lambda: (problems.append(figures.problem), reopen())
        producer = Producer({"bootstrap.servers": address})
        with obstacle(path):
            producer.produce(COUNTS.default_name, orjson.dumps(count(policy, range(3), group=policy)))
            assert producer.flush(30) == 0
            eventually(lambda: len(problems) >= 2)
        eventually(lambda: not figures.problem and figures.total(policy).evaluated == 3, 90)
    return set(problems)


@pytest.mark.parametrize(("obstacle", "cause"), [(full_disk, "disk I/O error"), (locked, "database is locked")])
def test_an_index_that_cannot_be_written_says_why_and_recovers(kafka, site, obstacle, cause):
    path = site.folder / "index.db"
    problems = in_subprocess(outage, kafka.broker.address, path, site.group, obstacle)
    assert problems == {f"cannot use {path} as the index: {cause}"}
    assert not list(site.folder.glob("*.old"))


def create_as_room_is_freed(path):
    """Returns how many tries failed."""
    for failures, room in enumerate(range(0, 1 << 20, 2048)):
        with full_disk(path, room), suppress(TidegateError):
            Index(path).close()
            return failures
    return None


def test_an_index_that_a_full_disk_cut_short_is_not_taken_for_a_foreign_file(tmp_path):
    assert in_subprocess(create_as_room_is_freed, tmp_path / "index.db") > 2
    assert not list(tmp_path.glob("*.old"))


def test_a_corrupt_index_and_another_programs_database_are_moved_aside(tmp_path):
    Index(corrupt := tmp_path / "corrupt.db").close()
    corrupt.write_bytes(corrupt.read_bytes()[:4096].ljust(corrupt.stat().st_size, b"\xff"))
    with closing(sqlite3.connect(foreign := tmp_path / "foreign.db")) as other:
        other.execute("CREATE TABLE mine (a)")
    for path in (corrupt, foreign):
        before = path.read_bytes()
        with closing(Index(path)) as index:
            assert index.select("SELECT count(*) FROM entries") == [(0,)]
        assert [file.read_bytes() for file in tmp_path.glob(f"{path.name}.*.old")] == [before]
