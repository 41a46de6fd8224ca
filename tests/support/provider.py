"""A small OpenID provider that stands in for Keycloak, and a proxy that gives either of them TLS and faults."""

import base64
import hashlib
import http.client
import secrets
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode

import jwt
import orjson
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.server import PASSWORD

REALM = "/realms/bank"
CLIENTS = ("tidegate", "another-application", "public")
CLIENT_SECRET = "the client's+secret:%41"
_FORM = """<!doctype html><link rel="icon" href="data:,"><form method="post" action="{}">
<input id="username" name="username"><input id="password" name="password">
<button id="kc-login">Sign In</button></form>"""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers, body = self.server.answer(self)
        self.send_response_only(status)
        for name, value in [*headers, ("content-length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def handle(self):
        # A browser drops connections, and so does a client that does not trust the certificate.
        with suppress(OSError):
            super().handle()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_port

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def as_json(data, status=200):
    return status, [("content-type", "application/json")], orjson.dumps(data)


class Front(_Server):
    """The provider as others see it. It is at `localhost`, which to a browser is another site than 127.0.0.1."""

    def __init__(self, provider, authority):
        super().__init__()
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("localhost", "127.0.0.1").configure_cert(tls)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self._provider, self._instead = provider, {}
        self.issuer = f"https://localhost:{self.port}{REALM}"
        # Every code and token that has passed.
        self.secrets = []

    @contextmanager
    def answering(self, ending, answer):
        """Meanwhile, the paths with that ending get what `answer` makes of the provider's JSON."""
        self._instead = {ending: answer}
        try:
            yield
        finally:
            self._instead = {}

    def answer(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self._provider.port)
        forwarded = {"x-forwarded-proto": "https", "x-forwarded-host": request.headers["host"]}
        connection.request(request.command, request.path, request.body, dict(request.headers) | forwarded)
        with connection.getresponse() as response:
            body = response.read()
        connection.close()
        if request.path.endswith("/token") and response.status == 200:
            sent, tokens = dict(parse_qsl(request.body.decode())), orjson.loads(body)
            self.secrets += [sent["code"], sent["code_verifier"], tokens["id_token"], tokens["access_token"]]
        for ending, answer in self._instead.items():
            if request.path.endswith(ending):
                return answer(orjson.loads(body))
        own = ("content-length", "transfer-encoding", "connection")
        return response.status, [each for each in response.getheaders() if each[0].lower() not in own], body


class MockProvider(_Server):
    """It signs with PyJWT, so that the tests do not check a library against itself."""

    def __init__(self):
        super().__init__()
        self._users, self._sessions, self._codes = {}, {}, {}
        self._seconds, self._algorithm = 300, "RS256"
        self.replace_keys()

    def register(self, callback):
        self._callback = callback

    def add_user(self, name, *groups):
        self._users[subject := secrets.token_hex(8)] = {"name": name, "groups": groups}
        return subject

    def set_groups(self, subject, *groups):
        self._users[subject]["groups"] = groups

    def rename(self, subject, name):
        self._users[subject]["name"] = name

    def replace_keys(self):
        self._key_id, self._key = secrets.token_hex(4), rsa.generate_private_key(65537, 2048)

    @contextmanager
    def issuing(self, seconds=300, algorithm="RS256"):
        usual, (self._seconds, self._algorithm) = (self._seconds, self._algorithm), (seconds, algorithm)
        try:
            yield
        finally:
            self._seconds, self._algorithm = usual

    def answer(self, request):
        issuer, (path, _, query) = f"https://{request.headers['host']}{REALM}", request.path.partition("?")
        form = dict(parse_qsl(request.body.decode()))
        match path.removeprefix(REALM):
            case "/.well-known/openid-configuration":
                paths = {"authorization_endpoint": "/auth", "token_endpoint": "/token", "jwks_uri": "/certs"}
                return as_json({"issuer": issuer} | {name: issuer + each for name, each in paths.items()})
            case "/certs":
                key = jwt.algorithms.RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
                return as_json({"keys": [key | {"kid": self._key_id}]})
            case "/auth":
                return self._authorize(request, issuer, dict(parse_qsl(query)), form)
            case "/token":
                return self._redeem(request, form)
        return as_json({}, 404)

    def _authorize(self, request, issuer, asked, form):
        assert (asked["redirect_uri"], asked["code_challenge_method"]) == (self._callback, "S256")
        assert (asked["response_type"], "openid" in asked["scope"].split()) == ("code", True)
        cookie = SimpleCookie(request.headers.get("cookie", "")).get("provider")
        subject = self._sessions.get(cookie.value) if cookie and asked.get("prompt") != "login" else None
        if form.get("password") == PASSWORD:
            [subject] = (each for each, user in self._users.items() if user["name"] == form["username"])
        if not subject:
            return 200, [("content-type", "text/html")], _FORM.format(f"{issuer}/auth?{urlencode(asked)}").encode()
        code, session = secrets.token_hex(16), secrets.token_hex(16)
        self._codes[code], self._sessions[session] = asked | {"sub": subject, "iss": issuer}, subject
        back = f"{self._callback}?{urlencode({'state': asked['state'], 'iss': issuer, 'code': code})}"
        return 302, [("location", back), ("set-cookie", f"provider={session}; Path=/")], b""

    def _redeem(self, request, form):
        client, secret = form.get("client_id"), form.get("client_secret")
        if basic := request.headers.get("authorization"):
            client, secret = map(unquote, base64.b64decode(basic.split()[1]).decode().split(":"))
        if secret != (None if client == "public" else CLIENT_SECRET):
            return as_json({"error": "unauthorized_client"}, 401)
        asked = self._codes.pop(form["code"], {})
        sent = {"client_id": client, "redirect_uri": form["redirect_uri"]}
        if not (sent | {"code_challenge": challenge(form["code_verifier"])}).items() <= asked.items():
            return as_json({"error": "invalid_grant"}, 400)
        user, now = self._users[asked["sub"]], int(time.time())
        claims = {name: asked[name] for name in ("iss", "sub", "nonce") if name in asked}
        claims |= {"aud": client, "azp": client, "iat": now, "exp": now + self._seconds}
        claims |= {"preferred_username": user["name"], "name": "Ada Lovelace"}
        # Keycloak leaves out an empty claim too.
        claims |= {"groups": [f"/{name}" for name in user["groups"]]} if user["groups"] else {}
        key = CLIENT_SECRET * 2 if self._algorithm == "HS256" else self._key
        token = jwt.encode(claims, key, self._algorithm, {"kid": self._key_id})
        return as_json({"id_token": token, "access_token": secrets.token_hex(16), "token_type": "Bearer"})


def challenge(verifier):
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
