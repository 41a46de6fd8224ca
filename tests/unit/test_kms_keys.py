import pytest

from tidegate.errors import UsageError
from tidegate.keychain.kms import kms_named

ARN = "arn:aws:kms:eu-west-1:123456789012:alias/team/tidegate"


@pytest.fixture(autouse=True)
def vault_address(monkeypatch):
    monkeypatch.setenv("VAULT_ADDR", "http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("uri", "name", "place"),
    [
        ("hashivault://tidegate\r\n", "tidegate", "transit"),
        ("hashivault://bank/transit/tidegate.v2", "tidegate.v2", "bank/transit"),
        (f"awskms://{ARN}", ARN, "eu-west-1"),
        (f"awskms:///{ARN}", ARN, "eu-west-1"),
    ],
)
def test_a_uri_names_its_key_and_place(uri, name, place):
    kms = kms_named(uri)
    assert (kms.name, kms.place) == (name, place)


@pytest.mark.parametrize(
    "uri", ["tidegate", "hashivault://", "hashivault://a/", "hashivault://..", "hashivault://a?b", "awskms://alias/a"]
)
def test_any_other_text_is_refused(uri):
    with pytest.raises(UsageError, match="TIDEGATE_KMS_KEY takes hashivault://NAME"):
        kms_named(uri)


def test_vault_needs_its_address(monkeypatch):
    monkeypatch.delenv("VAULT_ADDR")
    with pytest.raises(UsageError, match="set VAULT_ADDR"):
        kms_named("hashivault://tidegate")
