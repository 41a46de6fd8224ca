"""--until-end: knowing when the group has committed all that the sources held at the start."""

from collections.abc import Collection, Mapping

from tidegate.kafka import Cluster, Partition
from tidegate.policies.routing import RouteSource
from tidegate.worker.options import WorkerOptions
from tidegate.worker.planner import Schedule


class EndOfInput:
    """It goes by offsets, never by a count of records, which markers and compaction would make wrong."""

    def __init__(self, cluster: Cluster, options: WorkerOptions) -> None:
        self._cluster = cluster
        self._options = options
        self._ends: dict[str, dict[Partition, int]] = {}
        self._measured: set[RouteSource] = set()

    def reached(self, schedule: Schedule, gaps: Mapping[str, Collection[Partition]]) -> bool:
        # A source that had to wait, as for another cluster, has its end measured once it runs.
        new = [each for each in schedule.running if not each.chained and each not in self._measured]
        for route, ends in self._measure(schedule, new).items():
            self._ends[route] = ends | self._ends.get(route, {})
        self._measured.update(new)
        if not self._caught_up(self._ends, schedule, gaps):
            return False
        # What the first routes wrote is the input of the next. A chain is done when it no longer moves.
        later = [each for each in schedule.running if each.chained]
        chained = self._measure(schedule, later)
        return self._caught_up(chained, schedule, gaps) and chained == self._measure(schedule, later)

    def _measure(self, schedule: Schedule, sources: list[RouteSource]) -> dict[str, dict[Partition, int]]:
        partitions: dict[str, list[Partition]] = {}
        for source in sources:
            count = schedule.assignments[source.route_name].layouts[source.source].open_partitions
            partitions.setdefault(source.route_name, []).extend((source.source, number) for number in range(count))
        chained = any(each.chained for each in sources)
        # A commit's markers trail it by a moment, so the committed end of a chain's source could still be short.
        return {
            route: self._cluster.offsets(each, "latest", committed_only=not chained)
            for route, each in partitions.items()
        }

    def _caught_up(
        self,
        ends: dict[str, dict[Partition, int]],
        schedule: Schedule,
        gaps: Mapping[str, Collection[Partition]],
    ) -> bool:
        for route in ends.keys() & schedule.assignments.keys():
            committed = self._cluster.committed(self._options.group_of(route), ends[route])
            for partition, end in ends[route].items():
                offset = committed.get(partition, -1)
                if (
                    partition[0] not in schedule.assignments[route].plans
                    or partition in gaps.get(route, ())
                    or offset == end
                ):
                    continue
                # Beyond today's end too, it is a recreated topic, which the route has yet to report.
                if (
                    offset < end
                    or offset > self._cluster.offsets([partition], "latest", committed_only=False)[partition]
                ):
                    return False
        return True
