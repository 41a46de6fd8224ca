"""Made-up types, with their schemas in three formats, records of them, and rules that suit them.

It leaves out the cases in which Tidegate differs from Confluent's Python client on purpose.
"""

import itertools
import uuid
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from tests.support.contracts import condition, on_fields

TAGS = ["PII", "pii", "MONEY"]
TEXTS = ["", "a", "EUR", "ada@example.org", "10.0.0.1", "::1", "https://example.org/a", "né ñ", str(uuid.UUID(int=7))]
VALUES = {
    "string": TEXTS,
    "int": [-3, 0, 1, 2, 7],
    "long": [-(2**40), 0, 1, 5, 2**53 + 1],
    "uint": [0, 1, 5, 2**63 + 1],
    "double": [-1.5, 0.0, 0.1, 2.5],
    "float": [-1.5, 0.0, 0.25, 2.5],
    "boolean": [False, True],
    "bytes": [b"", b"a", b"abc"],
    "fixed": [b"abc", b"xyz"],
    "enum": ["A", "B", "C"],
    "uuid": [uuid.UUID(int=0), uuid.UUID(int=7)],
    "date": [date(1970, 1, 2), date(1970, 1, 8), date(2024, 2, 29)],
    "timestamp": [datetime(year, 3, 1, 12, 30, tzinfo=UTC) for year in (1999, 2024, 2200)],
    "duration": [timedelta(0), timedelta(seconds=1.5), timedelta(hours=2)],
    "decimal": [Decimal(text) for text in ("-7.25", "0.00", "0.10", "2.50", "12345678901234567.89")],
    "wrapper": TEXTS[:4],
}
_COMMON = ["string", "string", "int", "double", "boolean", "enum"]
_LEAVES = {
    "AVRO": [*_COMMON, "long", "float", "bytes", "fixed", "uuid", "date", "timestamp", "decimal"],
    "PROTOBUF": [*_COMMON, "long", "uint", "float", "bytes", "timestamp", "duration", "decimal", "wrapper"],
    "JSON": _COMMON,
}
_TYPE_NAMES = {"string": "STRING", "int": "INT", "long": "LONG", "double": "DOUBLE", "boolean": "BOOLEAN"}


@dataclass
class Type:
    kind: str
    name: str = ""
    # A record's fields, a union's branches, or the one type that it holds.
    inner: list["Type"] = field(default_factory=list)
    # Of the field that has this type.
    field_name: str = ""
    tags: list[str] = field(default_factory=list)

    def everything(self):
        return [self, *(each for inner in self.inner for each in inner.everything())]


