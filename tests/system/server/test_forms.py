"""What real life does to a form, in Chromium. tests/system/test_every_form.py sends each form twice."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import choose, fill, press, sign_in
from tests.support.kafka import eventually
from tests.support.resources import cel, mask, masking, policy
from tests.support.server import PASSWORD, alert, ok, owned
from tidegate.storage.topics import SERVER

API = "/api/v1/resources"


def names(server, kind):
    return [each["metadata"]["name"] for each in ok(server.admin.get(API, params={"kind": kind}))]


def step(page):
    return page.locator(".steps [aria-current]")


def test_back_and_reload_work_in_the_wizard(admin, server):
    page = admin
    server.apply(cel("first", "true"), cel("second", "true"))
    page.goto("/policies/~new/edit")
    fill(page, {"Name": "Mine", "Description": "two\nlines"})
    press(page, "Next", "Next")
    expect(page.get_by_role("alert")).to_be_visible()
    page.reload()
    choose(page, "second")
    page.get_by_label("Search rules").press("Enter")
    expect(step(page)).to_have_text("Rules")
    press(page, "Next")
    fill(page, {"Prefixes and other topics": "a*"})
    press(page, "Next")
    page.reload()
    expect(page.locator(".facts")).to_contain_text(re.compile("Mine.*second.*a\\*", re.S))

    page.go_back()
    expect(page.get_by_label("Prefixes and other topics")).to_have_value("a*")
    while step(page).inner_text() != "Details":
        page.go_back()
    expect(page.get_by_label("Technical id")).to_have_value("mine")
    fill(page, {"Description": "changed"})
    press(page, "Next")
    expect(page.get_by_role("checkbox", name="second")).to_be_checked()
    press(page, "Next", "Next", "Create policy")
    spec = ok(server.admin.get(f"{API}/DataQualityPolicy/mine"))["spec"]
    assert (spec["description"], spec["rules"], spec["targets"]) == ("changed", ["second"], [{"topic": "a*"}])

    page.goto("/policies/~new/edit?form=forgotten&step=review")
    expect(page.get_by_role("alert")).to_contain_text("starts afresh")


@pytest.fixture(params=["rule", "policy", "alert", "yaml", "user", "group"])
def edited(request, server, site):
    """An edit form's path, a field to type in, its buttons, and ways to change, delete and read what it edits."""
    name, api = site.group, server.admin
    told = owned(alert(name, "watched", "http://127.0.0.1:1/"), "a-group")
    stored = {
        "rule": (f"/rules/{name}", "Error message", ["Save rule"], cel(name, "true")),
        "policy": (f"/policies/{name}", "Description", [*["Next"] * 3, " policy"], policy(name, ["enforce_avro"], "a")),
        "alert": (f"/alerts/{name}", "Name", ["Save alert"], told),
        "yaml": (f"/resources/MaskingPolicy/{name}", "YAML", ["Save"], masking(name, "a", mask("a", "redact"))),
    }
    server.apply(policy("watched", ["enforce_avro"], "a"))
    if request.param in stored:
        *form, resource = stored[request.param]
        address = f"{API}/{resource['kind']}/{name}"

        def put(text):
            server.apply(resource | {"spec": resource["spec"] | {"displayName": text}})

        def read():
            return api.get(address).text
    else:
        form = f"/{request.param}s/{name}", {"user": "Full name", "group": "Name"}[request.param], ["Save"]
        address = f"/api/v1/{request.param}s/{name}"

        def put(text):
            ok(api.post(address.rpartition("/")[0], json={"name": name, "displayName": text}))

        def read():
            return str([each for each in ok(api.get(address.rpartition("/")[0])) if each["name"] == name])

    put("the-first")
    return *form, put, lambda: ok(api.delete(address)), read


def type_mine(page, label):
    box = page.get_by_label(label, exact=True)
    box.fill(box.input_value().replace("the-first", "my-words") if label == "YAML" else "my-words")


