"""The HTTP client against scripted servers on loopback."""

import gzip
import logging
import ssl
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing, contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from tests.support.resources import write
from tidegate.http_client import HttpClient, HttpFailure, HttpTimeout, ResponseTooLarge

SECRET = "hunter2-secret"
LIMIT = 1 << 20


def answer(status=200, body=b"", **headers):
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + body


@contextmanager
def serving(*answers, tls=None):
    """Gives the answers in turn, and then the last again. A list is sent one item every 50 ms."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            requests.append((self.client_address, self.headers["Authorization"]))
            reply = answers[min(len(requests), len(answers)) - 1]
            if isinstance(reply, bytes):
                self.wfile.write(reply)
                return
            for piece in reply:
                self.wfile.write(piece)
                time.sleep(0.05)

        def handle(self):
            with suppress(OSError):
                super().handle()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/", requests
        finally:
            server.shutdown()


def client(**settings):
    return closing(HttpClient("the server", LIMIT, **settings))


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("reused", [False, True], ids=["new", "reused"])
@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["headers", "body"])
def test_the_deadline_holds_against_a_server_that_drips(start, reused, secure, tmp_path):
    ca, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    ca.cert_pem.write_to_path(trusted := tmp_path / "ca.pem")
    answers = [answer()] * reused + [[start, *[b"x"] * 200]]
    with serving(*answers, tls=tls if secure else None) as (url, requests), client(ca_file=trusted) as http:
        if reused:
            assert http.request(url, 30).status == 200
        began = time.monotonic()
        with pytest.raises(HttpTimeout):
            http.request(url, 0.4)
        assert 0.39 < time.monotonic() - began < 3
    assert len(set(requests)) == 1


def test_silence_has_a_limit_of_its_own():
    with serving([b""] * 100) as (url, _), client(silence_seconds=0.1) as http:
        began = time.monotonic()
        with pytest.raises(HttpTimeout):
            http.request(url, 30)
        assert time.monotonic() - began < 3


def test_the_size_limit_counts_what_is_unpacked():
    packed = gzip.compress(bytes(LIMIT + 1))
    with serving(answer(body=bytes(LIMIT)), answer(body=packed, Content_Encoding="gzip")) as (url, _), client() as http:
        assert len(http.request(url, 30).content) == LIMIT
        with pytest.raises(ResponseTooLarge, match="limit of 1 MiB"):
            http.request(url, 30)
        assert http.request(url, 30, {b"Accept-Encoding": b"identity"}).content == packed


@pytest.mark.parametrize(
    ("statuses", "attempts", "sent"),
    [([408, 429, 503, 200], 5, 4), ([503, 200], 1, 1), ([404, 200], 5, 1), ([500, 502, 200], 2, 2)],
)
def test_only_transient_statuses_are_retried_and_only_on_request(statuses, attempts, sent):
    with serving(*(answer(status, Retry_After=0) for status in statuses)) as (url, requests), client() as http:
        assert http.request(url, 30, attempts=attempts).status == statuses[sent - 1]
    assert len(requests) == sent


@pytest.mark.parametrize(
    ("retry_after", "status", "least"),
    [("1", 200, 1), ("soon", 200, 0.5), ("3600", 429, 0), ("9" * 400, 429, 0), (formatdate(2**33), 429, 0)],
    ids=["seconds", "nonsense", "too-late", "huge", "late-date"],
)
def test_retry_after_is_honoured_within_the_deadline(retry_after, status, least):
    with serving(answer(429, Retry_After=retry_after), answer()) as (url, _), client() as http:
        began = time.monotonic()
        assert http.request(url, 30, attempts=2).status == status
        assert least <= time.monotonic() - began < 10


@pytest.mark.parametrize("credentials", [{"token": SECRET}, {"basic_auth": f"ann:{SECRET}"}])
def test_credentials_follow_a_redirect_only_on_the_same_server(credentials):
    with (
        serving(answer(body=b"[1]")) as (other, elsewhere),
        serving(answer(302, Location="/moved"), answer(302, Location=other)) as (url, requests),
        client(follow_redirects=True, **credentials) as http,
    ):
        assert http.request(url, 30).json == [1]
    assert [bool(authorization) for _, authorization in requests + elsewhere] == [True, True, False]


def test_redirects_are_followed_only_on_request_and_not_for_ever():
    with serving(answer(302, Location="/")) as (url, _), client() as plain, client(follow_redirects=True) as following:
        assert plain.request(url, 30).status == 302
        with pytest.raises(HttpFailure, match="redirects too many times"):
            following.request(url, 30)


def test_errors_and_logs_hold_no_secret(caplog):
    caplog.set_level(logging.INFO)
    with serving(answer(), f"{SECRET}\r\n\r\n".encode()) as (url, _), client() as http:
        url = url.replace("//", f"//ann:{SECRET}@") + f"?signature={SECRET}"
        assert http.request(url, 30).json is None
        for bad, cause in [(url, "not HTTP"), (f"http://127.0.0.1:{SECRET}/", "URL is not valid")]:
            with pytest.raises(HttpFailure, match=cause) as raised:
                http.request(bad, 30)
            assert SECRET not in "".join(traceback.format_exception(raised.value)) + caplog.text


def test_policies_in_files_load_no_http_client(tmp_path):
    (tmp_path / "a.rego").write_text("package a\nb := true\n")
    spec = {"type": "Rego", "bundlePath": "a.rego", "entrypoint": "a/b"}
    rule = {"apiVersion": "v1", "kind": "DataQualityRule", "metadata": {"name": "r"}, "spec": spec}
    code = "import sys, tidegate; tidegate.Enforcer.from_path(sys.argv[1]); print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, write(tmp_path / "p.yaml", rule)]) == b"False\n"
