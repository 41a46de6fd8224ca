import pickle

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from tests.support.secure import Identity
from tidegate.keystores import Pem, StoreError, pem_of


@pytest.fixture(scope="module")
def me():
    return Identity(trustme.CA().create_child_ca(), "me")


def check(pem, me):
    assert x509.load_pem_x509_certificates(pem.chain.encode()) == me.chain
    assert serialization.load_pem_private_key(pem.key.encode(), None).public_key() == me.key.public_key()
    assert "PRIVATE" not in repr(pem)


def test_no_settings_name_no_store():
    assert pem_of({"ssl.truststore.location": "", "other.ssl.keystore.location": "absent"}) == Pem()


def test_pkcs12_is_told_by_its_content(me, tmp_path):
    (tmp_path / "store.jks").write_bytes(me.pkcs12("secret"))
    given = {"location": str(tmp_path / "store.jks"), "password": "secret", "type": "JKS"}
    pem = pem_of({f"r.ssl.{store}store.{name}": given[name] for name in given for store in ("key", "trust")}, "r.")
    check(pem, me)
    assert pem.authorities == pem.chain


@pytest.mark.parametrize("line_break", ["\n", "\r\n", " ", ""])
def test_pem_in_a_file_or_a_value_with_any_line_breaks(me, tmp_path, line_break):
    key, chain = (text.replace("\n", line_break) for text in (me.key_pem("secret"), me.chain_pem))
    (tmp_path / "store").write_text(f"\ufeffBag Attributes\n{chain}{key}")
    for given in (
        {"ssl.keystore.location": str(tmp_path / "store")},
        {"ssl.keystore.key": key, "ssl.keystore.certificate.chain": chain},
    ):
        pem = pem_of(given | {"ssl.key.password": "secret", "ssl.truststore.certificates": chain})
        check(pem, me)
        assert pem.authorities == me.chain_pem


def test_each_fault_names_its_setting_and_cause(me, tmp_path):
    stranger = Identity(trustme.CA(), "stranger")
    faults = {
        "ssl.keystore.password is wrong": me.pkcs12("secret"),
        "neither PKCS12 nor PEM": b"",
        "keytool -importkeystore -srckeystore '.*/my store' -destkeystore": b"\xfe\xed\xfe\xed\0\0\0\2",
        "ssl.key.password does not open": (me.key_pem("secret") + me.chain_pem).encode(),
        "holds no private key": me.chain_pem.encode(),
        "no certificate of that key": (me.key_pem() + stranger.chain_pem).encode(),
        "cut short": (me.key_pem() + me.chain_pem[:-40]).encode(),
        "a damaged certificate": me.chain_pem.replace("MII", "AAA").encode(),
    }
    for words, content in faults.items():
        (file := tmp_path / "my store").write_bytes(content)
        with pytest.raises(StoreError, match=words) as caught:
            pem_of({"ssl.keystore.location": str(file), "ssl.keystore.password": "hunter2"})
        assert pickle.loads(pickle.dumps(caught.value)).setting == "ssl.keystore.location"
        assert "hunter2" not in str(caught.value)
    with pytest.raises(StoreError, match=r"ssl\.truststore\.location names absent: cannot read the file"):
        pem_of({"ssl.truststore.location": "absent"})
    with pytest.raises(StoreError, match="holds no certificate"):
        pem_of({"ssl.truststore.certificates": me.key_pem()})