def test_a_stale_or_deleted_form_saves_nothing_and_keeps_what_was_typed(admin, edited):
    page, (path, label, buttons, put, delete, read) = admin, edited
    page.goto(f"{path}/edit")
    type_mine(page, label)
    press(page, *buttons[:-1])
    put("their-words")
    press(page, buttons[-1])
    expect(page.get_by_role("alert")).to_contain_text("admin changed it")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open the current version").click()
    opened.value.wait_for_load_state()
    assert "their-words" in opened.value.locator("main").inner_html()
    press(page, buttons[-1])
    assert "my-words" not in read()
    choose(page, "Replace their change with mine")
    press(page, buttons[-1])
    expect(page.get_by_text("is saved.")).to_be_visible()
    assert "my-words" in read()

    put("the-first")
    page.goto(f"{path}/edit")
    type_mine(page, label)
    press(page, *buttons[:-1])
    delete()
    press(page, buttons[-1])
    for _ in range(2):
        expect(page.get_by_role("alert")).to_contain_text("has been deleted")
        assert "my-words" in page.locator("main").inner_html()
        assert "my-words" not in read()
        page.reload()
    press(page, buttons[-1])
    expect(page.get_by_text(re.compile("is (saved|created)\\."))).to_be_visible()
    assert "my-words" in read()


def test_a_delete_checks_its_version(admin, edited):
    path, _, _, put, _, read = edited
    admin.goto(path if path.startswith(("/rules", "/policies", "/alerts")) else f"{path}/edit")
    put("their-words")
    press(admin, "Delete")
    expect(admin.get_by_role("alert")).to_contain_text("admin changed it")
    assert "their-words" in read()
    press(admin, "Delete")
    expect(admin.get_by_text("is deleted")).to_be_visible()
    assert "their-words" not in read()


def test_the_api_checks_the_version_of_a_user_or_group_if_it_is_given(server, site):
    for path in ("/api/v1/users", "/api/v1/groups"):
        ok(server.admin.post(path, json={"name": site.group}))
        [version] = (each["resourceVersion"] for each in ok(server.admin.get(path)) if each["name"] == site.group)
        sent = {"json": {"name": site.group, "displayName": "a"}, "params": {"resourceVersion": version}}
        assert [server.admin.post(path, **sent).status_code for _ in range(2)] == [204, 409]
        assert server.admin.delete(f"{path}/{site.group}", params=sent["params"]).status_code == 409
        ok(server.admin.delete(f"{path}/{site.group}"))
        assert server.admin.post(path, **sent).status_code == 404
    for group in ok(server.admin.get("/api/v1/groups")):
        ok(server.admin.post("/api/v1/groups", json=group))


def test_a_new_group_inherits_no_alert_and_is_told_of_the_policies(admin, server, site, team):
    watch = owned(alert("watch", "theirs", "http://127.0.0.1:1/a-secret"), team.group)
    ok(team.post(API, json=[policy("theirs", ["enforce_avro"], site.raw), watch]))
    ok(server.admin.delete(f"/api/v1/groups/{team.group}"))
    admin.goto("/groups/~new/edit")
    fill(admin, {"Name": team.group, "Manage data quality on": "*"})
    choose(admin, team.user)
    press(admin, "Save group")
    expect(admin.get_by_role("status")).to_contain_text("already had its name: theirs")
    assert "a-secret" not in team.get(API).text + server.admin.get(API).text


def test_a_new_group_inherits_no_alert_that_an_earlier_release_left_behind(server, site, kafka, team):
    watch = owned(alert("left", "theirs", "http://127.0.0.1:1/a-secret"), team.group)
    ok(team.post(API, json=[policy("theirs", ["enforce_avro"], site.raw), watch]))
    server.apply(watch | {"metadata": {"name": "prepared", "group": team.group}})
    kafka.send(SERVER.default_name, None, key=f"Group/{team.group}")
    eventually(lambda: not ok(team.get("/api/v1/groups")))
    ok(server.admin.post("/api/v1/groups", json={"name": team.group}))
    assert names(server, "Alert") == ["prepared"]


