"""The engine alone, on one core, beside what only parsing and printing the same records costs."""

import sys
import time
from datetime import datetime
from pathlib import Path

import fastavro
import orjson

from bench.workload import POLICY, Run, sample_orders
from tests.support.encodings import compile_proto, write_avro
from tests.support.registry import RegistryDouble, frame
from tidegate import Enforcer, Record
from tidegate.demo.pipeline import SCHEMA

BATCH = 1000


def _timed(work, batches):
    started, cpu = time.perf_counter(), time.process_time()
    for batch in batches:
        work(batch)
    count = sum(map(len, batches))
    return Run(count / (time.perf_counter() - started), (time.process_time() - cpu) / count * 1e6)


def _batches(items):
    return [items[start : start + BATCH] for start in range(0, len(items), BATCH)]


def _encoded(values, registry):
    """The same orders as each format's own library writes them."""
    avro_text, proto_text = SCHEMA.read_text(), Path(__file__).with_name("order.proto").read_text()
    avro_id, proto_id = registry.add("avro", avro_text), registry.add("protobuf", proto_text, "PROTOBUF")
    avro, proto = fastavro.parse_schema(orjson.loads(avro_text)), compile_proto(proto_text)("example.Order")
    orders = [orjson.loads(value) for value in values]
    for order in orders:
        order["createdAt"] = datetime.fromisoformat(order["createdAt"])
    return {
        "JSON": values,
        "Avro": [frame(avro_id, write_avro(avro, order)) for order in orders],
        "Protobuf": [frame(proto_id, b"\0" + proto(**order).SerializeToString()) for order in orders],
    }


def measure(rounds):
    values = [orjson.dumps(order) for order in sample_orders()]
    contenders, findings = {}, []
    with RegistryDouble() as registry:
        enforcer = Enforcer.from_path(POLICY, schema_registry=registry.url)
        for name, encoded in _encoded(values, registry).items():
            print(f"{len(encoded):,} records in {name}, {sum(map(len, encoded)) / len(encoded):.0f} bytes on average")
            records = [Record("orders", value) for value in encoded]
            findings.append([(verdict.outcome, verdict.violations) for verdict in enforcer.evaluate(records)])
            contenders[f"Enforcer.evaluate, {name}"] = (enforcer.evaluate, _batches(records))
    if any(each != findings[0] for each in findings):
        sys.exit("the formats gave different verdicts")
    contenders |= {
        "orjson loads and dumps": (
            lambda batch: [orjson.dumps(orjson.loads(value)) for value in batch],
            _batches(values),
        ),
    }
    runs = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            runs[name].append(_timed(*contender))
    return {name: each[1:] for name, each in runs.items()}
