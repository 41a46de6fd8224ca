"""What a provider's claims grant, and the settings that `serve` refuses."""

import codecs
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from tests.support.provider import Front, MockProvider
from tidegate.cli.serve_options import OidcOptions, TlsOptions
from tidegate.errors import TidegateError, UsageError
from tidegate.server.oidc.claims import Rights, name_of, rights_of
from tidegate.server.oidc.provider import Provider
from tidegate.server.oidc.settings import OidcSettings
from tidegate.server.refusals import ProviderFailed
from tidegate.server.shapes import User

ISSUER = "https://localhost/realms/bank"
CLIENT = {"oidc_issuer": ISSUER, "oidc_client_id": "tidegate"}
CRM = Rights(groups=("crm",))


def rights(claims, **options):
    return rights_of(claims, OidcOptions(**CLIENT, **options).settings(), ["billing", "crm"])


@pytest.mark.parametrize(
    ("claims", "options", "expected"),
    [
        ({"groups": ["/crm", "/sales/billing", "Billing"]}, {}, CRM),
        ({"groups": "crm"}, {}, CRM),
        ({"realm_access": {"roles": ["crm"]}}, {"oidc_claim": "realm_access.roles"}, CRM),
        ({"access": {"a": 1, "a.b": {"roles": ["crm"]}}}, {"oidc_claim": "access.a.b.roles"}, CRM),
        ({"https://example.org/groups": ["crm"]}, {"oidc_claim": "https://example.org/groups"}, CRM),
        (
            {"groups": ["CN=Sales,DC=bank", "billing"]},
            {"oidc_group": ["crm=CN=Sales,DC=bank", "crm=b", "gone=billing"]},
            CRM,
        ),
        ({"groups": ["/ops"]}, {"oidc_admin": ["ops"]}, Rights(admin=True)),
        ({"groups": ["ops", "crm"]}, {"oidc_admin": ["/ops"]}, CRM),
        ({"groups": ["dpo"]}, {"oidc_privacy": ["a", "dpo"]}, Rights(privacy=True)),
    ],
)
def test_what_a_claim_grants(claims, options, expected):
    assert rights(claims, **options) == expected


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({}, "lacks the claim"),
        ({"groups": []}, "no value"),
        ({"groups": "crm billing"}, "no value"),
        ({"groups": ["admin", "admins"]}, "no value"),
        ({"groups": {"crm": True}}, "neither text"),
        ({"groups": ["crm", ["crm"]]}, "neither text"),
        ({"_claim_names": {"groups": "src1"}}, "too many groups"),
        ({"hasgroups": True}, "too many groups"),
    ],
)
def test_a_claim_that_grants_nothing_says_why(claims, cause):
    found = rights(claims)
    assert (found, cause in found.why_none) == (Rights(why_none=found.why_none), True)


@pytest.mark.parametrize(
    ("claims", "name"),
    [
        ({"preferred_username": "Ada@Example.org"}, "ada@example.org"),
        ({"preferred_username": "tidegate:serve <b>"}, "tidegate-serve-b"),
        ({"preferred_username": "..", "email": 7, "sub": "auth0|42"}, "auth0-42"),
        ({"preferred_username": "a" * 300}, "a" * 150),
        ({"sub": "李"}, "user"),
    ],
)
def test_any_name_becomes_a_valid_one(claims, name):
    assert User(name=name_of(claims, OidcSettings(ISSUER, "a"))).name == name


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"oidc_admin": ["a"]}, "--oidc-admin needs --oidc-issuer"),
        ({"oidc_issuer": ISSUER}, "needs --oidc-client-id"),
        *(
            (CLIENT | {"oidc_issuer": url}, "takes an https URL")
            for url in ("http://example.invalid", "localhost", "https://a:b@localhost", f"{ISSUER}?a", "https://[")
        ),
        (CLIENT | {"oidc_issuer": f"{ISSUER}/.well-known/openid-configuration"}, "without /.well-known"),
        (CLIENT | {"oidc_issuer": "http://127.0.0.1", "oidc_ca": "ca.pem"}, "needs an https URL"),
        (CLIENT | {"oidc_admin": [""]}, "--oidc-admin is empty"),
        (CLIENT | {"oidc_group": ["crm"]}, "takes GROUP=VALUE"),
        (CLIENT | {"oidc_group": ["/crm=crm"]}, "is not a group's name"),
        *((CLIENT | {"oidc_session_hours": hours}, "up to 12") for hours in (0, 13, float("nan"))),
        (CLIENT | {"oidc_token_days": -1}, "from 0"),
    ],
)
def test_bad_settings_for_the_provider(options, cause):
    with pytest.raises(UsageError, match=cause):
        OidcOptions(**options).settings()


