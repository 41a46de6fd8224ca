"""The console in Chromium, on real Kafka."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import choose, fill, press, sign_in, stat, switch, visit
from tests.support.kafka import eventually, values
from tests.support.receivers import WebhookReceiver
from tests.support.resources import cel, json_schema, mask, masking, policy, rego, route
from tests.support.server import PASSWORD, ok, owned

TAG = "<img src=x onerror=alert(1) id=injected>{{7*7}}"
# Unescaped, it would end a text area, a title or an attribute, and then run a script.
MARKUP = f"""</textarea></title>"'>{TAG}"""


def stored(server, kind, name):
    return ok(server.admin.get(f"/api/v1/resources/{kind}/{name}"))


def test_from_a_new_rule_to_a_replayed_record(page, server, site, kafka, team):
    kafka.create(site.raw)
    server.apply(route("orders", site.raw, site.clean, quarantine=site.quarantine))
    site.follow()
    sign_in(page, team)
    expect(page.get_by_text("No policies yet")).to_be_visible()

    page.get_by_role("link", name="Rules").click()
    page.get_by_role("link", name="New rule").click()
    fill(page, {"Name": "Positive total", "CEL expression": "value.total > 0", "Error message": "too low"})
    expect(page.get_by_label("Technical id")).to_have_value("positive-total")
    for sample, verdict in [('{"total": 1}', "The record passes"), ('{"total": 0}', "too low")]:
        fill(page, {"Sample value": sample})
        press(page, "Try it")
        expect(page.locator("#trial")).to_contain_text(verdict)
    press(page, "Save rule")

    page.get_by_role("link", name="Use in a new policy").click()
    fill(page, {"Name": "Order checks"})
    press(page, "Next", "New rule")
    fill(page, {"Name": "Currency"})
    page.get_by_text("Regex library").click()
    press(page, "Currency code")
    page.keyboard.type("value.currency")
    press(page, "Save rule", "Next")
    choose(page, site.raw)
    press(page, "Next", "Create policy")
    expect(page.locator("#rollout")).to_have_text("Loaded by 1 worker")
    spec = stored(server, "DataQualityPolicy", "order-checks")["spec"]
    assert spec["rules"] == ["currency", "positive-total"]
    for action in ("Report", "Mark", "Block"):
        expect(switch(page, action)).not_to_be_checked()
    for action in ("Report", "Mark"):
        switch(page, action).click()
        expect(switch(page, action)).to_be_checked()

    with WebhookReceiver() as hook:
        for name, destination in [("Webhook", {"Webhook URL": hook.url}), ("Email", {"Addresses": "team@example.org"})]:
            page.get_by_role("link", name="Add alert").click()
            choose(page, name)
            fill(page, {"Name": f"By {name}", "Violations": "3", **destination})
            press(page, "Save alert")
            page.get_by_role("link", name="order-checks").click()
        expect(page.locator("#rollout")).to_have_text("Loaded by 1 worker")
        mails = len(server.mail.messages)
        history = [{"total": total, "currency": "EUR"} for total in (5, -1, 0, 7)] + [{"total": 1, "currency": "euro"}]
        kafka.send(site.raw, *history)

        # The page is not reloaded.
        expect(stat(page, "Evaluated")).to_have_text("5")
        expect(stat(page, "Violations")).to_have_text("3")
        expect(page.get_by_role("img", name="3 violations in the last 30 minutes").locator(".bar")).not_to_have_count(0)
        expect(page.get_by_role("row", name="too low")).to_have_text([re.compile("offset 2"), re.compile("offset 1")])
        expect(page.get_by_text("Firing")).to_have_count(2)
        eventually(lambda: hook.states == ["firing"] and server.mail.messages[mails:])
        assert hook.requests[0].json["policy"] == "order-checks"
        assert server.mail.messages[mails]["Subject"].startswith("[Firing]")
    for span in ("1 hour", "1 day", "7 days"):
        page.get_by_role("link", name=span).click()
        expect(page.get_by_role("img", name=f"3 violations in the last {span}")).to_be_visible()

    switch(page, "Block").click()
    expect(stat(page, "Would be blocked")).to_have_text("3")
    fill(page, {"Type BLOCK to confirm": "BLOCK"})
    press(page, "Turn Block on")
    expect(switch(page, "Block")).to_be_checked()
    expect(page.locator("#rollout")).to_have_text("Loaded by 1 worker")
    blocked = {"total": -9, "currency": "EUR"}
    kafka.send(site.raw, blocked)
    expect(page.get_by_text("Blocked", exact=True)).to_be_visible()
    assert values(kafka.wait_for(site.clean, 5)) == history

    page.get_by_role("link", name="Quarantine").click()
    press(page, "Choose all", "Replay chosen")
    expect(page.get_by_text("Still blocked")).to_be_visible()
    page.goto("/rules/positive-total/edit")
    fill(page, {"CEL expression": "value.total != 0"})
    press(page, "Save rule")
    page.get_by_role("link", name="Quarantine").click()
    page.get_by_role("link", name="offset 5").click()
    press(page, "Replay")
    expect(page.get_by_text("Forwarded 1 of 1 record")).to_be_visible()
    page.get_by_role("link", name="offset 5").click()
    press(page, "Replay")
    expect(page.get_by_text("Already replayed")).to_be_visible()
    assert values(kafka.wait_for(site.clean, 6)) == [*history, blocked]

    page.goto("/routes")
    expect(page.get_by_role("row", name="Running")).to_contain_text(site.clean)
    page.goto("/policies/order-checks")
    site.workers[0].stop()
    expect(page.get_by_text(re.compile(r"These figures are \d+ \w+ old"))).to_be_visible()
    expect(page.locator("#rollout")).to_have_text("No worker")


