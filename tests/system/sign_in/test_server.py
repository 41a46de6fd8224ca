"""The server's own TLS, and what a restart with other settings does."""

import socket
import ssl

import httpx
import pytest

from tests.support.kafka import eventually
from tests.support.server import PASSWORD
from tests.support.server import signed_in as with_password
from tests.system.sign_in.conftest import Visitor, assert_refused, onward, signed_in, token_of, works


@pytest.fixture
def restart(server):
    def restart(*options):
        server.kill()
        server.start(*options)

    yield restart
    restart()


def test_the_commands_trust_a_private_ca_only_when_told(server, cli):
    command = ["get", "--server", server.url, "--token", server.token]
    code, _, error = cli(*command)
    assert (code, "give --server-ca" in error) == (1, True), error
    assert cli(*command, "--server-ca", server.ca)[0] == 0
    assert (f"the console is at {server.url}" in server.log, "plain text" in server.log) == (True, False)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_is_at_least_1_2(server):
    def handshake(version):
        tls = ssl.create_default_context(cafile=server.ca)
        tls.set_ciphers("DEFAULT:@SECLEVEL=0")
        tls.minimum_version = tls.maximum_version = version
        plain = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port))
        with tls.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
            return connection.version()

    assert handshake(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    # The server hangs up or sends an alert. A client that could not even offer it would fail otherwise.
    with pytest.raises(OSError, match=r"EOF|ALERT|reset"):
        handshake(ssl.TLSVersion.TLSv1_1)


def test_every_cookie_is_secure(server, person):
    visitor = Visitor(server)
    responses = [visitor.post("/login/oidc"), visitor.sign_in(person("crm")), visitor.change("POST", "/logout")]
    cookies = [cookie for response in responses for cookie in response.headers.get_list("set-cookie")]
    assert {cookie.endswith("; Secure") for cookie in cookies} == {True}


def test_passwords_off_with_the_provider_down_at_the_start(server, front, person, restart):
    team, ada, midway, visitor = server.team("typists", []), person("crm"), Visitor(server), Visitor(server)
    by_password, by_provider = with_password(server, team.user), signed_in(server, ada)
    token, back = token_of(server, by_provider), midway.at_provider(midway.begin(next="/rules"), ada)
    server.process.terminate()
    assert server.process.wait() == 0
    with front.answering("/openid-configuration", lambda _: (503, [], b"")):
        restart("--no-passwords", "--public-url", f"{server.url}/")
        eventually(lambda: "nobody can sign in through the provider" in server.log)
        assert_refused(visitor, visitor.post("/login/oidc"), 503, "with status 503")
        assert works(by_password, by_provider, token, team) == [False, True, True, True]
        form = {"user": team.user, "password": PASSWORD}
        assert_refused(visitor, visitor.post("/login", data=form), 403, "are switched off")
        assert 'type="password"' not in visitor.get("/login").text
        assert server.admin.post("/api/v1/users", json={"name": "new", "password": PASSWORD}).status_code == 409
        assert server.admin.put("/api/v1/me/password", json={"new": PASSWORD}).status_code == 403
        assert 'name="token"' in visitor.post("/login", data={"with": "token"}).text
        visitor.post("/login", data={"token": server.token})
        assert visitor.me["admin"]
    assert onward(midway.get(back)) == "/rules"


def test_the_providers_word_holds_only_for_a_time(server, person, restart):
    # Both are 5.4 seconds.
    restart("--oidc-session-hours", 0.0015, "--oidc-token-days", 0.0015 / 24)
    token = token_of(server, visitor := signed_in(server, ada := person("crm")))
    by_token = server.client()
    by_token.post("/login", data={"token": token.headers["authorization"].split()[1]})
    assert works(visitor, token, by_token) == [True] * 3
    eventually(lambda: works(visitor, token, by_token) == [False] * 3)
    assert "until its user signs in" in token.get("/api/v1/me").text
    assert works(signed_in(server, ada), token) == [True, True]


def test_another_issuer_does_not_vouch_for_the_first_ones_users(server, front, person, restart):
    token = token_of(server, visitor := signed_in(server, ada := person("crm")))
    restart("--oidc-issuer", front.issuer.replace("localhost", "127.0.0.1"))
    assert works(visitor, token) == [False, False]
    assert signed_in(server, ada).me["name"].startswith(f"{ada.name}+")
