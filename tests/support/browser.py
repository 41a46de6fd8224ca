"""A real Chromium, whose pages fail their test on any script error or breach of the content security policy."""

import functools
import os
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]
PATIENCE_MS = 40_000


@functools.cache
def program():
    if found := shutil.which("chromium") or shutil.which("chromium-browser"):
        return found
    if not shutil.which("apt-get") or os.geteuid():
        raise RuntimeError("put chromium on PATH; on Debian, run: sudo apt-get install chromium")
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    for command in (["update"], ["install", "--yes", "--no-install-recommends", "chromium"]):
        subprocess.run(["apt-get", "-qq", *command], check=True, env=environment)
    return shutil.which("chromium")


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    arguments = ["--no-first-run", *(f"--disable-{name}" for name in QUIET)]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program(), args=arguments) as browser,
    ):
        yield browser


@contextmanager
def visit(browser, url, **options):
    """A page with cookies of its own, which accepts every confirmation."""
    faults = []

    def note(message):
        # Chromium logs a breach of the policy as an error, and also each refusal that a test asks for.
        if message.type == "error" and "responded with a status of 4" not in message.text:
            faults.append(message.text)

    def note_missing_file(response):
        if "/static/" in response.url and response.status >= 400:
            faults.append(response.url)

    with browser.new_context(base_url=url, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", note)
        page.on("response", note_missing_file)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog.message))
        yield page
    assert faults == []


def fill(page, fields):
    """Types each text into the field with that label."""
    for label, text in fields.items():
        page.get_by_label(label, exact=True).fill(text)


def press(page, *buttons):
    for name in buttons:
        page.get_by_role("button", name=name).click()
        page.wait_for_load_state()


def choose(page, text):
    page.locator("label.choice", has=page.get_by_text(text, exact=True)).click()


def sign_in(page, team, path="/"):
    page.goto(path)
    fill(page, {"User": team.user, "Password": team.password})
    press(page, "Sign in")


def sign_in_as_admin(page, server):
    page.goto("/login?token")
    fill(page, {"API token": server.token})
    press(page, "Sign in")
    return page


def stat(page, label):
    return page.locator(".stat", has=page.get_by_text(label, exact=True)).locator("dd > span")


def switch(page, name):
    return page.get_by_role("switch", name=name)