def test_markup_stays_text(admin, server, site, kafka):
    page, described = admin, {"displayName": MARKUP, "description": MARKUP}
    kafka.create(site.raw)
    checks = policy("checks", ["rule"], site.raw, "report", "block")
    checks["spec"] |= described
    hidden = masking("hidden", site.raw, mask("['<img id=injected>']", "redact"))
    hidden["spec"] |= described
    condition = {"policyName": "checks", "triggerAfter": 1, "withinInSeconds": 60, "type": "DataQualityPolicyAlert"}
    server.apply(
        cel("rule", f"value.note != r'''{MARKUP}'''", customErrorMessage=MARKUP, **described),
        checks,
        hidden,
        route("orders", site.raw, site.clean, quarantine=site.quarantine, **described),
        {
            "apiVersion": "v3",
            "kind": "Alert",
            "metadata": {"name": "told", "user": "admin"},
            "spec": condition | described,
        },
    )
    ok(server.admin.post("/api/v1/users", json={"name": site.group, "displayName": MARKUP}))
    ok(server.admin.post("/api/v1/groups", json={"name": site.group, **described}))
    ok(server.admin.post("/api/v1/tokens", json={"name": MARKUP}))
    kafka.send(site.raw, ({"note": MARKUP}, {"key": MARKUP, "headers": {MARKUP: MARKUP}}))
    site.follow()

    def check():
        typed = page.locator("input, textarea").evaluate_all("boxes => boxes.map(box => box.value)")
        assert TAG in page.locator("main").text_content() + "".join(typed), page.url
        assert page.locator("#injected, main img, main script").count() == 0, page.url

    # It arrives here by the refresh, which parses the page again.
    page.goto("/policies/checks")
    expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
    check()
    assert page.title() == f"{MARKUP} · Tidegate"
    paths = """
        /policies /policies/checks/history /policies/checks/backtest /policies/checks/block /policies/checks/edit
        /rules /rules/rule /rules/rule/edit /alerts /alerts/told /alerts/told/edit /masking /resources/Route/orders/edit
        /groups /groups/{0}/edit /users /users/{0}/edit /tokens /audit /quarantine/{1}:0:0 /quarantine
    """
    for path in paths.format(site.group, site.quarantine).split():
        assert page.goto(path).ok, path
        check()
    press(page, "Choose all", "Replay chosen")
    expect(page.get_by_text("Still blocked")).to_be_visible()
    check()

    page.goto("/policies/checks/edit")
    for _ in range(3):
        press(page, "Next")
        page.wait_for_load_state()
        check()
    page.goto("/rules/rule")
    fill(page, {"Sample value": "{}"})
    press(page, "Try it")
    expect(page.locator("#trial")).to_contain_text(MARKUP)
    check()
    page.goto("/rules/~new/edit")
    fill(page, {"Name": MARKUP, "CEL expression": MARKUP})
    press(page, "Save rule")
    expect(page.get_by_role("alert")).to_contain_text("</textarea>")
    check()
    assert page.goto("/rules/%3Cimg id=injected%3E").status == 404
    expect(page.get_by_role("main")).to_contain_text("<img id=injected>")
    assert page.locator("#injected").count() == 0


