"""A broker that also listens with TLS: for SCRAM and OAUTHBEARER, and for client certificates."""

import base64
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import orjson
import trustme
from confluent_kafka import admin
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from tests.support.broker import PASSWORD, Broker, free_ports


class Identity:
    """A key and its certificates, in the forms that Java reads."""

    def __init__(self, authority, name, host=None):
        issued = authority.issue_cert(host or f"{name}.test", common_name=name)
        self.key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        self.chain_pem = "".join(each.bytes().decode() for each in issued.cert_chain_pems)
        self.chain = x509.load_pem_x509_certificates(self.chain_pem.encode())

    def key_pem(self, password=None):
        lock = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
        return self.key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock).decode()

    def pkcs12(self, password):
        lock = serialization.BestAvailableEncryption(password.encode())
        return pkcs12.serialize_key_and_certificates(b"client", self.key, self.chain[0], self.chain[1:], lock)


class SecureBroker(Broker):
    def __init__(self, folder, listeners=None, overrides=None):
        ports = free_ports(5)
        self.sasl_tls_address, self.mutual_tls_address = (f"127.0.0.1:{port}" for port in ports[3:])
        self.authority, self.authority_file = trustme.CA(), folder / "ca.pem"
        self.authority.cert_pem.write_to_path(self.authority_file)
        own = Identity(self.authority, "broker", "127.0.0.1")
        (folder / "broker.pem").write_text(own.key_pem() + own.chain_pem)
        modules, prefix = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
        settings = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority_file,
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]+).*$/$1/",
            f"{prefix}.sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
            f"{prefix}.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
            # Kafka's validator for tests, which takes unsigned tokens.
            f"{prefix}.oauthbearer.sasl.jaas.config": (
                f'{modules}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
            ),
        }
        secure = {"SASL_SSL": ("SASL_SSL", self.sasl_tls_address), "SSL": ("SSL", self.mutual_tls_address)}
        super().__init__(
            folder, ports=ports[:3], listeners=secure | (listeners or {}), overrides=settings | (overrides or {})
        )

    def _tls(self, protocol, address):
        return {
            "bootstrap.servers": address,
            "security.protocol": protocol,
            "ssl.ca.location": str(self.authority_file),
        }

    def scram(self, user):
        """Makes the user, and returns its client settings."""
        strength = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        client = admin.AdminClient({"bootstrap.servers": self.address})
        client.alter_user_scram_credentials([admin.UserScramCredentialUpsertion(user, strength, PASSWORD.encode())])[
            user
        ].result()
        login = {"sasl.mechanism": "SCRAM-SHA-512", "sasl.username": user, "sasl.password": PASSWORD}
        return self._tls("SASL_SSL", self.sasl_tls_address) | login

    def mutual_tls(self, user, authority=None):
        certificate = (authority or self.authority).issue_cert(f"{user}.test", common_name=user)
        files = {name: str(self._folder / f"{user}-{name}.pem") for name in ("certificate", "key")}
        certificate.cert_chain_pems[0].write_to_path(files["certificate"])
        certificate.private_key_pem.write_to_path(files["key"])
        return self._tls("SSL", self.mutual_tls_address) | {f"ssl.{name}.location": files[name] for name in files}

    def oauth(self, user, token_url):
        return self._tls("SASL_SSL", self.sasl_tls_address) | {
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": token_url,
            "sasl.oauthbearer.client.id": user,
            "sasl.oauthbearer.client.secret": PASSWORD,
        }


class _Tokens(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        user, _, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")
        parts = [{"alg": "none"}, {"sub": user, "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}]
        token = "".join(base64.urlsafe_b64encode(orjson.dumps(part)).decode().rstrip("=") + "." for part in parts)
        body = orjson.dumps({"access_token": token} if secret == PASSWORD else {"error": "invalid_client"})
        self.send_response(200 if secret == PASSWORD else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _AssumeRole(_Tokens):
    def do_POST(self):
        self.server.requests.append(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            b"<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASSUMED</AccessKeyId>"
            b"<SecretAccessKey>made-up</SecretAccessKey><SessionToken>made-up</SessionToken>"
            b"</Credentials></AssumeRoleResult></AssumeRoleResponse>"
        )


@contextmanager
def _serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def token_endpoint():
    """A double of an identity provider's client credentials grant. Gives its URL."""
    with _serving(_Tokens) as server:
        yield f"http://127.0.0.1:{server.server_port}/token"


@contextmanager
def sts():
    """A double of AWS's AssumeRole. Gives its URL, and the list of what it was asked."""
    with _serving(_AssumeRole) as server:
        server.requests = []
        yield f"http://127.0.0.1:{server.server_port}", server.requests
