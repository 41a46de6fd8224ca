"""Avro, with fastavro as the oracle."""

import random
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import fastavro
import orjson
import pytest

from tests.conftest import hashed
from tests.support.encodings import read_avro, record, write_avro
from tests.support.registry import frame
from tests.support.resources import cel, json_schema, mask, masking, policy
from tests.support.wire import varint
from tidegate import Record

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
UUID = {"type": "string", "logicalType": "uuid"}
DATE = {"type": "int", "logicalType": "date"}
TIMESTAMP = {"type": "long", "logicalType": "timestamp-micros"}
ENUM = {"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]}


class Oracle:
    """Makes a value of a schema, and what masking some field names must make of it."""

    def __init__(self, schema, rng):
        self.rng, self.named = rng, {}
        self.schema = fastavro.parse_schema(schema, self.named, _ignore_default_error=True)
        types = {}
        for definition in self.named.values():
            for field in definition.get("fields", []):
                types.setdefault(field["name"], []).append(field["type"])
        self.methods = {}
        for name, kinds in types.items():
            methods = ["redact", None, None]
            methods += ["hash"] * 2 * all(kind == "string" for kind in kinds)
            methods += ["nullify"] * 2 * all(isinstance(kind, list) and "null" in kind for kind in kinds)
            if method := rng.choice(methods):
                self.methods[name] = method
        self.methods = self.methods or {next(iter(types)): "redact"}

    def make(self, schema, redact=False, depth=0):
        rng = self.rng
        schema = self.named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
        if isinstance(schema, list):
            branch = "null" if depth > 4 and "null" in schema else rng.choice(schema)
            value, expected = self.make(branch, redact, depth + 1)
            return (branch if isinstance(branch, str) else branch.get("name", branch["type"]), value), expected
        kind = schema["type"]
        if kind == "record":
            value, expected = {}, {}
            for field in schema["fields"]:
                name, method = field["name"], self.methods.get(field["name"])
                value[name], masked = self.make(field["type"], redact or method == "redact", depth + 1)
                expected[name] = (
                    None if method == "nullify" else hashed(masked) if method == "hash" and not redact else masked
                )
            return value, expected
        if kind in ("array", "map"):
            pairs = [
                self.make(schema.get("items") or schema["values"], redact, depth + 1)
                for _ in range(rng.randrange(4 if depth < 5 else 1))
            ]
            sides = [[pair[side] for pair in pairs] for side in (0, 1)]
            return tuple(
                sides if kind == "array" else [{f"key {at}": each for at, each in enumerate(side)} for side in sides]
            )
        moment = (EPOCH + timedelta(seconds=rng.randrange(2**31)), EPOCH)
        value, blank = {
            "null": (None, None),
            "boolean": (True, False),
            "int": (rng.randrange(-(2**31), 2**31), 0),
            "long": (rng.randrange(-(2**63), 2**63), 0),
            "float": (rng.randrange(1000) / 8, 0),
            "double": (rng.random(), 0),
            "string": ("é" * rng.randrange(100), "****"),
            "bytes": (rng.randbytes(5), b""),
            "fixed": (rng.randbytes(schema.get("size", 0)), bytes(schema.get("size", 0))),
            "enum": (rng.choice(schema.get("symbols", "-")), schema.get("default", schema.get("symbols", "-")[0])),
            "decimal": (Decimal(rng.randrange(-999, 999)).scaleb(-schema.get("scale", 0)), 0),
            "uuid": (uuid.UUID(int=rng.getrandbits(128)), uuid.UUID(int=0)),
            "date": (moment[0].date(), EPOCH.date()),
            "timestamp-millis": moment,
            "timestamp-micros": moment,
        }[schema.get("logicalType", kind)]
        return value, blank if redact else value


def check_against_fastavro(schema, rng, registry, enforcer):
    oracle, schema_id = Oracle(schema, rng), registry.add("t-value", schema)
    engine = enforcer(
        masking("m", "t", *(mask(f"..{name}", method) for name, method in oracle.methods.items())),
        schema_registry=registry.url,
    )
    pairs = [oracle.make(oracle.schema) for _ in range(20)]
    verdicts = engine.evaluate(Record("t", frame(schema_id, write_avro(oracle.schema, value))) for value, _ in pairs)
    for (_, expected), verdict in zip(pairs, verdicts, strict=True):
        assert (verdict.reasons, verdict.value[:5]) == ([], frame(schema_id, b""))
        assert read_avro(oracle.schema, verdict.value[5:]) == expected


def test_real_schemas(testdata, registry, enforcer):
    """Reads the Avro schemas of the outside test data."""
    files = sorted((testdata / "avro").glob("*/*.avsc"))
    assert len(files) == 40
    for file in files:
        check_against_fastavro(orjson.loads(file.read_bytes()), random.Random(file.name), registry, enforcer)


def random_schema(rng):
    names = []

    def new_record(depth):
        names.append(name := f"R{len(names)}")
        return record(name, **{f"f{number}": kind(depth + 1) for number in rng.sample(range(12), rng.randint(1, 5))})

    def kind(depth):
        unique = f"N{rng.getrandbits(40)}"
        leaves = [
            "boolean",
            "int",
            "long",
            "float",
            "double",
            "bytes",
            "string",
            "string",
            DECIMAL,
            UUID,
            DATE,
            TIMESTAMP,
        ]
        leaves += [
            ENUM | {"name": unique},
            {"type": "fixed", "name": unique, "size": 3},
            DECIMAL | {"type": "fixed", "name": unique, "size": 14},
        ]
        match rng.randrange(9 if depth < 4 else 3):
            case 3:
                return new_record(depth)
            case 4:
                return {"type": "array", "items": kind(depth + 1)}
            case 5:
                return {"type": "map", "values": kind(depth + 1)}
            case 6:
                return rng.sample(["null", "string", "long", new_record(depth)], 4)
            case 7:
                return ["null", "R0"]
        return rng.choice(leaves)

    return new_record(0)


def test_seeded_random_schemas(registry, enforcer):
    for seed in range(60):
        rng = random.Random(seed)
        check_against_fastavro(random_schema(rng), rng, registry, enforcer)


@pytest.fixture
def evaluate(registry, enforcer):
    def run(schema, payload, *resources):
        value = frame(
            registry.add("t-value", schema), payload if isinstance(payload, bytes) else write_avro(schema, payload)
        )
        return enforcer(*resources, schema_registry=registry.url).evaluate([Record("t", value)])[0]

    return run


ID = uuid.UUID("a6cecc1b-78e5-4061-b311-d8a3c2ce6f44")
LOGICAL = record("R", price=DECIMAL, id=UUID, day=DATE, at=TIMESTAMP, colour=ENUM, maybe=["null", "int"], ratio="float")
SAMPLE = {
    "price": Decimal("1234567890123456789012.10"),
    "id": ID,
    "day": date(2026, 1, 31),
    "at": EPOCH,
    "colour": "BLUE",
    "maybe": 7,
    "ratio": 1.1,
}


def test_rules_see_plain_data(evaluate):
    expression = (
        f"value.price > 1.2e21 && value.id == '{ID}' && value.day.getMonth() == 0 && value.at == timestamp(0)"
        " && value.colour == 'BLUE' && value.maybe == 7 && value.ratio == 1.1"
    )
    shape = {"price": {"type": "number"}, "day": {"const": "2026-01-31"}, "at": {"const": "1970-01-01T00:00:00Z"}}
    rules = [cel("c", expression), json_schema("s", {"properties": shape, "required": list(shape)})]
    assert (
        evaluate(LOGICAL, SAMPLE, *rules, policy("p", ["c", "s", "enforce_avro", "enforce_schema_id"], "t")).reasons
        == []
    )


@pytest.mark.parametrize(
    ("field", "method", "options", "result"),
    [
        ("price", "constant", {"value": -0.5}, Decimal("-0.50")),
        ("price", "hash", {"as": "long"}, int(hashed("1234567890123456789012.1")[:16], 16) >> 1),
        ("price", "constant", {"value": 0.001}, "R.price (decimal)"),
        ("price", "hash", {}, "R.price (decimal)"),
        ("id", "hash", {}, uuid.UUID(hashed(str(ID))[:32])),
        ("id", "partial", {}, "R.id (uuid)"),
        ("day", "constant", {"value": "2000-01-01"}, date(2000, 1, 1)),
        ("at", "hash", {"as": "long"}, "R.at (timestamp)"),
        ("colour", "hash", {}, "R.colour (enum)"),
        ("colour", "remove", {}, "R.colour (enum)"),
        ("maybe", "remove", {}, None),
        ("maybe", "hash", {"as": "long"}, "R.maybe (null or int)"),
    ],
)
def test_a_result_is_held_by_the_schema_or_blocks(evaluate, field, method, options, result):
    verdict = evaluate(LOGICAL, SAMPLE, masking("m", "t", mask(field, method, **options)))
    if isinstance(result, str):
        assert (verdict.outcome, verdict.value) == ("block", None)
        assert f"{result} cannot hold the result of {method}" in verdict.reasons[0]
    else:
        assert read_avro(LOGICAL, verdict.value[5:]) == read_avro(LOGICAL, write_avro(LOGICAL, SAMPLE)) | {
            field: result
        }


def test_blocks_keep_their_bounds_and_get_new_sizes(evaluate):
    schema, (a, b, stars) = {"type": "array", "items": "string"}, (b"\x02a", b"\x02b", b"\x08****")
    payload = varint(-2) + varint(4) + a + b + varint(1) + a + varint(1) + b + b"\0"
    verdict = evaluate(schema, payload, masking("m", "t", mask("[1]", "redact"), mask("[2]", "remove")))
    assert verdict.value[5:] == varint(-2) + varint(7) + a + stars + varint(1) + b + b"\0"


@pytest.mark.parametrize(
    ("schema", "payload", "reason"),
    [
        ({"type": "array", "items": "null"}, varint(2**62) + b"\0", "far more fields"),
        ({"type": "array", "items": record("Empty")}, varint(60_000) * 6 + b"\0", "far more fields"),
        ({"type": "string"}, varint(2**62) + b"a", "a bad length"),
        ({"type": "string"}, varint(-1), "a bad length"),
        (record("Loop", again="Loop"), b"", "nests deeper"),
        ({"type": "int"}, b"\x02hidden", "bytes after the value"),
        (DECIMAL, varint(100_000) + b"\x7f" * 100_000, "a bad length"),
    ],
    ids=range(7),
)
def test_lengths_and_counts_are_not_trusted(evaluate, schema, payload, reason):
    assert reason in evaluate(schema, payload, masking("m", "t", mask("$", "redact"))).reasons[0]


def test_damaged_records_are_blocked_or_stay_readable(registry, enforcer):
    rng = random.Random(5)
    schema = record(
        "R", a={"type": "map", "values": ["null", "string", "R"]}, b={"type": "array", "items": "long"}, c="string"
    )
    whole = write_avro(
        schema, {"a": {"x": {"a": {"y": "text"}, "b": [], "c": ""}, "z": None}, "b": [1, 300], "c": "end"}
    )
    damaged = [
        whole[:at] + rng.randbytes(rng.randrange(2)) + whole[at + 1 :] for at in rng.choices(range(len(whole)), k=5000)
    ]
    schema_id, engine = (
        registry.add("t-value", schema),
        enforcer(masking("m", "t", mask("..c", "redact")), schema_registry=registry.url),
    )
    passed = [
        each.value for each in engine.evaluate(Record("t", frame(schema_id, each)) for each in damaged) if each.value
    ]
    assert 100 < len(passed) < 4900
    assert {read_avro(schema, value[5:])["c"] for value in passed} == {"****"}


def test_a_tag_beside_a_named_type_masks_each_use_of_it(enforcer, registry):
    name = {"type": "record", "name": "Name", "confluent:tags": ["PII"], "fields": [{"name": "a", "type": "string"}]}
    schema = {"type": "record", "name": "Pair", "fields": [{"name": "x", "type": name}, {"name": "y", "type": "Name"}]}
    schema_id = registry.add("pair", orjson.dumps(schema).decode())
    tagged = enforcer(masking("m", "t", {"tag": "PII", "with": "redact"}), schema_registry=registry.url)
    before, after = (frame(schema_id, write_avro(schema, {"x": {"a": a}, "y": {"a": a}})) for a in ("Ada", "****"))
    assert tagged.evaluate([Record("t", before)])[0].value == after
