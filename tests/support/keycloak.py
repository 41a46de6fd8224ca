"""A real Keycloak on loopback, with a realm for the tests. `MockProvider` has the same methods."""

import os
import secrets
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from tests.support.broker import SHORT_LIVED, free_ports
from tests.support.installing import installing
from tests.support.kafka import eventually
from tests.support.provider import CLIENT_SECRET, CLIENTS, REALM
from tests.support.server import PASSWORD, ok

VERSION = "26.5.6"
TOOLS = Path(__file__).parents[2] / ".tools" / "keycloak"
JAVA = {"JAVA_OPTS": " ".join(["-Xmx768m", *SHORT_LIVED])}
# The mapper of the manual's walk-through.
GROUPS = {
    "name": "groups",
    "protocol": "openid-connect",
    "protocolMapper": "oidc-group-membership-mapper",
    "config": {"claim.name": "groups", "full.path": "true", "id.token.claim": "true"},
}


@installing()
def program():
    script = TOOLS / f"keycloak-{VERSION}" / "bin" / "kc.sh"
    if not (complete := script.with_name("complete")).exists():
        TOOLS.mkdir(parents=True, exist_ok=True)
        artifact = f"-Dartifact=org.keycloak:keycloak-quarkus-dist:{VERSION}:tar.gz"
        copy = ["mvn", "--batch-mode", "--quiet", "dependency:copy", artifact, f"-DoutputDirectory={TOOLS}"]
        subprocess.run(copy, check=True, cwd=TOOLS)
        archive = TOOLS / f"keycloak-quarkus-dist-{VERSION}.tar.gz"
        subprocess.run(["tar", "-xzf", archive], check=True, cwd=TOOLS)
        archive.unlink()
        subprocess.run([script, "build", "--db=dev-mem"], check=True, env=os.environ | JAVA, cwd=TOOLS)
        complete.touch()
    return script


class Keycloak:
    def __init__(self, folder):
        [self.port] = free_ports(1)
        self._log = folder / "keycloak.log"
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False)

    def __enter__(self):
        # A local cache, or it would open a port for its cluster.
        options = ["--http-enabled=true", "--http-host=127.0.0.1", f"--http-port={self.port}", "--cache=local"]
        command = [program(), "start", "--optimized", "--hostname-strict=false", "--proxy-headers=xforwarded", *options]
        admin = {"KC_BOOTSTRAP_ADMIN_USERNAME": "admin", "KC_BOOTSTRAP_ADMIN_PASSWORD": PASSWORD}
        with self._log.open("wb") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | JAVA | admin)
        try:
            eventually(self._is_ready, 220)
            [java] = psutil.Process(self._process.pid).children()
            assert {each.laddr.ip.removeprefix("::ffff:") for each in java.net_connections()} == {"127.0.0.1"}
            self._admin("POST", "", {"realm": "bank", "enabled": True, "editUsernameAllowed": True}, "/realms")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        # The script passes this on to Java, which would outlive a kill.
        self._process.terminate()
        self._process.wait()

    def _is_ready(self):
        assert self._process.poll() is None, self._log.read_text()
        try:
            return self._http.get("/realms/master").is_success
        except httpx.TransportError:
            return False

    def _admin(self, method, path, body=None, realm=REALM):
        """Returns the id of what a POST has made."""
        login = {"grant_type": "password", "client_id": "admin-cli", "username": "admin", "password": PASSWORD}
        token = ok(self._http.post("/realms/master/protocol/openid-connect/token", data=login))["access_token"]
        headers = {"authorization": f"Bearer {token}"}
        response = self._http.request(method, f"/admin{realm}{path}", json=body, headers=headers)
        return ok(response) or response.headers.get("location", "").rpartition("/")[2] or []

    def register(self, callback):
        for name in CLIENTS:
            client = {"clientId": name, "secret": CLIENT_SECRET, "publicClient": name == "public"}
            client |= {"redirectUris": [callback]}
            client |= {"protocolMappers": [GROUPS], "attributes": {"pkce.code.challenge.method": "S256"}}
            self._admin("POST", "/clients", client)

    def add_user(self, name, *groups):
        """Returns the subject."""
        user = {"username": name, "enabled": True, "firstName": "Ada", "lastName": "Lovelace"}
        user |= {
            "email": f"{secrets.token_hex(4)}@example.org",
            "credentials": [{"type": "password", "value": PASSWORD}],
        }
        self.set_groups(subject := self._admin("POST", "/users", user), *groups)
        return subject

    def set_groups(self, subject, *groups):
        for group in self._admin("GET", f"/users/{subject}/groups"):
            self._admin("DELETE", f"/users/{subject}/groups/{group['id']}")
        known = {group["name"]: group["id"] for group in self._admin("GET", "/groups")}
        for name in groups:
            group = known.get(name) or self._admin("POST", "/groups", {"name": name})
            self._admin("PUT", f"/users/{subject}/groups/{group}")

    def rename(self, subject, name):
        self._admin("PUT", f"/users/{subject}", self._admin("GET", f"/users/{subject}") | {"username": name})

    def replace_keys(self):
        kind = "org.keycloak.keys.KeyProvider"
        old = [each for each in self._admin("GET", f"/components?type={kind}") if each["providerId"] == "rsa-generated"]
        new = {"name": secrets.token_hex(4), "providerId": "rsa-generated", "providerType": kind}
        self._admin("POST", "/components", new | {"config": {"priority": ["200"]}})
        for each in old:
            self._admin("DELETE", f"/components/{each['id']}")

    @contextmanager
    def issuing(self, seconds=300, algorithm="RS256"):
        """Meanwhile, Tidegate's ID tokens last that long, and are signed in that way."""
        [client] = self._admin("GET", f"/clients?clientId={CLIENTS[0]}")

        def configure(seconds, algorithm):
            attributes = {"access.token.lifespan": str(seconds), "id.token.signed.response.alg": algorithm}
            self._admin("PUT", f"/clients/{client['id']}", {"attributes": attributes})

        configure(seconds, algorithm)
        try:
            yield
        finally:
            configure("", "")
