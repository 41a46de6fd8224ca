"""Resources that come from a server, and folders that also hold topology."""

import orjson
import pytest

from tests.support.resources import cel, json_schema, mask, masking, policy, resource, route, write
from tidegate import Enforcer, PolicyError, Record
from tidegate.policies import load


def places(*stored, paths=()):
    with pytest.raises(PolicyError) as raised:
        load(paths, stored=stored)
    return {str(problem.place): problem for problem in raised.value.problems}


def test_no_variable_is_expanded(monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    policies = load([], stored=[masking("m", "t", mask("a", "constant", value="${SECRET}"))])
    [verdict] = Enforcer(policies).evaluate([Record("t", b'{"a":1}')])
    assert orjson.loads(verdict.value) == {"a": "${SECRET}"}


def test_an_empty_store_is_an_empty_set_but_no_files_at_all_are_an_error():
    assert load([], stored=[]).routes == {}
    with pytest.raises(PolicyError, match="no resources were found"):
        load([])


def test_errors_name_the_resource_and_the_field():
    assert list(places(route("r", "a", "b", quarantin="q"))) == ["Route/r spec.quarantin"]
    found = places(cel("c", "'é' != '' &&\n  sise(value) > 0"), policy("p", ["c", "d"], "t"))
    assert found.keys() == {"DataQualityRule/c spec.celExpression:2:3", "DataQualityPolicy/p spec.rules[1]"}
    assert "^^^^ did you mean" in found["DataQualityRule/c spec.celExpression:2:3"].render()


def nested(depth):
    return {"not": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (7, "a resource needs apiVersion"),
        ({"kind": [], "metadata": None}, "unknown kind"),
        (json_schema("j", nested(120)), "nests deeper than the limit"),
        (json_schema("j", nested(400)), "is not JSON"),
        (json_schema("j", {"const": 2**70}), "is not JSON"),
        (cel("c", "\ud800"), "is not JSON"),
        (cel("c", "true", description="x" * 5_000_000), "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_refused(data, message):
    [problem] = places(data).values()
    assert message in problem.message


def test_a_stored_schema_reads_no_file_but_may_refer_to_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "other.json").write_text('{"const": "hunter2"}')
    assert load(write(tmp_path / "p.yaml", json_schema("j", {"$ref": "other.json"})))
    for schema in [
        {"$ref": "other.json"},
        {"$ref": file.as_uri()},
        {"$id": file.with_name("x").as_uri(), "$ref": file.name},
    ]:
        [problem] = places(json_schema("j", schema)).values()
        assert "cannot leave its schema" in problem.message
    assert load([], stored=[json_schema("j", {"$ref": "#/$defs/a", "$defs": {"a": {"type": "object"}}})])


def test_files_and_stored_resources_use_each_other_but_share_no_name(tmp_path):
    file = write(tmp_path / "p.yaml", policy("p", ["c"], "t"))
    assert load(file, stored=[cel("c", "true")]).catalog.from_files() == ["DataQualityPolicy/p"]
    [problem] = places(cel("c", "true"), policy("p", ["c"], "t"), paths=file).values()
    assert "both in a file and on the server" in problem.message
    assert str(file) in problem.hint


def test_topology_is_passed_over_with_connects_own_placeholders(tmp_path):
    sink = resource("Connector", "sink", config={"table.name.format": "kafka_${topic}"})
    write(tmp_path / "p.yaml", resource("Topic", "Orders"), sink, cel("c", "true"))
    catalog = load(tmp_path).catalog
    assert catalog.from_files() == ["DataQualityRule/c"]
    assert catalog.topology[1].data == sink
    write(tmp_path / "p.yaml", sink, cel("c", "${topic}"))
    with pytest.raises(PolicyError, match="variable topic is not set"):
        load(tmp_path)
