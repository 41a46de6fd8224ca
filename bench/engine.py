"""The engine alone, on one core, beside what only parsing and printing the same records costs."""

import os
import random
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import fastavro
import orjson

from bench import changes
from bench.workload import POLICY, TOPIC, Run, reference
from tests.support.encodings import compile_proto, write_avro
from tests.support.registry import RegistryDouble, frame
from tidegate import Enforcer, Record
from tidegate.demo.pipeline import SCHEMA

BATCH = 1000
SLICES = 10
JSON, AVRO, PROTOBUF, MAPS = "JSON", "Avro", "Protobuf", "Protobuf with a map and a packed list"
SHUFFLED, CHANGES, AVRO_CHANGES = "JSON, keys shuffled", "Change events, JSON", "Change events, Avro"
WITH_MAPS = "JSON with the same map and list"


def round_trip(name):
    return f"orjson on: {name}"


def _timed(work, batches):
    started, cpu = time.perf_counter(), time.process_time()
    for batch in batches:
        work(batch)
    return time.perf_counter() - started, time.process_time() - cpu


@contextmanager
def one_core():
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


def _round(contenders):
    """Each does a slice of its batches in turn, so that a slow spell of the machine falls on all alike."""
    spent = {name: [] for name in contenders}
    for turn in range(SLICES):
        for name, (work, batches) in contenders.items():
            spent[name].append(
                _timed(work, batches[len(batches) * turn // SLICES : len(batches) * (turn + 1) // SLICES])
            )
    for name, (_, batches) in contenders.items():
        count, (seconds, cpu) = sum(map(len, batches)), map(sum, zip(*spent[name], strict=True))
        yield name, Run(count / seconds, cpu / count * 1e6)


def in_turns(contenders, rounds):
    """A contender is a function and the batches to call it with. A first round warms up."""
    with one_core():
        _, *runs = (dict(_round(contenders)) for _ in range(rounds + 1))
    return {name: [each[name] for each in runs] for name in contenders}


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


def _with_maps(values, registry):
    """The orders with their address as a map, and with their quantities as a packed list too."""
    text = Path(__file__).with_name("order.proto").read_text()
    text = text.replace("Shipping shipping = 6;", "map<string, string> shipping = 6;")
    text = text.replace("string currency = 10;", "string currency = 10; repeated int32 quantities = 11;")
    schema_id, proto = registry.add("maps", text, "PROTOBUF"), compile_proto(text)("example.Order")
    orders = [orjson.loads(value) for value in values]
    orders = [order | {"quantities": [item["quantity"] for item in order["items"]]} for order in orders]
    messages = (proto(**order | {"createdAt": datetime.fromisoformat(order["createdAt"])}) for order in orders)
    return {
        WITH_MAPS: list(map(orjson.dumps, orders)),
        MAPS: [frame(schema_id, b"\0" + message.SerializeToString()) for message in messages],
    }


def _shuffled(data, rng):
    if isinstance(data, dict):
        return {name: _shuffled(data[name], rng) for name in rng.sample(list(data), len(data))}
    return [_shuffled(each, rng) for each in data] if isinstance(data, list) else data


def _evaluating(enforcer, values):
    return lambda batch: [verdict.value for verdict in enforcer.evaluate(batch)], batches(
        [Record(TOPIC, each) for each in values]
    )


def measure(rounds):
    values, rng, contenders = reference().values, random.Random(3), {}
    with RegistryDouble() as registry:
        encodings = _encoded(values, registry) | _with_maps(values, registry)
        encodings[SHUFFLED] = [orjson.dumps(_shuffled(orjson.loads(value), rng)) for value in values]
        findings = []
        for name, encoded in encodings.items():
            enforcer = Enforcer.from_path(POLICY, schema_registry=registry.url)
            findings.append(
                [
                    (each.outcome, each.violations)
                    for each in enforcer.evaluate(Record(TOPIC, value) for value in encoded)
                ]
            )
            contenders[name] = _evaluating(enforcer, encoded)
        if any(each != findings[0] for each in findings):
            sys.exit("the formats gave different verdicts")
        for name, workload in [(CHANGES, changes.as_json()), (AVRO_CHANGES, changes.as_avro(registry))]:
            encodings[name], contenders[name] = workload.values, _evaluating(workload.enforcer(), workload.values)
        for name in (JSON, SHUFFLED, CHANGES):
            trip = (lambda batch: [orjson.dumps(orjson.loads(value)) for value in batch]), batches(encodings[name])
            contenders[round_trip(name)] = trip
        return in_turns(contenders, rounds)
