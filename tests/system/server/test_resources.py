"""Storing resources: the commands, validation, and servers that die or run side by side."""

from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from tests.support.kafka import eventually, values
from tests.support.resources import cel, json_schema, mask, masking, policy, rego, resource, route, write
from tests.support.server import ServerProcess, ok
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.policies import load
from tidegate.server.actor import Actor
from tidegate.server.options import ServerOptions
from tidegate.server.refusals import Conflict
from tidegate.server.state import State
from tidegate.server.validation import check
from tidegate.storage import topics
from tidegate.store import RESOURCES, Stored, read_snapshot

API = "/api/v1/resources"
RULE, POLICY = cel("positive", "value.n > 0"), policy("checks", ["positive"], "orders", "report")


@pytest.fixture
def remote(cli, server):
    return lambda *arguments: cli(*arguments, "--server", server.url, "--token", server.token)


def names(server):
    return [each["metadata"]["name"] for each in ok(server.admin.get(API))]


def test_apply_get_and_delete(site, server, remote, tmp_path, monkeypatch):
    monkeypatch.setenv("LEAST", "0")
    text = cel("positive", "value.n > ${LEAST}", description="costs $${PRICE}\n1e3")
    write(site.file, POLICY, text)
    created = "DataQualityPolicy/checks: Created\nDataQualityRule/positive: Created\n"
    assert remote("apply", "-f", site.file, "--dry-run")[:2] == (0, created)
    assert names(server) == []
    assert remote("apply", "-f", site.file) == (0, created, "")

    monkeypatch.setenv("LEAST", "5")
    lines = remote("apply", "-f", site.file, "--print-diff")[1].splitlines()
    assert lines[:2] == ["DataQualityPolicy/checks: NotChanged", "DataQualityRule/positive: Updated"]
    assert [line for line in lines[4:] if line[0] in "+-"] == [
        "-  celExpression: value.n > 0",
        "+  celExpression: value.n > 5",
    ]

    (export := tmp_path / "export.yaml").write_text(remote("get")[1])
    unchanged = "DataQualityRule/positive: NotChanged\nDataQualityPolicy/checks: NotChanged\n"
    assert remote("apply", "-f", export) == (0, unchanged, "")
    assert list(load(export).checks) == ["checks"]
    metadata = orjson.loads(remote("get", "rules", "positive", "-o", "json")[1])["metadata"]
    assert (metadata["attachedPolicies"], metadata["createdBy"]) == (["checks"], "admin")

    in_use = 'error: the rule "positive" is in use by the policy "checks"\n'
    assert remote("delete", "DataQualityRule/positive") == (1, "", in_use)
    assert remote("delete", "-f", export)[:2] == (0, unchanged.replace("NotChanged", "Deleted"))
    assert remote("get", "policy", "checks") == (1, "", 'error: there is no DataQualityPolicy "checks"\n')

    update = next(each for each in ok(server.admin.get("/api/v1/audit")) if each["action"] == "update")
    assert (update["actor"], update["target"]) == ("admin", "DataQualityRule/positive")
    assert [update[side]["spec"]["celExpression"] for side in ("before", "after")] == ["value.n > 0", "value.n > 5"]
    assert site.kafka.settings(RESOURCES)["cleanup.policy"] == "compact"


