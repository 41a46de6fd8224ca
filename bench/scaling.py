"""How the cost of a record grows with its size, the rules and the topics."""

import functools
import itertools
from dataclasses import replace

from bench import engine, variants
from bench.contenders import Tidegate
from bench.pipeline import copy_loop
from bench.workload import TOPIC, reference
from tidegate import Record

REFERENCE, TINY = "508 bytes, 5 rules", "100 bytes"
LARGE = {"5 KB": 5_000, "50 KB": 50_000, "1 MB": 1_000_000}
APPLYING, LOADED, TOPICS = "500 rules that apply", "500 rules, of which 5 apply", "1,000 topics"
LZ4, LZ4_COPY, TOPICS_COPY = "lz4", "lz4, copy loop", "1,000 topics, copy loop"


@functools.cache
def workloads():
    many_rules = variants.many_rules(500, applying=True)
    return {
        REFERENCE: reference(),
        TINY: variants.tiny(),
        **{name: variants.large(size) for name, size in LARGE.items()},
        APPLYING: replace(many_rules, values=many_rules.values[:2000]),
        LOADED: variants.many_rules(500, applying=False),
        TOPICS: replace(reference(), topics=1000),
    }


def work(name):
    """A record's bytes times the rules that apply, as a multiple of the reference's."""
    return workloads()[name].mean_bytes / reference().mean_bytes * (100 if name == APPLYING else 1)


def _records(name, reference_records):
    """As many as make about the same work."""
    return max(1, int(reference_records / max(work(name), 1)))


def on_engine(rig):
    contenders = {}
    for name, workload in workloads().items():
        topics = itertools.cycle(f"{TOPIC}.{number}" for number in range(workload.topics))
        values = itertools.islice(itertools.cycle(workload.values), _records(name, 40_000))
        records = [Record(topic, value) for topic, value in zip(topics, values, strict=False)]
        contenders[name] = (workload.enforcer().evaluate, engine.batches(records, _records(name, engine.BATCH)))
    return engine.in_turns(contenders, rig.options.rounds * 2)


def through_kafka(rig):
    """One checked turn each. The thousand topics come last, as they burden the broker from then on."""
    runs = {}

    def take_turns(workload, records, contenders):
        backlog = rig.fill(workload, records)
        for name, contender in contenders.items():
            runs[name] = [rig.turn(name, contender, backlog, check=True)]
        rig.delete(backlog.topics)

    records = rig.options.records // 3
    for name, workload in workloads().items():
        if name != TOPICS:
            # Rules cost so much less than their number that the usual share would pass within one commit.
            count = _records(name, records * 10 if name == APPLYING else records)
            take_turns(workload, count, {name: Tidegate()})
    take_turns(replace(reference(), compression="lz4"), records, {LZ4: Tidegate(), LZ4_COPY: copy_loop()})
    take_turns(workloads()[TOPICS], records // 2, {TOPICS: Tidegate(), TOPICS_COPY: copy_loop()})
    return runs
