"""What `get` prints reads back the same, and what `apply` reads is checked before it is sent."""

import random

import orjson
import pytest

from tests.support.broker import free_ports
from tests.support.resources import cel, resource, write
from tidegate.api_client import Manifest, to_json, to_yaml

PIECES = [
    *[
        "${HOME}",
        "$${A}",
        "$",
        "{",
        "}",
        "${A:-b}",
        "1e3",
        "0o7",
        "0x1f",
        ".5",
        "+1",
        "1_000",
        "NO",
        "null",
        "~",
        "true",
    ],
    *["<<", "=", "*a", "&a", "!a", "#", ": ", "- ", "---", "'", '"', "\\", " ", "\n", "\r\n", "\t", "\x85", "\u2028"],
    *["\x1b", "\0", "\ufeff", "é", "🙂", "2026-01-01"],
]


def value(chance, depth=0):
    def text():
        return "".join(chance.choices(PIECES, k=chance.randrange(4)))

    match chance.randrange(6 if depth < 2 else 4):
        case 0:
            return chance.choice([None, True, 0, -(2**63), 2**64 - 1, 1.0, 1e20, 1e-7, -2.5])
        case 4:
            return [value(chance, depth + 1) for _ in range(chance.randrange(4))]
        case 5:
            return {text(): value(chance, depth + 1) for _ in range(chance.randrange(4))}
    return text()


@pytest.mark.parametrize(("name", "dump"), [("all.yaml", to_yaml), ("all.json", to_json)])
def test_printed_resources_read_back_the_same(tmp_path, name, dump):
    chance = random.Random(11)
    resources = [resource("DataQualityRule", f"r{number}", schema=value(chance)) for number in range(1500)]
    (tmp_path / name).write_bytes(dump(resources).encode())
    assert list(map(orjson.dumps, Manifest([tmp_path / name]).resources)) == list(map(orjson.dumps, resources))


def test_paths_start_from_the_file_and_tests_stay_behind(tmp_path):
    rule, test = resource("DataQualityRule", "a", bundlePath="a.rego"), resource("PolicyTest", "b")
    manifest = Manifest([write(tmp_path / "all.yaml", rule, test)])
    assert [each["spec"] for each in manifest.resources] == [{"bundlePath": str(tmp_path / "a.rego")}]
    assert manifest.skipped == {"PolicyTest"}


def test_bad_options_and_no_server(cli, tmp_path):
    file, server = write(tmp_path / "a.yaml", cel("a", "true")), f"http://127.0.0.1:{free_ports(1)[0]}"
    code, _, error = cli("apply", "-f", file, "--server", server, "--token", "the-secret")
    assert (code, error.startswith(f"error: no answer from the server at {server}")) == (1, True)
    code, _, error = cli("get", "--server", "localhost:80", "--token", "t")
    assert (code, error) == (2, "error: --server takes a URL, such as http://127.0.0.1:8080\n")
    code, _, error = cli("delete", "rules", "--server", server, "--token", "t")
    assert (code, error) == (2, "error: delete takes either a kind and a name, or -f\n")