def test_a_problem_points_into_the_file_and_nothing_is_stored(site, server, remote):
    broken = "apiVersion: v1\nkind: DataQualityRule\nmetadata: {name: b}\nspec:\n  type: Cel\n"
    broken += "  celExpression: |\n    'é' != '' &&\n    sise(value) > 0\n"
    site.file.write_bytes(
        b"\xef\xbb\xbf" + f"{broken}---\n{orjson.dumps(RULE).decode()}".replace("\n", "\r\n").encode()
    )
    code, _, error = remote("apply", "-f", site.file)
    assert code == 2
    assert f"{site.file}:8:5" in error
    assert '^^^^ did you mean "size"?' in error
    assert names(server) == []


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ([POLICY], "positive"),
        ([RULE, RULE], "defined twice"),
        ([resource("DataQualityPolicy", "a", rules=["enforce_avro"], target=[])], 'unknown field "target"'),
        ([route("a", "raw", "clean", requires=["absent"])], "there is no such policy"),
        ([masking("a", "clean", mask("a[", "hash"))], 'MaskingPolicy "a"'),
        ([masking("a", "clean", mask("a", "hash", keyFile="key"))], "must be an absolute path"),
        ([rego("a", "clean", bundlePath="/absent.rego", filteringEntrypoint="a/b")], "cannot read"),
        ([route("a", "raw", valueSchema="/absent.avsc")], "cannot read"),
        ([json_schema("a", {"$ref": "other.json"})], "cannot leave its schema"),
        ([cel("..", "true")], "only dots"),
        ([cel("a", "true", description="x" * 300_000)], "larger than the limit of 256 KiB"),
        ([resource("User", "a")], 'does not store the kind "User"'),
        ([{"kind": ["Route"], "metadata": {}}], "does not store"),
        ([7, None, [], {"kind": "Route", "metadata": "a"}], "a resource needs"),
    ],
)
def test_what_workers_could_not_load_is_refused(site, server, sent, cause):
    response = server.admin.post(API, json=[cel("fine", "true"), *sent])
    assert (response.status_code, cause in response.json()["error"]) == (422, True), response.text
    assert names(server) == []


def test_variables_stay_text_and_masks_need_no_key(site, server):
    masks = [mask("a", "hash"), mask("b", "hash", keyFile="/absent"), mask("c", "encrypt", subject="id")]
    server.apply(cel("a", "true", description="${TIDEGATE_ADMIN_TOKEN}"), masking("m", "clean", *masks))
    assert ok(server.admin.get(f"{API}/DataQualityRule/a"))["spec"]["description"] == "${TIDEGATE_ADMIN_TOKEN}"


def test_what_a_route_requires_stays(site, server):
    server.apply(route("r", "raw", "orders", requires=["checks"]), POLICY, RULE)
    assert server.admin.delete(f"{API}/DataQualityPolicy/checks").status_code == 422
    assert server.admin.post(API, json=policy("checks", ["positive"], "other")).status_code == 422
    assert names(server) == ["positive", "checks", "r"]


def test_a_stale_write_is_refused(site, server):
    server.apply(RULE)
    seen = ok(server.admin.get(f"{API}/DataQualityRule/positive"))
    first, second = (seen | {"spec": seen["spec"] | {"celExpression": each}} for each in ("true", "false"))
    assert [server.apply(first)[0]["result"] for _ in range(2)] == ["Updated", "NotChanged"]
    refused = server.admin.post(API, json=second)
    assert (refused.status_code, "is stale: admin changed it" in refused.text) == (409, True)
    version = {"resourceVersion": seen["metadata"]["resourceVersion"]}
    assert server.admin.delete(f"{API}/DataQualityRule/positive", params=version).status_code == 409
    assert ok(server.admin.get(f"{API}/DataQualityRule/positive"))["spec"]["celExpression"] == "true"


def test_an_unreadable_record_is_reported_until_it_is_deleted(site, server):
    site.kafka.send(RESOURCES, ({"version": 2}, {"key": b"MaskingPolicy/new"}))
    eventually(lambda: "cannot be read" in server.admin.get("/readyz").text)
    ok(server.admin.delete(f"{API}/MaskingPolicy/new"))
    assert "cannot be read" not in server.admin.get("/readyz").text


def test_half_a_change_of_a_killed_server_never_shows(site, server):
    killed = site.kafka.producer({"transactional.id": "_tidegate.audit"})
    killed.init_transactions(30)
    killed.begin_transaction()
    half = Stored(data=POLICY, created_at=1, created_by="ada", updated_at=1, updated_by="ada")
    killed.produce(RESOURCES, half.encode(), "DataQualityPolicy/checks")
    killed.flush()
    cluster = Cluster(KafkaSettings.from_options(site.kafka.broker.address))
    assert read_snapshot(cluster).documents() == []
    server.apply(RULE)
    assert read_snapshot(cluster).documents() == [RULE]