def test_the_client_secret_comes_from_one_place(tmp_path, monkeypatch):
    (file := tmp_path / "secret").write_bytes(b"\r\n")
    with pytest.raises(UsageError, match="is empty"):
        OidcOptions(**CLIENT, oidc_client_secret_file=file).settings()
    monkeypatch.setenv("TIDEGATE_OIDC_CLIENT_SECRET", "s3cret\n")
    settings = OidcOptions(**CLIENT).settings()
    assert (settings.client_secret, "s3cret" in repr(settings)) == ("s3cret", False)
    with pytest.raises(UsageError, match="not both"):
        OidcOptions(**CLIENT, oidc_client_secret_file=file).settings()
    with pytest.raises(UsageError, match="SECRET needs --oidc-issuer"):
        OidcOptions().settings()


def test_a_provider_that_is_not_trusted_or_not_there():
    with MockProvider() as mock, Front(mock, trustme.CA()) as front, pytest.raises(ProviderFailed, match="--oidc-ca"):
        Provider(OidcSettings(front.issuer, "a")).discover()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ProviderFailed, match="cannot reach the provider"):
            Provider(OidcSettings(f"http://127.0.0.1:{closed.getsockname()[1]}", "a")).discover()


def test_a_provider_that_hangs_holds_only_so_many_threads():
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(16) as threads:
        provider = Provider(OidcSettings(f"http://127.0.0.1:{silent.getsockname()[1]}", "a"))
        waiting = [threads.submit(provider.discover) for _ in range(16)]
        connections = [silent.accept()[0] for _ in waiting]
        with pytest.raises(ProviderFailed, match="too many sign-ins"):
            provider.discover()
        for connection in connections:
            connection.close()
    with pytest.raises(ProviderFailed, match="cannot reach"):
        provider.discover()


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pems"), trustme.CA()
    own = authority.issue_cert("localhost")
    cert, key = own.cert_chain_pems[0].bytes(), own.private_key_pem.bytes()
    encrypted = serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"right")
    )
    files = {"cert": cert, "key": key, "encrypted": encrypted, "other": authority.private_key_pem.bytes()}
    for name, content in (files | {"right": b"right\n", "wrong": b"wrong\n"}).items():
        (folder / name).write_bytes(codecs.BOM_UTF8 + content.replace(b"\n", b"\r\n"))
    return folder


@pytest.mark.parametrize("files", ["cert key", "cert encrypted right"])
def test_a_key_that_was_saved_on_windows(pems, files):
    assert TlsOptions(*(pems / name for name in files.split())).context().minimum_version == ssl.TLSVersion.TLSv1_2


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("- key", "--tls-key needs --tls-cert"),
        ("cert absent", "cannot read the file"),
        ("key key", "holds no certificate"),
        ("cert", "holds no private key"),
        ("cert other", "is not that of the first certificate"),
        ("cert encrypted", "is encrypted; give"),
        ("cert encrypted wrong", "does not open with that password"),
    ],
)
def test_a_bad_certificate_or_key(pems, files, cause):
    with pytest.raises(TidegateError, match=cause):
        TlsOptions(*(None if name == "-" else pems / name for name in files.split())).context()


def test_options_that_contradict_each_other(cli, pems):
    tls = ["--tls-cert", pems / "cert", "--tls-key", pems / "key"]
    for options, cause in [
        ([*tls, "--public-url", "http://localhost"], "takes an https URL"),
        (["--oidc-issuer", ISSUER, "--oidc-client-id", "a", "--http", "0.0.0.0:0"], "needs --public-url"),
    ]:
        code, _, error = cli("serve", *options)
        assert (code, cause in error) == (2, True), error
