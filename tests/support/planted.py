"""Random records with a marker in every leaf, written in each format.

A shape is "text", "number", a dict of members' shapes, or a pair: ("list", shape), ("map", shape), ("json", dict) for a
string that holds JSON, or ("any", dict) for what Protobuf packs into an Any.
"""

import itertools

import orjson

from tests.support.debezium import connect
from tests.support.encodings import compile_proto, record, write_avro
from tests.support.registry import frame

FORMATS = ["json", "avro", "protobuf", "connect"]


def random_shape(rng, depth=0):
    def member():
        kind = rng.choice(["text", "number", *(["object", "list", "map", "json", "any"] if depth < 3 else [])])
        if kind in ("list", "map"):
            return kind, rng.choice(["text", "number", random_shape(rng, depth + 1)])
        inner = kind if kind in ("text", "number") else random_shape(rng, depth + 1)
        return (kind, inner) if kind in ("json", "any") else inner

    return {name: member() for name in rng.sample("abcde", rng.randint(1, 4))}


class Planted:
    """`markers` has each leaf's marker by its steps, in which an element or entry is `*`."""

    def __init__(self, shape, rng):
        self.shape, self.markers, self._rng = shape, [], rng
        self.data = self._fill(shape, ())

    def _fill(self, shape, steps):
        match shape:
            case "text" | "number":
                number = self._rng.randrange(2**50, 2**52)
                self.markers.append((steps, number))
                return f"M{number}" if shape == "text" else number
            case ("list", inner):
                return [self._fill(inner, (*steps, "*")) for _ in range(self._rng.randint(1, 2))]
            case ("map", inner):
                return {"k": self._fill(inner, (*steps, "*"))}
            case ("json", inner):
                return orjson.dumps(self._fill(inner, steps)).decode()
            case ("any", inner):
                return self._fill(inner, steps)
        return {name: self._fill(inner, (*steps, name)) for name, inner in shape.items()}

    def encode(self, format, registry):
        names = (f"T{number}" for number in itertools.count())
        if format == "avro":
            schema = _avro(self.shape, names)
            return frame(registry.add("s", schema), write_avro(schema, self.data))
        if format == "protobuf":
            messages = {}
            _proto(self.shape, names, messages)
            text = 'syntax = "proto3"; import "google/protobuf/any.proto";'
            text += "".join(f"message {name} {{ {fields} }}" for name, (_, fields) in messages.items())
            classes, named = compile_proto(text), {id(shape): name for name, (shape, _) in messages.items()}
            message = _message(self.shape, self.data, lambda shape: classes(named[id(shape)]))
            return frame(registry.add("s", text, "PROTOBUF"), b"\0" + message.SerializeToString())
        return orjson.dumps(connect(_connect(self.shape)["fields"], self.data) if format == "connect" else self.data)


def shows(number, content):
    """As digits, or as Protobuf's or Avro's varint."""
    varints = (bytes(each >> shift & 127 | 128 for shift in range(0, 49, 7)) for each in (number, number << 1))
    return any(form in content for form in (str(number).encode(), *varints))


def _avro(shape, names):
    match shape:
        case "text" | ("json", _):
            return "string"
        case "number":
            return "long"
        case ("list", inner):
            return {"type": "array", "items": _avro(inner, names)}
        case ("map", inner):
            return {"type": "map", "values": _avro(inner, names)}
        case ("any", inner):
            return _avro(inner, names)
    name = next(names)
    return record(name, **{field: ["null", _avro(inner, names)] for field, inner in shape.items()})


def _connect(shape):
    match shape:
        case "text" | ("json", _):
            own = {"type": "string"}
        case "number":
            own = {"type": "int64"}
        case ("list", inner):
            own = {"type": "array", "items": _connect(inner)}
        case ("map", inner):
            own = {"type": "map", "keys": {"type": "string"}, "values": _connect(inner)}
        case ("any", inner):
            own = _connect(inner)
        case _:
            own = {"type": "struct", "fields": [_connect(inner) | {"field": name} for name, inner in shape.items()]}
    return own | {"optional": True}


def _proto(shape, names, messages):
    match shape:
        case "text" | ("json", _):
            return "string"
        case "number":
            return "int64"
        case ("list", inner):
            return f"repeated {_proto(inner, names, messages)}"
        case ("map", inner):
            return f"map<string, {_proto(inner, names, messages)}>"
        case ("any", inner):
            _proto(inner, names, messages)
            return "google.protobuf.Any"
    # First, so that the root is the file's first message.
    messages[name := next(names)] = None
    fields = [f"{_proto(inner, names, messages)} {field} = {at};" for at, (field, inner) in enumerate(shape.items(), 1)]
    messages[name] = shape, " ".join(fields)
    return name


def _message(shape, data, class_of):
    match shape:
        case "text" | "number" | ("json", _):
            return data
        case ("list", inner):
            return [_message(inner, each, class_of) for each in data]
        case ("map", inner):
            return {name: _message(inner, each, class_of) for name, each in data.items()}
        case ("any", inner):
            packed = _message(inner, data, class_of)
            return {"type_url": f"type.googleapis.com/{packed.DESCRIPTOR.name}", "value": packed.SerializeToString()}
    return class_of(shape)(**{name: _message(inner, data[name], class_of) for name, inner in shape.items()})


def random_policy(planted, rng):
    """The fields of a masking policy with `keep`, and the markers that it lets pass."""
    chosen = [steps[: rng.randint(1, len(steps))] for steps, _ in planted.markers if rng.random() < 0.3]
    masked = [steps for steps, _ in planted.markers if rng.random() < 0.15]

    def below(prefixes):
        return {number for steps, number in planted.markers if any(steps[: len(each)] == each for each in prefixes)}

    masks = [{"path": ".".join(steps), "with": rng.choice(["redact", "token", "hash"])} for steps in masked]
    otherwise = rng.choice(["redact", "nullify", "remove", "block"])
    return {"keep": [".".join(steps) for steps in chosen], "otherwise": otherwise}, masks, below(chosen) - below(masked)
