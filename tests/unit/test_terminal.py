"""What makes the commands easy to live with: input as people save it, hints, --strict, JUnit and completion."""

import io
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import orjson
import pytest

from tests.conftest import ROOT
from tests.support.resources import cel, mask, masking, policy, resource, route, write
from tidegate import Record
from tidegate.blocking import remedy
from tidegate.errors import PolicyError
from tidegate.metrics import Metrics
from tidegate.policies import load
from tidegate.policies.model import did_you_mean
from tidegate.sample_input import read_samples
from tidegate.worker import leaks
from tidegate.worker.blocks import BlockWatch

QUICKSTART = ROOT / "examples/quickstart"
CHECK = ["check", "-f", QUICKSTART, "--topic", "orders"]


class Trickle(io.BytesIO):
    """A pipe that gives a few bytes at a time."""

    def read1(self, _):
        return super().read1(3)


def samples(text, layout="auto", stream=io.BytesIO):
    return [tuple(each) for batch in read_samples(stream(text), "in", layout) for each in batch]


def test_check_reads_a_pretty_printed_array_and_keeps_its_numbers(cli):
    lines = '\ufeff\n[\n  {\n    "total": 1.10, "n": 9007199254740993, "s": "a  b"\n  },\n\n  {"total": 0}\n]'
    text = lines.replace("\n", "\r\n").encode()
    code, output, errors = cli(*CHECK, stdin=text)
    assert (code, output) == (1, '{"total":1.10,"n":9007199254740993,"s":"a  b"}\n')
    assert errors.startswith("stdin:7[1]: blocked: ")
    first = orjson.loads(cli(*CHECK, "-o", "json", stdin=text)[1].splitlines()[0])
    assert (first["line"], first["element"]) == (3, 0)


def test_an_array_on_one_line_is_one_record_unless_asked(cli):
    text = b'[{"total":1},{"total":2}]\n'
    assert "is taken as one record; pass --input json" in cli(*CHECK, stdin=text)[2]
    assert "warning" not in cli(*CHECK, "--input", "lines", stdin=text)[2]
    assert cli(*CHECK, "--input", "json", stdin=text)[:2] == (0, '{"total":1}\n{"total":2}\n')


def test_broken_pretty_printed_json_is_an_error_with_its_place(cli):
    code, output, errors = cli(*CHECK, stdin=b'{\n  "total": 1,\n  "card": SECRET\n}')
    assert (code, output, errors) == (2, "", "error: stdin:3:11: invalid JSON: expecting value\n")


@pytest.mark.parametrize(
    "text", [b'{"a":\n{"a":1}\n{"a":2}', b'{"a":1,\n{"a":1}', b'{"a":1', b"[1]\n[2]", b"x\n{\n}", b'{"a":"\xff"}\n1']
)
def test_lines_stay_lines_though_the_first_is_broken(text):
    assert samples(text) == [(number, None, line) for number, line in enumerate(text.split(b"\n"), 1)]


@pytest.mark.parametrize("start", [b'{"a":1}\n', b'{"a":1,\n{"a":1}\n'])
def test_lines_are_given_before_the_input_ends(start):
    stream = Trickle(start + b"1\n" * 100)
    assert next(filter(None, read_samples(stream, "in", "auto")))[0].text == start.split(b"\n")[0]
    assert stream.tell() < len(start) + 3


@pytest.mark.parametrize("seed", range(30))
def test_any_layout_of_json_gives_the_same_records(seed):
    chance = random.Random(seed)

    def value(depth):
        leaves = [1, -2.5e-7, 10**30, None, True, "", ' a "b" \\ ,]} ', "é\u2028\n"]
        members = [value(depth - 1) for _ in range(chance.randrange(3))] if depth else []
        return chance.choice([chance.choice(leaves), members, {f"k {at}": each for at, each in enumerate(members)}])

    records = [{"v": value(3)} for _ in range(chance.randint(1, 4))]
    style = {"indent": chance.choice([0, 2, "\t"]), "ensure_ascii": False}
    text = chance.choice([json.dumps(records, **style), "\n\n".join(json.dumps(each, **style) for each in records)])
    found = samples(text.replace("\n", chance.choice(["\n", "\r\n"])).encode(), stream=Trickle)
    assert [each[2].decode() for each in found] == [
        json.dumps(each, separators=(",", ":"), ensure_ascii=False) for each in records
    ]


