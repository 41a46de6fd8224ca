"""Logging in to a registry, its throttling, and where its settings come from."""

import base64
import pickle
import ssl
import time
from urllib.parse import parse_qsl

import pytest
import trustme

from tests.support.registry import RegistryDouble
from tidegate import RegistrySettings, RegistryUnavailable
from tidegate.cli.registry_options import RegistryOptions, RouteRegistryOptions
from tidegate.errors import UsageError
from tidegate.kafka import KafkaSettings
from tidegate.registry import Registry, client, oauth

URL = "https://one.example.org"


class Clock:
    def __init__(self):
        self.ahead = 0

    def monotonic(self):
        return time.monotonic() + self.ahead


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (oauth, client):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def issuer(registry):
    """Each token lasts 100 seconds, and the registry takes only the newest."""
    with RegistryDouble() as server:
        server.forms = []

        def answer(_method, _path, body, authorization):
            if server.failure or authorization != "Basic " + base64.b64encode(b"me:hunter2").decode():
                return server.failure or 401, {"error": "invalid_client", "error_description": authorization}
            server.forms.append(dict(parse_qsl(body.decode())))
            registry.authorization = f"Bearer t{len(server.forms)}"
            return 200, {"access_token": f"t{len(server.forms)}", "expires_in": 100}

        server.answer = answer
        yield server


def with_oauth(registry, issuer, secret="hunter2", **more):
    return Registry(RegistrySettings(registry.url, oauth_url=issuer.url, client_id="me", client_secret=secret, **more))


def test_a_token_is_renewed_before_it_expires_and_when_it_is_refused(registry, issuer, clock):
    schemas = with_oauth(registry, issuer, scope="a b", logical_cluster="lsrc-1", identity_pool="pool-1")
    for clock.ahead, tokens in [(0, 1), (70, 1), (85, 2), (170, 3)]:
        assert (schemas.subjects(), len(issuer.forms)) == ([], tokens)
    assert len(registry.requests) == 4
    assert issuer.forms[0] == {"grant_type": "client_credentials", "scope": "a b"}
    assert [registry.headers[name] for name in ("target-sr-cluster", "Confluent-Identity-Pool-Id")] == [
        "lsrc-1",
        "pool-1",
    ]
    registry.authorization = "revoked"
    assert (schemas.subjects(), len(issuer.forms)) == ([], 4)


def test_a_token_outlasts_an_outage_of_its_issuer_until_it_expires(registry, issuer, clock):
    (schemas := with_oauth(registry, issuer)).subjects()
    issuer.failure, clock.ahead = 404, 90
    assert schemas.subjects() == []
    clock.ahead = 101
    with pytest.raises(RegistryUnavailable, match=f"the token endpoint at {issuer.url} gave no token: it answered 404"):
        schemas.subjects()


def test_a_wrong_secret_is_named_and_not_shown(registry, issuer):
    with pytest.raises(RegistryUnavailable, match=r"it answered 401 \(invalid_client\)$"):
        with_oauth(registry, issuer, "wrong").schema("1")
    assert registry.requests == []


@pytest.mark.parametrize("status", [408, 429, 503])
def test_a_passing_failure_is_retried(registry, status):
    registry.failures, registry.retry_after = [status, status], "0"
    assert (Registry(registry.url).subjects(), len(registry.requests)) == ([], 3)


def test_retry_after_is_honoured_within_a_bound(registry, clock):
    schemas, started = Registry(registry.url), time.monotonic()
    registry.failures, registry.retry_after = [429], "1"
    assert (schemas.subjects(), time.monotonic() - started >= 1) == ([], True)
    registry.failures, registry.retry_after = [429], "86400"
    for clock.ahead, cause in [(0, "it answered 429"), (25, "it has asked for a pause")]:
        with pytest.raises(RegistryUnavailable, match=cause):
            schemas.subjects()
    clock.ahead = 31
    assert (schemas.subjects(), len(registry.requests)) == ([], 4)


def from_file(properties, options=None, **kafka):
    return (options or RegistryOptions()).settings(KafkaSettings(kafka, registry_properties=properties))


