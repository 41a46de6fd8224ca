import base64
import hmac
import io
import random

import fastavro
import orjson
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.broker.vault.conftest import MASTER_KEY
from tests.support.encodings import write_avro
from tests.support.kafka import eventually, values
from tests.support.registry import frame
from tests.support.resources import mask, masking, route
from tidegate import Decryptor, KeyErased, MasterKey, Record, TidegateError
from tidegate.vault import KEYS

EMAIL = "ada@example.org"


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


@pytest.fixture
def encrypting(enforcer, vault, site):
    def make(*paths, vault=vault, subject="id", registry=None, **options):
        masks = [mask(path, "encrypt", subject=subject, keyspace=site.group, **options) for path in paths]
        return enforcer(masking("m", "t", *masks), vault=vault, schema_registry=registry)

    return make


def judge(enforcer, value, **parts):
    return enforcer.evaluate([Record("t", orjson.dumps(value), **parts)])[0]


def email(enforcer, subject):
    return orjson.loads(judge(enforcer, {"id": subject, "email": EMAIL}).value)["email"]


def test_the_documented_formats_decrypt_with_another_library(encrypting, kafka, site):
    sealed = decode(email(encrypting("email"), 42).removeprefix("tg1:"))
    digest_key, wrapping_key = (
        hmac.digest(MASTER_KEY.encode(), b"tidegate " + purpose, "sha256") for purpose in (b"digest", b"wrap")
    )
    header = sealed[:20]
    assert header[:16] == hmac.digest(digest_key, f"key:{site.group}\x0042".encode(), "sha256")[:16]
    name = f"{header[:16].hex()}/{header[16:].hex()}".encode()
    [stored] = values([message for message in kafka.read(KEYS) if message.key() == name])
    assert stored["version"] == 1
    wrapped = decode(stored["wrapped"])
    key = AESGCM(wrapping_key).decrypt(wrapped[:12], wrapped[12:], header)
    assert AESGCM(key).decrypt(sealed[20:32], sealed[32:], header) == EMAIL.encode()


def test_two_that_first_meet_a_person_at_once_both_decrypt_until_the_erasure(encrypting, vault, decryptor, site):
    one, other = encrypting("email"), encrypting("email")
    bystander = email(one, 420)
    other.evaluate([])
    tokens = [email(one, 42), email(other, "42")]
    assert len({decode(token[4:])[16:20] for token in tokens}) == 2
    assert [decryptor.decrypt(token) for token in tokens] == [EMAIL, EMAIL]

    vault.destroy_key(site.group, "42")
    assert not vault.has_key(site.group, "42")
    assert vault.key_on_disk(site.group, "42")
    assert vault.has_key(site.group, "420")

    def is_shredded(token):
        try:
            decryptor.decrypt(token)
        except KeyErased:
            return True

    eventually(lambda: all(map(is_shredded, tokens)))
    assert decryptor.decrypt(bystander) == EMAIL
    for enforcer in (one, encrypting("email")):
        eventually(lambda enforcer=enforcer: judge(enforcer, {"id": 42, "email": EMAIL}).outcome == "block")
    assert not vault.has_key(site.group, "42")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"email": EMAIL}, "subject is absent"),
        ({"id": None, "email": EMAIL}, "subject is absent"),
        ({"id": "", "email": EMAIL}, "subject is absent"),
        ({"id": {"a": 1, "b": 2}, "email": EMAIL}, "several people"),
        ([{"id": 1, "email": EMAIL}, {"id": 2}], "several people"),
        ({"id": 1, "email": [EMAIL, 7]}, "only strings and bytes"),
    ],
)
def test_what_cannot_be_encrypted_is_blocked_and_left_out(encrypting, value, cause):
    verdict = judge(encrypting("email"), value)
    assert (verdict.outcome, verdict.value) == ("block", None)
    assert cause in verdict.reasons[0]


def test_a_record_with_nothing_to_encrypt_needs_no_subject(encrypting):
    assert judge(encrypting("email"), {"email": None}).value == b'{"email":null}'


def test_without_a_vault_it_blocks(encrypting):
    verdict = judge(encrypting("email", vault=None), {"id": 1, "email": EMAIL})
    assert (verdict.outcome, verdict.value) == ("block", None)


