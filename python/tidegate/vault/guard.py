"""What enforcement takes from the vault: people's keys, and who must be suppressed."""

from tidegate._native import Keyring, Suppression
from tidegate.errors import PolicyError, TidegateError
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.failures import Denied
from tidegate.keychain import kms
from tidegate.keychain.master import VARIABLE, MasterKey
from tidegate.policies import PolicySet
from tidegate.storage import TopicLost
from tidegate.vault.erasures import Suppressions, erasures_table
from tidegate.vault.keys import Keys
from tidegate.vault.wrapping import AllKeyspaces, UnusableKeys


class Unguarded(TidegateError):
    """Records must wait, because an erasure could be undone or a key lost."""


class Guard:
    """Without a master key it only looks out for erasures, to stop the topics that they concern."""

    def __init__(self, cluster: Cluster, master: MasterKey | None, *, read_only: bool = False) -> None:
        self._master, self._read_only = master, read_only
        self._elsewhere = bool(cluster.elsewhere)
        self._erasures = erasures_table(cluster)
        self._keys = Keys(cluster, AllKeyspaces(cluster, master), encrypts=True) if master else None
        # What is known, or why it is not.
        self._suppressions: Suppressions | str = "the erasures have not been read yet"
        self._keyring: Keyring | str = f"an encrypt mask needs {VARIABLE} or {kms.VARIABLE}, and neither is set"
        # How far the erasures that are in force reach in their topic.
        self.position = 0

    def refresh(self, *, visible: bool = True, encrypts: bool) -> list[str]:
        """Returns what went wrong. Through an outage, what was known stays in force. `visible` has no effect."""
        problems = []
        try:
            self._read_erasures()
        except ClusterError as error:
            problems.append(str(error))
            if self._erasures.behind or self._erasures.unreadable or isinstance(error, TopicLost):
                self._suppressions = str(error)
        try:
            if encrypts and self._keys:
                if isinstance(self._keyring, str):
                    self._keys.ensure()
                self._keys.refresh()
                self._keyring = self._keys.ring
        except ClusterError as error:
            problems.append(str(error))
            if isinstance(self._keyring, str) or isinstance(error, UnusableKeys | TopicLost):
                self._keyring = str(error)
        return problems

    def suppression(self, topic: str, policies: PolicySet | None = None) -> Suppression | None:
        """With `policies`, also at the identifiers that their files declare."""
        if isinstance(known := self._suppressions, str):
            raise Unguarded(known)
        try:
            declared = policies.identifiers(topic, elsewhere=self._elsewhere) if policies and known.scopes else ()
            places = known.places(topic, declared)
        except PolicyError as error:
            cause = f"{error.problems[0].message} at {error.problems[0].place}"
            raise Unguarded(f"erased people cannot be told there: {cause}") from None
        for scope in sorted(known.obstacles.keys() & {scope for _, _, scope in places}):
            raise Unguarded(known.obstacles[scope])
        return known.at(places)

    def keyring(self) -> Keyring:
        if isinstance(self._keyring, str):
            raise Unguarded(self._keyring)
        return self._keyring

    @property
    def generation(self) -> int | None:
        """Of the wrapping key that it saves new keys under. None unless it has a keyring to give."""
        return self._keys.wrapping.newest if self._keys and isinstance(self._keyring, Keyring) else None

    def topic_ids(self, *, encrypts: bool) -> dict[str, str]:
        """The topics that must still be the same when a record that was guarded by them is committed."""
        tables = (self._erasures, self._keys if encrypts else None)
        return {table.name: table.id for table in tables if table and table.id}

    def _read_erasures(self) -> None:
        table = self._erasures
        if self._master and isinstance(self._suppressions, str) and not self._read_only:
            table.ensure()
        try:
            changed = table.refresh()
        except Denied:
            if self._master or table.id:
                raise
            changed = False
        if not self._read_only:
            table.remember()
        if changed or isinstance(self._suppressions, str):
            self._suppressions, self.position = Suppressions(table.whole(), self._master), table.position
