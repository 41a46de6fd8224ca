"""For each place, what is still to happen there. A plan and a status are the same assessment at different times."""

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tidegate.gdpr.erasure.held import HeldPeople
from tidegate.gdpr.erasure.model import Override, Request, Step
from tidegate.gdpr.erasure.survey import Holding, Key
from tidegate.gdpr.lineage.flow import ExternalStore
from tidegate.gdpr.lineage.model import BEYOND, duration, kind_of
from tidegate.gdpr.scope import Scope, labels
from tidegate.gdpr.search import counted, moment
from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.cluster import TopicConfig
from tidegate.storage.topics import KEYS
from tidegate.vault import Vault

_WEEK_MS = 7 * 24 * 60 * 60 * 1000


@dataclass
class Assessment:
    scope: Scope
    holdings: Mapping[str, Holding]
    request: Request
    # The topics that tombstones were to be written to.
    announced: Collection[str]
    overrides: Collection[Override]
    cluster: Cluster
    vault: Vault
    held: HeldPeople

    def steps(self) -> list[Step]:
        steps = [step for name in self.holdings for step in (*self._gaps(name), *self._topic(name))]
        steps += filter(None, map(self._keyspace, self.scope.keyspaces))
        steps += map(self._store, self.scope.stores)
        for node in self._unresolved:
            reasons = "; ".join(self.scope.lineage.reasons(node))
            text = f"it could not be followed, so a person must check where it sends data: {reasons}"
            steps.append(Step(f"unresolved:{node}", "manual", text, signable=True))
        text = (
            "it was in the plan, but is not in this lineage; give the same files and Connect,"
            " or sign it off if it no longer holds personal data"
        )
        return steps + [
            Step(lost, "unread", text, signable=True) for lost in self.request.places if lost not in self.places
        ]

    @property
    def places(self) -> list[str]:
        keyspaces = (f"keyspace:{name}" for name in self.scope.keyspaces)
        others = [*(store.node for store in self.scope.stores), *(f"unresolved:{node}" for node in self._unresolved)]
        # A copy that no history places yet gets another name once it is written.
        named = (name for name, each in self.scope.topics.items() if not each.remote or each.remote.cluster)
        return [*(f"topic:{name}" for name in named), *keyspaces, *others]

    @property
    def _unresolved(self) -> list[str]:
        """An unresolved topic is searched in every field instead."""
        return sorted({each.node for each in self.scope.lineage.unresolved if kind_of(each.node) != "topic"})

    def remembered(self, request: Request) -> Request:
        """With what a later assessment must not forget."""
        places, missed = {*request.places, *self.places}, {*request.missed, *self._missed}
        return replace(request, places=sorted(places), missed=sorted(missed))

    @cached_property
    def _missed(self) -> set[str]:
        """The sinks whose tombstones were cleaned away before they were known to have read them."""
        missed = set(self.request.missed)
        for store in self.scope.stores:
            held = {name: self.holdings[name] for name in store.topics if name in self.holdings and store.deletes}
            clean = [name for name, each in held.items() if not (each.records or each.tombstones or each.gaps.failure)]
            unrecorded = any(name in self.announced and name not in self.request.tombstoned for name in clean)
            if unrecorded or self._lag(replace(store, topics=tuple(clean))):
                missed.add(store.node)
        return missed

    def tombstones(self, name: str) -> list[Key]:
        """The keys that `erase` writes one for. A shared key gets no second one, as its other people may be back."""
        if self._stopped_sinks(name):
            return []
        allowed = "shared-keys" in self.overrides
        free = (key for key in self.holdings[name].keys if not key.held)
        return [key for key in free if not key.shared or (allowed and not key.covered)]

    def may_destroy(self, keyspace: str) -> bool:
        allowed = "shared-keyspace" in self.overrides and not self._is_held(keyspace)
        return allowed or not self.scope.keyspaces[keyspace]

    def _is_held(self, keyspace: str) -> bool:
        return any(self.held.has(tag, self.scope.subject.value) for tag in self.scope.keyspaces[keyspace])

    def _stopped_sinks(self, name: str) -> list[ExternalStore]:
        """Routes and processors hand a tombstone on, so sinks further down count too."""
        reached = {name, *self.scope.lineage.downstream(name)}
        sinks = [each for each in self.scope.lineage.stores if each.stops_on_tombstone and reached & {*each.topics}]
        return [] if "stopping-sinks" in self.overrides else sinks

    def _gaps(self, name: str) -> Iterator[Step]:
        holding = self.holdings[name]
        gaps = holding.gaps
        if gaps.unseen and (remote := self.scope.topics[name].remote) and not remote.failed:
            feeding = (each for source, each in self.holdings.items() if name in self.scope.lineage.downstream(source))
            ends = {place: end for each in feeding for place, end in each.by_id(each.ends).items()}
            text = f"it was not searched, and may hold the person's records: {gaps.failure}"
            yield Step(f"copy:{name}", "manual", text, signable=True, ends=ends)
        elif gaps.failure:
            yield Step(f"unread:{name}", "unread", gaps.failure, signable=gaps.missing)
        if gaps.undecodable:
            [text] = replace(gaps, failure=None)
            ends = holding.by_id(gaps.undecodable_ends)
            yield Step(f"undecodable:{name}", "unread", text, gaps.undecodable, signable=True, ends=ends)
        if holding.uncertain:
            places = "; ".join(
                f"partition {number}, offset {offset}" for number, offset in sorted(holding.uncertain_at)
            )
            if more := holding.uncertain - len(holding.uncertain_at):
                places += f"; and {more:,} more, which an export lists"
            text = (
                f"{counted(holding.uncertain)} with the identifier's text, or the person's key, where no identifier"
                f" says whose it is ({places}); declare that field and erase again, or check them and sign off"
            )
            ends = holding.by_id(holding.uncertain_ends)
            yield Step(f"uncertain:{name}", "manual", text, holding.uncertain, signable=True, ends=ends)
        for kind, text in gaps.doubts.items():
            yield Step(f"{kind}:{name}", "manual", f"a person must check it, as {text}", signable=True)
        fields = [each for each in self.scope.unsearchable(self.scope.topics[name]) if not self.scope.shreds(each)]
        if fields:
            text = f"no identifier says whose these are, so a person must check: {labels(fields)}"
            yield Step(f"unsearchable:{name}", "manual", text, signable=True)

    def _topic(self, name: str) -> Iterator[Step]:
        holding, place = self.holdings[name], f"topic:{name}"
        if not holding.records and not holding.tombstones:
            # Beside a gap, to have found nothing is not to know that nothing is there.
            if not any(self._gaps(name)):
                beyond = f"; {BEYOND}" if self.scope.topics[name].remote else ""
                yield Step(place, "none", f"none of the person's records were found{beyond}")
        elif not holding.config.compacted:
            yield self._expiry(name)
        elif not holding.records:
            text = (
                f"{counted(holding.tombstones, 'tombstone')} left, holding the key until delete.retention.ms has passed"
            )
            yield Step(place, "wait", f"{text} and the topic is compacted again", holding.tombstones)
        else:
            yield from self._compaction(name)

    def _compaction(self, name: str) -> Iterator[Step]:
        holding, place = self.holdings[name], f"topic:{name}"
        bare = [key for key in holding.keys if not key.covered]
        refused = sum(key.held for key in bare)
        shared = sum(key.shared and not key.held for key in bare) if "shared-keys" not in self.overrides else 0
        due, count = len(bare) - refused - shared, counted(holding.records)
        if due and (sinks := self._stopped_sinks(name)):
            which = "; ".join(sorted({f'"{each.connector}" ({each.note})' for each in sinks}))
            text = f"{count}, but a tombstone would stop the sink {which}"
            yield Step(place, "blocked", text, holding.records, needs="stopping-sinks")
        elif due:
            text = f"{count}: {counted(due, 'tombstone')} to write; {_cleaning(holding.config, None)}"
            yield Step(place, "tombstone", text, holding.records)
        elif not bare:
            cleaning = _cleaning(holding.config, max((key.covered_at for key in holding.keys), default=None))
            yield Step(
                place, "wait", f"{count}, superseded by a tombstone or a later value; {cleaning}", holding.records
            )
        if shared:
            text = f"{counted(shared, 'key')} shared with other people, whose data a tombstone would delete too"
            yield Step(f"shared:{name}", "blocked", text, holding.records, needs="shared-keys")
        if refused:
            text = (
                f"{counted(refused, 'key')} shared with someone who is under a legal hold, or may be;"
                " no override allows a tombstone until that hold is released"
            )
            yield Step(f"held:{name}", "blocked", text, holding.records)

    def _expiry(self, name: str) -> Step:
        holding, place = self.holdings[name], f"topic:{name}"
        count, settings = holding.records + holding.tombstones, holding.config.values
        retention = int(settings.get("retention.ms", -1))
        newest = holding.newest if holding.newest >= 0 else int(time.time() * 1000)
        # Kafka deletes a segment once its last record has expired, and that can be a whole segment later.
        end = moment(newest + int(settings.get("segment.ms", _WEEK_MS)) + retention) if retention >= 0 else None
        if end:
            late = ", which is after the deadline" if end.date() > self.request.deadline else ""
            return Step(place, "wait", f"{counted(count)}, expiring by {end:%Y-%m-%d %H:%M} UTC{late}", count)
        text = f"{counted(count)}, never expiring: set retention.ms, or delete the records"
        contents = [each for each in self.scope.topics[name].fields if not self.scope.names(each)]
        shredded = bool(contents) and all(map(self.scope.shreds, contents))
        text += "; or sign off, as only the identifier outlasts the person's key" if shredded else ""
        return Step(place, "manual", text, count, signable=shredded, ends=holding.by_id(holding.ends))

    def _keyspace(self, name: str) -> Step | None:
        place = f"keyspace:{name}"
        wrapped = self.vault.wrapped_keys(name, self.scope.key_texts(name))
        fields = labels([each for each in self.scope.fields if each.keyspace == name and each.form != "sealed"])
        if any(wrapped.values()):
            if self.may_destroy(name):
                text = f"destroy the person's key, so that no copy of their encrypted fields can be read: {fields}"
                return Step(place, "destroy-key", text.removesuffix(": "))
            others = ", ".join(sorted(self.scope.keyspaces[name]))
            text = f"the key may also be that of someone else with the same identifier, under {others}"
            if self._is_held(name):
                return Step(place, "blocked", f"{text}, who is under a legal hold; no override allows it")
            return Step(place, "blocked", text, needs="shared-keyspace")
        if wrapped:
            # A broker may have refused the setting that gives compaction a deadline.
            when = [_cleaning(each, None) for each in self.cluster.configs([KEYS.on(self.cluster)])[0].values()]
            text = "the key is destroyed, but its wrapped form is not compacted away yet"
            return Step(place, "wait", "; ".join([text, *when]))
        return Step(place, "none", "the person has no key") if fields else None

    def _store(self, store: ExternalStore) -> Step:
        holdings = {name: self.holdings[name] for name in store.topics if name in self.holdings}
        fed = moment(max((each.newest for each in holdings.values() if each.records), default=-1))
        ends = {place: end for each in holdings.values() for place, end in each.by_id(each.ends).items()}
        step = Step(store.node, "manual", "", signable=True, fed=fed, ends=ends)
        what, note = f"{store.system} {store.name}", f" ({store.note})" if store.note else ""
        fields = self.scope.lineage.fields[store.node]
        if store.role == "source":
            return replace(step, text=f"a person must erase them in {what}, or the connector brings them back{note}")
        if fields and all(map(self.scope.shreds, fields)):
            return Step(store.node, "none", f"{what} has only encrypted fields, which the person's key covers")
        if store.may_delete:
            return replace(step, text=f"the sink may not delete them, so a person must confirm it in {what}{note}")
        if store.node in self._missed:
            return replace(step, text=f"the sink may have missed its tombstones, so a person must check {what}")
        lost = self.scope.lineage.outlives_a_topic(store.node)
        if not store.deletes or lost or not holdings or not all(map(self._passes_on_deletes, holdings)):
            cause = "; not all of their records get a tombstone" if store.deletes else note
            covered = [each for each in fields if self.scope.shreds(each)]
            rest = f"; destroying the key covers {labels(covered)}" if covered else ""
            return replace(step, text=f"a person must erase them in {what}{cause}{rest}")
        if any(not key.covered for holding in holdings.values() for key in holding.keys):
            return replace(step, action="wait", text=f"the sink deletes them from {what} when it reads the tombstones")
        if lag := self._lag(store):
            return replace(step, action="wait", text=lag)
        return Step(store.node, "none", f"the sink deletes from {what}, and has no tombstone left to read")

    def _passes_on_deletes(self, name: str) -> bool:
        """Where records expire or were deleted, the sink can hold keys that are no longer there to be seen."""
        holding = self.holdings[name]
        whole = not any(span.start for span in holding.offsets.values())
        return whole and holding.config.values.get("cleanup.policy") == "compact" and not any(self._gaps(name))

    def _lag(self, store: ExternalStore) -> str | None:
        group, written = store.group, self.request.tombstoned
        ends = {(name, number): end for name in store.topics for number, end in written.get(name, {}).items()}
        try:
            committed = self.cluster.committed(group) if ends else {}
        except ClusterError as error:
            return str(error)
        behind = any(committed.get(partition, 0) < end for partition, end in ends.items())
        return f'the sink deletes, but its group "{group}" has not read the tombstones yet' if behind else None


def _cleaning(config: TopicConfig, since: int | None) -> str:
    """Kafka counts from the timestamp of the record that supersedes the person's."""
    lag = int(config.values.get("max.compaction.lag.ms", -1))
    due = moment((since or 0) + lag) if lag >= 0 else None
    if not due:
        return "compaction has no deadline, as max.compaction.lag.ms is not set"
    when = f"by {due:%Y-%m-%d %H:%M} UTC" if since and since > 0 else f"within {duration(lag)} of a tombstone"
    return f"compaction is due {when}, if later records arrive to roll the segment"
