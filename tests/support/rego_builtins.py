"""Seeded calls of every built-in that `opa` declares, and `opa eval`'s answers to them."""

import json
import random

from tests.support import opa

TEXTS = [
    *["", "a", "ab", "aXb,a", " a b\t", "É😀ß٣", "😀", "İǅ", ",", ".", "<&>", "a/b"],
    *["%v|%s", "%5d|%.2f|%o", "%t %q %05.1f %e", "%-5s|%5v|%.1s", "%+d %05d %o %.3d", "%8.3f %e %g", "%%%v%"],
    *["12", "-1.50", "1e3", "0x1F", " 7", "true", "null", '{"a": [1, 2.5]}', "a: b"],
    *["YWI=", "YWI", "_-8", "6162", "a=1&a=2+%41", "1.2.3", "1.2.3-rc.1+b", "v1.2.3"],
    *["10.0.0.0/30", "10.0.0.1", "::1/127", "10KB", "1.5Mi", "2m", "1h30m", "-1.5ms", "1d"],
    *["2024-02-29T23:30:00.5+01:00", "2024-02-29", "2006-01-02", "UTC", "Europe/Oslo", "RFC3339"],
    *["a*", "(a)|b?", r"^\w+$", "[", "$1"],
    *["00000000-0000-4000-8000-000000000000", "c2fc67c2-47f2-11ee-b67a-9f3619c7493f"],
]
# Drawn more often for the built-ins whose names start so, which take little else.
FITTING = {
    "net.": ["10.0.0.0/30", "10.0.0.1", "10.0.0.9/28", "::1/127", "::1"],
    "semver.": ["1.2.3", "1.10.0", "1.2.3-rc.1+b", "1.2.3-rc.10"],
    "regex.template_match": ["{", "}", "a{.*}", "ab"],
    "time.parse_ns": ["2006-01-02", "2024-02-29", "RFC3339", "2024-02-29T23:30:00.5+01:00"],
}
NUMBERS = [0, 1, -1, 2, 3, 8, 10, 16, -7, 2.5, -2.5, 0.5, 31]
TIMES = [1706743800_500_000_000, 1709249400_000_000_000, -1, 0]
# Their answers differ from call to call, or need a form of input that these lack.
LEFT_OUT = {"print", "trace", "walk", "eq", "assign", "time.now_ns", "rand.intn", "uuid.rfc4122"}


def _value(rng, kind, name, depth=0):
    kind = kind if rng.random() > 0.08 else {"type": "any"}
    if kind["type"] == "any":
        simple = ["string", "number", "boolean", "null"] + ["array", "object"] * (depth < 2)
        return _value(rng, rng.choice(kind.get("of") or [{"type": each} for each in simple]), name, depth)
    if kind["type"] in ("array", "set"):
        if "static" in kind:
            return [_value(rng, each, name, depth + 1) for each in kind["static"]]
        inner = kind.get("dynamic") or kind.get("of") or {"type": "any"}
        elements = [_value(rng, inner, name, depth + 1) for _ in range(rng.randrange(4))]
        return {"set": elements} if kind["type"] == "set" and depth == 0 else elements
    if kind["type"] == "object":
        inner = kind.get("dynamic", {}).get("value", {"type": "any"})
        return {key: _value(rng, inner, name, depth + 1) for key in rng.sample(["a", "ab", "b"], rng.randrange(3))}
    numbers = NUMBERS + TIMES * 3 * name.startswith("time.")
    texts = TEXTS + [each for start, own in FITTING.items() if name.startswith(start) for each in own * 20]
    return rng.choice({"string": texts, "number": numbers, "boolean": [True, False], "null": [None]}[kind["type"]])


def declared():
    builtins = json.loads(opa.opa("capabilities", "--current"))["builtins"]
    usable = (each for each in builtins if each["name"] not in LEFT_OUT and not each.get("deprecated"))
    return {each["name"]: each["decl"].get("args", []) for each in usable if not each["name"].startswith("internal.")}


def source(name, arity):
    """`answer` is the result for the arguments in the input, where {"set": [...]} stands for a set."""
    arguments = ", ".join(f"argument(input[{position}])" for position in range(arity))
    return f"""
argument(given) := {{each | some each in given.set}} if {{ given.set }} else := given
answer := {name}({arguments})
"""


def calls(name, kinds, count):
    rng = random.Random(name)
    return [[_value(rng, kind, name) for kind in kinds] for _ in range(count)]


def answers(folder, inputs):
    """For each input, a list of the one value of `data.kafka.answer`, or an empty one."""
    file = folder.with_name("inputs.json")
    file.write_text(json.dumps(inputs))
    query = "[answers | some each in input; answers := [x | x := data.kafka.answer with input as each]]"
    return json.loads(opa.opa("eval", "--bundle", folder, "--input", file, "--format", "raw", query))
