"""Answers that must sign nobody in. Each token is the provider's own, unless its test says otherwise."""

import base64
import secrets

import jwt
import orjson
import pytest

from tests.support.provider import CLIENT_SECRET, CLIENTS, as_json, challenge
from tests.support.server import ok
from tests.system.sign_in.conftest import Visitor, assert_refused, onward, signed_in
from tidegate.server.oidc.provider import Attempt, Provider
from tidegate.server.oidc.settings import OidcSettings
from tidegate.server.refusals import ProviderFailed


@pytest.fixture
def ada(person):
    return person("crm")


@pytest.fixture
def visitor(server):
    with Visitor(server) as visitor:
        yield visitor


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("state", "no sign-in under way with that state"),
        ("nonce", "another sign-in's nonce"),
        ("code_challenge", "refused the code"),
    ],
)
def test_a_wrong_state_nonce_or_challenge(visitor, ada, parameter, cause):
    address = visitor.begin().copy_set_param(parameter, challenge("another"))
    assert_refused(visitor, visitor.get(visitor.at_provider(address, ada)), 401, cause)


def test_a_state_that_only_starts_right(visitor, ada):
    back = visitor.at_provider(visitor.begin(), ada)
    response = visitor.get(back.copy_set_param("state", back.params["state"][:-1] + "é"))
    assert_refused(visitor, response, 401, "another sign-in's state")


def test_no_nonce(visitor, ada):
    assert_refused(
        visitor, visitor.get(visitor.at_provider(visitor.begin().copy_remove_param("nonce"), ada)), 401, "nonce"
    )


def tokens_for(server, front, address, user, client):
    """What the provider gives that client for the same sign-in, with the same nonce."""
    other, verifier = Visitor(server), secrets.token_hex(32)
    back = other.at_provider(
        address.copy_merge_params({"client_id": client, "code_challenge": challenge(verifier)}), user
    )
    form = {"grant_type": "authorization_code", "code": back.params["code"], "code_verifier": verifier}
    form |= {"redirect_uri": address.params["redirect_uri"], "client_id": client, "client_secret": CLIENT_SECRET}
    endpoint = ok(other.get(f"{front.issuer}/.well-known/openid-configuration"))["token_endpoint"]
    return ok(other.post(endpoint, data=form))


def test_a_wrong_audience(server, front, visitor, ada):
    def with_token_of(client):
        tokens = tokens_for(server, front, address := visitor.begin(), ada, client)
        with front.answering("/token", lambda _: as_json(tokens)):
            return visitor.get(visitor.at_provider(address, ada))

    assert_refused(visitor, with_token_of(CLIENTS[1]), 401, "for another audience")
    assert onward(with_token_of(CLIENTS[0])) == "/"


def test_a_wrong_issuer(visitor, ada):
    """Under another host name, the provider is another issuer with the same keys."""
    back = visitor.at_provider(visitor.begin().copy_with(host="127.0.0.1"), ada)
    assert_refused(visitor, visitor.get(back), 401, "answer is from another issuer")
    back = visitor.at_provider(visitor.begin().copy_with(host="127.0.0.1"), ada)
    assert_refused(visitor, visitor.get(back.copy_remove_param("iss")), 401, "ID token is from another issuer")


def test_an_expired_token(provider, visitor, ada):
    with provider.issuing(seconds=-60):
        assert_refused(visitor, visitor.sign_in(ada), 401, "has expired")


def test_a_symmetric_signature(provider, visitor, ada):
    with provider.issuing(algorithm="HS256"):
        assert_refused(visitor, visitor.sign_in(ada), 401, "not signed with an asymmetric algorithm")


def promoted(token):
    header, _, signature = token.split(".")
    claims = jwt.decode(token, options={"verify_signature": False}) | {"groups": ["Kafka Admins"]}
    return f"{header}.{base64.urlsafe_b64encode(orjson.dumps(claims)).decode().rstrip('=')}.{signature}"


def unsigned(token):
    return jwt.encode(jwt.decode(token, options={"verify_signature": False}), None, "none")


