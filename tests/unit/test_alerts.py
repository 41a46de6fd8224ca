"""The Alert resource, and one delivery to each kind of destination."""

import logging
import re
import ssl

import orjson
import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from pydantic import ValidationError

from tests.conftest import ROOT
from tests.support.broker import free_ports
from tests.support.counts import alert
from tests.support.receivers import MailReceiver, WebhookReceiver
from tidegate.errors import UsageError
from tidegate.policies.alerts import Alert, without_secrets
from tidegate.policies.documents import read_documents
from tidegate.server.alerts import AlertError, AlertSettings, Notification, check_destination, check_host, sending

MARKUP = "<!channel> [click](http://example.org) *now* & <b>\r\nBcc: x@example.org =?utf-8?q?a=0D=0ACc:_y@example.org?="


@pytest.fixture
def hook():
    with WebhookReceiver() as receiver:
        yield receiver


def send(destination, hosts=("127.0.0.1",), settings=None, **spec):
    notification = Notification(id="n1", state="firing", time=1_800_000_000_000, violations=1200)
    model = Alert.model_validate(alert("many", "orders", destination, **spec))
    sending.send(model, notification, hosts, AlertSettings(**settings or {}))


def test_the_manuals_alerts_are_valid(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/alerts.md").read_text(), re.DOTALL)
    (tmp_path / "a.yaml").write_text("---\n".join(blocks))
    assert [Alert.model_validate(each.data).spec.destination.type for each in read_documents(tmp_path / "a.yaml")]


def test_an_export_of_conduktors_loads():
    data = alert("a", "p", {"type": "Slack", "channel": "C01", "url": None}, disable=None, cluster="c", promQl="x")
    stamps = {"updatedAt": "2026-01-01T00:00:00Z", "updatedBy": "me", "lastTriggeredAt": None, "status": "Healthy"}
    data |= {"apiVersion": "console/v3", "metadata": {"name": "a", "user": "me@example.org", "group": None, **stamps}}
    loaded = Alert.model_validate(data)
    assert (loaded.metadata.user, loaded.spec.disable, loaded.spec.destination.channel) == (
        "me@example.org",
        False,
        "C01",
    )


def webhook(**fields):
    return {"destination": {"type": "Webhook", "url": "https://example.org/s3cret", **fields}}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"disabled": True}, 'unknown field "disabled"'),
        ({"triggerAfter": 0}, "greater than or equal to 1"),
        ({"withinInSeconds": 604_801}, "from 1 second to 7 days"),
        ({"type": "TopicAlert", "metric": "MessageCount"}, "alerts on metrics are not supported"),
        ({"destination": {"type": "Teams"}}, '"type: Teams" needs "url"'),
        ({"destination": {"type": "Slack"}}, 'needs either "channel"'),
        ({"destination": {"type": "Email", "emails": ["a@example.org\nBcc: b@example.org"]}}, "one address"),
        ({"destination": {"type": "Email", "emails": ["a@example.org, b@example.org"]}}, "one address"),
        ({"destination": {"type": "Email", "emails": ["=?utf-8?q?x?=@example.org"]}}, "one address"),
        (webhook(channel="c"), '"channel" does not go with "type: Webhook"'),
        (webhook(url="ftp://example.org/s3cret"), "http or https URL"),
        (webhook(url="http://example.org:port/s3cret"), "http or https URL"),
        (webhook(url="http://example.org:0/s3cret"), "http or https URL"),
        (webhook(url="https://me:s3cret@example.org/"), "holds a user name or password"),
        (webhook(headers={"Host": "other"}), "cannot be set"),
        (webhook(headers={"X-Key": "s3cret\r\nX-More: 1"}), "one line of ASCII"),
        (webhook(authentification={"type": "BasicAuth", "username": "me"}), 'needs "password"'),
    ],
)
def test_a_wrong_alert_is_refused_without_its_secrets(spec, message):
    with pytest.raises(ValidationError) as refusal:
        Alert.model_validate(alert("a", "p", **spec))
    [problem] = refusal.value.errors()
    assert message in problem["msg"]
    assert "s3cret" not in problem["msg"]


@pytest.mark.parametrize("owners", [{}, {"group": "g", "user": "u"}, {"appInstance": "app"}])
def test_an_alert_has_one_owner(owners):
    with pytest.raises(ValidationError, match=r"one owner|cannot own"):
        Alert.model_validate(alert("a", "p") | {"metadata": {"name": "a", **owners}})


