"""What a group may do, accounts, and the guards in front of every route."""

import re

import httpx
import pytest

from tests.support.bundle_server import BundleServer
from tests.support.entries import entered, refusing_entries
from tests.support.kafka import eventually
from tests.support.resources import cel, json_schema, mask, masking, policy, rego, resource, route
from tests.support.server import PASSWORD, alert, ok, owned, signed_in
from tidegate.audit import AUDIT
from tidegate.console.guard import MAX_BODY_BYTES
from tidegate.storage.topics import SERVER
from tidegate.store import RESOURCES

API = "/api/v1/resources"


@pytest.fixture(scope="module")
def red(server):
    return server.team("red", ["red.*", "both"])


@pytest.fixture(scope="module")
def blue(server):
    return server.team("blue", ["blue.*", "both"])


def refusal(response):
    return response.status_code, response.json()["error"]


def names(client):
    return [each["metadata"]["name"] for each in ok(client.get(API))]


@pytest.mark.parametrize(
    ("target", "status"),
    [
        ({"topic": "red.a"}, 200),
        ({"topic": "red.*"}, 200),
        ({"topic": "both"}, 200),
        ({"topic": "blue.a"}, 403),
        ({"topic": "red*"}, 403),
        ({"topic": "*"}, 403),
        ({"topic": "both", "patternType": "PREFIXED"}, 403),
    ],
)
def test_a_group_targets_only_its_topics(site, red, target, status):
    sent = resource("DataQualityPolicy", "a", rules=["enforce_avro"], targets=[{"topic": "red.b"}, target])
    assert red.post(API, json=sent, params={"dryRun": True}).status_code == status


