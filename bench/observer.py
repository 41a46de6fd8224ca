"""Times a contender from outside, by the offsets that its transactions commit."""

import time
from contextlib import suppress

import psutil
from confluent_kafka import Consumer, TopicPartition

from bench.workload import Run

# Start-up, joining the group and the last, short transaction are not the rate.
FIRST_SHARE, LAST_SHARE = 0.15, 0.95
_SAMPLE_SECONDS = 0.05
# Long enough for a worker to load ten million keys.
_STALL_SECONDS = 240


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


def observe(kafka, group, source_partitions, process, records):
    """Returns once the contender has committed that many records.

    A source has no gaps, so its offsets count records. A destination's also count transaction markers.
    """
    partitions = [TopicPartition(*each) for each in source_partitions]
    # It never joins the group. Reading committed, it would wait for each open transaction.
    settings = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
    with Consumer(kafka.config | settings) as observer:

        def committed():
            return sum(max(each.offset, 0) for each in observer.committed(partitions, _STALL_SECONDS))

        return _time(committed, process, records)


def _time(committed, process, records):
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
        count, now, cpu = committed(), time.perf_counter(), tree.sample()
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
