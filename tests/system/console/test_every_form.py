"""Each form is sent after its session has ended, then three times at once, and is then reloaded."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.browser import choose, fill, press
from tests.support.kafka import eventually
from tests.support.resources import cel, policy, route
from tests.support.server import PASSWORD, alert, ok
from tests.system.console.conftest import LONG, finished, planned, routes_of
from tidegate.console.app import create_app
from tidegate.server.options import ServerOptions

# As a double click does, but without leaving to chance how many of its requests the browser sends.
SEND_TWICE = """async button => {
  const address = button.getAttribute("formaction") ?? button.form.getAttribute("action");
  const send = () => fetch(address, {method: "POST", body: new URLSearchParams(new FormData(button.form, button))});
  return (await Promise.all([send(), send()])).map(answer => answer.status);
}"""
ROUTE = "apiVersion: v1\nkind: Route\nmetadata: {name: typed}\nspec: {source: typed}"
PERSON = {"Identifier": "p-1"}


@dataclass
class Form:
    route: str
    # The page, or what makes it ready and gives it.
    page: str | Callable
    button: str
    says: str
    # What the audit log gains, and how many privacy jobs start.
    audited: list = field(default_factory=list)
    jobs: int = 0
    typed: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)
    prepare: Callable = lambda page: None


def stored(path, *resources):
    return lambda world: world.apply(*resources) and path


def account(kind, path):
    return lambda world: ok(world.admin.post(f"/api/v1/{kind}", json={"name": "spare"})) or path


def told(name):
    watch = alert(name, "counts", "")
    del watch["spec"]["destination"]
    return stored(f"/alerts/{name}", watch | {"metadata": {"name": name, "user": "admin"}})


def spare_policy(name, page=""):
    return stored(f"/policies/{name}{page}", policy(name, ["enforce_avro"], "spare"))


def review(page):
    fill(page, {"Name": "wizard"})
    press(page, "Next", "Next")
    fill(page, {"Prefixes and other topics": "spare"})
    press(page, "Next")


def plan(person):
    return lambda world: f"/privacy/jobs/{planned(world, person)}/result"


def export(world):
    job = finished(world, world.admin.post("/api/v1/privacy/exports", json={"subject": "customerId=p-2"}))
    return f"/privacy/jobs/{job['id']}/result"


def hold(world):
    for each in ok(world.admin.get("/api/v1/privacy/holds")):
        ok(world.admin.delete(f"/api/v1/privacy/holds/{each['id']}"))
    ok(world.admin.post("/api/v1/privacy/holds", json={"subject": "customerId=p-3", "reason": "a case"}))
    return "/privacy/holds"


def request(world):
    return f"/privacy/requests/{world.request}"


def token(world):
    ok(world.admin.post("/api/v1/tokens", json={"name": "spare"}))
    return "/tokens"


def overrides_button(page):
    """It shows only where a plan has a blocked step, and belongs to the same form as Erase."""
    page.get_by_role("button", name="Erase").evaluate(
        "it => it.formAction = it.form.action.replace(/erase$/, 'overrides')"
    )


NEW_PASSWORD = {"New password": PASSWORD, "New password again": PASSWORD}
A_RULE = {"Name": "typed", "CEL expression": "true", "Sample value": "{}"}
AN_ALERT = {"Name": "typed", "Violations": "7"}
FORMS = [
    Form("/rules/{name}/edit", "/rules/~new/edit", "Save rule", "is saved\\.", ["create"], typed=A_RULE),
    Form("/rules/{name}/delete", stored("/rules/spare", cel("spare", "true")), "Delete", "is deleted", ["delete"]),
    Form("/policies/{name}/edit", "/policies/~new/edit", "Next", "Choose its rules", typed={"Name": "typed"}),
    Form(
        "/policies/{name}/edit",
        "/policies/~new/edit?rule=enforce_avro",
        "Create policy",
        "is created",
        ["create"],
        prepare=review,
    ),
    Form("/policies/{name}/actions/{action}", spare_policy("marks"), "Mark", "Mark is on", ["update"]),
    Form(
        "/policies/{name}/block",
        spare_policy("blocks", "/block"),
        "Turn Block on",
        "Block is on",
        ["update"],
        typed={"Type BLOCK to confirm": "BLOCK"},
        prepare=lambda page: expect(page.locator("#backtest")).not_to_contain_text("Running the backtest"),
    ),
    Form("/policies/{name}/delete", spare_policy("spare"), "Delete", "is deleted", ["delete"]),
    Form(
        "/alerts/{name}/edit",
        "/alerts/~new/edit",
        "Save alert",
        "is saved",
        ["create"],
        typed=AN_ALERT,
        prepare=lambda page: choose(page, "Console only"),
    ),
    Form("/alerts/{name}/switch", told("switched"), "Enabled", "is off", ["update"]),
    Form("/alerts/{name}/delete", told("spare"), "Delete", "is deleted", ["delete"]),
    Form("/alert-hosts", "/alert-hosts", "Save hosts", "are saved", ["create"], typed={"Allowed hosts": "localhost:1"}),
    Form(
        "/resources/{kind}/{name}/edit",
        "/resources/Route/~new/edit",
        "Save route",
        "is saved",
        ["create"],
        typed={"YAML": ROUTE},
    ),
    Form(
        "/resources/{kind}/{name}/delete",
        stored("/resources/Route/spare/edit", route("spare", "spare")),
        "Delete",
        "is deleted",
        ["delete"],
    ),
    Form(
        "/masking/fields/{topic}",
        "/masking/fields/people.copy",
        "Save masks",
        "is saved\\.",
        ["sample", "create"],
        typed={"Name of the new policy": "typed"},
    ),
    Form("/quarantine/replay", lambda world: f"/quarantine/{world.entry}", "Replay", "Still blocked", ["replay"]),
    Form("/groups/{name}/edit", "/groups/~new/edit", "Save group", "is saved", ["create"], typed={"Name": "typed"}),
    Form("/groups/{name}/delete", account("groups", "/groups/spare/edit"), "Delete", "is deleted", ["delete"]),
    Form(
        "/users/{name}/edit",
        "/users/~new/edit",
        "Save user",
        "is saved",
        ["create"],
        typed={"User": "typed"},
        secrets={"Password": PASSWORD},
    ),
    Form("/users/{name}/delete", account("users", "/users/spare/edit"), "Delete", "is deleted", ["delete"]),
    Form("/tokens", "/tokens", "Create token", "Copy the token now", ["create"], typed={"Name": "typed"}),
    Form("/tokens/{token_id}/revoke", token, "spare Revoke", "is revoked", ["revoke"]),
    Form("/account", "/account", "Change password", "is changed", ["set-password"], secrets=NEW_PASSWORD),
    Form("/privacy/scan", "/privacy/scan", "Scan", "kind: MaskingPolicy", ["gdpr.scan"], 1, {"Topics": "people"}),
    Form("/privacy/exports", "/privacy/requests", "Export a copy", "Download the archive", ["gdpr.export"], 1, PERSON),
    Form("/privacy/plans", "/privacy/requests", "Plan an erasure", "Erasure plan", ["gdpr.plan"], 1, PERSON),
    Form("/privacy/lookups", "/privacy/requests", "Look up", "One person's requests", ["gdpr.look-up"], typed=PERSON),
    Form("/privacy/jobs/{job_id}/discard", export, "Delete now", "is deleted", ["gdpr.discard"], -1),
    Form(
        "/privacy/jobs/{job_id}/overrides",
        plan("p-4"),
        "Erase",
        "Erasure plan",
        ["gdpr.plan"],
        typed={"Type ERASE to confirm": "no"},
        prepare=overrides_button,
    ),
    Form(
        "/privacy/jobs/{job_id}/erase",
        plan("p-5"),
        "Erase",
        "Steps left",
        ["gdpr.erase", *(f"gdpr.erase.{step}" for step in ("suppress", "plan", "tombstones", "done"))],
        -1,
        {"Type ERASE to confirm": "ERASE"},
    ),
    Form("/privacy/requests/{request_id}/check", request, "Scan again", "Steps left", ["gdpr.status"]),
    Form("/privacy/requests/{request_id}/resume", request, "Plan again", "Erasure plan", ["gdpr.plan"], 1),
    Form("/privacy/requests/{request_id}/sign-off", request, "Sign off", "is signed off", ["gdpr.sign-off"]),
    Form(
        "/privacy/holds",
        "/privacy/holds",
        "Place the hold",
        "is placed",
        ["gdpr.hold"],
        typed=PERSON | {"Reason": "a case"},
    ),
    Form("/privacy/holds/{digest}/release", hold, "Release", "is released", ["gdpr.release"]),
]
# Their answer goes into the page, which they never leave.
IN_PLACE = [
    Form("/rules/{name}/try", "/rules/~new/edit", "Try it", "passes", typed=A_RULE),
    Form(
        "/policies/{name}/backtest",
        f"/policies/{LONG}/edit",
        "Run backtest",
        "Would be blocked",
        ["backtest"],
        prepare=lambda page: press(page, *["Next"] * 3),
    ),
    Form("/alerts/{name}/test", f"/alerts/{LONG}/edit", "Send a test", "was delivered", ["send-test"]),
    Form(
        "/masking/fields/{topic}/preview",
        "/masking/fields/people",
        "Preview",
        "stand-in",
        typed={"Sample value": f'{{"n": 1, "{LONG}": 1}}'},
    ),
]


def test_every_form_has_a_case():
    posted = routes_of(create_app(SimpleNamespace(cluster=None, options=ServerOptions())), "POST")
    known = {each.route for each in FORMS + IN_PLACE} | {"/login", "/login/oidc", "/logout"}
    assert {path for path in posted if not path.startswith("/api/")} == known


class Deeds:
    """What the server has done since this was made."""

    def __init__(self, world):
        self._world, self._last, self._jobs = world, ok(world.admin.get("/api/v1/audit"))[0]["sequence"], 0
        self._jobs = self.jobs

    @property
    def audited(self):
        entries = reversed(ok(self._world.admin.get("/api/v1/audit")))
        return [
            each["action"] for each in entries if each["sequence"] > self._last and "Session/" not in each["target"]
        ]

    @property
    def jobs(self):
        pages = (self._world.admin.get(f"/privacy/{page}").text for page in ("scan", "requests"))
        return sum(page.count('href="/privacy/jobs/') for page in pages) - self._jobs


def button_of(page, form):
    _, in_row, name = form.button.rpartition("spare ")
    within = page.get_by_role("row", name="spare") if in_row else page.locator("main")
    return (
        within.locator("button:not([type=button])")
        .filter(has_text=name)
        .or_(within.get_by_role("switch", name=name))
        .first
    )


def opened(page, world, form):
    page.goto(form.page(world) if callable(form.page) else form.page)
    form.prepare(page)
    fill(page, form.typed | form.secrets)


def end_session(page):
    csrf = page.locator("[name=csrf]").first.input_value()
    assert page.context.request.post("/logout", form={"csrf": csrf}).url.endswith("/login")


@pytest.mark.parametrize("form", FORMS, ids=lambda form: f"{form.route} {form.button}")
def test_a_form_acts_once_and_loses_nothing(admin, world, form):
    page = admin
    opened(page, world, form)
    deeds = Deeds(world)
    end_session(page)
    button_of(page, form).click()
    expect(page.get_by_text("Your session has ended")).to_be_visible()
    assert PASSWORD not in page.content()
    press(page, "Use an API token")
    fill(page, {"API token": world.token})
    press(page, "Sign in")
    expect(page.get_by_text("nothing was changed")).to_be_visible()
    for label, text in form.typed.items():
        expect(page.get_by_label(label, exact=True)).to_have_value(text)
    assert (deeds.audited, deeds.jobs) == ([], 0)

    fill(page, form.secrets)
    if form.prepare is overrides_button:
        overrides_button(page)
    assert button_of(page, form).evaluate(SEND_TWICE) == [200, 200]
    with page.expect_navigation():
        button_of(page, form).click()
    expect(page.locator("main")).to_contain_text(re.compile(form.says))
    page.wait_for_url(lambda url: not re.search(r"/jobs/\w+$", url))
    assert page.reload().ok
    expect(page.get_by_role("alert")).to_have_count(0)
    eventually(lambda: deeds.jobs == form.jobs)
    assert deeds.audited == form.audited


@pytest.mark.parametrize("form", IN_PLACE, ids=lambda form: form.route)
def test_a_button_that_answers_in_place_acts_once_and_loses_nothing(admin, world, form):
    page, sent = admin, []
    opened(page, world, form)
    deeds = Deeds(world)
    page.on("request", lambda request: sent.append(request.method))
    button_of(page, form).dblclick()
    expect(page.locator("[aria-live]")).to_contain_text(form.says)
    assert (sent.count("POST"), deeds.audited) == (1, form.audited)
    end_session(page)
    button_of(page, form).click()
    expect(page.locator("[aria-live]")).to_contain_text("Your session has ended")
    for label, text in form.typed.items():
        expect(page.get_by_label(label, exact=True)).to_have_value(text)


def test_signing_in_and_out_twice(admin, world):
    page = admin
    assert page.get_by_role("button", name="Sign out").evaluate(SEND_TWICE) == [200, 200]
    page.goto("/login?token")
    fill(page, {"API token": world.token})
    last = ok(world.admin.get("/api/v1/audit"))[0]["sequence"]
    assert page.get_by_role("button", name="Sign in").evaluate(SEND_TWICE) == [200, 200]
    press(page, "Sign in")
    assert page.reload().ok
    expect(page.get_by_role("heading", level=1)).to_have_text("Policies")
    assert ok(world.admin.get("/api/v1/audit"))[0]["sequence"] == last + 1


def test_a_plans_address_leads_to_its_request_after_erase(admin, world):
    admin.goto(address := plan("p-6")(world))
    fill(admin, {"Type ERASE to confirm": "ERASE"})
    press(admin, "Erase")
    admin.wait_for_url(re.compile("/privacy/requests/"))
    assert admin.goto(address).ok
    expect(admin).to_have_url(re.compile("/privacy/requests/"))
