"""From an unknown cluster to a safe copy, and the checks that a pipeline then runs on it."""

import base64
import os
import pty
import subprocess
import sys

import orjson
import pytest

from tests.support.debezium import change
from tests.support.encodings import read_avro, record, write_avro
from tests.support.kafka import values
from tests.support.registry import frame
from tests.support.resources import cel, mask, masking, policy


@pytest.fixture
def tidegate(kafka, cli, tmp_path, monkeypatch):
    """In an empty folder, with no hash key."""
    monkeypatch.delenv("TIDEGATE_HASH_KEY")
    monkeypatch.setenv("TIDEGATE_BOOTSTRAP_SERVERS", kafka.broker.address)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, exit_code=0):
        code, output, errors = cli(*arguments)
        assert code == exit_code, output + errors
        return output if "json" in arguments else output + errors

    return run


def test_init_and_run_make_a_safe_copy_of_every_kind_of_topic(site, kafka, tidegate, registry, tmp_path):
    orders, customers, people, logs, empty = map(site.topic, ["orders", "customers", "people", "logs", "empty"])
    order = {"customerId": 7, "total": 9.5, "email": "zelda@example.org", "note": "For Zelda"}
    kafka.send(kafka.create(orders), *[order] * 3, key=b"zelda", headers={"user": "zelda"})
    kafka.create(customers, config={"cleanup.policy": "compact"})
    kafka.send(customers, change(None, {"id": 7, "plan": "pro", "name": "Zelda"}), None, key=b'{"id":7}')
    schema = record("Person", status="string", email="string")
    person = write_avro(schema, {"status": "new", "email": "zelda@example.org"})
    kafka.send(kafka.create(people), frame(registry.add(f"{people}-value", schema), person))
    kafka.send(kafka.create(logs), b"Zelda signed in")
    kafka.create(empty)
    init, folder = ["init", "--topic", site.topic("*")], tmp_path / "policies"

    assert "pass --schema-registry" in tidegate(*init, exit_code=2)
    assert not folder.exists()
    registry.authorization = f"Basic {base64.b64encode(b'me:hunter2').decode()}"
    said = tidegate(*init, "--schema-registry", registry.url.replace("//", "//me:hunter2@"))
    registry.authorization = None
    assert f"tidegate run -f policies -b {kafka.broker.address} --schema-registry {registry.url}\n" in said
    kafka.send(empty, {"who": "zelda"}, key=b"zelda")
    tidegate("run", "-f", "policies", "--until-end", "--group", site.group, "--schema-registry", registry.url)

    counts = {orders: 3, customers: 2, people: 1, logs: 1, empty: 1}
    copies = {topic: kafka.wait_for(f"safe.{topic}", count) for topic, count in counts.items()}
    files = "".join(file.read_text() for file in folder.glob("*.yaml"))
    written = repr([(each.key(), each.value(), each.headers()) for copy in copies.values() for each in copy])
    assert "zelda" not in (written + files + said).lower()
    [masked, *_], [event, tombstone] = values(copies[orders]), values(copies[customers])
    assert (masked["total"], event["after"]["plan"], tombstone) == (9.5, "pro", None)
    assert masked["customerId"] == event["after"]["id"] != 7
    assert {each.key() for each in copies[customers]} == {b'{"id":%d}' % masked["customerId"]}
    assert read_avro(schema, copies[people][0].value()[5:]) == {"status": "new", "email": "****"}
    assert "5 passed" in tidegate("test", "-f", "policies")
    tidegate("validate", "--strict", "-f", "policies")

    key = folder / ".hash-key"
    assert (key.stat().st_mode & 0o777, key.read_text().strip() in files + said) == (0o600, False)
    subprocess.run(["git", "init", "-q"], check=True)
    assert subprocess.check_output(["git", "check-ignore", "policies/.hash-key"])


def test_a_second_init_adds_to_the_folder_and_changes_nothing_in_it(site, kafka, tidegate, tmp_path, monkeypatch):
    first, second = (kafka.create(site.topic(name)) for name in ("Same", "same"))
    (folder := tmp_path / "policies").mkdir()
    (folder / ".gitignore").write_text("*.log")
    tidegate("init", "--topic", first, "--destination", "*.safe")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert before[folder / ".gitignore"] == b"*.log\n.hash-key\n"
    kafka.create(f"{first}.safe")

    result = orjson.loads(tidegate("init", "--topic", site.topic("*"), "--destination", "*.safe", "-o", "json"))
    assert [(each["source"], each["route"]) for each in result["written"]] == [(second, f"{second}.safe-2")]
    assert (result["skipped"], result["keyFile"]) == ({first: f"{second}.safe"}, None)
    assert {file: file.read_bytes() for file in before} == before
    assert "2 passed" in tidegate("test", "-f", "policies")

    assert "exists" in tidegate("init", "other", "--topic", first, "--destination", "*.safe", exit_code=2)
    assert "needs a *" in tidegate(
        "init", "other", "--topic", first, "--topic", second, "--destination", "x", exit_code=2
    )
    monkeypatch.setenv("TIDEGATE_HASH_KEY", "a key that the user already has")
    tidegate("init", "other", "--topic", first)
    assert [file.suffix for file in (tmp_path / "other").iterdir()] == [".yaml"]


