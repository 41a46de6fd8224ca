"""The REST client against a double on loopback, for what a real worker will not do on request."""

import base64
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson
import pytest
import trustme

from tests.support.broker import free_ports
from tidegate.errors import UsageError
from tidegate.gdpr.lineage.connectors import (
    ConnectClient,
    ConnectSettings,
    ConnectUnavailable,
    LiveConnector,
    client,
    read_connector,
)

SECRET = "hunter2-secret"
ANSWERS = {
    "/connectors": ["a/b c", "hidden"],
    "/connectors/a%2Fb%20c/config": {"password": SECRET},
    "/connectors/a%2Fb%20c/topics": {"a/b c": {"topics": ["t"]}},
}
EXPECTED = [LiveConnector("a/b c", {"password": SECRET}, ("t",)), LiveConnector("hidden", {})]


@contextmanager
def serving(answers=ANSWERS, authorization=None, tls=None, statuses=()):
    statuses, done = list(statuses), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.get(self.path)
            if answer == "silence":
                done.wait()
                return
            if isinstance(answer, bytes):
                self.wfile.write(answer)
                return
            allowed = answer is not None and self.headers.get("Authorization") == authorization
            self.send_response(statuses.pop() if statuses else 200 if allowed else 403)
            self.end_headers()
            self.wfile.write(orjson.dumps(answer if allowed else {"message": SECRET}))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            done.set()
            server.shutdown()


def refusal(settings):
    with pytest.raises(ConnectUnavailable) as raised:
        ConnectClient(settings).connectors()
    assert SECRET not in str(raised.value)
    return str(raised.value)


def test_a_connector_whose_settings_are_refused_is_unresolved_and_may_write_anywhere():
    with serving(statuses=[409]) as url:
        connectors = ConnectClient(url).connectors()
    assert connectors == EXPECTED
    assert SECRET not in repr(connectors)
    reading = read_connector("hidden", connectors[1].config, ["t"], lambda _: None)
    assert reading.unresolved == ["its settings cannot be had"]
    assert {(flow.target.node, flow.kind) for flow in reading.flows} == {("topic:t", "unknown")}


@pytest.mark.parametrize(
    ("written", "version"),
    [("a.FileSinkConnector", "1.0"), ("FileSink", "1.0"), ("Sink", None), ("b.Twice", None), ("c.Odd", None)],
)
def test_a_version_is_known_where_just_one_is_installed(written, version):
    installed = [("a.FileSinkConnector", "1.0"), ("b.Twice", "1.0"), ("b.Twice", "2.0"), ("c.Odd", 7)]
    plugins = ["odd", *({"class": name, "version": each} for name, each in installed)]
    answers = {"/connectors": ["c"], "/connectors/c/config": {"connector.class": written}}
    with serving(answers | {"/connector-plugins": plugins}) as url:
        assert [each.version for each in ConnectClient(url).connectors()] == [version]


def test_credentials():
    with serving(authorization=f"Basic {base64.b64encode(f'ann:{SECRET}'.encode()).decode()}") as url:
        assert ConnectClient(ConnectSettings(url, f"ann:{SECRET}")).connectors() == EXPECTED
        assert ConnectClient(url.replace("//", f"//ann:{SECRET}@")).connectors() == EXPECTED
        assert "refuses the credentials (403)" in refusal(url.replace("//", f"//bob:{SECRET}@"))
    with serving(authorization=f"Bearer {SECRET}") as url:
        assert ConnectClient(ConnectSettings(url, token=f"{SECRET}\n")).connectors() == EXPECTED


def test_a_private_ca_and_a_client_certificate(tmp_path):
    ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    ca.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    ca.cert_pem.write_to_path(trusted := tmp_path / "ca.pem")
    ca.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(own := tmp_path / "client.pem")
    with serving(tls=tls) as url:
        assert ConnectClient(ConnectSettings(url, ca_file=trusted, cert_file=own)).connectors() == EXPECTED
        assert "CERTIFICATE_VERIFY_FAILED" in refusal(ConnectSettings(url, cert_file=own))
        assert "is unavailable" in refusal(ConnectSettings(url, ca_file=trusted))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"version": "4.1.0"}, "no list of connectors; check the URL"),
        ("silence", "did not answer in time"),
        (f"{SECRET}\r\n\r\n".encode(), "not HTTP"),
        (["x" * 2000], "past the limit"),
    ],
)
def test_a_bad_answer(answer, cause, monkeypatch):
    monkeypatch.setattr(client, "_MAX_RESPONSE_BYTES", 1000)
    with serving({"/connectors": answer}) as url:
        assert cause in refusal(ConnectSettings(url, seconds=0.2 if answer == "silence" else 30))


def test_nothing_listens():
    [port] = free_ports(1)
    assert f"at http://127.0.0.1:{port} is unavailable" in refusal(f"http://ann:{SECRET}@127.0.0.1:{port}")


@pytest.mark.parametrize(
    "settings",
    [
        ConnectSettings(f"ann:{SECRET}@127.0.0.1:1"),
        ConnectSettings("http://127.0.0.1:1", basic_auth=SECRET),
        ConnectSettings("http://127.0.0.1:1", token=f"{SECRET}\nx"),
        ConnectSettings("http://127.0.0.1:1", cert_file="missing.pem"),
    ],
)
def test_bad_settings(settings):
    with pytest.raises(UsageError) as raised:
        ConnectClient(settings)
    assert SECRET not in str(raised.value) + repr(settings)
