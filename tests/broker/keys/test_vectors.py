"""The published test vectors, read by Tidegate, by the example in Java, and by the manual's own description."""

import base64
import hmac
import subprocess

import orjson
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.conftest import ROOT
from tests.support.broker import class_path
from tidegate import Decryptor, KeyErased, MasterKey, TidegateError
from tidegate.keys import grant
from tidegate.storage.topics import KEYCHAIN, KEYS

EXAMPLE = ROOT / "examples/decrypt"
VECTORS = orjson.loads((EXAMPLE / "vectors.json").read_bytes())


def in_java(vectors):
    command = ["java", "-cp", class_path(), EXAMPLE / "FieldReader.java", vectors]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def result(decryptor, text):
    try:
        return decryptor.decrypt(text.encode()).hex()
    except KeyErased:
        return "erased"
    except TidegateError:
        return "unknown key"
    except ValueError:
        return "malformed"


def test_tidegate_gives_the_published_results(bank):
    for topic, records in [(KEYCHAIN, VECTORS["keychain"]), (KEYS, VECTORS["keys"])]:
        topic.ensure(bank.cluster)
        records = [(each["value"] and each["value"].encode(), {"key": each["key"]}) for each in records]
        bank.kafka.send(topic.on(bank.cluster), *records)
    decryptors = {each["name"]: Decryptor(bank.cluster, reader_key=each["key"]) for each in VECTORS["readers"]}
    decryptors["master"] = Decryptor(bank.cluster, MasterKey(VECTORS["masterKey"].encode()))
    # It stops at once when its record is gone, without looking at the field.
    assert {result(decryptors["revoked"], each["text"]) for each in VECTORS["fields"]} == {"unknown key"}
    del decryptors["revoked"]
    for field in VECTORS["fields"]:
        found = {name: result(decryptor, field["text"]) for name, decryptor in decryptors.items()}
        assert found.items() <= field["results"].items(), field["about"]


def test_the_java_example_gives_the_published_results():
    assert in_java(EXAMPLE / "vectors.json") == (0, "36 of 36 results are as expected\n")


def test_the_java_example_reads_what_this_release_writes_and_notices_a_wrong_result(bank, tmp_path):
    sealed = bank.encrypt([1])
    bank.rotate()
    reader = {"name": "r", "key": grant(bank.cluster, "r", "customers", actor="ops").reader_key}
    emails = [(each["email"], f"{each['id']}@example.org") for each in sealed + bank.encrypt([2])]
    fields = [{"about": "x", "text": text, "results": {"r": plain.encode().hex()}} for text, plain in emails]
    fields.append({"about": "wrong", "text": sealed[0]["agent"], "results": {"r": b"agent 1".hex()}})
    topics = {
        name: [{"key": each.key().decode(), "value": each.value() and each.value().decode()} for each in read]
        for name, read in [
            ("keys", bank.kafka.read(bank.keys_topic)),
            ("keychain", bank.kafka.read(bank.keychain_topic)),
        ]
    }
    (tmp_path / "vectors.json").write_bytes(orjson.dumps({"readers": [reader], "fields": fields, **topics}))
    assert in_java(tmp_path / "vectors.json") == (1, "wrong, for r: unknown key\n2 of 3 results are as expected\n")


def test_the_derived_values_follow_from_the_manual():
    def keyed(key, text):
        return hmac.digest(key, text, "sha256")

    def opened(key, text, associated):
        sealed = base64.urlsafe_b64decode(text + "==")
        return AESGCM(key).decrypt(sealed[:12], sealed[12:], associated)

    master, derived = VECTORS["masterKey"].encode(), VECTORS["derived"]
    digest_key = keyed(master, b"tidegate digest")
    wrapping = {generation: bytes.fromhex(key) for generation, key in derived["wrappingKeys"].items()}
    assert (digest_key.hex(), keyed(master, b"tidegate wrap")) == (derived["digestKey"], wrapping["0"])
    for field in (each for each in VECTORS["fields"] if "keyspace" in each):
        scope = f"{'key' if field['subject'] else 'shared'}:{field['keyspace']}\0{field['subject'] or ''}"
        assert base64.urlsafe_b64decode(field["text"][4:28])[:16] == keyed(digest_key, scope.encode())[:16]
    keys = {}
    for record in (each for each in VECTORS["keys"] if "wrapped" in (each["value"] or "")):
        person, serial, generation = [*record["key"].split("/"), "0"][:3]
        value, key = orjson.loads(record["value"]), wrapping[generation]
        keyspace = value["keyspace"].encode()
        if generation == "0":
            proof = keyed(digest_key, b"proof\0" + bytes.fromhex(person) + keyspace)[:16]
            assert base64.urlsafe_b64decode(value["proof"] + "==") == proof
        else:
            key = keyed(key, b"keyspace\0" + keyspace)
            assert key.hex() == derived["keyspaceKeys"][value["keyspace"]][generation]
        found = opened(key, value["wrapped"], bytes.fromhex(person + serial))
        assert keys.setdefault((person, serial), found) == found
    assert len(keys) == 7