def test_a_refused_form_keeps_what_was_typed(page, server, site, team):
    server.apply(owned(cel("taken", "true"), team.group), policy("theirs", ["enforce_avro"], "elsewhere"))
    sign_in(page, team)

    def refused(fields, button, message):
        fill(page, fields)
        press(page, button)
        expect(page.get_by_role("alert")).to_contain_text(message)
        for label, text in fields.items():
            expect(page.get_by_label(label, exact=True)).to_have_value(text)

    page.goto("/rules/~new/edit")
    draft = {"Name": "Mine", "CEL expression": "true &&\n  sise(value) > 0", "Sample value": '\n{"a": 1}'}
    refused(draft, "Save rule", 'did you mean "size"?')
    refused({"Technical id": "taken", "Name": "Größe", "CEL expression": "true"}, "Save rule", "already exists")

    page.goto("/rules/taken/edit")
    server.apply(owned(cel("taken", "1 == 1"), team.group))
    refused({"CEL expression": "false"}, "Save rule", "admin changed it")
    assert stored(server, "DataQualityRule", "taken")["spec"]["celExpression"] == "1 == 1"

    page.goto("/policies/~new/edit")
    fill(page, {"Name": "Mine", "Description": "two\nlines"})
    press(page, "Next")
    refused({}, "Next", "Rules: choose at least one rule")
    choose(page, "taken")
    press(page, "Next")
    refused({"Prefixes and other topics": "elsewhere*"}, "Next", 'does not manage data quality on "elsewhere*"')
    press(page, "Back", "Back")
    expect(page.get_by_label("Description")).to_have_value("two\nlines")
    press(page, "Next", "Next")
    fill(page, {"Prefixes and other topics": f"{site.group}.a*"})
    press(page, "Next", "Run backtest")
    expect(page.locator("#backtest")).to_contain_text("There is nothing to test it on")
    press(page, "Create policy")

    page.get_by_role("link", name="Add alert").click()
    refused({"Name": "Away", "Within": "7", "Webhook URL": "http://localhost:1/"}, "Save alert", "localhost")
    page.goto("/rules/taken")
    refused({}, "Delete", 'in use by the policy "mine"')


def test_block_changes_only_with_its_word(server, site, team):
    server.apply(owned(policy("checks", ["enforce_avro"], site.raw), team.group))

    def blocks():
        return stored(server, "DataQualityPolicy", "checks")["spec"]["actions"].get("block", {}).get("enabled", False)

    def post(path, client=team, **fields):
        version = stored(server, "DataQualityPolicy", "checks")["metadata"]["resourceVersion"]
        return client.post(path, data={"version": version} | fields).status_code

    for word, others in [("BLOCK", ["", "block", "UNBLOCK"]), ("UNBLOCK", ["", "unblock", "BLOCK"])]:
        before = blocks()
        assert [post("/policies/checks/block", word=other) for other in others] == [422] * 3
        assert post("/policies/checks/block", word=word, version="0") == 409
        assert post("/policies/checks/actions/block", turn="off" if before else "on") == 422
        assert post("/resources/DataQualityPolicy/checks/edit", server.admin) == 422
        assert post("/policies/checks/edit", go="save", group=team.group, rules="enforce_avro", others=site.raw) == 303
        assert not before or post("/policies/checks/delete") == 409
        assert blocks() == before
        assert post("/policies/checks/block", word=word) == 303
        assert blocks() != before
    assert post("/policies/checks/delete") == 303


