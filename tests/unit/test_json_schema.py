"""`tidegate schema`, held against the files that the project ships and the manual shows."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import orjson
import pytest
from jsonschema import Draft7Validator

from tests.conftest import ROOT
from tests.support.resources import cel, mask, masking, policy, resource, route
from tidegate.policies.catalog import TOPOLOGY_KINDS
from tidegate.policies.documents import parse_documents
from tidegate.policies.resources import KINDS


@pytest.fixture(scope="module")
def validator():
    schema = orjson.loads(subprocess.check_output([sys.executable, "-m", "tidegate", "schema"]))
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def shipped():
    for folder in ("examples", "python/tidegate/demo", "bench", "deploy"):
        yield from ((file, file.read_text()) for file in (ROOT / folder).rglob("*.yaml"))
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            yield page, textwrap.dedent(block)


def test_every_example_and_every_policy_of_the_manual_is_valid(validator):
    seen = set()
    for file, text in shipped():
        for document in parse_documents(Path("a.yaml"), text, variables=False) if "apiVersion" in text else ():
            if (kind := document.data.get("kind")) in (*KINDS, *TOPOLOGY_KINDS):
                seen.add(kind)
                assert [each.message for each in validator.iter_errors(document.data)] == [], file
    assert seen == {*KINDS, *TOPOLOGY_KINDS}


@pytest.mark.parametrize(
    "good",
    [
        [route("r", "a", passthrough="${OPEN:-false}", format="${FORMAT}", start="latest")],
        cel("r", True, createdAt="yesterday", assertFormats=None),
        resource("Topic", "t", purposes="one text", configs={"retention.ms": 5}),
    ],
)
def test_what_the_loader_takes_is_valid(validator, good):
    assert validator.is_valid(good)


@pytest.mark.parametrize(
    "bad",
    [
        route("r", "a", destinaton="b"),
        [route("r", "a", format="jsn")],
        route("r", "a", passthrough="maybe"),
        policy("p", ["r"], "t", "blok"),
        masking("m", "t", mask("a", "partial", keepLats=4)),
        masking("m", "t", mask("a", "hsah")),
        cel("r", "true", celExpresion="true"),
        resource("Rout", "r", source="a"),
        resource("Route", "r"),
        resource("Topic", "t", identifers={}),
    ],
)
def test_a_misspelt_or_missing_field_is_not(validator, bad):
    assert not validator.is_valid(bad)
