import re
import signal
import subprocess
import sys

from playwright.sync_api import expect

from tests.support.browser import chromium, fill, press, visit


def test_the_demo_shows_records_before_and_after(cli):
    code, output, _ = cli("demo", "--records", 30_000)
    assert code == 0
    for words in (
        "30,000 records",
        "A forwarded Avro record",
        "A marked record",
        "A blocked record",
        "u****@example.org",
        "************",
        "keep does not list taxId",
        "leak caught: shipping.note holds a phone number",
    ):
        assert words in output


def test_the_demo_shows_live_traffic_in_the_console(tmp_path):
    command = [sys.executable, "-m", "tidegate", "demo", "--console", "--http", "127.0.0.1:0"]
    with chromium() as browser, subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as demo:
        try:
            url, token, password = (demo.stdout.readline().split()[-1] for _ in range(3))
            with visit(browser, url) as page:
                page.goto(url)
                fill(page, {"API token": token})
                press(page, "Sign in")
                page.get_by_role("link", name="payments").click()
                expect(page.locator("#rollout")).to_have_text("Loaded by 1 worker")
                expect(page.get_by_role("row", name="the total must be positive").first).to_be_visible()
                page.get_by_role("link", name="Backtest").click()
                expect(page.locator(".chip").first).to_have_text(re.compile(r"raw\.orders:\d:\d+"))
                page.get_by_role("link", name="Privacy").click()
                expect(page.get_by_role("navigation", name="Main")).to_be_visible()

                press(page, "Sign out")
                fill(page, {"User": "orders-owner", "Password": password})
                press(page, "Sign in")
                page.goto("/policies/payments/block")
                expect(page.get_by_text("Would be blocked")).to_be_visible()
                fill(page, {"Type UNBLOCK to confirm": "UNBLOCK"})
                press(page, "Turn Block off")
                page.get_by_role("link", name="Quarantine").click()
                page.get_by_role("checkbox").last.check()
                press(page, "Replay chosen")
                expect(page.get_by_text("Forwarded 1 of 1 record")).to_be_visible()
            demo.send_signal(signal.SIGTERM)
            assert demo.wait(60) == 0
        finally:
            demo.kill()
    assert list(tmp_path.iterdir()) == []
