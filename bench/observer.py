"""Times a contender from outside, by the offsets that its transactions commit."""

import time
from contextlib import suppress

import psutil
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException

from bench.workload import Run

# Start-up, joining the group and the last, short transaction are not the rate.
FIRST_SHARE, LAST_SHARE = 0.15, 0.95
_SAMPLE_SECONDS = 0.05
_STALL_SECONDS = 90


class _ProcessTree:
    def __init__(self, pid):
        self._root = psutil.Process(pid)
        self._members = [self._root]
        self.peak_bytes = 0

    def find_members(self):
        self._members = [self._root, *self._root.children(recursive=True)]

    def sample(self):
        """Notes the memory, and returns the CPU seconds so far."""
        cpu = memory = 0
        for member in self._members:
            with suppress(psutil.NoSuchProcess):
                cpu += sum(member.cpu_times()[:4])
                memory += member.memory_info().rss
        self.peak_bytes = max(self.peak_bytes, memory)
        return cpu


def _committed(admin, group):
    """A source has no gaps, so its offsets count records. A destination's also count transaction markers."""
    try:
        found = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group].result()
    except KafkaException as failure:
        if failure.args[0].retriable() or "COORDINATOR" in failure.args[0].name():
            return 0
        raise
    return sum(max(each.offset, 0) for each in found.topic_partitions)


def observe(admin, group, process, records):
    """Returns once the contender has committed that many records."""
    tree = _ProcessTree(process.pid)
    first = last = None
    done, progressed = 0, time.perf_counter()
    while done < records:
        time.sleep(_SAMPLE_SECONDS)
        if process.poll() is not None or time.perf_counter() - progressed > _STALL_SECONDS:
            raise RuntimeError(f"the contender stopped after {done:,} of {records:,} records")
        if first is None:
            # It reads all of /proc, which would take CPU from the timed part.
            tree.find_members()
        count, now, cpu = _committed(admin, group), time.perf_counter(), tree.sample()
        if count <= done:
            continue
        done, progressed = count, now
        if first is None and done >= records * FIRST_SHARE:
            first = (done, now, cpu)
        elif last is None and done >= records * LAST_SHARE:
            last = (done, now, cpu)
    if last is None:
        raise RuntimeError(f"{records:,} records are too few to be timed; raise --records")
    count, seconds, cpu = (after - before for before, after in zip(first, last, strict=True))
    return Run(count / seconds, cpu / count * 1e6, tree.peak_bytes / 2**20)