def test_check_says_what_to_try_when_it_blocks_every_record(cli):
    code, _, errors = cli(*CHECK, stdin=b"total,card\n1,SECRET\n")
    assert (code, "SECRET" in errors) == (1, False)
    assert "Every record was blocked. What to try: give one JSON value a line" in errors
    assert "Every record" not in cli(*CHECK, stdin=b'nope\n{"total":1}')[2]


@pytest.mark.parametrize(
    ("resources", "record", "words"),
    [
        ([masking("m", "t", mask("a", "redact"))], {"value": b"\0\0\0\0\1x"}, "--schema-registry"),
        ([masking("m", "t", mask("a", "redact"))], {"value": b"text"}, "format to string"),
        ([masking("m", "t", mask("$", "hash", "key"))], {"key": bytes(8)}, "keyFormat"),
        ([masking("m", "t", keep=[], envelope="debezium")], {}, "leave envelope out"),
        ([masking("m", "t", keep=[], otherwise="block")], {}, "add the field to keep"),
        ([masking("m", "t", mask("b", "redact", required=True))], {}, "leave required out"),
        ([masking("m", "t", {"tag": "PII", "with": "redact"})], {}, "mask by path"),
        ([masking("m", "t", mask("a", "token"))], {}, "another method"),
        ([cel("r", "value.b > 0"), policy("p", ["r"], "t", "block")], {}, "correct the rule"),
    ],
)
def test_each_reason_of_the_engine_has_its_remedy(enforcer, resources, record, words):
    [verdict] = enforcer(*resources).evaluate([Record("t", **{"value": b'{"a":"x"}'} | record)])
    assert words in remedy(verdict.reasons)


def test_a_route_counts_as_blocking_everything_only_while_it_does(caplog):
    watch = BlockWatch()

    def commit(**counts):
        watch.note("r", [{"forwarded": 0, "blocked": 0, "tombstones": 0, "watchOnly": False} | counts], ["why"])
        return watch.accounts.get("r", "")

    assert not commit(blocked=50, watchOnly=True)
    assert "every record so far. The latest reason: why." in commit(blocked=1, forwarded=1, tombstones=1)
    assert commit(blocked=1)
    assert len(caplog.records) == 1
    assert not commit(blocked=100, forwarded=1)
    assert not commit(blocked=19)
    assert "20 or more records in a row" in commit(blocked=1)


@pytest.mark.parametrize(
    ("written", "known", "expected"),
    [
        ("condition", "description displayName", None),
        ("condition", "description when", "when"),
        ("mask", "mark block report", None),
        ("disabled", "enabled", None),
        ("decrypt", "encrypt", None),
        ("denormalize", "normalize", None),
        ("orderId", "userId", None),
        ("orders-v2", "orders-v1", None),
        ("now", "row", None),
        ("mast", "mask mass", None),
        ("\udcff", "mask", None),
        ("kye", "key value", "key"),
        ("keep_last", "keepLast keepFirst", "keepLast"),
        ("destinaiton", "destination description", "destination"),
        ("quarentene", "quarantine", "quarantine"),
    ],
    ids=ascii,
)
def test_only_a_slip_gets_a_hint(written, known, expected):
    assert did_you_mean(written, known.split()) == (expected and f'did you mean "{expected}"?')


@pytest.mark.parametrize(
    ("bad", "hint"),
    [
        (route("r", "a", condition="x"), "expected one of: "),
        (cel("r", "sale > 0"), "a field of the record is value.sale"),
        (cel("r", "vaule.a > 0"), 'did you mean "value"?'),
    ],
)
def test_the_loader_and_the_engine_give_no_misleading_hint(tmp_path, bad, hint):
    with pytest.raises(PolicyError) as raised:
        load(write(tmp_path / "p.yaml", bad))
    assert raised.value.problems[0].hint.startswith(hint)