def test_a_form_from_an_earlier_session_comes_back(admin, server):
    admin.goto("/rules/~new/edit")
    fill(admin, {"Name": "Mine", "CEL expression": "true"})
    admin.context.request.post("/login", form={"token": server.token})
    press(admin, "Save rule")
    expect(admin.get_by_text("nothing was changed")).to_be_visible()
    assert names(server, "DataQualityRule") == []
    press(admin, "Save rule")
    assert names(server, "DataQualityRule") == ["mine"]


def test_a_trial_takes_the_whole_record_and_saves_nothing(admin, server):
    page, expression = admin, 'topic == "orders" && int(timestamp) == 86400 && partition == 2 && offset == 3'
    server.apply(cel("rule", "true"), policy("gate", ["rule"], "a", "block"))
    page.goto("/rules/rule/edit")
    expect(page.get_by_text("It changes at once what gate blocks")).to_be_visible()
    page.get_by_text("Key, headers and more").click()
    fill(page, {"CEL expression": expression, "Sample value": "{}", "Partition": "2", "Offset": "3", "Topic": "orders"})
    for label, text, verdict in [
        ("Key", "a", "violates"),
        ("Timestamp", "1970-01-02", "passes"),
        ("Timestamp", "soon", "Timestamp: must be a time"),
        ("Timestamp", "86400000", "passes"),
        ("Topic", "a b", 'Topic: "a b" is not a topic name'),
    ]:
        fill(page, {label: text})
        expect(page.locator("#trial")).to_be_empty()
        page.keyboard.press("Enter")
        expect(page.locator("#trial")).to_contain_text(verdict)
    assert ok(server.admin.get(f"{API}/DataQualityRule/rule"))["spec"]["celExpression"] == "true"


@pytest.mark.parametrize(
    "start",
    ["true || false", "true ? true : false", "true || false // a note", '"||" != "" &&', 'r"\\" != "" || false'],
)
def test_a_check_from_the_regex_library_always_counts(admin, start):
    admin.goto("/rules/~new/edit")
    fill(admin, {"CEL expression": start})
    admin.get_by_text("Regex library").click()
    press(admin, "Currency code")
    for currency, verdict in [("EUR", "passes"), ("euro", "violates")]:
        fill(admin, {"Sample value": f'{{"field": "{currency}"}}'})
        press(admin, "Try it")
        expect(admin.locator("#trial")).to_contain_text(verdict)