def test_a_group_names_no_file_and_no_url(site, server, red, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with BundleServer() as web:
        rule = resource("DataQualityRule", "a", type="Rego", bundleUri=web.url, tokenEnv="HOME", entrypoint="a/b")
        admins = [route("a", "red.a", "red.b"), masking("a", "red.a", mask("a", "redact")), rule]
        for sent in [*admins, rego("a", "red.a", bundleUri=web.url, filteringEntrypoint="a/b")]:
            assert red.post(API, json=owned(sent, "red")).status_code == 403
            assert red.post("/api/v1/backtests", json={"policy": [owned(sent, "red")]}).status_code == 403
        sample = {"value": "{}"}
        assert red.post("/api/v1/trials", json={"rule": rule["spec"], "record": sample}).status_code == 403
        for uri in [(tmp_path / "schema.json").as_uri(), web.url]:
            sent = json_schema("a", {"$ref": uri})
            assert "cannot leave its schema" in refusal(red.post(API, json=sent))[1]
            trial = red.post("/api/v1/trials", json={"rule": sent["spec"], "record": sample})
            assert "cannot leave its schema" in refusal(trial)[1]
    assert (web.statuses, names(server.admin)) == ([], [])


def test_rules_do_not_cross_groups(site, server, red, blue):
    server.apply(cel("shared", "true"), masking("masks", "both", mask("a", "redact")))
    assert red.post(API, json=policy("masks", ["shared"], "both")).status_code == 409
    ok(red.post(API, json=[cel("reds-rule", "true"), policy("reds", ["reds-rule", "shared"], "both")]))
    assert [each["metadata"].get("group") for each in ok(red.get(API))] == ["red", None, "red"]
    assert names(blue) == ["shared"]
    assert ok(blue.get(f"{API}/DataQualityRule/shared"))["metadata"]["attachedPolicies"] == []
    assert {each["result"] for each in ok(red.post(API, json=ok(red.get(API))))} == {"NotChanged"}

    for taken in [cel("shared", "false"), cel("reds-rule", "false"), policy("reds", ["shared"], "both")]:
        for sent in (taken, owned(taken, "blue"), owned(taken, "red")):
            assert blue.post(API, json=sent).status_code == 403
    assert blue.delete(f"{API}/DataQualityRule/shared").status_code == 403
    assert blue.post(API, json=cel("enforce_avro", "true")).status_code == 409
    assert "another group's" in refusal(blue.post(API, json=policy("blues", ["reds-rule"], "both")))[1]
    assert "reds-rule" not in blue.post(API, json=policy("blues", ["reds-rul"], "both")).text
    assert "another group's" in refusal(server.admin.post(API, json=owned(cel("shared", "true"), "blue")))[1]


def test_changing_a_group_leaves_its_policies(site, server):
    green = server.team("green", ["green.*"])
    ok(green.post(API, json=[cel("rule", "true"), policy("greens", ["rule"], "green.a", "block")]))
    stored = ok(server.admin.get(API))
    ok(server.admin.post("/api/v1/groups", json={"name": "green", "members": [green.user], "topics": ["other"]}))
    assert names(green) == ["rule"]
    assert green.post(API, json=cel("rule", "false")).status_code == 403
    in_use = 'the rule "rule" is in use by a policy that you do not manage'
    assert refusal(green.delete(f"{API}/DataQualityRule/rule")) == (409, in_use)
    assert green.post(API, json=policy("greens", ["enforce_avro"], "other")).status_code == 403
    ok(server.admin.delete("/api/v1/groups/green"))
    assert ok(server.admin.get(API)) == stored


def test_groups_on_one_topic_reach_only_their_own_records(site, server, red, blue):
    site.kafka.create("both")
    ok(red.post(API, json=[cel("red", "has(value.red)"), policy("reds", ["red"], "both", "block", "report")]))
    ok(blue.post(API, json=[cel("blue", "has(value.blue)"), policy("blues", ["blue"], "both", "block")]))
    server.apply(
        route("both", "both", site.clean, quarantine=site.quarantine), masking("m", "both", mask("pin", "redact"))
    )
    site.kafka.send("both", {"red": 1, "pin": "1234"}, {"blue": 1, "pin": "1234"})
    site.follow()
    eventually(lambda: len(ok(server.admin.get("/api/v1/quarantine", params={"route": "both"}))) == 2)
    [reds], [blues] = (ok(each.get("/api/v1/quarantine")) for each in (red, blue))
    assert (reds["offset"], blues["offset"]) == (1, 0)
    assert "1234" not in str(ok(red.get(f"/api/v1/quarantine/{reds['id']}"))["value"])
    assert red.post("/api/v1/replays", json=[reds["id"], blues["id"]]).status_code == 404
    assert red.get("/api/v1/quarantine/both:0:0").status_code == 404
    trial = red.post("/api/v1/backtests", json={"policy": "reds"})
    assert (ok(trial)["result"]["violations"], "blue" in trial.text) == (1, False)

    # Each look has its entry, without the draft's text. A reload has none, and nor has a look that was refused.
    assert red.get(f"/quarantine/{reds['id']}").status_code == 200
    assert red.get(f"/api/v1/quarantine/{blues['id']}").status_code == 404
    origin = {"route": "both", "topic": "both", "partition": 0, "offset": 1}
    assert entered(site.kafka, "show", site.quarantine) == [(red.user, f"Quarantine/{reds['id']}", origin)]
    for email in ("planted-ann@example.org", "planted-bob@example.org"):
        draft = [cel("probe", f'value.email != "{email}"'), policy("reds", ["probe"], "both")]
        ok(red.post("/api/v1/backtests", json={"policy": draft}))
    stored, (_, _, ann), (_, _, bob) = entered(site.kafka, "backtest", red.user)[-3:]
    assert (*stored[:2], stored[2]["topics"], "draft" in stored[2]) == (
        red.user,
        "DataQualityPolicy/reds",
        ["both"],
        False,
    )
    assert (ann["draft"], ann["digest"] == bob["digest"]) == (
        ["DataQualityPolicy/reds", "DataQualityRule/probe"],
        False,
    )
    assert not any(b"planted" in each.value() for each in site.kafka.read(AUDIT))
    # After a change, the first backtest's entry no longer stands for another.
    ok(red.post(API, json=cel("red", "has(value.pin)")))
    with refusing_entries(site.kafka):
        refused = [
            red.post("/api/v1/backtests", json={"policy": "reds"}),
            *(blue.get(f"{api}/quarantine/{blues['id']}") for api in ("/api/v1", "")),
            server.admin.get("/masking/fields/both"),
        ]
    assert [(each.status_code, "audit log cannot be written" in each.text) for each in refused] == [(503, True)] * 4

    # A name that passes to another group takes nothing with it.
    eventually(lambda: ok(red.get("/api/v1/policies/reds/violations"))["violations"])
    ok(red.delete(f"{API}/DataQualityPolicy/reds"))
    ok(blue.post(API, json=policy("reds", ["blue"], "both")))
    assert ok(blue.get("/api/v1/quarantine")) == [blues]
    assert ok(blue.get("/api/v1/policies/reds/violations"))["violations"] == []
    eventually(lambda: ok(blue.get("/api/v1/figures/policies"))["reds"]["violations"] == 0)


def test_alerts_call_only_allowed_hosts_and_keep_their_secrets(site, server, red, blue):
    ok(red.post(API, json=policy("reds", ["enforce_avro"], "both")))
    sent = owned(alert("watch", "reds", "https://hooks.example.invalid/the-hook-secret", disable=True), "red")
    sent["spec"]["destination"]["authentification"] = {"type": "BearerToken", "token": "the-bearer-secret"}
    assert red.post(API, json=sent).status_code == 422
    ok(server.admin.put("/api/v1/alert-hosts", json=["hooks.example.invalid"]))
    ok(red.post(API, json=sent))
    assert ok(red.get(f"{API}/Alert/watch"))["spec"] == sent["spec"]
    spying = owned(sent | {"metadata": {"name": "spy"}}, "blue")
    assert refusal(blue.post(API, json=spying)) == (422, 'Alert "spy": there is no DataQualityPolicy "reds"')
    ok(server.admin.put("/api/v1/alert-hosts", json=[]))
    assert red.post(API, json=sent | {"spec": sent["spec"] | {"disable": False}}).status_code == 422
    ok(red.post(API, json=sent | {"spec": sent["spec"] | {"triggerAfter": 2}}))
    assert [each["name"] for each in ok(red.delete(f"{API}/DataQualityPolicy/reds"))] == ["reds", "watch"]

    def held(topic):
        return b"".join(message.value() or b"" for message in site.kafka.read(topic)).decode()

    for text in (held(AUDIT) + held(RESOURCES) + server.log, held(SERVER.default_name)):
        assert [secret for secret in (PASSWORD, red.token, server.token) if secret in text] == []
    assert re.findall(r"the-\w+-secret|scrypt", held(AUDIT) + held(RESOURCES) + server.log) == []


def test_a_group_cannot_take_the_name_of_a_policy_in_a_workers_file(site, server, red):
    site.kafka.create(site.raw)
    site.configure(route("r", site.raw), policy("in-a-file", ["enforce_avro"], site.raw))
    site.start()
    eventually(lambda: "in-a-file" in ok(server.admin.get("/api/v1/figures/policies")))
    assert red.post(API, json=policy("in-a-file", ["enforce_avro"], "red.a")).status_code == 409


def test_an_alert_falls_silent_when_its_group_loses_the_topic(site, server):
    gray = server.team("gray", ["gray.*"])
    watch = owned(alert("watch", "grays", "http://127.0.0.1/never-called", disable=True), "gray")
    ok(gray.post(API, json=[policy("grays", ["enforce_avro"], "gray.a"), watch]))

    def status():
        return ok(server.admin.get("/api/v1/alerts/watch/status"))

    eventually(lambda: status()["state"] == "disabled")
    ok(server.admin.post("/api/v1/groups", json={"name": "gray", "members": [gray.user], "topics": ["other"]}))
    assert status()["state"] == "silenced"


def test_a_bundles_url_keeps_its_secret(site, server, red):
    with BundleServer(b"package a\nb := true\n") as bundles:
        uri = bundles.url.replace(".tar.gz", ".rego?sig=s3cret")
        server.apply(resource("DataQualityRule", "a", type="Rego", bundleUri=uri, entrypoint="a/b"))
    assert "s3cret" not in red.get(API).text + server.admin.get("/api/v1/audit").text
    # The bundle is gone by now, and a group's change does not ask for it.
    assert ok(red.post(API, json=policy("reds", ["a"], "both")))[0]["result"] == "Created"


def test_tokens_and_sessions_end_when_they_should(server):
    user = server.team("grey", ["grey.*"])
    second = ok(user.post("/api/v1/tokens", json={"name": "laptop"}))
    for_group = server.client(ok(server.admin.post("/api/v1/tokens", json={"name": "ci", "group": "grey"}))["token"])
    for client, wanted in [(user, {"user": "admin"}), (user, {"group": "grey"}), (for_group, {})]:
        assert client.post("/api/v1/tokens", json={"name": "more", **wanted}).status_code == 403
    me = {"name": "group:grey/ci", "admin": False, "privacy": False, "groups": {"grey": ["grey.*"]}}
    assert ok(for_group.get("/api/v1/me")) == me

    by_token, here, elsewhere = server.client(), signed_in(server, user.user), signed_in(server, user.user)
    cookie = by_token.post("/login", data={"token": second["token"]}).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    clients = [server.client(second["token"]), by_token, elsewhere, here, user, for_group]

    def live():
        return [int(client.get("/api/v1/me").status_code == 200) for client in clients]

    assert live() == [1, 1, 1, 1, 1, 1]
    ok(user.delete(f"/api/v1/tokens/{second['id']}"))
    assert live() == [0, 0, 1, 1, 1, 1]
    ok(here.put("/api/v1/me/password", json={"current": PASSWORD, "new": "another long password"}))
    assert live() == [0, 0, 0, 1, 1, 1]
    ok(server.admin.delete(f"/api/v1/users/{user.user}"))
    ok(server.admin.delete("/api/v1/groups/grey"))
    server.team("grey", ["grey.*"])
    assert live() == [0, 0, 0, 0, 0, 0]


def test_the_admin_has_no_default_password_and_cannot_be_lost(server):
    for password in ("", "admin", server.token):
        assert server.client().post("/login", data={"user": "admin", "password": password}).status_code == 401
    assert server.admin.delete("/api/v1/users/admin").status_code == 409
    assert server.admin.post("/api/v1/users", json={"name": "admin", "admin": False}).status_code == 409
    for user in [{"name": "a", "password": "2short"}, {"name": "A", "password": "2short"}, {"password": ["2short"]}]:
        response = server.admin.post("/api/v1/users", json=user)
        assert (response.status_code, "2short" in response.text) == (422, False)


def test_sign_in_attempts_are_limited(server, red):
    locked, client = server.team("locked", []), server.client()

    def attempt(password, number=0):
        headers = {"x-forwarded-for": f"192.0.2.{number}"}
        return client.post("/login", data={"user": locked.user, "password": password}, headers=headers).status_code

    assert [attempt("wrong", number) for number in range(6)] == [401] * 5 + [429]
    assert attempt(PASSWORD) == 429
    assert signed_in(server, red.user)


def test_hosts_origins_and_headers(server, red):
    port = httpx.URL(server.url).port
    hosts = {"localhost": 200, "[::1]": 200, "example.invalid": 400, "127.0.0.1.example.invalid": 400}
    assert {host: red.get(API, headers={"host": f"{host}:{port}"}).status_code for host in hosts} == hosts
    origins = {server.url: 303, "http://example.invalid": 403, "http://127.0.0.1:1": 403, "null": 403}
    form, client = {"user": red.user, "password": PASSWORD}, server.client()
    assert {each: client.post("/login", data=form, headers={"origin": each}).status_code for each in origins} == origins
    for path in ("/login", API, "/absent"):
        headers = red.get(path).headers
        assert headers["content-security-policy"].startswith("default-src 'self'; frame-ancestors 'none'")
        assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")
    assert [red.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]


def test_bad_bodies(site, red):
    def post(content):
        return red.post(API, content=content, headers={"content-type": "application/json"}).status_code

    fits = b"[]".ljust(MAX_BODY_BYTES)
    assert [post(fits), post(fits + b" "), post(iter([fits, b" "])), post(b"\xef\xbb\xbf[]")] == [200, 413, 413, 200]
    bad = [b"", b"{", b"7", b"\xff", b"[NaN]", b'[{"kind": "\\ud800"}]', b"[" * 300 + b"]" * 300, b"[" * 100_000]
    assert [post(each) for each in bad] == [422] * len(bad)
