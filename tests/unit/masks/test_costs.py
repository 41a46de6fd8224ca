"""No record takes a worker's memory or its time."""

import os
import subprocess
import sys

import pytest

from tests.support.resources import cel, json_schema, mask, masking, policy, write

MOST_MEGABYTES = 700
BRANCH = {"type": "object", "properties": {"a": {"$ref": "#"}}}
CHECKED = policy("p", ["r"], "t", "block")
MEMBERS = b"{" + b",".join(b'"k%d":1' % number for number in range(200_000)) + b"}"


def zeros(count):
    return b"[" + b"0," * (count - 1) + b"0]"


@pytest.mark.parametrize(
    ("resources", "value", "expected"),
    [
        (
            [json_schema("r", {"oneOf": [BRANCH | {"required": [name]} for name in "ab"] + [BRANCH]}), CHECKED],
            b'{"a":' * 110 + b"1" + b"}" * 110,
            "1 blocked",
        ),
        (
            [json_schema("r", {"oneOf": [BRANCH | {"required": [name]} for name in "xy"]}), CHECKED],
            b'{"a":' * 110 + b"1" + b"}" * 110,
            "1 blocked",
        ),
        ([cel("r", "value.all(k, value[k] > 0)"), CHECKED], MEMBERS, "1 forwarded"),
        ([masking("m", "t", mask("$", "hash"))], zeros(8_000_000), "more fields than the limit"),
        ([masking("m", "t", mask("$", "hash"))], zeros(2_000_000), "past their cost budget"),
        ([masking("m", "t", mask("$", "token"))], zeros(2_000_000), "past their cost budget"),
        ([masking("m", "t", keep=[])], zeros(2_000_000), "1 forwarded"),
        ([masking("m", "t", mask("..a" * 12, "redact"))], b'{"a":' * 250 + b"1" + b"}" * 250, "1 forwarded"),
        ([masking("m", "t", mask("$", "scrub"))], b'"' + b"1 2@a.1:" * 2_000_000 + b'"', "1 forwarded"),
    ],
    ids=["oneOf", "oneOf's reason", "lookups", "fields", "hashes", "tokens", "keep", "paths", "scrub"],
)
def test_a_costly_record_gets_a_verdict(tmp_path, resources, value, expected):
    (tmp_path / "record").write_bytes(value)
    command = ["-m", "tidegate", "check", "-f", write(tmp_path / "p.yaml", *resources), "-t", "t", tmp_path / "record"]
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert expected in process.stderr.read().decode()
        assert os.wait4(process.pid, 0)[2].ru_maxrss < MOST_MEGABYTES * 1024