def test_secrets_can_be_hidden():
    login = {"type": "BasicAuth", "username": "me", "password": "s3cret"}
    data = alert("a", "p", **webhook(headers={"X-Key": "s3cret"}, authentification=login))
    assert "s3cret" not in f"{without_secrets(data)} {Alert.model_validate(data)!r}"
    assert without_secrets(data)["spec"]["destination"]["url"] == "https://example.org/********"
    assert str(data).count("s3cret") == 3


@pytest.mark.parametrize(
    ("entry", "url", "allowed"),
    [
        ("Hooks.Example.org", "https://hooks.EXAMPLE.org:8443/x", True),
        ("example.org:443", "https://example.org/x", True),
        ("[::1]:81", "http://[::1]:81/", True),
        ("bücher.example", "https://bücher.example/", True),
        ("example.org:443", "http://example.org/x", False),
        ("example.org", "https://hooks.example.org/", False),
        ("example.org", "https://example.org.example.net/", False),
        ("example.org", "https://example.net/example.org#@example.org", False),
        ("127.0.0.1", "http://localhost/", False),
    ],
)
def test_hosts_match_exactly(entry, url, allowed):
    arguments = Alert.model_validate(alert("a", "p", **webhook(url=url))), [check_host(entry)], AlertSettings()
    if allowed:
        check_destination(*arguments)
    else:
        with pytest.raises(AlertError, match="an admin must add it"):
            check_destination(*arguments)


@pytest.mark.parametrize(
    "entry", ["", "*.example.org", "https://example.org", "example.org/x", "a b", "a:99999", "a:0"]
)
def test_an_allowed_host_is_only_a_host(entry):
    with pytest.raises(AlertError, match="no scheme, path or"):
        check_host(entry)


@pytest.mark.parametrize("url", ["mail.example.org", "smtp://me:s3cret@example.org", "http://me:s3cret@example.org"])
def test_a_wrong_mail_server_is_named_without_its_password(monkeypatch, url):
    monkeypatch.setenv("TIDEGATE_SMTP_URL", url)
    with pytest.raises(UsageError, match=r"^TIDEGATE_SMTP_URL (?!.*s3cret)"):
        AlertSettings.from_environment()


@pytest.mark.parametrize(
    ("login", "header"),
    [
        ({"type": "BearerToken", "token": "t0k"}, "Bearer t0k"),
        ({"type": "BasicAuth", "username": "a", "password": "b"}, "Basic YTpi"),
    ],
)
def test_a_webhook_gets_its_method_headers_and_login(hook, caplog, login, header):
    caplog.set_level(logging.DEBUG)
    destination = {"type": "Webhook", "url": hook.url, "method": "PUT", "headers": {"X-Key": "k"}}
    send(destination | {"authentification": login}, triggerAfter=1000, settings={"console_url": "https://example.org/"})
    [request] = hook.requests
    assert (request.method, request.path) == ("PUT", "/hook/secret-path")
    assert [request.headers[name] for name in ("X-Key", "Authorization", "Idempotency-Key")] == ["k", header, "n1"]
    assert request.json.items() >= {"state": "firing", "alert": "many", "policy": "orders", "violations": 1200}.items()
    assert (
        request.json["summary"]
        == "The policy orders had 1,200 violations. The alert fires at 1,000 violations within 1 minute."
    )
    assert request.json["url"] == "https://example.org/policies/orders"
    assert "secret-path" not in caplog.text
    assert header not in caplog.text


def test_only_the_allowed_host_is_called(hook):
    with pytest.raises(AlertError, match="may not call"):
        send({"type": "Webhook", "url": hook.url}, hosts=[])
    with WebhookReceiver() as other:
        hook.statuses, hook.location = [307], other.url
        with pytest.raises(AlertError, match=r"^127.0.0.1 answered with HTTP 307; redirects are not followed$"):
            send({"type": "Webhook", "url": hook.url})
    assert (len(hook.requests), other.requests) == (1, [])


