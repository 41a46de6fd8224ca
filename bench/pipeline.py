"""Contenders as processes that work off the same backlog, in turns."""

from bench import changes
from bench.contenders import COPY_LOOP, PYTHON, STREAMS, TIDEGATE, PythonLoop, Tidegate
from tests.support.registry import RegistryDouble

ONE_WORKER, TWO_WORKERS = "--workers 1", "--workers 2"
ONE_CLUSTER, TWO_CLUSTERS = "One cluster", "Two clusters"

# The slower peers stop after this share of the backlog, so that all turns take about as long.
_SHARES = {STREAMS: 1 / 6, PYTHON: 1 / 60}


def copy_loop():
    return PythonLoop("bench.copy_loop", enforces=False)


def against_copy_loop(rig):
    return _in_turns(rig, {TIDEGATE: Tidegate(), COPY_LOOP: copy_loop()}, rig.options.rounds)


def against_all(rig):
    python = PythonLoop("bench.python_peer", enforces=True)
    # Tidegate runs between its two closest peers, so that the machine changes least within each ratio.
    contenders = {COPY_LOOP: copy_loop(), TIDEGATE: Tidegate(), STREAMS: rig.streams, PYTHON: python}
    return _in_turns(rig, contenders, rig.options.rounds, warm={STREAMS})


def change_events(rig):
    runs = {}
    with RegistryDouble() as registry:
        for name, workload in [("JSON", changes.as_json()), ("Avro", changes.as_avro(registry))]:
            backlog = rig.fill(workload, rig.options.records // 3)
            contenders = {f"{TIDEGATE}, {name}": Tidegate(), f"{COPY_LOOP}, {name}": copy_loop()}
            runs |= _in_turns(rig, contenders, rig.options.rounds, backlog=backlog)
            rig.delete(backlog.topics)
    return runs


def workers(rig):
    contenders = {name: Tidegate(*name.split()) for name in (ONE_WORKER, TWO_WORKERS)}
    return _in_turns(rig, contenders, min(rig.options.rounds, 2), warm={ONE_WORKER})


def clusters(rig):
    contenders = {ONE_CLUSTER: Tidegate(), TWO_CLUSTERS: Tidegate(crosses=True)}
    return _in_turns(rig, contenders, rig.options.rounds)


def _in_turns(rig, contenders, rounds, warm=(), backlog=None):
    """Each contender that is not `warm` first has an untimed turn, whose output is checked."""
    backlog = backlog or rig.backlog
    records = {name: int(backlog.records * _SHARES.get(name, 1)) for name in contenders}
    for name, contender in contenders.items():
        if name not in warm:
            rig.turn(f"{name}, warm-up", contender, backlog, records[name], check=True)
    runs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            runs[name].append(rig.turn(name, contender, backlog, records[name]))
    return runs
