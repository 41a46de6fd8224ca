"""`tidegate serve` as a process, and clients of it."""

import os
import re
import subprocess
import sys

import httpx

from tests.support.broker import free_ports
from tests.support.kafka import eventually

ADMIN_TOKEN = "the-admin-token-of-the-tests"
PASSWORD = "correct horse battery"


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def owned(resource, group):
    return resource | {"metadata": resource["metadata"] | {"group": group}}


class ServerProcess:
    """It has no hash key, as a server need not."""

    def __init__(self, kafka, folder, *options, token=ADMIN_TOKEN, env=None):
        [port] = free_ports(1)
        scheme = "https" if "--tls-cert" in options else "http"
        self.url, self.token, self.index = f"{scheme}://127.0.0.1:{port}", token, folder / "index.sqlite"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("TIDEGATE_")}
        self.env |= {"TIDEGATE_ADMIN_TOKEN": token or "", **(env or {})}
        self._arguments = ["--http", f"127.0.0.1:{port}", "-b", kafka.broker.address, "--index", self.index, *options]
        self._log = folder / "server.log"
        self.admin = self.client(token)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self, *options):
        command = [sys.executable, "-m", "tidegate", "serve", *map(str, [*self._arguments, *options])]
        with self._log.open("ab") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=self.env)
        try:
            eventually(self._is_ready, 120)
        except BaseException:
            self.kill()
            raise
        return self

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.admin.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()

    def client(self, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, verify=False, trust_env=False)

    def apply(self, *resources):
        return ok(self.admin.post("/api/v1/resources", json=resources))

    def clear(self):
        stored = ok(self.admin.get("/api/v1/resources"))
        ok(
            self.admin.post(
                "/api/v1/deletions", json=[{"kind": r["kind"], "name": r["metadata"]["name"]} for r in stored]
            )
        )

    def team(self, name, topics, privacy=False):
        """The client of a new user in a new group."""
        user = f"{name}-member"
        ok(self.admin.post("/api/v1/users", json={"name": user, "password": PASSWORD}))
        group = {"name": name, "members": [user], "topics": topics, "privacy": privacy}
        ok(self.admin.post("/api/v1/groups", json=group))
        token = ok(self.admin.post("/api/v1/tokens", json={"name": "tests", "user": user}))["token"]
        client = self.client(token)
        client.group, client.user, client.password, client.token = name, user, PASSWORD, token
        return client


def signed_in(server, user, password=PASSWORD):
    """A client with a session, which sends its CSRF token."""
    client = server.client()
    assert client.post("/login", data={"user": user, "password": password}).status_code == 303
    client.csrf = client.headers["x-csrf-token"] = re.search(r'name="csrf" value="(\w+)"', client.get("/account").text)[
        1
    ]
    return client


def alert(name, policy, url, **spec):
    spec = {"type": "DataQualityPolicyAlert", "policyName": policy, "triggerAfter": 1, "withinInSeconds": 60, **spec}
    destination = {"type": "Webhook", "url": url}
    return {
        "apiVersion": "v3",
        "kind": "Alert",
        "metadata": {"name": name},
        "spec": spec | {"destination": destination},
    }
