"""A cluster's keys and erasures, and what an erasure does to them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress

from tidegate._native import Batch, Erased, Record
from tidegate.audit import AuditLog
from tidegate.errors import UsageError
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.kafka.failures import Denied
from tidegate.kafka.scanner import Scanner
from tidegate.kafka.spans import spans_of
from tidegate.keychain import provide_hash_keys
from tidegate.keychain.master import VARIABLE, MasterKey
from tidegate.policies.resources import key_scope
from tidegate.presence import live_workers
from tidegate.storage import Table, encode
from tidegate.storage.topics import KEYS
from tidegate.vault.erasures import DESTROYED, Erasure, IdentifierPlace, Suppressions, erased_scope, erasures_table
from tidegate.vault.guard import Guard
from tidegate.vault.keys import Keys
from tidegate.vault.wrapping import AllKeyspaces

# The value that marks a person in the keys topic.
ERASED = encode({"erased": True})
# So many of the first and last keys are unwrapped, to see that this process has their master key and keychain.
_SAMPLES = 8


class Vault:
    """Its methods raise ClusterError when Kafka cannot be reached. Each can be repeated."""

    def __init__(self, cluster: KafkaSettings | Cluster, master: MasterKey | None = None) -> None:
        self._cluster = cluster if isinstance(cluster, Cluster) else Cluster(cluster)
        self._master = master or MasterKey.from_environment(self._cluster)

    def guard(self) -> Guard:
        return Guard(self._cluster, self._master)

    def provide_hash_keys(self) -> None:
        """For the policies that this process loads next. It does nothing without a KMS key."""
        provide_hash_keys(self._cluster)

    def suppress(
        self,
        request_id: str,
        tag: str,
        texts: Iterable[str],
        places: Iterable[IdentifierPlace],
        *,
        announce: Callable[[], object] | None = None,
    ) -> int:
        """Has workers drop the records that hold one of the texts. Returns the offset for `workers_behind`.

        If that changes anything, `announce` is called first.
        """
        scope = erased_scope(tag)
        digests = sorted({self._master.digest(scope, text) for text in texts})
        entry = Erasure(master=self._master.fingerprint, scope=scope, digests=digests, places=list(places))
        try:
            # A path that workers cannot read would stop them all.
            Erased(self._master.digest_key, []).at([(place.part, place.path, scope) for place in entry.places])
        except ValueError as error:
            raise UsageError(f"a place of the erasure has a bad path: {error}") from None
        table = erasures_table(self._cluster)
        table.ensure()
        self._read(table)
        if earlier := table.entries.get(request_id):
            # A request that is resumed with a narrower lineage must not let the person back in.
            entry.digests = sorted({*digests, *earlier.digests})
            entry.places = list(dict.fromkeys([*earlier.places, *entry.places]))
        if entry != earlier:
            if announce:
                announce()
            table.put({request_id: entry.model_dump_json()})
            table.refresh()
        return table.position

    def cover(
        self,
        places: Mapping[str, Collection[IdentifierPlace]],
        *,
        announce: Callable[[list[str]], object] | None = None,
    ) -> list[str]:
        """Has all erasures of each tag apply at its places too. Announces and returns the topics that they lacked."""
        known = self._read(erasures_table(self._cluster))
        lacking = [
            (scope, new)
            for tag, wanted in places.items()
            for scope in known.scopes.get(erased_scope(tag).lower(), ())
            if (new := [each for each in wanted if (each.part, each.path, scope) not in known.places(each.topic)])
        ]
        if (topics := sorted({each.topic for _, new in lacking for each in new})) and announce:
            announce(topics)
        for scope, new in lacking:
            self.suppress(f"+places/{scope}", scope.removeprefix(erased_scope("")), (), new)
        return topics

    def _read(self, table: Table[Erasure]) -> Suppressions:
        table.refresh()
        if (known := Suppressions(table.whole(), self._master)).obstacles:
            raise UsageError(f"earlier erasures were made under another master key; check {VARIABLE}")
        return known

    def workers_behind(self, offset: int) -> list[str]:
        """The live workers that could still commit a record that the suppression would drop."""
        workers = live_workers(self._cluster)
        return [f"{worker.group}/{worker.id}" for worker in workers if worker.marks.get("erasures", 0) < offset]

    def destroy_key(self, keyspace: str, text: str) -> None:
        self.destroy_keys(keyspace, [text])

    def destroy_keys(self, keyspace: str, texts: Collection[str]) -> None:
        """Marks the people first, so that no worker makes another key."""
        keys = Keys(self._cluster, access := AllKeyspaces(self._cluster, self._master))
        keys.ensure()
        keys.put(dict.fromkeys(people := [self._person(keyspace, text) for text in texts], ERASED))
        if access.stage().rotating:
            # The rotation may hold copies of these keys. Once fenced, it cannot write before it has read the marks.
            AuditLog(self._cluster, self._master).fence()
        keys.put({name: None for name, is_live in self.wrapped_keys(keyspace, texts).items() if is_live})
        # In a second topic too, since a backup of the first would bring the keys back. Not every caller may write it.
        with suppress(Denied):
            (table := erasures_table(self._cluster)).ensure()
            table.refresh()
            noted = Erasure(master=self._master.fingerprint, scope=key_scope(keyspace), digests=[], places=[])
            names = {DESTROYED + person for person in people} - table.entries.keys()
            table.put(dict.fromkeys(names, noted.model_dump_json()))

    def has_key(self, keyspace: str, text: str) -> bool:
        return any(self.wrapped_keys(keyspace, [text]).values())

    def key_on_disk(self, keyspace: str, text: str) -> bool:
        """True until compaction has removed every wrapped key of the person."""
        return bool(self.wrapped_keys(keyspace, [text]))

    def _person(self, keyspace: str, text: str) -> str:
        return self._master.digest(key_scope(keyspace), text)

    def wrapped_keys(self, keyspace: str, texts: Collection[str]) -> dict[str, bool]:
        """Each wrapped key that can still be read, with whether no tombstone follows it."""
        keys = Keys(self._cluster, access := AllKeyspaces(self._cluster, self._master))
        keys.ensure()
        # Under another master key the person would have another name, and seem to have no key.
        access.stage()
        found, samples = keys_on_disk(self._cluster, [self._person(keyspace, text) for text in texts])
        keys.absorb([Batch.of(samples)])
        return found


def keys_on_disk(cluster: Cluster, people: Iterable[str]) -> tuple[dict[str, bool], list[Record]]:
    """These people's wrapped keys, each with whether no tombstone follows it, and the topic's first and last keys."""
    prefixes, found, samples = {f"{person}/".encode() for person in people}, dict[str, bool](), list[Record]()
    with Scanner(cluster.settings, committed=False) as scanner:
        for batch in scanner.batches(spans_of(cluster, [KEYS.on(cluster)], committed=False)):
            records = batch.records()
            wrapped = [record for record in records if b'"wrapped"' in (record.value or b"")]
            samples = samples[:_SAMPLES] + (wrapped[:_SAMPLES] + wrapped[-_SAMPLES:] or samples[_SAMPLES:])
            for record in records:
                key = record.key or b""
                if key[: key.find(b"/") + 1] in prefixes and (record.value or key.decode() in found):
                    found[key.decode()] = record.value is not None
    return found, samples
