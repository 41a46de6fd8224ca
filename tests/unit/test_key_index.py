"""The local index of people's keys, once it has moved to a file."""

import base64
import os
from pathlib import Path

import orjson
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.support.resources import mask, masking, write
from tidegate import Record
from tidegate._native import Batch, Keyring, Wrapping, evaluate
from tidegate.errors import UsageError
from tidegate.policies import load
from tidegate.vault.keys import index_folder

# More than the index keeps in memory.
PEOPLE = 340_000
DIGEST_KEY, WRAPPING_KEY = bytes(32), bytes(range(32))
WRAPPING = Wrapping(DIGEST_KEY, {0: WRAPPING_KEY})


class Broken(Exception):
    pass


@pytest.fixture
def encrypting(tmp_path):
    """Gives a function that encrypts, its keyring, and the first of the records that it has saved."""
    policies, saved = load(write(tmp_path / "p.yaml", masking("m", "t", mask("a", "encrypt", subject="id")))), []

    def save(ring):
        if ring.fault:
            raise Broken(ring.fault)
        saved.extend((records := ring.unsaved(WRAPPING))[:1])
        ring.mark_saved(len(records))

    (folder := tmp_path / "index").mkdir()
    ring = Keyring(DIGEST_KEY, save, str(folder))
    plans = {"t": policies.plan(policies.targeting("t"), keyring=ring)}

    def encrypt(numbers):
        verdicts = evaluate([Record("t", b'{"id":%d,"a":"%d"}' % (each, each)) for each in numbers], plans, None)
        return [each.value and orjson.loads(each.value)["a"].encode() for each in verdicts[::1000]]

    return encrypt, ring, saved, folder


def open_file(folder):
    [found] = [each for each in Path("/proc/self/fd").iterdir() if os.path.realpath(each).startswith(str(folder))]
    return found


def test_its_file_has_no_name_and_no_key_in_clear_and_drops_an_erased_person(encrypting):
    encrypt, ring, saved, folder = encrypting
    first = encrypt(range(PEOPLE))
    assert [int(ring.decrypt(each)) for each in first] == list(range(0, PEOPLE, 1000))
    assert ([each[:30] for each in encrypt(range(PEOPLE))], len(saved)) == ([each[:30] for each in first], 1)

    [(name, value)] = saved
    header, wrapped = bytes.fromhex(name.replace("/", "")), base64.urlsafe_b64decode(orjson.loads(value)["wrapped"])
    key, before = AESGCM(WRAPPING_KEY).decrypt(wrapped[:12], wrapped[12:], header), open_file(folder).read_bytes()
    held = before[before.index(header) + len(header) :][:48]
    assert (list(folder.iterdir()), key in before, wrapped[12:44] in before) == ([], False, False)

    encrypt([0])
    mark = Record("keys", b'{"version":1,"erased":true}', name[:32])
    ring.absorb(Batch.of([mark, Record("keys", value, name)]), WRAPPING)
    assert held not in open_file(folder).read_bytes()
    assert encrypt([0]) == [None]
    with pytest.raises(PermissionError):
        ring.decrypt(first[0])

    # A key that the disk has changed would encrypt what nobody can decrypt.
    with open_file(folder).open("r+b") as file:
        file.seek(before.index(base64.urlsafe_b64decode(first[1][4:32])[:20]) + 25)
        file.write(b"damage")
    with pytest.raises(Broken, match="damaged"):
        encrypt([1000])


def test_no_verdict_is_given_once_the_file_cannot_be_made(encrypting):
    encrypt, _, _, folder = encrypting
    folder.rmdir()
    for numbers in (range(PEOPLE), [0]):
        with pytest.raises(Broken, match="No such file"):
            encrypt(numbers)


def test_a_folder_that_cannot_be_used_is_refused_at_once(monkeypatch, tmp_path):
    monkeypatch.setenv("TIDEGATE_KEY_INDEX_DIR", str(tmp_path / "absent"))
    with pytest.raises(UsageError, match=r"TIDEGATE_KEY_INDEX_DIR: cannot make a file in .*absent"):
        index_folder()