@pytest.mark.parametrize("output", ["text", "json"])
def test_strict_validation_fails_on_a_warning(cli, tmp_path, output):
    idle = write(tmp_path / "p.yaml", masking("idle", "z", mask("x", "redact")))
    validate = ["validate", "-f", QUICKSTART, "-o", output]
    assert [cli(*validate, *more)[0] for more in (["--strict"], ["-f", idle], ["-f", idle, "--strict"])] == [0, 0, 1]


def test_junit_is_well_formed_whatever_a_test_holds(cli, tmp_path):
    record = {"topic": "orders", "value": {"total": 1, "note": "<a> & ]]> \x1b \ufffe é"}}
    file = write(tmp_path / "a&b.json", resource("PolicyTest", "wrong", record=record, expect={"value": {}}))
    code, output, _ = cli("test", "-f", QUICKSTART, "-f", file, "-o", "junit")
    [suite] = ElementTree.fromstring(output)
    assert (code, suite.get("tests"), suite.get("failures")) == (1, "3", "1")
    [failed] = suite.findall("testcase[failure]")
    assert (failed.get("name"), failed.get("file"), failed.get("line")) == ("wrong", str(file), "1")
    assert '"note": "<a> & ]]> \\u001b \\ufffe é"' in failed.find("failure").text


@pytest.mark.parametrize(
    ("shell", "typed"),
    [
        ("bash", {"COMP_WORDS": "tidegate va", "COMP_CWORD": "1"}),
        ("zsh", {"_TYPER_COMPLETE_ARGS": "tidegate va"}),
        ("fish", {"_TYPER_COMPLETE_ARGS": "tidegate va", "_TYPER_COMPLETE_FISH_ACTION": "get-args"}),
    ],
)
def test_each_shell_gets_a_script_and_its_completions(shell, typed):
    def ask(what):
        variables = os.environ | typed | {"_TIDEGATE_COMPLETE": f"{what}_{shell}"}
        return subprocess.check_output([Path(sys.executable).with_name("tidegate")], env=variables, text=True)

    assert f"_TIDEGATE_COMPLETE=complete_{shell}" in ask("source")
    assert "validate" in ask("complete")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_show_completion_takes_the_shells_name(cli, shell):
    code, output, _ = cli("--show-completion", shell)
    assert (code, f"_TIDEGATE_COMPLETE=complete_{shell}" in output) == (0, True)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_a_command_by_its_signal(unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tidegate", "validate", "-f", QUICKSTART]
    done = subprocess.run(
        command, stdout=writer, stderr=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


@pytest.mark.parametrize(("format", "code", "words"), [("auto", 0, "note: the registry"), ("registry", 2, "--schema")])
def test_check_needs_a_subject_only_where_the_route_does(cli, registry, tmp_path, format, code, words):
    write(tmp_path / "p.yaml", route("r", "in", "out", format=format), masking("m", "out", mask("a", "redact")))
    done = cli("check", "-f", tmp_path, "--topic", "in", "--schema-registry", registry.url, stdin=b'{"a":1}')
    assert (done[0], done[1], words in done[2]) == (code, "" if code else '{"a":0}\n', True)


def test_check_suggests_a_topic_of_the_policies(cli, tmp_path):
    write(tmp_path / "p.yaml", route("r", "mixed", "out"), masking("m", "out", mask("a", "redact")))
    assert 'did you mean "mixed"?' in cli("check", "-f", tmp_path, "--topic", "mixd", stdin=b"{}")[2]


def test_a_missing_key_file_is_first_to_be_restored(tmp_path):
    write(tmp_path / "p.yaml", masking("m", "t", mask("a", "hash", keyFile=".hash-key")))
    with pytest.raises(PolicyError, match=r"restore the file.*openssl rand"):
        load(tmp_path)


def test_keep_is_advised_only_for_a_leak_in_the_value(caplog):
    sightings = [{"part": part, "path": "a", "kind": "email", "records": 1} for part in ("value", "key", "headers")]
    leaks.report(Metrics(), "r", sightings)
    advice = ["mask it, or name it in keep", "give it a mask with in: key", "give it a mask with in: headers"]
    assert [each.split("; ")[-1] for each in caplog.messages] == advice
