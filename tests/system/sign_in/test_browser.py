"""Chromium signs in, with the provider on another site than the console."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import fill, press, visit
from tests.support.server import PASSWORD

CONTINUE = "Continue with single sign-on"


@pytest.fixture
def page(browser, server):
    # Chromium has no option for trusting the tests' CA.
    with visit(browser, server.url, ignore_https_errors=True) as page:
        yield page


def at_provider(page, user):
    expect(page.locator("#kc-login")).to_be_visible()
    # Keycloak fixes the name when it asks a user again.
    if page.locator("#username").is_visible():
        page.locator("#username").fill(user.name)
    page.locator("#password").fill(PASSWORD)
    page.locator("#kc-login").click()


def shows(page, heading):
    expect(page.get_by_role("heading", level=1)).to_have_text(heading)
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"sign-in-{heading}.png")


def test_in_and_out(server, page, person):
    ada = person("Kafka Admins", "crm")
    page.goto("/groups")
    shows(page, "Sign in")
    page.get_by_role("button", name=CONTINUE).dblclick()
    at_provider(page, ada)
    shows(page, "Groups")
    expect(page.get_by_role("row", name="crm")).to_contain_text(ada.name)
    [cookie] = (each for each in page.context.cookies() if each["name"] == "tidegate_session")
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
    for path, heading in {
        "/tokens": "API tokens",
        "/account": "Your account",
        f"/users/{ada.name}/edit": ada.name,
    }.items():
        page.goto(path)
        shows(page, heading)
        expect(page.locator("[type=password], [name=admin]")).to_have_count(0)

    press(page, "Sign out")
    expect(page.get_by_text("You are signed out")).to_be_visible()
    assert page.request.get("/api/v1/me").status == 401
    press(page, CONTINUE)
    at_provider(page, ada)
    shows(page, "Policies")


def test_two_tabs_and_the_back_button(page, person):
    ada, other = person("crm"), page.context.new_page()
    for tab, path in ((page, "/rules"), (other, "/alerts")):
        tab.goto(path)
        press(tab, CONTINUE)
        expect(tab.locator("#kc-login")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("button", name=CONTINUE)).to_be_visible()
    with other.expect_request("**/callback?*") as callback:
        at_provider(other, ada)
    shows(other, "Alerts")
    press(page, CONTINUE)
    shows(page, "Rules")
    other.goto(callback.value.url)
    shows(other, "Policies")


def test_a_form_survives_the_end_of_its_session(page, person):
    page.goto("/rules/~new/edit")
    press(page, CONTINUE)
    at_provider(page, person("crm"))
    fill(page, {"Name": "typed", "CEL expression": "value.kept"})
    page.context.clear_cookies(name="tidegate_session")
    press(page, "Save rule", CONTINUE)
    expect(page.get_by_text("Please send it again")).to_be_visible()
    expect(page.get_by_label("CEL expression", exact=True)).to_have_value("value.kept")


def test_a_refusal_says_why_and_leaves_no_code_in_the_address(server, page, person):
    page.goto("/")
    press(page, CONTINUE)
    at_provider(page, person("canteen"))
    expect(page.get_by_role("alert")).to_contain_text("gives you access")
    expect(page).to_have_url(f"{server.url}/login")
