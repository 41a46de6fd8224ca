"""What the routes have written so far, and which topics can still hold it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from tidegate.gdpr.lineage.model import Unresolved
from tidegate.gdpr.lineage.remotes import Remotes, is_remote
from tidegate.kafka import Cluster, Topic
from tidegate.kafka.cluster import partitions_of
from tidegate.kafka.failures import Denied
from tidegate.policies.routing import RouteSource
from tidegate.routes.events import Began, Period, RouteEvent
from tidegate.routes.history import Histories
from tidegate.routes.writes import OPEN, Ranges, Write, overlap, writes_of
from tidegate.storage.topics import ROUTES
from tidegate.topic_names import mistaken_prefix


class Past:
    """Its methods raise ClusterError."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, histories = cluster, Histories(cluster)
        self._denial: Denied | None = None
        try:
            histories.refresh(settled=True)
        except Denied as error:
            self._denial = error
        # How far the routes topic had come. While it stands there, this is current.
        self.position = histories.table.position
        self._histories = [histories.of(each.group, each.name) for each in histories.all()]
        self.live = cluster.topics()
        self.remotes = remotes = Remotes(cluster, self._histories)
        periods = (event for each in self._histories for event in each.events if isinstance(event, Period))
        there = remotes.describe(set(map(remotes.written_by, periods)))
        partitions = {name: topic.partitions for name, topic in {**self.live, **there}.items() if topic}
        self._recorded = [
            write for each in self._histories for write in writes_of(each, partitions, remotes.written_by)
        ]
        # A worker of the first release has run these, and may still.
        self.of_first_release = {
            each.name for each in self._histories if each.marked and all(map(_is_adoption, each.events))
        }
        self._topics: dict[str, Topic | None] = {}
        self._offsets: dict[str, dict[int, range]] = defaultdict(dict)

    def writes(self, pairs: Iterable[RouteSource]) -> list[Write]:
        """With one under unknown masks wherever a destination has records that no history accounts for."""
        pairs = [pair for pair in pairs if pair.destination]
        self._look_at(
            {name for each in self._recorded for name in (each.destination, each.quarantine) if name}
            | {name for pair in pairs for name in (pair.destination or "", pair.route.spec.quarantine)}
        )
        return [each for each in (*self._recorded, *self._unrecorded(pairs)) if each.written or each.blocked]

    @property
    def groups(self) -> list[tuple[str, str]]:
        return sorted((each.group, each.name) for each in self._histories)

    def hash_keys(self, route: str, source: str) -> set[str]:
        """The fingerprints that routes of this name last recorded for a source."""
        if self._denial and ROUTES.on(self._cluster) in self.live:
            raise self._denial
        named = (each for each in self._histories if each.name == route)
        return {key for each in named for key in each.hash_keys.get(source, {}).values()}

    def unknown(self, routes: Collection[str]) -> Iterator[Unresolved]:
        """What routes other than these may have written, where no history says."""
        if self._denial:
            yield Unresolved("route:*", f"what routes wrote earlier is not known: {self._denial}")
        elif not self._histories and (hint := mistaken_prefix(self.live, self._cluster.settings.topic_prefix)):
            yield Unresolved("route:*", f"what routes wrote earlier is not known: {hint}")
        for name in {each.name for each in self._histories if each.marked and not each.events}.difference(routes):
            reason = "it ran before routes had a history and is not in these files, so what it wrote is not known"
            yield Unresolved(f"route:{name}", f"{reason}; add it, or run `tidegate route retire {name}`")

    def stored(self, write: Write) -> Iterator[tuple[str, Ranges]]:
        """The topics that have some of its records, or may get more of them."""
        ends = [
            (write.destination, write.written, write.destination_id),
            (write.quarantine or "", write.blocked, write.quarantine_id),
        ]
        for name, ranges, topic_id in ends:
            topic, kept = (
                self._topics.get(name),
                {at: range(span.start, OPEN) for at, span in self._offsets[name].items()},
            )
            if (ranges and self._is_unseen(name)) or (topic and topic_id in (None, topic.id) and overlap(ranges, kept)):
                yield name, ranges

    def may_exist(self, name: str) -> bool:
        return name in self.live or bool(self._topics.get(name)) or self._is_unseen(name)

    def _is_unseen(self, name: str) -> bool:
        """Of a topic on a cluster that cannot be asked, all that was ever written may still be there."""
        return is_remote(name) and name not in self._topics

    def _look_at(self, names: set[str]) -> None:
        names = names - self._topics.keys()
        self._topics |= self._cluster.describe(local := names.intersection(self.live)) | self.remotes.describe(names)
        self._measure(self._cluster, {name: name for name in local})
        if there := self.remotes.at_hand(names):
            self._measure(*there)

    def _measure(self, cluster: Cluster, names: Mapping[str, str]) -> None:
        """`names` are lineage's, by the cluster's own."""
        partitions = partitions_of({own: topic for own, name in names.items() if (topic := self._topics.get(name))})
        starts, ends = (cluster.offsets(partitions, at, committed_only=False) for at in ("earliest", "latest"))
        for own, number in partitions:
            self._offsets[names[own]][number] = range(starts[own, number], ends[own, number])

    def _unrecorded(self, pairs: list[RouteSource]) -> Iterator[Write]:
        by_destination: dict[str | None, list[Write]] = defaultdict(list)
        by_pair: dict[tuple[str, str, str], list[Write]] = defaultdict(list)
        for write in self._recorded:
            by_destination[write.destination_id].append(write)
            by_pair[write.route, write.source, write.destination].append(write)
        adopted = {each.name for each in self._histories if any(map(_is_adoption, each.events))}
        for first, *later in by_pair.values():
            # A route from before the history may have written among another route's periods.
            known = [first, *later] if first.route in adopted else by_destination[first.destination_id]
            written = self._before(first.destination, [each.written for each in known])
            blocked = (
                self._before(first.quarantine or "", [each.blocked for each in known]) if first.route in adopted else {}
            )
            yield replace(
                first, id=f"before {first.id}", source_id=None, policies=None, written=written, blocked=blocked
            )
        for pair in pairs:
            name, quarantine = pair.destination or "", pair.route.spec.quarantine
            if (pair.route_name, pair.source, name) not in by_pair and (topic := self._topics.get(name)):
                write = Write(f"before {pair}", pair.route_name, pair.source, None, name, topic.id, quarantine)
                if pair.route_name in self.of_first_release:
                    write.written, write.blocked = (
                        {number: [range(OPEN)] for number in self._offsets[each]} for each in (name, quarantine)
                    )
                else:
                    write.written = self._before(name, [each.written for each in by_destination[topic.id]])
                yield write

    def _before(self, topic: str, recorded: list[Ranges]) -> Ranges:
        """The offsets that come before all of those."""
        offsets = self._offsets[topic]
        if self._is_unseen(topic):
            offsets = {number: range(OPEN) for each in recorded for number in each}
        firsts = {
            number: min([present.stop, *(span.start for each in recorded for span in each.get(number, ()))])
            for number, present in offsets.items()
        }
        return {number: [range(first)] for number, first in firsts.items() if first}


def _is_adoption(event: RouteEvent) -> bool:
    return isinstance(event, Began) and event.adopted