class Maker:
    def __init__(self, format, random):
        self.format, self.random, self._numbers = format, random, itertools.count()
        self.root = self._record(0)

    def _record(self, depth):
        record = Type("record", f"R{next(self._numbers)}")
        for _ in range(self.random.randint(2, 3 if depth else 6)):
            kind = self._held(depth + 1)
            if wrapper := self.random.choice([None, None, None, "optional", "optional", "array", "map"]):
                kind = Type(wrapper, inner=[kind])
            elif self.format == "JSON" and self.random.random() < 0.2:
                kind = Type("union", inner=[Type("string"), Type("int"), self._record(2), self._record(2)])
            kind.field_name = f"f{next(self._numbers)}"
            kind.tags = self.random.sample(TAGS, self.random.choice([0, 0, 1, 2]))
            record.inner.append(kind)
        return record

    def _held(self, depth):
        if depth < 3 and self.random.random() < 0.2:
            return self._record(depth)
        return Type(self.random.choice(_LEAVES[self.format]), f"T{next(self._numbers)}")

    def value(self, kind):
        random, [first, *_] = self.random, kind.inner or [None]
        match kind.kind:
            case "record":
                members = {each.field_name: self.value(each) for each in kind.inner}
                leaves_out = self.format == "JSON" and random.random() < 0.5
                return {name: each for name, each in members.items() if each is not None or not leaves_out} or members
            case "optional":
                return None if random.random() < 0.3 else self.value(first)
            case "union":
                return self.value(random.choice(kind.inner))
            case "array":
                return [self.value(first) for _ in range(random.randint(0, 2))]
            case "map":
                return {key: self.value(first) for key in random.sample(self._keys(first), random.randint(0, 2))}
        return random.choice(VALUES[kind.kind])

    def _keys(self, held):
        return [1, 2, -3] if self.format == "PROTOBUF" and held.kind in ("int", "record") else ["a", "b", "c"]

    def schema(self):
        if self.format == "AVRO":
            return self._avro(self.root) | {"namespace": "shop"}
        if self.format == "JSON":
            definitions = {}
            return self._json(self.root, definitions) | {"definitions": definitions}
        files = ["confluent/meta", "confluent/type/decimal"]
        files += [f"google/protobuf/{name}" for name in ("timestamp", "duration", "wrappers")]
        imports = "".join(f'import "{file}.proto";' for file in files)
        messages = "\n".join(self._message(each) for each in self.root.everything() if each.kind == "record")
        return f'syntax = "proto3"; package shop; {imports} enum Letter {{ A = 0; B = 1; C = 5; }}\n{messages}'

    def _avro(self, kind):
        inner = [self._avro(each) for each in kind.inner]
        if kind.kind == "record":
            fields = zip(kind.inner, inner, strict=True)
            listed = [{"name": it.field_name, "type": own, "confluent:tags": it.tags} for it, own in fields]
            return {"type": "record", "name": kind.name, "fields": listed}
        return {
            "optional": ["null", *inner],
            "array": {"type": "array", "items": inner and inner[0]},
            "map": {"type": "map", "values": inner and inner[0]},
            "enum": {"type": "enum", "name": kind.name, "symbols": VALUES["enum"]},
            "fixed": {"type": "fixed", "name": kind.name, "size": 3},
            "uuid": {"type": "string", "logicalType": "uuid"},
            "date": {"type": "int", "logicalType": "date"},
            "timestamp": {"type": "long", "logicalType": "timestamp-micros"},
            "decimal": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2},
        }.get(kind.kind, kind.kind)

    def _json(self, kind, definitions):
        # The Python client cannot follow a reference that lies inside a branch.
        if kind.kind in ("optional", "union") and any(
            below.kind == "record" for branch in kind.inner for below in branch.everything()[1:]
        ):
            definitions = None
        inner, form = [self._json(each, definitions) for each in kind.inner], self.random.randrange(3)
        match kind.kind:
            case "record":
                fields = zip(kind.inner, inner, strict=True)
                properties = {it.field_name: own | {"confluent:tags": it.tags} for it, own in fields}
                schema = {"type": "object", "properties": properties, "additionalProperties": False}
                if form == 0 or kind is self.root or definitions is None:
                    return schema
                definitions[kind.name] = schema
                return {"$ref": f"#/definitions/{kind.name}"} if form == 1 else {"allOf": [schema]}
            case "optional" if form == 0 and "type" in inner[0] and "enum" not in inner[0]:
                return inner[0] | {"type": ["null", inner[0]["type"]]}
            case "optional":
                return {"oneOf": [{"type": "null"}, *inner]}
            case "union":
                return {"anyOf" if form else "oneOf": inner}
            case "array":
                return {"type": "array", "items": inner[0]}
            case "map":
                return {"type": "object", "additionalProperties": inner[0]}
            case "enum":
                return {"type": "string", "enum": VALUES["enum"]}
        return {"type": {"int": "integer", "double": "number"}.get(kind.kind, kind.kind)}

    def _message(self, record):
        names = {"int": "sint32", "long": "int64", "uint": "uint64", "boolean": "bool", "enum": "Letter"}
        names |= {"timestamp": "google.protobuf.Timestamp", "duration": "google.protobuf.Duration"}
        names |= {"wrapper": "google.protobuf.StringValue", "decimal": "confluent.type.Decimal"}
        lines = []
        for number, kind in enumerate(record.inner, 1):
            held = kind.inner[0] if kind.kind in ("optional", "array", "map") else kind
            name = held.name if held.kind == "record" else names.get(held.kind, held.kind)
            key = "string" if "a" in self._keys(held) else "int32"
            written = {"optional": f"optional {name}", "array": f"repeated {name}", "map": f"map<{key}, {name}>"}
            tags = f" [(confluent.field_meta) = {{tags: {kind.tags}}}]" if kind.tags else ""
            lines.append(f"{written.get(kind.kind, name)} {kind.field_name} = {number}{tags};")
        return f"message {record.name} {{ {' '.join(lines)} }}"

    def path_tags(self):
        """The registry's `metadata.tags`."""
        name = self.random.choice(self.root.everything()).field_name or "f?"
        patterns = [f"**.{name}", f"$.{name}" if self.format == "JSON" else f"shop.*.{name}", f"**.{name[:2]}*"]
        return {self.random.choice(patterns): [self.random.choice(TAGS)]}

    def rule(self, name):
        random = self.random
        if random.random() < 0.5:
            guard = f"{self._test(self.root, 'message')} ; " if random.random() < 0.3 else ""
            rule = condition(name, guard + self._test(self.root, "message"))
        else:
            rule = self._field_rule(name)
        return rule | random.choice(
            [
                *[{}] * 12,
                {"mode": "WRITEREAD"},
                {"mode": "READ"},
                {"disabled": True},
                {"onFailure": "NONE"},
                {"onFailure": "ERROR"},
                {"onSuccess": "ERROR", "onFailure": "NONE"},
                {"mode": "WRITEREAD", "onFailure": "ERROR,NONE"},
                {"mode": "WRITEREAD", "onFailure": "NONE,ERROR"},
            ]
        )

    def _field_rule(self, name):
        random = self.random
        holder = random.choice([each for each in self.root.everything() if each.kind == "record"])
        plain = [each for each in holder.inner if not each.inner and each.kind != "enum"]
        own = random.choice(plain if plain and random.random() < 0.6 else holder.inner)
        held = own.inner[0] if own.kind in ("optional", "array", "map") else own
        may_have_tags = all(each.kind != "boolean" for each in self.root.everything())
        tags = {"tags": random.sample(TAGS, random.randint(1, 2))} if may_have_tags and random.random() < 0.5 else {}
        named = random.choice([f"name == '{own.field_name}'", f"fullName.endsWith('.{own.field_name}')"])
        type_name = random.choice([*_TYPE_NAMES.values(), "NULL", "BYTES", "FLOAT"])
        full_name = f"$.{own.field_name}" if self.format == "JSON" else f"shop.{holder.name}.{own.field_name}"
        choices = [
            f"{named} ; {self._test(holder, 'message')}",
            f"{named} ; typeName == '{_TYPE_NAMES.get(held.kind, type_name)}'",
            f"typeName == '{type_name}' ; size(tags) < {random.randint(0, 2)}",
            f"'{random.choice(TAGS)}' in tags ; typeName != '{type_name}'",
            f"typeName == 'STRING' ; {self._test(Type('string'), 'value')}",
            f"typeName == 'BOOLEAN' ; {self._test(Type('boolean'), 'value')}",
            f" ; fullName != '{full_name}'",
        ]
        if held.kind != "union":
            choices += [f"{named} ; {self._test(held, 'value')}"] * 5
        return on_fields(name, random.choice(choices), **tags)

    def _test(self, kind, at):
        random, [first, *_] = self.random, kind.inner or [None]
        order, form = random.choice(["<", "<=", ">", ">="]), random.randrange(10)
        match kind.kind:
            # The Python client does not let && or || outweigh a decimal's error.
            case "record" if form == 0 and all(each.kind != "decimal" for each in kind.everything()):
                return f"({self._test(kind, at)} {random.choice(['&&', '||'])} !({self._test(kind, at)}))"
            case "record":
                own = random.choice(kind.inner)
                # Within a macro, the Python client takes every Protobuf field to be set.
                tests_presence = form == 1 and not (self.format == "PROTOBUF" and at.startswith("e"))
                return f"has({at}.{own.field_name})" if tests_presence else self._test(own, f"{at}.{own.field_name}")
            case "optional" if form < 3 and self.format != "PROTOBUF":
                return f"type({at}) == null_type"
            case "optional":
                return self._test(first, at)
            case "union":
                return f"type({at}) == type({random.choice(['', 1])!r})"
            case "array" | "map" if form < 3:
                return f"size({at}) {order} 1"
            case "array":
                return f"{at}.{random.choice(['all', 'exists'])}(e, {self._test(first, 'e')})"
            case "map" if form < 5:
                return f"{random.choice(self._keys(first))!r} in {at}"
            case "map":
                return self._test(first, f"{at}[{random.choice(self._keys(first))!r}]")
        return random.choice(self._comparisons(kind.kind, at, order))

    def _comparisons(self, kind, at, order):
        random = self.random
        match kind:
            case "string" | "wrapper" | "uuid":
                check = random.choice(["isEmail", "isHostname", "isIpv4", "isIpv6", "isUri", "isUuid"])
                return [
                    f"{at}.{check}()",
                    f"size({at} + {at}) {order} 5",
                    f"{at}.matches('^[a-z]')",
                    f"{at}.contains('a')",
                ]
            case "int" | "long" | "date":
                return [f"{at} {order} 2", f"{at} % 2 == 1", f"{at} - 1 {order} 0"]
            case "uint":
                return [f"{at} {order} 1u", f"{at} - 1u < 4u", f"type({at}) == uint"]
            case "double" | "float":
                return [f"{at} {order} 0.1", f"{at} * 2.0 {order} 0.5"]
            case "boolean":
                return [at, f"!{at}"]
            case "bytes" | "fixed":
                return [f"size({at} + {at}) {order} 2", f"string({at}).startsWith('a')"]
            case "enum":
                return [f"{at} {order} 1", f"{at} == 5"] if self.format == "PROTOBUF" else [f"{at} {order} 'B'"]
            case "timestamp":
                return [f"{at} {order} now", f"{at} {order} timestamp(1709296200000, 3)", f"{at}.getFullYear() > 2000"]
            case "duration":
                return [f"{at} {order} duration('1500ms')"]
        number = f"decimal({at})"
        if at.startswith("e"):
            # Within a macro, the Python client finds no function with a dot in its name.
            return [f"double({number}) {order} 0.1"]
        changed = random.choice(
            [
                number,
                *(f"decimals.{name}({number})" for name in ("neg", "abs", "floor", "ceil", "round", "trunc", "sqrt")),
                *(f"decimals.{name}({number}, 1)" for name in ("round", "trunc")),
                *(
                    f"decimals.{name}({number}, decimal('0.3'))"
                    for name in ("add", "sub", "mul", "div", "mod", "least")
                ),
            ]
        )
        bound = random.choice(["0", "0.1", "2.5", "3", "-7.3", "12345678901234567.88"])
        return [f"decimals.{name}({changed}, decimal('{bound}'))" for name in ("eq", "lt", "le", "gt", "ge")]
