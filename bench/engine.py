"""The engine alone, on one core, beside what only parsing and printing the same records costs."""

import os
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import fastavro
import orjson

from bench.workload import POLICY, Run, reference
from tests.support.encodings import compile_proto, write_avro
from tests.support.registry import RegistryDouble, frame
from tidegate import Enforcer, Record
from tidegate.demo.pipeline import SCHEMA

BATCH = 1000
JSON, AVRO, PROTOBUF = (f"Enforcer.evaluate, {name}" for name in ("JSON", "Avro", "Protobuf"))
ORJSON = "orjson loads and dumps"


def _timed(work, batches):
    started, cpu = time.perf_counter(), time.process_time()
    for batch in batches:
        work(batch)
    count = sum(map(len, batches))
    return Run(count / (time.perf_counter() - started), (time.process_time() - cpu) / count * 1e6)


@contextmanager
def _one_core():
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def batches(items, size=BATCH):
    return [items[start : start + size] for start in range(0, len(items), size)]


def in_turns(contenders, rounds):
    """A contender is a function and the batches to call it with. A first round warms up."""
    runs = {name: [] for name in contenders}
    with _one_core():
        for _ in range(rounds + 1):
            for name, contender in contenders.items():
                runs[name].append(_timed(*contender))
    return {name: each[1:] for name, each in runs.items()}


def _encoded(values, registry):
    """The same orders as each format's own library writes them."""
    avro_text, proto_text = SCHEMA.read_text(), Path(__file__).with_name("order.proto").read_text()
    avro_id, proto_id = registry.add("avro", avro_text), registry.add("protobuf", proto_text, "PROTOBUF")
    avro, proto = fastavro.parse_schema(orjson.loads(avro_text)), compile_proto(proto_text)("example.Order")
    orders = [orjson.loads(value) for value in values]
    for order in orders:
        order["createdAt"] = datetime.fromisoformat(order["createdAt"])
    return {
        JSON: values,
        AVRO: [frame(avro_id, write_avro(avro, order)) for order in orders],
        PROTOBUF: [frame(proto_id, b"\0" + proto(**order).SerializeToString()) for order in orders],
    }


def measure(rounds):
    values = reference().values
    contenders, findings = {}, []
    with RegistryDouble() as registry:
        enforcer = Enforcer.from_path(POLICY, schema_registry=registry.url)
        for name, encoded in _encoded(values, registry).items():
            records = [Record("orders", value) for value in encoded]
            findings.append([(verdict.outcome, verdict.violations) for verdict in enforcer.evaluate(records)])
            contenders[name] = (enforcer.evaluate, batches(records))
    if any(each != findings[0] for each in findings):
        sys.exit("the formats gave different verdicts")
    contenders[ORJSON] = (lambda batch: [orjson.dumps(orjson.loads(value)) for value in batch], batches(values))
    return in_turns(contenders, rounds)