def test_a_tombstone_goes_through_without_the_header(encrypting):
    [verdict] = encrypting("who", part="headers").evaluate([Record("t", None, b"1", {"who": EMAIL})])
    assert (verdict.outcome, verdict.headers) == ("forward", [])


@pytest.mark.parametrize("key", [b"7", b'"7"'])
def test_the_subject_can_be_the_key(encrypting, decryptor, vault, site, key):
    verdict = judge(encrypting("email", subject="$", subjectIn="key"), {"email": EMAIL}, key=key)
    assert decryptor.decrypt(orjson.loads(verdict.value)["email"]) == EMAIL
    assert vault.has_key(site.group, "7")


def test_avro_strings_and_bytes_come_back(encrypting, decryptor, registry):
    fields = [{"name": "id", "type": "long"}, {"name": "email", "type": "string"}, {"name": "photo", "type": "bytes"}]
    schema = {"type": "record", "name": "Person", "fields": fields}
    person = {"id": 9, "email": "zoë@example.org", "photo": b"\xff\x00"}
    value = frame(registry.add("people", orjson.dumps(schema).decode()), write_avro(schema, person))
    [verdict] = encrypting("email", "photo", registry=registry.url).evaluate([Record("t", value)])
    masked = fastavro.schemaless_reader(io.BytesIO(verdict.value[5:]), schema)
    assert masked | {name: decryptor.decrypt(masked[name]) for name in ("email", "photo")} == person


def test_altered_text_never_decrypts(encrypting, decryptor):
    token, generator = email(encrypting("email"), 5), random.Random(1)
    for _ in range(60):
        at = generator.randrange(len(token))
        altered = token[:at] + generator.choice(["", "A" if token[at] != "A" else "B", "é"]) + token[at + 1 :]
        with pytest.raises((ValueError, TidegateError)):
            decryptor.decrypt(altered)


def test_another_master_key_is_refused(encrypting, settings):
    token = email(encrypting("email"), 6)
    with pytest.raises(TidegateError, match="another master key"):
        Decryptor(settings, MasterKey(b"x" * 32)).decrypt(token)


@pytest.mark.parametrize("guarantee", ["exactly-once", "at-least-once"])
def test_a_worker_saves_every_key_and_a_restart_reuses_them(site, kafka, decryptor, guarantee):
    encrypt = mask("email", "encrypt", subject="id", keyspace=site.group)
    site.configure(route("r", site.raw, site.clean), masking("m", site.raw, encrypt))
    kafka.create(site.raw)
    people = [{"id": number, "email": f"{number}@example.org"} for number in range(2000)]
    for _ in range(2):
        kafka.send(site.raw, *people)
        site.run("--guarantee", guarantee)
    tokens = [value["email"] for value in values(kafka.wait_for(site.clean, 4000))]
    assert [decryptor.decrypt(token) for token in tokens] == [person["email"] for person in people] * 2
    assert len({decode(token[4:])[:20] for token in tokens}) == 2000


def test_a_worker_with_no_master_key_forwards_nothing(site, kafka, monkeypatch):
    monkeypatch.delenv("TIDEGATE_MASTER_KEY")
    site.configure(route("r", site.raw, site.clean), masking("m", site.raw, mask("email", "encrypt", subject="id")))
    kafka.send(kafka.create(site.raw), {"id": 1, "email": EMAIL})
    assert "TIDEGATE_MASTER_KEY" in site.run(exit_code=1).log
    assert kafka.read(site.clean) == []


def test_check_encrypts_with_keys_that_it_throws_away(cli, site, monkeypatch):
    monkeypatch.delenv("TIDEGATE_MASTER_KEY")
    site.configure(masking("m", "t", mask("email", "encrypt", subject="id")))
    code, output, _ = cli("check", "-f", site.file, "--topic", "t", stdin=b'{"id":1,"email":"a@example.org"}')
    assert (code, orjson.loads(output)["email"][:4]) == (0, "tg1:")


def test_a_key_file_reads_like_the_variable(tmp_path, monkeypatch):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + MASTER_KEY.encode() + b"\r\n")
    from_variable = MasterKey.from_environment()
    monkeypatch.delenv("TIDEGATE_MASTER_KEY")
    monkeypatch.setenv("TIDEGATE_MASTER_KEY_FILE", str(tmp_path / "key"))
    assert MasterKey.from_environment().open(from_variable.seal(b"42")) == b"42"