def test_a_silent_or_absent_host_fails_without_the_secret(hook, monkeypatch):
    with pytest.raises(AlertError, match=r"^cannot call 127.0.0.1: (?!.*secret)"):
        send({"type": "Teams", "url": f"http://127.0.0.1:{free_ports(1)[0]}/secret"})
    monkeypatch.setattr(sending, "TIMEOUT_SECONDS", 0.3)
    hook.answering.clear()
    with pytest.raises(AlertError, match=r"^127.0.0.1 did not answer"):
        send({"type": "Teams", "url": hook.url})


def test_markup_stays_text_in_slack(hook):
    send({"type": "Slack", "url": hook.url}, displayName=MARKUP, description=MARKUP)
    body = hook.requests[0].json
    assert (body["mrkdwn"], {block["text"]["type"] for block in body["blocks"]}) == (False, {"plain_text"})
    assert body["text"].startswith("[Firing] &lt;!channel&gt; [click]")
    assert b"<" not in orjson.dumps(body)
    assert "Authorization" not in hook.requests[0].headers


def test_a_slack_channel_uses_the_servers_token(hook):
    destination, settings = {"type": "Slack", "channel": "C01"}, {"slack_url": hook.url}
    with pytest.raises(AlertError, match="needs TIDEGATE_SLACK_TOKEN"):
        send(destination, settings=settings)
    send(destination, settings=settings | {"slack_token": "xoxb-1"})
    assert (hook.requests[0].json["channel"], hook.requests[0].headers["Authorization"]) == ("C01", "Bearer xoxb-1")
    hook.body = b'{"ok": false, "error": "not_in_channel"}'
    with pytest.raises(AlertError, match="Slack refused the message: not_in_channel"):
        send(destination, settings=settings | {"slack_token": "xoxb-1"})


def test_markup_stays_text_in_teams(hook):
    send({"type": "Teams", "url": hook.url}, displayName=MARKUP)
    [attachment] = hook.requests[0].json["attachments"]
    inlines = [run for block in attachment["content"]["body"] for run in block["inlines"]]
    assert {run["type"] for run in inlines} == {"TextRun"}
    assert inlines[0]["text"].startswith("[Firing] <!channel> [click](http://example.org)")


def test_markup_stays_text_in_mail():
    destination = {"type": "Email", "emails": ["a@example.org", "b@example.org"], "body": "Grüße\n.\nQUIT"}
    with pytest.raises(AlertError, match="must set TIDEGATE_SMTP_URL"):
        send(destination)
    with MailReceiver() as mail:
        send(destination, settings={"smtp_url": mail.url}, displayName=f"Größe {MARKUP}")
    [message] = mail.messages
    assert mail.recipients == [["a@example.org", "b@example.org"]]
    assert message["Subject"].startswith("[Firing] Größe <!channel> [click](http://example.org) *now* & <b> Bcc: x@")
    assert (message["Bcc"], message["Cc"], message.get_content_type()) == (None, None, "text/plain")
    assert message.get_content().splitlines()[-3:] == ["Grüße", ".", "QUIT"]


def test_refused_recipients_are_reported():
    with MailReceiver() as mail:
        with pytest.raises(sending.PartlyDelivered, match=r"refused nobody@example\.org"):
            send({"type": "Email", "emails": ["a@example.org", "nobody@example.org"]}, settings={"smtp_url": mail.url})
        with pytest.raises(AlertError, match="refused every recipient"):
            send({"type": "Email", "emails": ["nobody@example.org"]}, settings={"smtp_url": mail.url})
    assert mail.recipients == [["a@example.org"]]


@pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")
@pytest.mark.parametrize(("scheme", "option"), [("smtp+starttls", "tls_context"), ("smtps", "ssl_context")])
def test_mail_over_tls_checks_the_certificate_and_logs_in(tmp_path, monkeypatch, scheme, option):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def authenticator(*arguments):
        return AuthResult(success=tuple(arguments[-1]) == (b"me", b"p@ss"), handled=False)

    def send_as(password):
        url = f"{scheme}://me:{password}@127.0.0.1:{mail.port}"
        send({"type": "Email", "emails": ["a@example.org"]}, settings={"smtp_url": url})

    with MailReceiver(authenticator=authenticator, auth_require_tls=False, **{option: context}) as mail:
        with pytest.raises(AlertError, match="certificate verify failed"):
            send_as("p%40ss")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with pytest.raises(AlertError, match=r"^the mail server answered with SMTP 535$"):
            send_as("wrong")
        send_as("p%40ss")
    assert len(mail.messages) == 1
