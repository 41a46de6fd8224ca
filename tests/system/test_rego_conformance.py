"""OPA's compliance cases, read from the outside test data."""

import collections
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import ROOT
from tests.support import rego_cases


@pytest.mark.timeout(900)
@pytest.mark.parametrize("evaluator", ["source", "wasm"])
def test_every_case_gives_opas_result_or_is_refused_at_load(testdata, evaluator):
    cases = [json.loads(line) for line in (testdata / "rego/cases.jsonl").read_text().splitlines()]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda case: rego_cases.run(case, evaluator == "wasm"), cases))
    wrong = [(case["note"], said) for case, (result, said) in zip(cases, results, strict=True) if result == "wrong"]
    assert wrong == []

    def counts(case):
        strict = case.get("strict_error") and "want_result" not in case
        return not strict and not case["note"].startswith("graphql")

    tally = collections.Counter(result for case, (result, _) in zip(cases, results, strict=True) if counts(case))
    assert tally["right"] >= 0.95 * tally.total()
    assert f"{tally['right']} of {tally.total()}" in (ROOT / "docs/rego.md").read_text()