def test_saving_an_untouched_form_loses_nothing(admin, server, site):
    shape = json_schema("shape", {"required": ["a"], "const": 1.5}, assertFormats=True, description="As it\nwas")
    checks = policy("checks", ["shape", "enforce_avro", "a-rule"], [], "mark")
    checks["metadata"] |= {"labels": {"team": "a"}, "group": site.group}
    checks["spec"]["targets"] = [{"topic": "order-", "patternType": "PREFIXED", "cluster": "gateway"}, {"topic": "b"}]
    destination = {"type": "Webhook", "url": "http://127.0.0.1:1/a", "method": "PUT", "headers": {"x-team": "a"}}
    destination["authentification"] = {"type": "BasicAuth", "username": "a", "password": "b"}
    condition = {"policyName": "checks", "triggerAfter": 9, "withinInSeconds": 7200, "type": "DataQualityPolicyAlert"}
    alert = {"apiVersion": "v3", "kind": "Alert", "metadata": {"name": "told", "user": "admin"}}
    ok(server.admin.post("/api/v1/groups", json={"name": site.group}))
    server.apply(
        shape,
        cel("a-rule", "true &&\n  true"),
        checks,
        alert | {"spec": condition | {"destination": destination, "disable": True}},
        masking("hidden", "b", mask("a", "constant", value="1e3"), mask("b", "constant", value="${HOME}")),
    )
    ok(server.admin.delete(f"/api/v1/groups/{site.group}"))
    before = ok(server.admin.get("/api/v1/resources"))
    for path, *buttons in [
        ("/rules/shape", "Save rule"),
        ("/rules/a-rule", "Save rule"),
        ("/policies/checks", "Next", "Next", "Next", "Save policy"),
        ("/alerts/told", "Save alert"),
        ("/resources/MaskingPolicy/hidden", "Save masking policy"),
    ]:
        admin.goto(f"{path}/edit")
        press(admin, *buttons)
        expect(admin.get_by_text("is saved.")).to_be_visible()
    assert ok(server.admin.get("/api/v1/resources")) == before


def test_what_the_workers_files_and_bundles_define_is_shown(admin, server, site, kafka):
    masks = masking("filed-masks", site.raw, mask("email", "redact"), mask("emial", "hash"))
    site.configure(route("filed", site.raw), cel("odd", "value.n % 2 == 1"), policy("filed", ["odd"], site.raw), masks)
    (bundle := site.folder / "filter.rego").write_text("package kafka\nfilter if input.n > 9\n")
    server.apply(rego("filter", site.raw, bundlePath=str(bundle), filteringEntrypoint="kafka/filter"))
    kafka.send(kafka.create(site.raw), *({"n": n, "email": "a"} for n in (1, 2, 3)))
    site.start("--follow")

    admin.get_by_role("link", name="filed").click()
    expect(stat(admin, "Pass rate")).to_have_text("66.7%")
    expect(admin.get_by_role("switch")).to_have_count(0)
    admin.goto("/masking")
    expect(admin.get_by_role("row", name="Never matched")).to_contain_text("emial")
    expect(admin.get_by_role("row", name="email").locator(".number")).to_have_text(["3", "0", "0"])
    expect(admin.locator(".card", has_text="kafka/filter")).to_contain_text("Loaded by 1 worker")
    admin.goto("/routes")
    admin.get_by_role("link", name="filed", exact=True).click()
    expect(stat(admin, "Forwarded")).to_have_text("3")


def test_a_stored_policy_has_its_switches_while_old_workers_run_it_from_files(server, site, kafka):
    checks = policy("moved", ["enforce_avro"], kafka.create(site.raw))
    site.configure(route("moved", site.raw), checks)
    site.start()
    eventually(lambda: "set in the workers' files" in server.admin.get("/policies/moved").text)
    server.apply(checks)
    assert server.admin.get("/policies/moved").text.count('role="switch"') == 3


