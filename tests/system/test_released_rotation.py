"""The first release's cluster, from ../shared, is moved under a KMS key and rotated while it is in use."""

import subprocess
import sys
import threading
from contextlib import ExitStack

import orjson
import pytest

from tests.conftest import hashed
from tests.support.kafka import Kafka, WorkerProcess, eventually, values
from tests.support.kms import AwsKmsDouble, VaultServer
from tests.support.released import FORWARDED, released_broker, released_secrets
from tidegate import Decryptor, KeyErased, MasterKey
from tidegate.audit import AuditLog
from tidegate.gdpr.erasure import Erasures
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.keys import grant, key_status
from tidegate.vault import KEYS

ERASED_EARLIER, ERASED, FIRST_NEW, BACKLOG = 7, 9, 1000, 5000
# The command itself, in small transactions that are slow until a file appears.
SLOW_ROTATION = """
import pathlib, time
from tidegate._native import Batch
from tidegate.cli import main
from tidegate.keys import rotation

def slowly(batches):
    records = [record for batch in batches for record in batch.records()]
    while records and not pathlib.Path("hurry").exists():
        yield [Batch.of(records[:25])]
        records = records[25:]
        time.sleep(0.7)
    yield [Batch.of(records)]

rotation._gathered = slowly
main()
"""


def person(number):
    return {"customerId": number, "email": f"{number}@example.org", "phone": str(number), "total": 1}


class Load(threading.Thread):
    """New people all the time, and some who have a key already."""

    def __init__(self, kafka):
        super().__init__(daemon=True)
        self._producer, self.stopping, self.sent = kafka.producer(), threading.Event(), []

    def run(self):
        first, count = FIRST_NEW, BACKLOG
        while not self.stopping.wait(0.1):
            for number in (*range(first, first + count), 1, (first + FIRST_NEW) // 2):
                self._producer.produce("raw.people", orjson.dumps(person(number)), orjson.dumps(number))
                self.sent.append(number)
            first, count = first + count, 20
        self._producer.flush(30)


@pytest.mark.timeout(420)
@pytest.mark.parametrize("service", [VaultServer, AwsKmsDouble])
def test_everyone_but_the_erased_decrypts_after_a_rotation_with_kills(service, shared, tmp_path, monkeypatch, cli):
    with ExitStack() as stack:
        kafka, kms = (
            Kafka(stack.enter_context(released_broker(shared, tmp_path))),
            stack.enter_context(service(tmp_path)),
        )
        cluster, where = Cluster(KafkaSettings.from_options(kafka.broker.address)), ["-b", kafka.broker.address]
        for name, value in (secrets := released_secrets(shared)).items():
            monkeypatch.setenv(name, value)
        originals = {each["customerId"]: each for each in values(kafka.read("raw.people"))}
        earlier, logs = values(kafka.read("people")), (tmp_path / f"worker-{number}.log" for number in range(9))

        def start_worker(name):
            options = ["--follow", "--worker-id", name, "--static-membership", *where]
            stack.callback((worker := WorkerProcess(options, next(logs))).kill)
            return worker

        def start_rotation():
            command = [sys.executable, "-c", SLOW_ROTATION, "keys", "rotate", "--assume-keyspace=customerId", *where]
            stack.callback((process := subprocess.Popen(command, cwd=tmp_path)).kill)
            return process

        def rewrapped():
            return sum(each.value() is None for each in kafka.read(KEYS))

        workers, load = {name: start_worker(name) for name in "ab"}, Load(kafka)
        load.start()
        stack.callback(load.stopping.set)
        eventually(lambda: len(kafka.read("people")) > BACKLOG, 90)

        for name, value in kms.new_key().items():
            monkeypatch.setenv(name, value)
        assert cli("keys", "init", *where)[0] == 0
        for name in ("TIDEGATE_MASTER_KEY", "TIDEGATE_HASH_KEY"):
            monkeypatch.delenv(name)
        for name in workers:
            workers[name].kill()
            workers[name] = start_worker(name)
        for worker in workers.values():
            worker.ready()

        rotation = start_rotation()
        eventually(lambda: rewrapped() > 40, 90)
        rotation.kill()
        workers["a"].kill()
        workers["a"], rotation, before = start_worker("a"), start_rotation(), rewrapped()
        eventually(lambda: rewrapped() > before + 25, 90)
        topology = shared / "released/files/topology.yaml"
        erase = [sys.executable, "-m", "tidegate", "gdpr", "erase", f"--subject=customerId={ERASED}", "--yes"]
        subprocess.run([*erase, "-f", topology, *where], check=True, timeout=180)
        assert rotation.poll() is None
        (tmp_path / "hurry").touch()
        assert rotation.wait(90) == 0

        load.stopping.set()
        load.join()
        eventually(lambda: len(kafka.read("people")) >= len(FORWARDED) + len(load.sent), 90)
        copied = [each for each in values(kafka.read("people")) if each]
        assert sorted(each["customerId"] for each in copied) == sorted(FORWARDED + load.sent)
        reader_key = grant(cluster, "crm", "customerId", actor="ops").reader_key
        for decryptor in (Decryptor(cluster), Decryptor(cluster, reader_key=reader_key)):
            for each in copied:
                number = each["customerId"]
                sent = originals[number] if number < FIRST_NEW and each in earlier else person(number)
                assert each["phone"] == hashed(sent["phone"], secrets["TIDEGATE_HASH_KEY"])
                if number in (ERASED_EARLIER, ERASED):
                    with pytest.raises(KeyErased):
                        decryptor.decrypt(each["email"])
                else:
                    assert decryptor.decrypt(each["email"]) == sent["email"]

        master = MasterKey.from_environment(cluster)
        prefixes = tuple(f"{master.digest('key:customerId', str(each))}/".encode() for each in (ERASED_EARLIER, ERASED))
        last = {each.key(): each.value() for each in kafka.read(KEYS, "read_uncommitted")}
        assert {value for name, value in last.items() if name.startswith(prefixes)} == {None}
        status = key_status(cluster)
        assert (status.problems, [each.generation for each in status.wrapping_keys if each.keyspaces]) == ([], [1])
        assert [hold.reason for hold in Erasures(cluster, master).holds()] == ["a test hold"]
        assert AuditLog(cluster).verify().problems == []
        assert not [log for log in tmp_path.glob("worker-*.log") if "Traceback" in log.read_text()]