MASKS = "apiVersion: v1\nkind: MaskingPolicy\nmetadata: {name: m}\nspec:\n  targets: [{topic: a}]\n  masks:\n"
GOOD = "    - {path: a, with: redact}\n"
RULE, ALERT, YAML = "/rules/~new/edit", "/alerts/~new/edit", "/resources/MaskingPolicy/~new/edit"
FAULTS = [
    (YAML, {"YAML": MASKS + GOOD + "    - {with: redact}"}, 'Line 8: a mask needs either "path" or "tag"'),
    (YAML, {"YAML": MASKS + GOOD * 7 + '    - {path: "a[", with: redact}'}, "Line 14: "),
    (YAML, {"YAML": MASKS + GOOD + "    - {path: a, with: redcat}"}, 'Line 8: .*did you mean "redact"'),
    (YAML, {"YAML": MASKS + GOOD + "  - ["}, "Line 8: invalid YAML"),
    (YAML, {"YAML": MASKS.replace("MaskingPolicy", "Route")}, "Line 2: this form takes one MaskingPolicy"),
    (RULE, {"Name": "a"}, "CEL expression: must be filled in"),
    (RULE, {"Name": "a", "CEL expression": "1 +"}, "CEL expression: "),
    (RULE, {"Name": "enforce_avro", "CEL expression": "true"}, "Technical id: .*built in"),
    (RULE, {"Name": "a", "JSON Schema": True, "Schema": '{"$ref": "other.json"}'}, "Schema: .*cannot leave"),
    (ALERT, {"Name": "a", "Within": "99999", "Console only": True}, "Within: an alert looks back from 1 second to 7"),
    (ALERT, {"Name": "a"}, "Webhook URL: must be an http or https URL"),
    (ALERT, {"Name": "a", "Webhook URL": "http://localhost:1/"}, "Webhook URL: alerts may not call"),
    (ALERT, {"Name": "a", "Email": True}, "Addresses: needs at least one entry"),
    (ALERT, {"Name": "a", "Email": True, "Addresses": "ann"}, "Addresses: .*one address"),
    ("/users/~new/edit", {"User": "Ann"}, "User: a name has lower-case letters"),
    ("/users/~new/edit", {"User": "ann", "Password": "short"}, "Password: .*at least 12 characters.*type it again"),
    ("/users/~new/edit", {"User": "ann", "Full name": "a" * 1001}, "Full name: must have at most 1,000 characters"),
    ("/groups/~new/edit", {"Name": "a", "Manage data quality on": "a*b"}, 'Manage data quality on: "a\\*b" is neither'),
    ("/alert-hosts", {"Allowed hosts": "https://a"}, "Allowed hosts: "),
    ("/account", {"New password": PASSWORD, "New password again": "a"}, "New password again: the two"),
]


def test_every_error_names_its_field_or_line_in_the_forms_words(admin, server):
    server.apply(policy("watched", ["enforce_avro"], "a"))
    for path, fields, told in FAULTS:
        admin.goto(path)
        for label, text in fields.items():
            choose(admin, label) if text is True else fill(admin, {label: text})
        with admin.expect_navigation():
            admin.locator("main form .button.primary").click()
        text = " ".join(admin.get_by_role("alert").inner_text().split())
        assert re.search(told, text), text
        assert not re.search(rf"withinIn|celExp|Input should|{Path.cwd()}", text), text
        assert path == YAML or not re.search("spec|metadata", text), text
        expect(admin.locator("[aria-invalid]")).to_have_count(1)


def test_an_error_page_leads_back_into_the_console(admin):
    for path, link in [("/rules/absent", "Go to Rules"), ("/privacy/jobs/old", "Go to the requests")]:
        assert admin.goto(path).status == 404
        expect(admin.get_by_role("navigation", name="Main")).to_be_visible()
        expect(admin.get_by_role("link", name=link)).to_be_visible()


def test_the_audit_logs_search_covers_the_whole_log(admin, server):
    server.apply(cel("needle", "value.haystack"), *(cel(f"straw-{number}", "true") for number in range(120)))
    admin.goto("/audit")
    admin.keyboard.type("/HAYSTACK create\n")
    expect(admin.locator("tbody tr")).to_have_text([re.compile("needle")])
    fill(admin, {"Search the whole log": "straw-"})
    admin.keyboard.press("Enter")
    for _ in range(2):
        with admin.expect_navigation():
            admin.get_by_role("link", name="Older").click()
    expect(admin.locator("tbody tr")).to_have_count(20)


def test_signing_in_keeps_a_links_query_and_a_new_password_ends_a_lockout(page, server, team):
    guesses = [server.client().post("/login", data={"user": team.user, "password": "wrong"}) for _ in range(6)]
    assert guesses[-1].status_code == 429
    team.password = PASSWORD * 2
    ok(server.admin.post("/api/v1/users", json={"name": team.user, "password": team.password}))
    sign_in(page, team, "/quarantine?policy=a-b&route=c")
    expect(page).to_have_url(re.compile(r"/quarantine\?policy=a-b&route=c$"))