def test_an_alert_is_tested_and_switched_off(admin, server):
    server.apply(policy("checks", ["enforce_avro"], "a"))
    admin.goto("/alerts/~new/edit?policy=checks")
    with WebhookReceiver() as hook:
        hook.statuses.append(403)
        fill(admin, {"Name": "Told", "Webhook URL": hook.url, "Bearer token": "a-secret"})
        for answer in ("403", "The test was delivered"):
            press(admin, "Send a test")
            expect(admin.locator("#test")).to_contain_text(answer)
    assert hook.requests[-1].headers["authorization"] == "Bearer a-secret"
    press(admin, "Save alert")
    switch(admin, "Enabled").click()
    expect(admin.get_by_text("Off", exact=True)).to_be_visible()
    assert "secret" not in admin.content()
    press(admin, "Delete")
    expect(admin.get_by_text("No alerts yet")).to_be_visible()


def test_an_admin_sets_up_a_team(admin, browser, server, site):
    page, user = admin, f"{site.group}@example.org"
    page.goto("/users/~new/edit")
    fill(page, {"User": user, "Password": PASSWORD})
    press(page, "Save user")
    page.goto("/groups/~new/edit")
    fill(page, {"Name": f"Café {site.group}!", "Manage data quality on": "a*\r\n\r\nb"})
    choose(page, user)
    press(page, "Save group")
    expect(page.get_by_role("row", name=user).locator(".chip")).to_have_text(["a*", "b", user])
    page.goto("/resources/Route/~new/edit")
    press(page, "Save route")
    expect(page.get_by_role("row", name="Not running")).to_contain_text("raw.orders")
    page.goto("/alert-hosts")
    for hosts, answer in [("https://localhost/a", "That did not work"), ("localhost:1", "saved"), ("", "saved")]:
        fill(page, {"Allowed hosts": hosts})
        press(page, "Save hosts")
        expect(page.locator(".notice:visible")).to_contain_text(answer)
        expect(page.get_by_label("Allowed hosts")).to_have_value(hosts)
    page.goto("/users")
    page.keyboard.type(f"/{user.upper()}")
    expect(page.locator("tbody tr:visible")).to_have_count(1)
    page.goto("/audit?verify=true")
    expect(page.get_by_role("status")).to_contain_text("is intact")
    page.get_by_text(f"Group/cafe-{site.group}").click()
    expect(page.locator(".added:visible", has_text=user)).to_be_visible()

    with visit(browser, server.url, color_scheme="dark", viewport={"width": 390, "height": 800}) as member:
        # By keyboard alone, and back to the page that was asked for.
        member.goto("/tokens")
        expect(member.get_by_label("User")).to_be_focused()
        member.keyboard.type(user)
        member.keyboard.press("Tab")
        member.keyboard.type(f"{PASSWORD}\n")
        fill(member, {"Name": "For Git"})
        press(member, "Create token")
        client = server.client(member.locator("#secret").text_content())
        assert client.get("/api/v1/resources").status_code == 200
        assert member.evaluate("document.documentElement.scrollWidth") == 390
        expect(member.get_by_role("link", name=re.compile("Privacy|Audit log|Users"))).to_have_count(0)
        press(member, "Revoke")
        expect(member.get_by_text("No tokens")).to_be_visible()
        assert client.get("/api/v1/resources").status_code == 401

        expect(member.locator("body")).to_have_css("background-color", "rgb(12, 18, 24)")
        press(member, "Light or dark")
        member.goto("/account")
        expect(member.locator("body")).to_have_css("background-color", "rgb(246, 248, 250)")
        fill(member, {"Current password": PASSWORD, "New password": PASSWORD * 2, "New password again": PASSWORD * 2})
        press(member, "Change password", "Sign out")
        fill(member, {"User": user, "Password": PASSWORD})
        press(member, "Sign in")
        expect(member.get_by_role("alert")).to_contain_text("wrong")


@pytest.mark.parametrize("wanted", ["//example.org", "/\\example.org", "https://example.org", "/a\r\nb: c", "/.//a"])
def test_signing_in_leads_to_no_other_site(server, wanted):
    assert server.client().post("/login", data={"token": server.token, "next": wanted}).headers["location"] == "/"
