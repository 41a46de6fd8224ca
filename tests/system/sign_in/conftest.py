"""One server and one provider, both with TLS. OIDC_PROVIDER=keycloak puts Keycloak in the mock's place."""

import codecs
import html
import os
import re
import secrets
import ssl
from types import SimpleNamespace

import httpx
import pytest
import trustme

from tests.support.keycloak import Keycloak
from tests.support.provider import CLIENT_SECRET, CLIENTS, Front, MockProvider
from tests.support.server import PASSWORD, ServerProcess, ok
from tidegate.audit import AUDIT
from tidegate.storage.topics import SERVER


@pytest.fixture(scope="package")
def kafka(kafka):
    with kafka.emptied():
        yield kafka


@pytest.fixture(scope="package")
def authority():
    return trustme.CA()


@pytest.fixture(scope="package")
def provider(tmp_path_factory):
    providers = {"mock": MockProvider, "keycloak": lambda: Keycloak(tmp_path_factory.mktemp("keycloak"))}
    with providers[os.environ.get("OIDC_PROVIDER", "mock")]() as provider:
        yield provider


@pytest.fixture(scope="package")
def front(provider, authority):
    with Front(provider, authority) as front:
        yield front


@pytest.fixture(scope="package")
def server(kafka, provider, front, authority, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sign-in")
    authority.cert_pem.write_to_path(ca := folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "secret").write_bytes(codecs.BOM_UTF8 + CLIENT_SECRET.encode() + b"\r\n")
    options = ["--tls-cert", folder / "server.pem", "--oidc-issuer", front.issuer, "--oidc-client-id", CLIENTS[0]]
    options += ["--oidc-client-secret-file", folder / "secret", "--oidc-ca", ca, "--oidc-privacy", "/dpo"]
    with ServerProcess(kafka, folder, *options, env={"TIDEGATE_OIDC_ADMIN": "Kafka Admins"}) as server:
        server.ca = ca
        provider.register(f"{server.url}/login/oidc/callback")
        for name in ("crm", "billing"):
            ok(server.admin.post("/api/v1/groups", json={"name": name, "topics": [f"{name}.*"]}))
        yield server
    stored = b"".join(each.value() or b"" for each in kafka.read([AUDIT, SERVER.default_name])).decode()
    assert [
        each for each in (CLIENT_SECRET, PASSWORD, "Traceback", *front.secrets) if each in server.log + stored
    ] == []


@pytest.fixture
def person(provider, server):
    """Makes a user at the provider."""

    def make(*groups, name=None):
        name = name or f"ada-{secrets.token_hex(3)}"
        return SimpleNamespace(name=name, subject=provider.add_user(name, *groups))

    return make


class Visitor(httpx.Client):
    """A browser's part of signing in, step by step, with cookies of its own."""

    def __init__(self, server):
        trust = ssl.create_default_context(cafile=server.ca)
        super().__init__(base_url=server.url, verify=trust, timeout=60, trust_env=False)

    def begin(self, **form):
        return httpx.URL(onward(self.post("/login/oidc", data=form)))

    def at_provider(self, address, user):
        """Returns the address that the provider sends the browser back to."""
        if (response := self.get(address)).status_code == 200:
            action = html.unescape(re.search(r'action="(.+?)"', response.text)[1])
            response = self.post(action, data={"username": user.name, "password": PASSWORD})
        assert response.status_code == 302, response.text
        return httpx.URL(response.headers["location"])

    def sign_in(self, user, **form):
        return self.get(self.at_provider(self.begin(**form), user))

    @property
    def me(self):
        response = self.get("/api/v1/me")
        return None if response.status_code == 401 else ok(response)

    def change(self, method, path, **request):
        csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/account").text)[1]
        return self.request(method, path, headers={"x-csrf-token": csrf}, **request)


def onward(response):
    assert response.status_code == 200, response.text
    return html.unescape(re.search(r'content="0; url=(.+?)"', response.text)[1])


def signed_in(server, user):
    visitor = Visitor(server)
    assert onward(visitor.sign_in(user)) == "/"
    return visitor


def token_of(server, visitor, **owner):
    """The client of an API token that the visitor makes."""
    return server.client(ok(visitor.change("POST", "/api/v1/tokens", json={"name": "made", **owner}))["token"])


def works(*clients):
    return [client.get("/api/v1/me").status_code == 200 for client in clients]


def assert_refused(visitor, response, status, cause):
    assert (response.status_code, cause in html.unescape(response.text)) == (status, True), response.text
    assert visitor.me is None
