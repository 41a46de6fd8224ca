"""The manual's examples run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tidegate.metrics import Metrics
from tidegate.policies import load
from tidegate.testing import run_tests

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_readmes_first_example(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    *command, expected = blocks(ROOT / "README.md", "console")[0].rsplit("$ ", 1)[1].splitlines()
    assert subprocess.check_output("\n".join(command), shell=True, cwd=ROOT, text=True).strip() == expected


def test_the_debezium_guides_example(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    guide = ROOT / "docs/debezium.md"
    *commands, expected = blocks(guide, "console")[0].replace("$ ", "").splitlines()
    script = " && ".join([*commands, "tidegate test -f examples/debezium >&2"])
    assert subprocess.check_output(script, shell=True, cwd=ROOT, text=True).strip() == expected
    assert blocks(guide, "yaml")[0] in (ROOT / "examples/debezium/policy.yaml").read_text()


def test_the_policies_load_together_and_their_test_passes(tmp_path):
    yaml = "---\n".join(block for page in PAGES for block in blocks(page, "yaml"))
    (tmp_path / "docs.yaml").write_text(yaml)
    (tmp_path / "person.proto").write_text('syntax = "proto3"; message Person {}')
    (tmp_path / "people.rego").write_text(blocks(ROOT / "docs/rego.md", "rego")[0])
    (tmp_path / "key.avsc").write_text('"string"')
    assert [result.diff for result in run_tests(load(tmp_path))] == [""]


def test_the_enforcer_example():
    assert (
        subprocess.run([sys.executable, "-c", blocks(ROOT / "docs/library.md", "python")[0]], cwd=ROOT).returncode == 0
    )


def test_every_metric_is_listed():
    page = (ROOT / "docs/running.md").read_text()
    names = [family.name.removeprefix("tidegate_") for family in Metrics().collect()]
    assert [name for name in names if f"`{name}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text()
        headings = [heading.lower().replace(" ", "-") for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE)]
        assert not anchor or anchor in headings, f"{target}#{anchor}"
