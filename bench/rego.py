"""A Rego filter on both evaluators, beside what `opa bench` reports for it."""

import sys
import tempfile
from pathlib import Path

import orjson
import psutil

from bench import engine
from bench.workload import TOPIC, Run, reference
from tests.support import opa
from tests.support.resources import cel, policy, rego, write
from tidegate import Enforcer, Record

FILTER = """package kafka

default filter := false

filter if {
	regex.match(`^[0-9]{8}$`, input.customerId)
	input.status == "placed"
}
"""
WASM, SOURCE, OPA = "Rego filter, Wasm", "Rego filter, source", "opa bench"
DECODING = "Decoding alone"
EVALUATIONS = 10_000_000
GROWTH = {name: f"MB grown over {EVALUATIONS:,}: {name}" for name in (WASM, SOURCE)}


def _enforcers(folder):
    source = opa.write_folder(folder / "source", {"policy.rego": FILTER})
    (folder / "bundle.tar.gz").write_bytes(opa.build(source, "kafka/filter"))
    resources = {
        name: [rego("filter", TOPIC, bundlePath=path, filteringEntrypoint="kafka/filter")]
        for name, path in [(WASM, "bundle.tar.gz"), (SOURCE, "source")]
    }
    resources[DECODING] = [cel("decoded", "value != null"), policy("decoded", ["decoded"], TOPIC)]
    return {name: Enforcer.from_path(write(folder / "policy.yaml", *each)) for name, each in resources.items()}


def _opa_bench(folder, value):
    (folder / "input.json").write_bytes(value)
    options = ["--format", "json", "--metrics=false", "--bundle", folder / "source", "--input", folder / "input.json"]
    result = orjson.loads(opa.opa("bench", *options, "data.kafka.filter"))
    microseconds = result["T"] / result["N"] / 1000
    return Run(1e6 / microseconds, microseconds)


def _growth(enforcer, batches):
    before = psutil.Process().memory_info().rss
    for number in range(EVALUATIONS // engine.BATCH):
        enforcer.evaluate(batches[number % len(batches)])
    return (psutil.Process().memory_info().rss - before) / 2**20


def measure(rounds):
    values = reference().values
    records = [Record(TOPIC, value) for value in values]
    batches = engine.batches(records)
    with tempfile.TemporaryDirectory() as name:
        enforcers = _enforcers(Path(name))
        wasm, source = ([each.outcome for each in enforcers[kind].evaluate(records)] for kind in (WASM, SOURCE))
        if wasm != source or set(wasm) != {"drop", "forward"}:
            sys.exit("the Rego evaluators disagree, or the filter is constant")
        results = {name: [] for name in (*enforcers, OPA)}
        for number in range(rounds):
            contenders = {name: (enforcer.evaluate, batches[:50]) for name, enforcer in enforcers.items()}
            for contender, runs in engine.in_turns(contenders, 1).items():
                results[contender] += runs
            results[OPA].append(_opa_bench(Path(name), values[number]))
        return results | {label: _growth(enforcers[name], batches) for name, label in GROWTH.items()}


def cost_against_opa(results, name):
    """`opa bench` parses its input once, before it starts to time, so decoding is taken off our side too."""
    rounds = zip(results[name], results[DECODING], results[OPA], strict=True)
    return [(1 / own.rate - 1 / decoding.rate) * peer.rate for own, decoding, peer in rounds]
