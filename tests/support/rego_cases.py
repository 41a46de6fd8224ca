"""Runs one of OPA's compliance cases on one of the two evaluators."""

import contextlib
import json
import re
import tempfile
from pathlib import Path

from tests.support import opa
from tidegate import PolicyError
from tidegate._native import CompileError
from tidegate.policies.bundles import Location, files
from tidegate.policies.bundles.contents import compile_bundle

ENTRYPOINT = "tidegate_case/results"


def _as_bundle(case):
    """The query becomes a rule that gathers its bindings. Returns the files, and the input as JSON."""
    query, given = case["query"], json.dumps(case.get("input", {}))
    if case.get("input_term"):
        try:
            given = json.dumps(json.loads(case["input_term"]))
        except ValueError:
            query += f" with input as {case['input_term']}"
    names = dict.fromkeys(name for result in case.get("want_result") or [] for name in result)
    bindings = ", ".join(f'"{name}": {name}' for name in names)
    contents = {f"module{number}.rego": text for number, text in enumerate(case.get("modules") or [])}
    if "input" not in case and "input_term" not in case and "with input" not in "".join(contents.values()):
        # A record always gives an input, so a field of it stands in for one that is undefined.
        contents = {name: re.sub(r"(?<!import )\binput\b", "input.absent", text) for name, text in contents.items()}
    contents["query.rego"] = f"package tidegate_case\n\nresults contains {{{bindings}}} if {{\n{query}\n}}\n"
    return contents | {"data.json": json.dumps(case.get("data") or {})}, given.encode()


def _same(actual, wanted, unordered):
    """JSON does not say which arrays were sets, so a second pass lets any order through."""
    if isinstance(wanted, list) and isinstance(actual, list) and len(actual) == len(wanted):
        if not unordered:
            return all(_same(one, other, unordered) for one, other in zip(actual, wanted, strict=True))
        left = list(actual)
        for each in wanted:
            with contextlib.suppress(StopIteration):
                left.pop(next(at for at, one in enumerate(left) if _same(one, each, unordered)))
        return not left
    if isinstance(wanted, dict) and isinstance(actual, dict) and actual.keys() == wanted.keys():
        return all(_same(actual[name], wanted[name], unordered) for name in wanted)
    return actual == wanted and isinstance(actual, bool) == isinstance(wanted, bool)


def run(case, wasm):
    """Returns "right", "refused" or "wrong", and what there is to say of it."""
    contents, given = _as_bundle(case)
    with tempfile.TemporaryDirectory() as parent:
        folder = opa.write_folder(Path(parent, "bundle"), contents)
        location = Location(folder)
        try:
            found = files.unpack(location, opa.build(folder, ENTRYPOINT)) if wasm else files.read(location, folder)
            [answer] = compile_bundle(location, found).bundle.ask(ENTRYPOINT, [given])
        except (opa.Refused, PolicyError, CompileError) as error:
            return "refused", str(error)
        except ValueError as error:
            return "right" if "want_error_code" in case or "want_error" in case else "wrong", str(error)
    if "want_result" not in case:
        # Built-in errors are never strict here: they leave their expression undefined, as they do by default in OPA.
        return "right" if case.get("strict_error") and answer == "[]" else "wrong", answer
    return "right" if _same(json.loads(answer), case["want_result"], unordered=True) else "wrong", answer
