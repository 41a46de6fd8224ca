"""The one object behind the API and the pages. Every method of its parts takes an Actor, and authorises it."""

from contextlib import ExitStack
from typing import Self

from tidegate.audit import AuditEntry, Verification
from tidegate.kafka import Cluster
from tidegate.presence import LiveWorkers
from tidegate.server.accounts import Accounts
from tidegate.server.actor import POLICY, Actor
from tidegate.server.alerting import Alerting
from tidegate.server.dry_runs import DryRuns
from tidegate.server.effects import Effects
from tidegate.server.figures import Figures
from tidegate.server.figures.tally import MASKS
from tidegate.server.monitoring import Monitoring
from tidegate.server.oidc.provider import Provider
from tidegate.server.oidc.users import ProviderUsers
from tidegate.server.options import ServerOptions
from tidegate.server.quarantine import QuarantineService
from tidegate.server.resources import Resources
from tidegate.server.sessions import Sessions
from tidegate.server.state import State
from tidegate.server.trail import Trail
from tidegate.storage.topics import RESOURCES


class Service:
    """A context manager. Its methods block, and threads may share it."""

    def __init__(self, cluster: Cluster, options: ServerOptions) -> None:
        self.cluster = cluster
        self.options = options
        self._state = state = State(cluster)
        self._live = live = LiveWorkers(cluster)
        self._figures = figures = Figures(cluster, options.index, self._creation_times)
        self._running = ExitStack()
        self.sessions = Sessions(state, options.passwords, options.oidc)
        self.accounts = Accounts(state, options.passwords)
        self.provider = Provider(options.oidc) if options.oidc else None
        self.provider_users = ProviderUsers(state, options.oidc) if options.oidc else None
        self._effects = effects = Effects(cluster, state, live, options)
        self.monitoring = Monitoring(cluster, state, figures, live, effects)
        self.alerts = Alerting(cluster, state, figures, self.monitoring, effects, options)
        self.resources = Resources(state, live, effects, self.alerts, options)
        # These three take no Actor: whoever uses them authorises first.
        self.trail = Trail(state.audit_log)
        self.audit_log = state.audit_log
        self.store = state.stores[RESOURCES]
        self.trials = DryRuns(cluster, state, self.resources, self.monitoring, options, self.trail)
        self.quarantine = QuarantineService(cluster, state, live, options, self.trail)
        # Made by the very first start, if no admin token was given. It cannot be had again.
        self.first_token: str | None = None

    def __enter__(self) -> Self:
        """Raises ClusterError if Kafka cannot be used."""
        with ExitStack() as running:
            for store in self._state.stores.values():
                store.create()
                running.enter_context(store)
            self._state.view()
            for part in (self._live, self._effects.thread, self._figures, self.alerts.sender):
                running.enter_context(part)
            self.first_token = self.accounts.bootstrap(self.options.admin_token)
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def problems(self) -> list[str]:
        """Why it is not ready."""
        problems = [store.problem for store in self._state.stores.values()]
        problems += [self._effects.problem, self._figures.problem, self.alerts.sender.problem]
        if not self._figures.ready:
            problems.append("the figures are being read from Kafka")
        if (snapshot := self.store.snapshot) and snapshot.unreadable:
            problems.append(f'"{snapshot.topic}" holds records that cannot be read')
        return list(dict.fromkeys(filter(None, problems)))

    def audit_entries(
        self, actor: Actor, limit: int = 50, before: int | None = None, search: str = ""
    ) -> list[AuditEntry]:
        """The newest first. `before` is a sequence number. Only those with every word of `search` in them."""
        actor.require_admin("read the audit log")
        return self.audit_log.entries(limit, before, search)

    def verify_audit(self, actor: Actor, head: str | None = None) -> Verification:
        actor.require_admin("verify the audit log")
        return self.audit_log.verify(head)

    def _creation_times(self) -> dict[str, int] | None:
        if not (snapshot := self.store.snapshot):
            return None
        prefixes = {POLICY: "", "RegoPolicy": MASKS, "MaskingPolicy": MASKS}
        return {
            prefix + name: policy.created_at
            for kind, prefix in prefixes.items()
            for name, policy in snapshot.all(kind).items()
        }