@pytest.mark.parametrize(
    ("alter", "status", "cause"),
    [
        (promoted, 401, "not signed with one of the provider's keys"),
        (unsigned, 401, "not signed with an asymmetric algorithm"),
        (lambda _: "é.{.", 401, "is malformed"),
        (lambda _: None, 503, "sent no ID token"),
    ],
)
def test_a_token_that_is_altered_on_its_way(front, visitor, ada, alter, status, cause):
    with front.answering("/token", lambda tokens: as_json(tokens | {"id_token": alter(tokens["id_token"])})):
        assert_refused(visitor, visitor.sign_in(ada), status, cause)


def test_a_callback_works_once_and_only_in_its_own_browser(server, visitor, ada):
    back, other, copy = visitor.at_provider(visitor.begin(), ada), Visitor(server), Visitor(server)
    other.begin()
    assert_refused(other, other.get(back), 401, "no sign-in under way")
    copy.cookies.update(visitor.cookies)
    assert onward(visitor.get(back)) == "/"
    assert_refused(copy, copy.get(back), 401, "refused the code")
    again = visitor.get(back)
    assert (again.headers["location"], "set-cookie" in again.headers) == ("/", False)


def test_the_providers_own_refusal_shows_only_its_code(visitor):
    answer = {"state": visitor.begin().params["state"], "error": "access_denied", "error_description": "ring us"}
    response = visitor.get("/login/oidc/callback", params=answer)
    assert_refused(visitor, response, 401, "did not sign you in (access_denied)")
    assert "ring us" not in response.text


def test_a_new_key_works_at_once_and_a_withdrawn_one_does_not(server, provider, front, visitor, ada):
    signed_in(server, ada)
    old = tokens_for(server, front, address := visitor.begin(), ada, CLIENTS[0])
    provider.replace_keys()
    with front.answering("/token", lambda _: as_json(old)):
        assert_refused(visitor, visitor.get(visitor.at_provider(address, ada)), 401, "one of the provider's keys")
    assert signed_in(server, ada).me["name"] == ada.name


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda _: (502, [], b"<html>"), "its configuration with status 502"),
        (lambda _: (200, [], b"<html>"), "without JSON"),
        (lambda usual: as_json(usual | {"issuer": "https://localhost"}), "calls itself 'https://localhost'"),
        (lambda usual: as_json(usual | {"authorization_endpoint": "javascript:1"}), "no https URL for authorization"),
    ],
)
def test_a_provider_that_is_down_or_set_up_wrongly(front, visitor, answer, cause):
    with front.answering("/openid-configuration", answer):
        assert_refused(visitor, visitor.post("/login/oidc"), 503, cause)


def test_a_provider_that_takes_the_secret_only_in_the_form(server, front, ada):
    methods = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    with front.answering("/openid-configuration", lambda usual: as_json(usual | methods)):
        assert signed_in(server, ada).me["name"] == ada.name


def test_only_a_public_client_needs_no_secret(server, front, visitor, ada):
    def claims(client, secret):
        provider, attempt = Provider(OidcSettings(front.issuer, client, secret, server.ca)), Attempt()
        callback = f"{server.url}/login/oidc/callback"
        back = visitor.at_provider(provider.address(attempt, callback, ask_again=False), ada)
        return provider.claims(attempt, callback, back.params)

    assert claims("public", None)["sub"] == ada.subject
    for secret in (None, "wrong"):
        with pytest.raises(ProviderFailed, match="client id or client secret"):
            claims(CLIENTS[0], secret)


def test_the_way_back_stays_on_this_server(visitor, ada):
    pages = {"/rules?a=b": "/rules?a=b", "//localhost": "/", "/\\localhost": "/", "https://localhost/": "/"}
    assert {page: onward(visitor.sign_in(ada, next=page)) for page in pages} == pages


def test_abandoned_attempts_do_not_pile_up(visitor, ada):
    addresses = [visitor.begin() for _ in range(8)]
    assert len(visitor.cookies) == 5
    assert onward(visitor.get(visitor.at_provider(addresses[-2], ada))) == "/"