def test_a_name_in_a_workers_files_is_refused(site, server):
    site.kafka.create(site.raw)
    site.configure(RULE, policy("checks", ["positive"], site.raw), route("r", site.raw))
    worker = site.follow("-f", site.file).ready()
    eventually(lambda: any(each["fromFiles"] for each in ok(server.admin.get("/api/v1/workers"))))
    refused = server.admin.post(API, json=RULE)
    assert (refused.status_code, "in a worker's files" in refused.text) == (409, True)
    worker.stop()
    eventually(lambda: all(each["group"] != site.group for each in ok(server.admin.get("/api/v1/workers"))))


def test_the_workers_files_count_when_the_server_has_them(site, server, monkeypatch):
    monkeypatch.delenv("TIDEGATE_HASH_KEY")
    site.configure(POLICY, cel("from-file", "true"), masking("m", "orders", mask("a", "hash")))
    state = State(Cluster(KafkaSettings.from_options(site.kafka.broker.address)))
    server.apply(RULE)
    with state.stores[topics.RESOURCES], state.stores[topics.SERVER]:
        deleting, using = state.draft("ada"), state.draft("ada")
    options, admin = ServerOptions(files=[site.file]), Actor("ada", admin=True)
    using.put("DataQualityPolicy", "more", policy("more", ["from-file"], "orders"))
    check(using, admin, options)
    deleting.remove("DataQualityRule", "positive")
    with pytest.raises(Conflict, match='in use by the policy "checks"'):
        check(deleting, admin, options)


def test_workers_go_on_without_the_server_and_its_counts_outlive_its_index(site, server):
    kafka, name = site.kafka, f"{site.group}-checks"
    kafka.create(site.raw)
    server.apply(RULE, policy(name, ["positive"], site.clean, "block"), route("r", site.raw, site.clean))
    worker = site.follow().ready()

    def totals():
        found = ok(server.admin.get(f"/api/v1/policies/{name}/figures"))["totals"]
        return found["evaluated"], found["violations"]

    kafka.send(site.raw, {"n": 1}, {"n": -1})
    eventually(lambda: totals() == (2, 1))
    server.kill()
    try:
        kafka.send(site.raw, {"n": -2}, {"n": 2})
        kafka.wait_for(site.clean, 2)
        worker.stop()
        site.follow().ready()
        kafka.send(site.raw, {"n": -3}, {"n": 3})
        assert values(kafka.wait_for(site.clean, 3)) == [{"n": 1}, {"n": 2}, {"n": 3}]
        for file in server.index.parent.glob("index.sqlite*"):
            file.unlink()
    finally:
        server.start()
    eventually(lambda: totals() == (6, 3))


def test_two_servers_at_once_keep_the_set_whole(site, server, tmp_path):
    """Each change is valid alone. Of a rule's deletion and its first use, and of two edits, only one may pass."""
    with ServerProcess(site.kafka, tmp_path) as other, ThreadPoolExecutor(2) as pool:
        server.apply(RULE, cel("edited", "true"))
        deleting = pool.submit(other.admin.delete, f"{API}/DataQualityRule/positive")
        using = pool.submit(server.admin.post, API, json=POLICY)
        assert (deleting.result().status_code, using.result().status_code) in [(200, 422), (409, 200)]

        seen = ok(server.admin.get(f"{API}/DataQualityRule/edited"))
        edits = [seen | {"spec": seen["spec"] | {"description": each.url}} for each in (server, other)]
        statuses = pool.map(lambda each, edit: each.admin.post(API, json=edit).status_code, (server, other), edits)
        assert sorted(statuses) == [200, 409]
        eventually(lambda: ok(server.admin.get(API)) == ok(other.admin.get(API)))
    assert ok(server.admin.get("/api/v1/audit/verification"))["problems"] == []
    eventually(lambda: server.admin.get("/readyz").status_code == 200)
