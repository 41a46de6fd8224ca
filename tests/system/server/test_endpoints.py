"""Every route of the app as nobody, as another group and as the owner. A route with no case here fails."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from fastapi.routing import iter_route_contexts

from tests.support.kafka import eventually
from tests.support.receivers import WebhookReceiver
from tests.support.resources import cel, mask, masking, policy, route
from tests.support.server import PASSWORD, alert, ok, owned, signed_in
from tests.system.server.conftest import FollowingSite
from tidegate.console.app import create_app
from tidegate.server.options import ServerOptions

# In every text of the owner's, so that no answer to anyone else may hold it.
PRIVATE = "<i>owners-eyes-only</i>"
RULE = owned(cel("own-rule", "value.n > 0", displayName=PRIVATE, customErrorMessage=PRIVATE), "owners")
POLICY = owned(policy("own-policy", ["own-rule"], "owned.clean", "report", "block"), "owners")
POLICY["spec"]["description"] = PRIVATE
SPARE = [owned(cel("spare", "true"), "owners"), owned(policy("spare", ["enforce_avro"], "owned.spare"), "owners")]
ADMINS = [route("own-route", "owned.raw", "owned.clean"), masking("own-mask", "owned.clean", mask("pin", "redact"))]
LOGIN = "to the sign-in page"
PRIVACY = ("/privacy", "/api/v1/privacy")


@dataclass
class Case:
    route: str
    other: int
    owner: int
    # What an admin gets, where the owner is refused.
    admin: int | None = None
    path: dict = field(default_factory=dict)
    json: object = None
    form: dict | None = None
    public: bool = False


def public(route, status=200, **request):
    return Case(route, status, status, public=True, **request)


def members(route, status=200, **request):
    """Each sees only their own."""
    return Case(route, status, status, **request)


def owners(route, name=None, status=200, other=404, path=None, **request):
    return Case(route, other, status, path={"name": name, **(path or {})}, **request)


def admins(route, status=200, name=None, path=None, **request):
    return Case(route, 403, 403, status, path={"name": name, **(path or {})}, **request)


def cases(hook="", entry="", tokens=("", "")):
    """What deletes has something of its own to delete, or comes after all that needs it."""
    watch = owned(alert("own-alert", "own-policy", hook), "owners")
    watch_form = {"owner": "group:owners", "policy": "own-policy", "triggerAfter": 9, "within": 1, "unit": "hours"}
    watch_form |= {"type": "Webhook", "webhookUrl": hook}
    policy_form = {"group": "owners", "rules": "own-rule", "topics": "owned.clean", "step": "targets", "go": "review"}
    rule_form = {"group": "owners", "type": "Cel", "expression": "false"}
    a_policy, a_route, an_entry = {"kind": "DataQualityPolicy"}, {"kind": "Route"}, {"entry_id": entry}
    a_topic = {"topic": "owned.clean"}
    return [
        public("GET /healthz"),
        public("GET /readyz"),
        public("GET /openapi.json"),
        public("GET /static/{file}", path={"file": "theme.css"}),
        public("GET /login"),
        public("POST /login/oidc", 303),
        public("GET /login/oidc/callback", 303),
        public("POST /login", 303, form={"user": "others-member", "password": PASSWORD}),
        members("GET /api/v1/me"),
        members("GET /api/v1/resources"),
        members("GET /api/v1/figures/policies"),
        members("GET /api/v1/workers"),
        members("GET /api/v1/topics"),
        members("GET /api/v1/quarantine"),
        members("GET /api/v1/groups"),
        members("GET /api/v1/tokens"),
        members("POST /api/v1/tokens", 201, json={"name": "mine"}),
        members("PUT /api/v1/me/password", 403, json={"current": "not the password", "new": PASSWORD}),
        owners("GET /api/v1/resources/{kind}/{name}", "own-policy", path=a_policy),
        owners("POST /api/v1/resources", other=403, json=[RULE, POLICY]),
        owners("GET /api/v1/policies/{name}/figures", "own-policy"),
        owners("GET /api/v1/policies/{name}/violations", "own-policy"),
        owners("GET /api/v1/alerts/{name}/status", "own-alert"),
        owners("POST /api/v1/alerts/test", status=204, other=403, json=watch),
        owners("POST /api/v1/trials", json={"rule": "own-rule", "record": {"value": "{}"}}),
        owners("POST /api/v1/backtests", json={"policy": "own-policy"}),
        owners("GET /api/v1/quarantine/{entry_id}", path=an_entry),
        owners("POST /api/v1/replays", json=[entry]),
        owners("DELETE /api/v1/tokens/{token_id}", status=204, path={"token_id": tokens[0]}),
        owners("DELETE /api/v1/resources/{kind}/{name}", "spare", path=a_policy),
        owners("POST /api/v1/deletions", json=[{"kind": "DataQualityRule", "name": "spare"}]),
        admins("GET /api/v1/figures/routes"),
        admins("GET /api/v1/figures/masks"),
        admins("GET /api/v1/alert-hosts"),
        admins("PUT /api/v1/alert-hosts", 204, json=[]),
        admins("GET /api/v1/audit"),
        admins("GET /api/v1/audit/verification"),
        admins("GET /api/v1/users"),
        admins("POST /api/v1/users", 204, json={"name": "spare", "admin": True}),
        admins("DELETE /api/v1/users/{name}", 204, "spare"),
        admins("POST /api/v1/groups", 204, json={"name": "spare", "topics": ["*"]}),
        admins("DELETE /api/v1/groups/{name}", 204, "spare"),
        members("GET /", 303),
        *(members(f"GET /{page}") for page in ["policies", "rules", "alerts", "quarantine", "routes", "groups"]),
        members("GET /tokens"),
        members("POST /tokens", form={"name": "mine"}),
        members("GET /account"),
        members("POST /account", 403, form={"current": "not the password", "password": PASSWORD, "again": PASSWORD}),
        *(owners(f"GET /policies/{{name}}{page}", "own-policy") for page in ["", "/history", "/block", "/backtest"]),
        owners("GET /policies/{name}/edit", "own-policy"),
        owners("POST /policies/{name}/edit", "own-policy", 303, form=policy_form),
        owners("POST /policies/{name}/backtest", "own-policy", form=policy_form),
        owners("POST /policies/{name}/actions/{action}", "spare", 303, path={"action": "mark"}, form={"turn": "on"}),
        owners("POST /policies/{name}/block", "spare", 409, form={"word": "BLOCK", "version": "old"}),
        owners("POST /policies/{name}/delete", "spare", 303),
        owners("GET /rules/{name}", "own-rule"),
        owners("GET /rules/{name}/edit", "own-rule"),
        owners("POST /rules/{name}/edit", "spare", 303, form=rule_form),
        owners("POST /rules/{name}/try", "own-rule", form={"sample": "{}"}),
        owners("POST /rules/{name}/delete", "spare", 303),
        owners("GET /alerts/{name}", "own-alert"),
        owners("GET /alerts/{name}/edit", "own-alert"),
        owners("POST /alerts/{name}/edit", "own-alert", 303, form=watch_form),
        owners("POST /alerts/{name}/test", "own-alert", form=watch_form),
        owners("POST /alerts/{name}/switch", "own-alert", 303, form={"turn": "off"}),
        owners("POST /alerts/{name}/delete", "own-alert", 303),
        owners("GET /quarantine/{entry_id}", path=an_entry),
        owners("POST /quarantine/replay", form={"entry": entry}),
        owners("POST /tokens/{token_id}/revoke", status=303, path={"token_id": tokens[1]}),
        owners("GET /routes/{name}", "own-route"),
        admins("GET /routes/{name}/history", 200, "own-route"),
        admins("GET /masking/fields/{topic}", path=a_topic),
        admins(
            "POST /masking/fields/{topic}", 303, path=a_topic, form={"policy": "own-mask", "field:value:n": "remove"}
        ),
        admins("GET /masking/fields/{topic}/state", path=a_topic),
        admins("POST /masking/fields/{topic}/preview", path=a_topic, form={"sample": "{}"}),
        *(admins(f"GET /{page}") for page in ["masking", "masking/fields", "audit", "users", "alert-hosts"]),
        admins("POST /alert-hosts", 303, form={"hosts": ""}),
        admins("GET /resources/{kind}/{name}/edit", 200, "own-route", a_route),
        admins("POST /resources/{kind}/{name}/edit", 422, "own-route", a_route, form={"yaml": "{}"}),
        admins("POST /resources/{kind}/{name}/delete", 303, "own-route", a_route),
        *(admins(f"POST /{kind}/{{name}}/edit", 303, "~new", form={"name": "spare"}) for kind in ["users", "groups"]),
        *(admins(f"GET /{kind}/{{name}}/edit", 200, "spare") for kind in ["users", "groups"]),
        *(admins(f"POST /{kind}/{{name}}/delete", 303, "spare") for kind in ["users", "groups"]),
        members("POST /logout", 303),
    ]


def routes():
    found = set()
    for each in iter_route_contexts(create_app(SimpleNamespace(cluster=None, options=ServerOptions())).routes):
        path = each.path if each.methods else f"{each.path}/{{file}}"
        found |= {f"{method} {path}" for method in each.methods or ["GET"] if method != "HEAD"}
    return found


def privacy_cases():
    """All of them need the privacy permission, whatever is asked."""
    return [Case(each, 403, 403) for each in sorted(routes()) if each.split()[1].startswith(PRIVACY)]


class _Anything(dict):
    def __missing__(self, name):
        return "1"


def send(client, case, **form):
    method, path = case.route.split()
    data = (case.form or {}) | form or None
    return client.request(method, path.format_map(_Anything(case.path)), json=case.json, data=data)


def outcome(response):
    return LOGIN if response.headers.get("location", "").startswith("/login") else response.status_code


@dataclass
class World:
    owner: object
    other: object
    cases: list
    resources: list


@pytest.fixture(scope="module")
def world(kafka, server, tmp_path_factory):
    site = FollowingSite(kafka, tmp_path_factory.mktemp("endpoints"))
    owner, other = server.team("owners", ["owned.*"]), server.team("others", ["other.*"])
    kafka.create("owned.raw")
    with WebhookReceiver() as hook:
        resources = [
            RULE,
            POLICY,
            *SPARE,
            owned(alert("own-alert", "own-policy", hook.url, description=PRIVATE), "owners"),
        ]
        server.apply(*resources, *ADMINS)
        worker = site.follow()
        try:
            kafka.send("owned.raw", {"n": -1, "note": PRIVATE})
            [entry] = eventually(lambda: ok(owner.get("/api/v1/quarantine")))
            eventually(lambda: ok(owner.get("/api/v1/policies/own-policy/violations"))["violations"])
            eventually(lambda: any(each["routes"] for each in ok(owner.get("/api/v1/workers"))))
            tokens = [ok(owner.post("/api/v1/tokens", json={"name": PRIVATE}))["id"] for _ in range(2)]
            yield World(owner, other, privacy_cases() + cases(hook.url, entry["id"], tokens), resources)
        finally:
            worker.stop()
            server.clear()


def test_every_route_has_a_case():
    assert sorted(case.route for case in cases() + privacy_cases()) == sorted(routes())


def test_nobody(server, world):
    for client in (server.client(), server.client("not-a-token")):
        for case in world.cases:
            client.cookies.clear()
            response = send(client, case)
            refused = 401 if " /api/" in case.route else LOGIN
            assert outcome(response) == (case.other if case.public else refused), case.route
            assert "owners-eyes-only" not in response.text, case.route


def test_a_session_changes_nothing_without_its_csrf_token(server, world):
    browser, others_token = signed_in(server, world.owner.user), signed_in(server, world.other.user).csrf
    for case in world.cases:
        if not case.public and not case.route.startswith("GET"):
            for headers in ({}, {"x-csrf-token": others_token}):
                browser.headers = headers
                response = send(browser, case)
                assert (response.status_code, "not from this session" in response.text) == (403, True), case.route


def test_another_group(server, world):
    before = ok(server.admin.get("/api/v1/resources"))
    for case in world.cases:
        response = send(world.other, case)
        assert response.status_code == case.other, case.route
        asked = str([case.path, case.json, case.form])
        for private in [
            "owners-eyes-only",
            "own-policy",
            "own-rule",
            "own-alert",
            "own-route",
            "owned.",
            "secret-path",
        ]:
            assert private in asked or private not in response.text, (case.route, private)
    assert ok(server.admin.get("/api/v1/resources")) == before


def test_the_owner_and_where_it_is_refused_an_admin(server, world):
    browser, shown = signed_in(server, world.owner.user), 0
    for case in world.cases:
        response = send(world.owner if " /api/" in case.route or case.public else browser, case)
        assert response.status_code == case.owner, (case.route, response.text)
        if "html" in response.headers.get("content-type", ""):
            assert PRIVATE not in response.text, case.route
            shown += "&lt;i&gt;owners-eyes-only" in response.text
        if case.admin:
            assert send(server.admin, case).status_code == case.admin, case.route
        elif "delet" in case.route.lower():
            server.apply(*world.resources)
    assert shown > 5
    assert outcome(browser.get("/policies")) == LOGIN
