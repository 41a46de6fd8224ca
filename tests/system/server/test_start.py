"""Starting a server: its settings, and the first admin token."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.server import ServerProcess, ok
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.server.accounts import Accounts
from tidegate.server.credentials import digest
from tidegate.server.refusals import Unauthenticated
from tidegate.server.sessions import Sessions
from tidegate.server.state import State
from tidegate.storage import topics


def test_the_first_admin_token_on_a_locked_down_broker_behind_a_proxy(kafka, server):
    server.kill()
    state = State(Cluster(KafkaSettings.from_options(kafka.broker.address)))
    accounts, sessions, rotated = Accounts(state), Sessions(state), "another-token-for-the-admin"
    try:
        with state.stores[topics.RESOURCES], state.stores[topics.SERVER]:
            assert [accounts.bootstrap(None), accounts.bootstrap(rotated)] == [None, None]
            accounts.revoke_token(sessions.by_token(rotated), digest(rotated)[0])
            accounts.bootstrap(rotated)
            for token in (server.token, rotated):
                with pytest.raises(Unauthenticated):
                    sessions.by_token(token)
        kafka.delete(topics.SERVER.default_name)
        # With no more than the manual lists.
        kafka.grant("writer", "topic", "_tidegate.", "create", "read", "write", "describe_configs")
        kafka.grant("writer", "transactional_id", "_tidegate.", "write")
        options = [*kafka.login("writer"), "--public-url", "https://tidegate.example.org"]
        with ServerProcess(kafka, server.index.parent, *options, token=None) as first:
            [printed] = re.findall(r"not shown again: (\S+)", first.log)
            assert ok(first.client(printed).get("/api/v1/me"))["admin"]
            proxied = {"host": "tidegate.example.org", "origin": "https://tidegate.example.org"}
            cookie = first.client().post("/login", data={"token": printed}, headers=proxied).headers["set-cookie"]
            assert "Secure" in cookie.split("; ")
            first.process.terminate()
            assert first.process.wait() == 0
    finally:
        server.start()
    assert server.log.count("not shown again") == 1


@pytest.mark.parametrize(
    ("options", "token", "cause"),
    [
        ([], "short", "at least 16"),
        (["--public-url", "example.org"], "", "--public-url takes a URL"),
        (["--http", "8080a"], "", "--http takes HOST:PORT"),
    ],
)
def test_serve_refuses_bad_settings(kafka, tmp_path, options, token, cause):
    command = [sys.executable, "-m", "tidegate", "serve", "-b", kafka.broker.address, *options]
    env = os.environ | {"TIDEGATE_ADMIN_TOKEN": token}
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
