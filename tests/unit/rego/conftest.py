import itertools

import orjson
import pytest

from tests.support import opa
from tests.support.resources import rego
from tidegate import Record

ENTRYPOINTS = {"filter": "filteringEntrypoint", "masks": "maskingEntrypoint", "decision": "decisionEntrypoint"}


@pytest.fixture(params=["source", "wasm"])
def evaluator(request):
    return request.param


@pytest.fixture
def bundle(tmp_path, evaluator):
    """Writes package `kafka` as a bundle for the evaluator at hand, and returns its path."""
    numbers = itertools.count()

    def write(source, *rules, files=None, options=()):
        folder = tmp_path / f"bundle{next(numbers)}"
        opa.write_folder(folder, {"policy.rego": f"package kafka\n{source}\n", **(files or {})})
        if evaluator == "source":
            return folder
        archive = folder.with_suffix(".tar.gz")
        archive.write_bytes(opa.build(folder, *(f"kafka/{rule}" for rule in rules), options=options))
        return archive

    return write


@pytest.fixture
def guarded(enforcer, bundle):
    """An enforcer with one RegoPolicy on the topic `t`, which asks the named rules."""

    def make(source, *rules, others=(), files=None, options=None, **spec):
        spec |= {ENTRYPOINTS[rule]: f"kafka/{rule}" for rule in rules}
        policy = rego("opa", "t", bundlePath=str(bundle(source, *rules, files=files)), **spec)
        return enforcer(policy, *others, **(options or {}))

    return make


def judge(enforcer, *values, **fields):
    encoded = (each if isinstance(each, bytes | None) else orjson.dumps(each) for each in values)
    return enforcer.evaluate([Record("t", value, **fields) for value in encoded])


def outcomes(enforcer, *values, **fields):
    return [verdict.outcome for verdict in judge(enforcer, *values, **fields)]
