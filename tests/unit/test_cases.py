"""Cases as files: each file under cases/ holds policies and the PolicyTest resources for them."""

import pytest

from tests.conftest import ROOT
from tidegate.policies import load
from tidegate.testing import run_tests

EXAMPLES = sorted({file.parent for file in (ROOT / "examples").glob("*/*.yaml")})
PATHS = [*sorted((ROOT / "tests/unit/cases").glob("*.yaml")), *EXAMPLES]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_policy_tests_pass(path):
    results = run_tests(load(path))
    assert results
    assert {result.name: result.diff for result in results if not result.passed} == {}