def test_a_client_certificate_from_flags_or_from_a_store(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode, own = ssl.CERT_REQUIRED, authority.issue_cert("client.example.org")
    ca, cert, key, both = (tmp_path / name for name in ("ca", "cert", "key", "both"))
    pems = authority.cert_pem, own.cert_chain_pems[0], own.private_key_pem, own.private_key_and_cert_chain_pem
    for pem, file in zip(pems, (ca, cert, key, both), strict=True):
        pem.write_to_path(file)
    with RegistryDouble(tls) as registry:
        stores = {
            "schema.registry.ssl.truststore.location": str(ca),
            "schema.registry.ssl.keystore.location": str(both),
        }
        for settings in [
            RegistryOptions(registry.url, registry_ca=ca, registry_cert=cert, registry_key=key).settings(),
            RegistryOptions(registry.url, registry_ca=ca, registry_cert=both).settings(),
            # As a pool hands them to its workers.
            pickle.loads(pickle.dumps(from_file({"schema.registry.url": registry.url, **stores}))),
        ]:
            assert Registry(settings).subjects() == []
            assert "PRIVATE" not in repr(settings)
        with pytest.raises(RegistryUnavailable):
            Registry(RegistrySettings(registry.url, ca_file=ca)).subjects()


BASIC = {"schema.registry.url": URL, "basic.auth.credentials.source": "USER_INFO", "basic.auth.user.info": "me:pw"}
OAUTH = {
    "schema.registry.url": URL,
    "bearer.auth.credentials.source": "OAUTHBEARER",
    "bearer.auth.issuer.endpoint.url": "https://login.example.org/token",
    "bearer.auth.client.id": "me",
    "bearer.auth.client.secret": "pw",
    "bearer.auth.logical.cluster": "lsrc-1",
}
AS_OAUTH = {"oauth_url": "https://login.example.org/token", "client_id": "me", "client_secret": "pw"}
CLOUD = {"logical_cluster": "lsrc-1"}


@pytest.mark.parametrize(
    ("properties", "flags", "expected"),
    [
        (BASIC, {}, RegistrySettings(URL, "me:pw")),
        ({"schema.registry.url": URL, "schema.registry.basic.auth.user.info": "a:b"}, {}, RegistrySettings(URL, "a:b")),
        (BASIC | {"basic.auth.credentials.source": "SASL_INHERIT"}, {}, RegistrySettings(URL, "kafka:its")),
        (
            {"schema.registry.url": URL, "bearer.auth.credentials.source": "STATIC_TOKEN", "bearer.auth.token": "t"},
            {},
            RegistrySettings(URL, token="t"),
        ),
        (OAUTH, {}, RegistrySettings(URL, **AS_OAUTH, **CLOUD)),
        (
            {"schema.registry.url": URL, "bearer.auth.credentials.source": "SASL_OAUTHBEARER_INHERIT"},
            {},
            RegistrySettings(URL, **AS_OAUTH, identity_pool="pool-1"),
        ),
        (BASIC, {"registry_token": "t"}, RegistrySettings(URL, token="t")),
        (BASIC, {"registry_client_id": "x"}, RegistrySettings(URL, client_id="x")),
        (OAUTH, {"registry_client_id": "x"}, RegistrySettings(URL, **AS_OAUTH | {"client_id": "x"}, **CLOUD)),
        (OAUTH, {"registry_oauth_url": URL}, RegistrySettings(URL, oauth_url=URL, **CLOUD)),
        (BASIC, {"schema_registry": f"{URL}/contexts/.a"}, RegistrySettings(f"{URL}/contexts/.a", "me:pw")),
        ({"basic.auth.user.info": "me:pw"}, {}, None),
    ],
    ids=range(12),
)
def test_flags_win_over_the_file(properties, flags, expected):
    kafka = {"sasl.username": "kafka", "sasl.password": "its", "sasl.oauthbearer.client.id": "me"}
    kafka |= {"sasl.oauthbearer.client.secret": "pw", "sasl.oauthbearer.token.endpoint.url": AS_OAUTH["oauth_url"]}
    kafka["sasl.oauthbearer.extensions"] = "logicalCluster=lkc-1,identityPoolId=pool-1"
    assert from_file(properties, RegistryOptions(**flags), **kafka) == expected


@pytest.mark.parametrize(
    "other",
    ["https://two.example.org", f"{URL}.example.net", f"{URL}:8081", "http://one.example.org", f"{URL},http://b"],
)
@pytest.mark.parametrize("properties", [BASIC, OAUTH, {"basic.auth.user.info": "me:pw"}], ids=range(3))
def test_a_files_credentials_go_only_to_the_registry_that_it_names(properties, other):
    assert from_file(properties, RegistryOptions(other)) == RegistrySettings(other)


def test_the_destinations_registry_inherits_nothing():
    options = RouteRegistryOptions(destination_schema_registry=URL, destination_registry_scope="s")
    assert from_file(BASIC, options) == RegistrySettings(URL, "me:pw", destination=RegistrySettings(URL, scope="s"))
    kafka = KafkaSettings({}, destination=KafkaSettings({}, registry_properties=BASIC))
    expected = RegistrySettings("http://a", destination=RegistrySettings(URL, "me:pw"))
    assert RouteRegistryOptions("http://a").settings(kafka) == expected
    assert RouteRegistryOptions(URL).open().destination is None


@pytest.mark.parametrize(
    ("properties", "flags", "complaint"),
    [
        ({}, {"destination_schema_registry": URL}, "give the source's too"),
        (BASIC, {"destination_registry_token": "t"}, "give the other registry's URL"),
        (BASIC, {"destination_schema_registry": URL, "destination_registry_auth": "x"}, "the destination's schema"),
        (BASIC, {"registry_client_id": "me"}, "needs a token endpoint's URL, a client id and a client secret"),
        (OAUTH, {"registry_auth": "a:b", "registry_client_id": "me"}, "only one of"),
        (BASIC, {"registry_identity_pool": "a\nb"}, "a character that a header cannot"),
        (BASIC, {"registry_key": "key.pem"}, "needs its certificate"),
        (BASIC, {"registry_cert": "absent.pem"}, "cannot read the certificates in absent.pem"),
        (BASIC | {"basic.auth.user.info": ""}, {}, "lack basic.auth.user.info"),
        (BASIC | OAUTH, {}, "only one of basic.auth"),
        (OAUTH | {"bearer.auth.credentials.source": "CUSTOM"}, {}, "need Java's classes"),
    ],
    ids=range(11),
)
def test_bad_settings_are_refused(properties, flags, complaint):
    with pytest.raises(UsageError, match=complaint):
        RouteRegistryOptions(**flags).open(KafkaSettings({}, registry_properties=properties))


def test_a_java_clients_file_logs_in_to_its_registry(registry, issuer, tmp_path):
    own = OAUTH | {"schema.registry.url": registry.url, "bearer.auth.issuer.endpoint.url": issuer.url}
    lines = [f"{name} = {value}" for name, value in (own | {"bearer.auth.client.secret": "hunter2"}).items()]
    (file := tmp_path / "client.properties").write_text("\r\n".join(["bootstrap.servers=127.0.0.1:1", *lines]))
    assert RegistryOptions().open(KafkaSettings.from_options(file=file)).subjects() == []
    assert (registry.headers["Authorization"], registry.headers["target-sr-cluster"]) == ("Bearer t1", "lsrc-1")
