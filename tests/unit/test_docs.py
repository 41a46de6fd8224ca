"""The manual's examples run."""

import re
import subprocess
import sys

import pytest
import yaml

from tests.conftest import ROOT
from tests.support.guides import GUIDES, PARTS, follow
from tidegate.metrics import Metrics
from tidegate.policies import load
from tidegate.testing import run_tests

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDE_PAGES = sorted(GUIDES.glob("*.md"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_readmes_first_example(tmp_path):
    follow(ROOT / "README.md", tmp_path)
    assert blocks(ROOT / "README.md", "yaml")[0] in (ROOT / "examples/quickstart/policy.yaml").read_text()


def test_the_readme_lists_every_page():
    linked = {ROOT / target for target in re.findall(r"\]\((docs/[\w/-]+\.md)", (ROOT / "README.md").read_text())}
    assert linked == {*PAGES, *GUIDE_PAGES} - {ROOT / "README.md"}


def test_the_debezium_guide_shows_the_example_whose_test_passes():
    example = ROOT / "examples/debezium/policy.yaml"
    assert blocks(GUIDES / "debezium.md", "yaml")[0] in example.read_text()
    assert [result.diff for result in run_tests(load(example))] == [""]


@pytest.mark.parametrize("page", ["policies.md", "cel.md", "masks.md", "contracts.md"])
def test_a_reference_pages_commands_print_what_it_shows(page, tmp_path):
    follow(ROOT / "docs" / page, tmp_path)


def test_the_policies_load_together_and_their_tests_pass(tmp_path):
    text = "---\n".join(block for page in PAGES for block in blocks(page, "yaml"))
    (tmp_path / "docs.yaml").write_text(text)
    (tmp_path / "person.proto").write_text('syntax = "proto3"; message Person {}')
    (tmp_path / "people.rego").write_text(blocks(ROOT / "docs/rego.md", "rego")[0])
    (tmp_path / "key.avsc").write_text('"string"')
    assert {result.diff for result in run_tests(load(tmp_path))} == {""}


@pytest.mark.parametrize("page", GUIDE_PAGES, ids=lambda page: page.name)
def test_a_guides_policies_load(page, tmp_path):
    """A guide's own commands judge the files that it saves, since one of them may be wrong on purpose."""
    parts = [part for part in PARTS.finditer(page.read_text()) if part["language"] == "yaml"]
    assert all(list(yaml.safe_load_all(part["text"])) for part in parts)
    if shown := [part["text"] for part in parts if not part["path"] and "apiVersion" in part["text"]]:
        (tmp_path / "guide.yaml").write_text("---\n".join(shown))
        assert not any(result.diff for result in run_tests(load(tmp_path)))


def test_every_guide_is_followed_by_a_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests/system").rglob("test_*.py"))
    assert set(re.findall(r'\bguide\(\s*"(.+?)"', tests)) == {page.name for page in GUIDE_PAGES}


def console(text):
    return f"```console\n{text}\n```\n"


@pytest.mark.parametrize(
    "text",
    [
        console("$ export A=1\n$ echo $A |\n    cat\n1"),
        console("$ seq 5\n1\n...\n4\n...\n5"),
        console("$ echo took 3 s >&2\ntook ... s"),
        console("$ (exit 2)\n$ echo $?\n2"),
        console("$ sleep 600 &"),
        console('$ echo "[$TIDEGATE_HASH_KEY]"\n[]'),
        "<!-- file: a/b.yaml -->\n```yaml\nc: d\n```\n```sh\nfalse\n```\n" + console("$ cat a/b.yaml\nc: d"),
    ],
)
def test_a_true_page_is_followed(tmp_path, text):
    (tmp_path / "page.md").write_text(text)
    assert (follow(tmp_path / "page.md", tmp_path) / "examples/quickstart").is_dir()


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (console("$ echo a\nb"), "but it printed"),
        (console("$ echo a"), "but it printed"),
        (console("$ seq 3\n1\n2"), "but it printed"),
        (console("$ seq 3\n1...3"), "but it printed"),
        (console("$ echo abc\na.c"), "but it printed"),
        (console("$ false"), "exited 1"),
        (console("$ false | cat\n..."), "exited 1"),
        (console("$ true\n$ echo $?\n1"), "but it printed"),
        (console("$ (exit 2)\n$ echo $?\n1"), "but it printed"),
        ("  ```console\n  $ false\n  ```\n", "exited 1"),
        ("```sh\ntrue\n```\n", "has no command"),
    ],
)
def test_a_false_page_fails(tmp_path, text, fault):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=fault):
        follow(tmp_path / "page.md", tmp_path)


def test_the_world_acts_between_a_pages_commands(tmp_path):
    (tmp_path / "page.md").write_text(
        console("$ ls\nexamples") + "<!-- meanwhile: touch -->\n" + console("$ ls\nexamples\nnew")
    )
    assert (follow(tmp_path / "page.md", tmp_path, touch=(tmp_path / "home/new").touch) / "new").exists()


def test_the_enforcer_example():
    assert (
        subprocess.run([sys.executable, "-c", blocks(ROOT / "docs/library.md", "python")[0]], cwd=ROOT).returncode == 0
    )


def test_every_metric_is_listed():
    page = (ROOT / "docs/running.md").read_text()
    names = [family.name.removeprefix("tidegate_") for family in Metrics().collect()]
    assert [name for name in names if f"`{name}" not in page] == []


@pytest.mark.parametrize("page", PAGES + GUIDE_PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text()
        headings = [heading.lower().replace(" ", "-") for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE)]
        assert not anchor or anchor in headings, f"{target}#{anchor}"
