import subprocess
import sys

import orjson
import pytest

from tests.conftest import MARKS, ROOT
from tests.support.broker import free_ports
from tests.support.resources import cel, mask, masking, policy, resource, route, write
from tidegate.kafka import KafkaSettings

QUICKSTART = ROOT / "examples/quickstart"
CHECK = ["check", "-f", QUICKSTART, "--topic", "orders"]


def test_check_prints_what_is_forwarded_and_says_why_the_rest_is_not(cli, tmp_path):
    lines = tmp_path / "orders.jsonl"
    lines.write_bytes(b'\xef\xbb\xbf{"card":"123456","total":1.10}\r\n\r\n{"total":0}\r\nSECRET\r\n{"total":2}')
    code, output, errors = cli(*CHECK, lines)
    assert (code, output) == (1, '{"card":"**3456","total":1.10}\n{"total":2}\n')
    assert f'{lines}:3: blocked: policy "order-checks", rule "positive-total": the expression is false' in errors
    assert errors.endswith("4 records: 2 forwarded (0 with violations), 2 blocked\n")
    assert "SECRET" not in errors


def test_check_reads_standard_input_across_chunks(cli):
    lines = b"".join(b'{"total":%d}\n' % total for total in range(1, 200_000))
    assert cli(*CHECK, stdin=lines)[:2] == (0, lines.decode())


def test_check_prints_one_verdict_a_line_as_json(cli, tmp_path):
    file = write(tmp_path / "p.yaml", cel("r", "value.a > 2"), policy("p", ["r"], "t", "mark"))
    code, output, _ = cli("check", "-f", file, "--topic", "t", "-o", "json", stdin=b'{"a":1.10}\nnope\n')
    first, second = output.splitlines()
    assert (code, orjson.loads(second)["value"]) == (1, "nope")
    assert '"value":{"a":1.10}' in first
    assert orjson.loads(first) == {
        "line": 1,
        "outcome": "forward",
        "value": {"a": 1.1},
        "headers": {MARKS: '{"p":["r"]}'},
        "violations": {"p": ["r"]},
        "reasons": ['policy "p", rule "r": the expression is false'],
    }


def test_check_warns_of_a_topic_with_no_policy(cli):
    assert 'no policy targets "oders"' in cli("check", "-f", QUICKSTART, "--topic", "oders", stdin=b"{}")[2]


def test_validate_prints_each_routes_policies_and_warns(cli, tmp_path, monkeypatch):
    file = write(
        tmp_path / "p.yaml",
        route("first", "a", "b"),
        route("second", "b", "c"),
        route("bare", "raw.*"),
        masking("pii", "b", mask("x", "redact")),
        masking("idle", "z", mask("x", "redact")),
    )
    monkeypatch.setenv("TIDEGATE_FILE", str(file))
    code, output, errors = cli("validate")
    assert code == 0
    assert "route first: a -> b\n  policies: pii\nroute second: b -> c\n  policies: none\n  already applied" in output
    assert 'MaskingPolicy "idle": it meets no route' in errors
    assert 'Route "bare": it meets no policy' in errors
    report = orjson.loads(cli("validate", "-o", "json")[1])
    assert ([each["policies"] for each in report["routes"]], len(report["warnings"])) == ([["pii"], [], []], 2)


def test_a_failing_policy_test_shows_a_diff(cli, tmp_path):
    record = {"topic": "orders", "value": {"total": 1, "card": "123456"}}
    file = write(
        tmp_path / "t.yaml",
        resource("PolicyTest", "wrong", record=record, expect={"value": {"total": True, "card": "**3456"}}),
    )
    code, output, _ = cli("test", "-f", QUICKSTART, "-f", file)
    assert code == 1
    assert f"FAIL  wrong ({file}:1:" in output
    assert '-    "total": true\n      +    "total": 1\n' in output
    assert output.endswith("2 passed, 1 failed\n")
    assert [each["passed"] for each in orjson.loads(cli("test", "-f", QUICKSTART, "-o", "json")[1])] == [True, True]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["validate", "-f", "absent.yaml"], "absent.yaml"),
        ([*CHECK, "absent.jsonl"], "cannot read absent.jsonl"),
        (["test", "-f", QUICKSTART / "policy.yaml"], "no PolicyTest"),
        (["run", "-f", QUICKSTART / "tests.yaml"], "needs a Route"),
        (["run", "-f", QUICKSTART, "-X", "enable.auto.commit=true"], '"enable.auto.commit" is refused'),
        (["run", "-f", QUICKSTART, "-X", "consumer.isolation.level=read_uncommitted"], "is refused"),
        (["run", "-f", QUICKSTART, "-X", "sasl.password:hunter2"], "expected name=value"),
        (["run", "-f", QUICKSTART, "-X", "no.such=1"], 'No such configuration property: "no.such"'),
        (["run", "-f", QUICKSTART, "-X", "producer.batch.size=lots"], "batch.size"),
        (["run", "-f", QUICKSTART, "--commit-interval", "soon"], "such as 100ms"),
        (["run", "-f", QUICKSTART, "--http", "localhost"], "HOST:PORT"),
    ],
    ids=range(11),
)
def test_bad_usage_exits_2_with_a_plain_message(cli, monkeypatch, arguments, words):
    monkeypatch.setenv("TIDEGATE_BOOTSTRAP_SERVERS", f"127.0.0.1:{free_ports(1)[0]}")
    code, output, errors = cli(*arguments)
    assert (code, output) == (2, "")
    assert words in errors
    assert "Traceback" not in errors
    assert "hunter2" not in errors


def test_kafka_settings_layer_file_options_and_address(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "a=b#c")
    file = tmp_path / "kafka.properties"
    file.write_bytes(b"\xef\xbb\xbf# note\r\n\r\nbootstrap.servers = a:1\r\nsasl.password=${SECRET}\r\nlinger.ms=1\r\n")
    settings = KafkaSettings.from_options("b:2", ["producer.linger.ms=9"], file)
    assert settings.for_role("producer") == {"bootstrap.servers": "b:2", "sasl.password": "a=b#c", "linger.ms": "9"}
    assert settings.for_role("consumer")["linger.ms"] == "1"
    assert "a=b#c" not in repr(settings)


def test_help_loads_no_heavy_library():
    code = "import sys, tidegate.cli; print(*{'pydantic', 'confluent_kafka', 'uvicorn'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_check_and_validate_count_what_rego_does(cli):
    example = ["-f", ROOT / "examples/rego"]
    code, output, errors = cli("check", *example, "--topic", "customers", stdin=b'{"country":"KP"}\n{"card":"123456"}')
    assert (code, output) == (0, '{"card":"**3456"}\n')
    assert errors == "2 records: 1 forwarded (0 with violations), 0 blocked, 1 dropped\n"
    assert "1 policy, 1 route" in cli("validate", *example)[1]
