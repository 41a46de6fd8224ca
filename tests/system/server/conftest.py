"""One server on an emptied cluster, since every worker that follows loads all that is stored."""

import pytest

from tests.support.browser import sign_in_as_admin, visit
from tests.support.kafka import WorkerProcess
from tests.support.receivers import MailReceiver
from tests.support.registry import RegistryDouble
from tests.support.server import ServerProcess
from tests.support.site import Site


@pytest.fixture(scope="package")
def kafka(kafka):
    with kafka.emptied():
        yield kafka


@pytest.fixture(scope="package")
def server(kafka, tmp_path_factory):
    with MailReceiver() as mail, RegistryDouble() as registry:
        env = {"TIDEGATE_SMTP_URL": mail.url, "TIDEGATE_SMTP_FROM": "tidegate@example.org"}
        options = ["--alert-host", "127.0.0.1", "--schema-registry", registry.url]
        with ServerProcess(kafka, tmp_path_factory.mktemp("server"), *options, env=env) as server:
            server.mail, server.registry = mail, registry
            yield server


class FollowingSite(Site):
    def follow(self, *options):
        arguments = ["--follow", "-b", self.kafka.broker.address, "--group", self.group, *options]
        self.workers.append(WorkerProcess(arguments, self.folder / f"worker-{len(self.workers)}.log"))
        return self.workers[-1]


@pytest.fixture
def site(kafka, server, tmp_path):
    """One test's own names and workers. All stored resources are deleted after it."""
    site, logged = FollowingSite(kafka, tmp_path), len(server.log)
    yield site
    for worker in site.workers:
        # Not killed, or the next test would see its heartbeat for ten seconds more.
        worker.process.terminate()
        worker.exit_code()
    print(*(logs := [server.log[logged:], *(worker.log for worker in site.workers)]), sep="\n")
    server.clear()
    assert not any("Traceback" in log for log in logs)


@pytest.fixture
def page(browser, server, site):
    with visit(browser, server.url) as page:
        yield page


@pytest.fixture
def admin(page, server):
    return sign_in_as_admin(page, server)


@pytest.fixture
def team(server, site):
    return server.team(site.group, [f"{site.group}.*"])