def test_init_goes_on_with_a_copy_that_a_route_has_made(site, kafka, tidegate, tmp_path):
    orders, other = (kafka.create(site.topic(name)) for name in ("orders", "other"))
    copy, folder, run = site.topic("copy"), tmp_path / "policies", ["run", "-f", "policies", "--until-end", "--group"]
    kafka.send(orders, {"userId": 1})
    tidegate("init", "--topic", orders, "--destination", copy)
    file = folder / f"{copy}.yaml"
    file.write_text(
        file.read_text().replace(f'name: "{copy}"', 'name: "renamed"').replace(f'["{copy}"]', '["renamed"]')
    )
    assert "copied twice" not in tidegate(*run, site.group)

    (key := folder / ".hash-key").rename(tmp_path / "saved")
    assert ("restore the file" in tidegate("init", "--topic", other, exit_code=2), key.exists()) == (True, False)
    (tmp_path / "saved").rename(key)

    file.unlink()
    assert "exists" in tidegate("init", "--topic", other, "--destination", copy, exit_code=2)
    assert f"with --group {site.group} it goes on" in tidegate("init", "--topic", orders, "--destination", copy)
    kafka.send(orders, {"userId": 2})
    assert "renamed: forward 1" in tidegate(*run, site.group)

    listed = {each["name"] for each in orjson.loads(tidegate("init", "-o", "json"))["topics"]}
    assert listed & {orders, copy} == {orders}
    assert "is itself a copy" in tidegate("init", "second", "--topic", copy)

    assert f'the group "{site.group}" also writes "{copy}"' in tidegate(*run, f"{site.group}-2")
    tidegate("route", "retire", "renamed", "--yes", "--group", f"{site.group}-2")
    assert "copied twice" not in tidegate(*run, site.group)


def test_a_fresh_policy_passes_a_strict_backtest_and_its_stopped_routes_get_one_hint(site, kafka, tidegate):
    samples = {
        "text": [b"Zelda signed in"],
        "numbers": [7700900],
        "sparse": [{"total": 1, "extra": None, "meta": {}, "labels": []}],
        "shapes": [{"a": 1}, {"a": [1]}],
        "scores": [{"game": 1, name: 9} for name in ("ann", "bo", "cy")],
    }
    for name, sample in samples.items():
        kafka.send(kafka.create(site.topic(name)), *sample)
    tidegate("init", "--topic", site.topic("*"))
    tidegate("backtest", "-f", "policies", "--strict")
    tidegate("run", "-f", "policies", "--until-end", "--group", site.group)
    said = tidegate("status", "--group", site.group, exit_code=1)
    assert (said.count("  stopped  "), said.count("route retire")) == (5, 1)


def test_init_lists_the_topics_and_asks_only_on_a_terminal(site, kafka, tidegate, tmp_path):
    kafka.create(site.raw, 2)
    listed = tidegate("init")
    assert ([site.raw, "2"] in map(str.split, listed.splitlines()), "_tidegate" in listed) == (True, False)
    assert {"name": site.raw, "partitions": 2} in orjson.loads(tidegate("init", "-o", "json"))["topics"]
    assert not (tmp_path / "policies").exists()

    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, "-m", "tidegate", "init"], stdin=theirs, stdout=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"Which topics" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, f"{site.raw}\n".encode())
    os.close(ours)
    assert (process.returncode, (tmp_path / f"policies/safe.{site.raw}.yaml").exists()) == (0, True)


def test_a_strict_scan_fails_on_a_finding_and_on_what_it_could_not_read(site, kafka, tidegate):
    for name, value, exit_code in [
        ("plain", {"n": 1}, 0),
        ("personal", {"to": "ann@example.org"}, 1),
        ("odd", b"\1", 1),
    ]:
        kafka.send(topic := kafka.create(site.topic(name)), value)
        assert tidegate("scan", "--topic", topic, "--strict", exit_code=exit_code) == tidegate(
            "gdpr", "scan", "--topic", topic
        )


def test_a_strict_backtest_names_each_finding(site, kafka, tidegate):
    def findings(*resources):
        site.configure(*resources)
        said = tidegate("backtest", "-f", site.file, "--strict", exit_code=1)
        return [line.split(": ")[-1] for line in said.splitlines() if line.startswith("finding: ")]

    hiding = masking("m", kafka.create(site.raw), mask("to", "redact"), mask("*", "remove", "headers"))
    assert findings(hiding) == ["it has no record to try the policies on"]
    kafka.send(site.raw, {"n": 1, "to": "ann@example.org"})
    tidegate("backtest", "-f", site.file, "--strict")
    assert findings(masking("m", site.raw, mask("too", "redact"))) == ["a mask never matched", "a leak is suspected"]
    assert findings(masking("m", site.raw, keep=["n"])) == ["keep does not list every field"]
    kafka.send(site.raw, {"n": 1, "more": {"name": "Ann"}})
    misspelt = masking("m", site.raw, mask("to", "redact"), mask("more.nmae", "redact"), keep=["n", "more"])
    assert findings(misspelt) == ["a mask never matched"]
    blocking = cel("r", "value.n > 1"), policy("p", ["r"], site.raw, "block")
    assert findings(hiding, *blocking) == ["records would be blocked", "records violate a policy"]
    tidegate("backtest", "-f", site.file)
