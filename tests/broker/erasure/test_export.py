import io

import fastavro
import orjson
import pytest

from tests.broker.erasure.conftest import copied, lines, under, unzipped
from tests.support.browser import chromium
from tests.support.registry import frame
from tests.support.resources import cel, mask, masking, policy, resource, route
from tests.support.topology import field, record
from tidegate.errors import TidegateError, UsageError
from tidegate.gdpr.erasure import Erasures
from tidegate.gdpr.export import export
from tidegate.gdpr.inventory import Inventory
from tidegate.gdpr.lineage import Sources, trace
from tidegate.gdpr.subject import Subject
from tidegate.registry import Registry


def test_the_archive_is_private_versioned_and_never_overwritten(office, kafka, cli, monkeypatch):
    monkeypatch.delenv("TIDEGATE_MASTER_KEY")
    topic = office.topic("orders", {"id": office.id}, {"id": office.id * 10}, {"id": str(office.id)})
    target = office.folder / "out" / "copy.zip"
    command = ["gdpr", "export", "-f", office.file, "-b", kafka.broker.address, "--archive", target]
    command += ["--subject", f"customerId={office.id}"]
    code, _, errors = cli(*command)
    assert (code, errors.strip()) == (1, f"error: cannot write {target}: No such file or directory")
    target.parent.mkdir()
    code, output, errors = cli(*command)
    assert (code, "Wrote 2 records" in output, f"scanning {topic}" in errors) == (0, True, True)
    assert (list(target.parent.iterdir()), target.stat().st_mode & 0o777) == ([target], 0o600)
    assert cli(*command)[0] == 2
    [entry] = office.audit.entries(1)
    assert (entry.action, entry.after["records"]) == ("gdpr.export", 2)
    assert str(office.id).encode() not in entry.encode()


def test_an_interrupted_export_leaves_no_file(office):
    office.topic("orders", {"id": office.id})

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        office.export(progress=interrupt)
    assert list(office.folder.iterdir()) == [office.file]


def test_it_says_what_it_could_not_read(office, kafka):
    broken = office.topic("broken", {"id": office.id}, b"not json")
    nameless = office.topic("nameless", {"email": "a@b"}, personal={"email": "PII"})
    office.declare(resource("Topic", "absent", identifiers={"id": "customerId"}))
    unknown = kafka.create("unknown")
    kafka.send(unknown, {"maybe": office.id, "secret": "someone else's"})
    office.declare(
        resource("Connector", "c", config={"connector.class": "FileStreamSink", "topics": unknown, "file": "/f"})
    )
    result, files = office.export()
    manifest = orjson.loads(files["manifest.json"])
    assert (manifest["version"], manifest["complete"], copied(files)) == (1, False, [{"id": office.id}])
    problems = {topic.name: " ".join(topic.problems) for topic in result.topics}
    assert "1 record cannot be decoded, such as partition 0, offset 1" in problems[broken]
    assert "does not exist" in problems["absent"]
    assert "no identifier says whose these are: email" in problems[nameless]
    assert lines(files["uncertain.jsonl"]) == [{"topic": unknown, "partition": 0, "offset": 0}]
    assert [store["name"] for store in manifest["stores"]] == ["/f"]
    assert not any(b"someone else&#39;s</td>" in data or b'"secret"' in data for data in files.values())


def test_transactions(office, kafka, monkeypatch):
    topic = office.topic("orders", {"id": office.id, "is": "plain"})
    producer = kafka.producer({"transactional.id": "test"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, orjson.dumps({"id": office.id, "is": "aborted"}))
    producer.flush()
    with monkeypatch.context() as changed:
        changed.setattr("tidegate.kafka.spans._SETTLE_SECONDS", 0)
        assert "still open" in office.export()[0].gaps[0]
    producer.abort_transaction()
    assert [each["is"] for each in copied(office.export()[1])] == ["plain"]
    assert (
        next(step for step in office.erasures.plan(office.subject, office.lineage).steps if step.records).records == 2
    )


def test_registered_schemas_and_a_registry_that_is_down(office, registry):
    schema = {"type": "record", "name": "R", "fields": [{"name": "id", "type": "long"}]}
    fastavro.schemaless_writer(payload := io.BytesIO(), schema, {"id": office.id})
    office.topic("avro", frame(registry.add("s", schema), payload.getvalue()))
    assert copied(office.export(schemas=Registry(registry.url))[1]) == [{"id": office.id}]
    registry.failure = 401
    [topic] = office.export(schemas=Registry(registry.url))[0].topics
    assert (topic.failed, topic.records) == (True, 0)


def test_other_people_are_withheld(office):
    tags = {"from": "customerId", "to": "customerId", "device": "deviceId"}
    alone = {"from": office.id, "device": "d2"}
    office.topic("transfers", {"from": office.id, "to": 31337, "device": "d1"}, alone, identifiers=tags)
    result, files = office.export()
    shared = {"from": office.id, "to": "[withheld]", "device": "[withheld]"}
    assert copied(files) == [shared, alone | {"device": "[withheld]"}]
    assert result.topics[0].withheld == {"value:to", "value:device"}
    assert not any(b"31337" in data for data in files.values())
    assert copied(office.export(own=["deviceId"])[1]) == [shared, alone]


def test_a_quarantine_is_read_by_each_records_source(office, kafka):
    people = office.topic("people", {"id": office.id, "email": "a@b"})
    orders = office.topic("orders", {"id": office.id, "by": 5}, identifiers={"by": "customerId"})
    routes = [route(name, name, f"{name}.out", quarantine="held") for name in (people, orders)]
    encrypted = masking("m", people, mask("email", "encrypt", subject="id"))
    office.declare(*routes, cel("no", "false"), policy("p", ["no"], [people, orders], "block"), encrypted)
    assert office.start_worker("--until-end").exit_code() == 0
    kafka.wait_for("held", 2)

    def held(**options):
        result, files = office.export(**options)
        return result.gaps, [each["value"] for each in lines(files["records.jsonl"]) if each["topic"] == "held"]

    assert held(master=office.master) == ([], [{"id": office.id, "email": "a@b"}])
    gaps, [locked] = held()
    assert (gaps, locked["email"] == "a@b") == (["held: 1 field left encrypted: no master key is set"], False)


def test_only_the_persons_own_key_and_the_routes_hash_key_are_used(office, kafka, monkeypatch):
    sale = {"buyer": office.id, "seller": 43, "buyerEmail": "own", "sellerEmail": "theirs"}
    tags = {"identifiers": {"buyer": "customerId", "seller": "customerId"}, "keyIdentifiers": {"$": "customerId"}}
    sales = office.topic("sales", (sale, {"key": str(office.id)}), **tags)
    masks = [mask(f"{side}Email", "encrypt", subject=side) for side in ("buyer", "seller")]
    office.declare(route("r", sales, "safe"), masking("m", sales, mask("$", "hash", "key"), *masks))
    assert office.start_worker("--until-end").exit_code() == 0
    kafka.wait_for("safe", 1)
    [safe, _] = copied(office.export(master=office.master)[1])
    assert (safe["buyerEmail"], safe["sellerEmail"]) == ("own", "[withheld]")
    monkeypatch.setenv("TIDEGATE_HASH_KEY", "another")
    for request in (office.export, office.erase):
        with pytest.raises(UsageError, match='not the hash key that the route "r" has used'):
            request()


def test_the_page_shows_markup_as_text(office):
    markup = "<img src=x onerror=alert(1)></td>"
    deep = b'{"id": %d, "deep": %s}' % (office.id, b"[" * 250 + b"1" + b"]" * 250)
    office.topic("notes", {"id": office.id, markup: [markup], "big": 2**63 + 1}, deep)
    with chromium() as browser:
        page = browser.new_page()
        page.set_content(office.export()[1]["index.html"].decode())
        rows = page.locator(".record").first.locator("th, td").all_inner_texts()
        assert rows == ["id", str(office.id), f"{markup}[0]", markup, "big", str(2**63 + 1)]
        assert page.locator("img").count() == 0


@pytest.mark.parametrize("text", ["", "42", "customerId=", "=42", "customerId=4\x002", "customerId=" + "4" * 1000])
def test_a_bad_subject_is_refused_without_being_quoted(text):
    with pytest.raises(UsageError, match="a subject"):
        Subject.parse(text)


def test_an_unknown_tag_is_an_error_and_not_an_empty_copy(office):
    office.topic("orders")
    with pytest.raises(TidegateError, match='did you mean "customerId"'):
        export(Subject("customer_id", "1"), office.lineage, office.cluster, office.folder / "x.zip", actor="dpo")


def test_a_topic_that_this_user_may_not_read_fails_the_export(office, kafka, cli):
    topic = office.topic("private", {"id": office.id})
    kafka.grant("reader", "topic", topic, "describe", "describe_configs")
    kafka.grant("reader", "topic", "_tidegate.", "all")
    kafka.grant("reader", "transactional_id", "_tidegate.", "all")
    arguments = ["-f", office.file, "--subject", f"customerId={office.id}", "--archive", office.folder / "copy.zip"]
    code, output, errors = cli("gdpr", "export", *arguments, *kafka.login("reader"))
    assert (code, "lacks Read" in output) == (1, True), errors


PAYMENT = {"payerName": "Ann", "payerIban": "DE-ann", "payeeId": 31337, "payeeName": "Bob", "payeeIban": "DE-bob"}
PAYMENTS = {
    "identifiers": {"payerId": "customerId", "payeeId": "customerId"},
    "personal": dict.fromkeys(["payerName", "payerIban", "payeeName", "payeeIban"], "PII"),
}
PEOPLE = {side: [f"{side}{each}" for each in ("Id", "Name", "Iban")] for side in ("payer", "payee")}


@pytest.mark.parametrize("key", [{"keyIdentifiers": {"$": "customerId"}}, {}])
@pytest.mark.parametrize(("people", "shown"), [({}, set()), ({"people": PEOPLE}, {"Ann", "DE-ann"})])
def test_a_payers_copy_has_nothing_of_the_payees(office, key, people, shown):
    payment = under(str(office.id), {"payerId": office.id, **PAYMENT})
    topic = office.topic("payments", payment, **PAYMENTS, **key, **people)
    # Without the payee's id, the copy looks like a record of one person.
    office.declare(route("r", topic, f"{topic}.out"), masking("m", topic, mask("payeeId", "remove")))
    office.run()
    _, files = office.export()
    assert [set(value.values()) - {office.id, "[withheld]"} for value in copied(files)] == [shown, shown]
    assert not any(b"-bob" in data for data in files.values())


def test_a_field_of_two_people_is_refused_with_its_place(office, cli):
    office.topic("payments", **PAYMENTS, people={"payer": ["payerId", "note"], "payee": ["payeeId", "note"]})
    code, _, errors = cli("gdpr", "lineage", "-f", office.file)
    assert (code, '"note" is listed under "payer" too' in errors, "topology.yaml:" in errors) == (2, True, True)


def test_a_reference_names_the_archive_and_a_person_is_looked_up(office, cli, monkeypatch):
    office.topic("orders", {"id": office.id})
    monkeypatch.chdir(office.folder)
    person = ["--subject", f"customerId={office.id}"]
    assert cli(*office.command("export", *person, "--reference", "DSAR ../17"))[0] == 0
    [archive] = office.folder.glob("export-DSAR-17-*.zip")
    assert orjson.loads(unzipped(archive)["manifest.json"])["reference"] == "DSAR ../17"
    code, _, errors = cli(*office.command("erase", "--yes", *person, "--reference", f"of {office.id}"))
    assert (code, "has the person's identifier" in errors, office.erasures.requests(office.subject)) == (2, True, [])
    assert cli(*office.command("erase", "--yes", *person, "--reference", "DSAR-18"))[0] == 0
    office.erasures.erase(Subject("customerId", f"{office.id}9"), office.lineage, actor="dpo", reference="another")
    found = orjson.loads(cli(*office.command("requests", *person, "-o", "json"))[1])
    assert [[each["reference"] for each in found[kind]] for kind in ("requests", "exports")] == [
        ["DSAR-18"],
        ["DSAR ../17"],
    ]


def avro(registry, subject, fields, value, **more):
    schema = record(subject.replace("-", "_").rpartition(".")[2], *fields)
    fastavro.schemaless_writer(payload := io.BytesIO(), schema, value)
    return frame(registry.add(subject, schema, **more), payload.getvalue())


def test_subjects_are_found_by_record_name_and_when_soft_deleted(office, kafka, registry, monkeypatch):
    tagged, own = [field("who", gdpr="customerId")], {"who": str(office.id)}
    names = named, deleted, plain = [kafka.create(f"{name}{office.number}") for name in ("named", "deleted", "plain")]
    kafka.send(named, avro(registry, "com.acme.Person", tagged, own))
    kafka.send(deleted, avro(registry, f"{deleted}-value", tagged, own))
    kafka.send(plain, avro(registry, f"{plain}-value", [field("who")], own))
    registry.soft_deleted.add(f"{deleted}-value")
    office.topic("declared")

    def exported():
        sources = Sources([office.file], office.cluster, Registry(registry.url))
        monkeypatch.setattr(type(office), "lineage", trace(sources))
        result, _ = office.export(schemas=sources.registry)
        return {
            each.name: (each.records, each.uncertain, " ".join(each.problems))
            for each in result.topics
            if each.name in names
        }

    assert exported() == {named: (1, 0, ""), deleted: (1, 0, ""), plain: (0, 1, "")}
    assert Inventory(office.lineage).as_json()["unannotated"] == [plain]
    filler = [avro(registry, "com.acme.Person", tagged, {"who": "7"})] * 100
    kafka.send(
        named,
        *filler,
        avro(registry, "com.acme.Rare", [field("other", gdpr="customerId")], {"other": str(office.id)}),
        *filler,
    )
    assert "list that schema's subject" in exported()[named][2]
    office.declare(resource("Topic", named, subjects=["com.acme.Rare"]))
    assert exported()[named] == (2, 0, "")


@pytest.mark.parametrize(
    "rules",
    [{"domainRules": [{"type": "ENCRYPT", "tags": ["SECRET"]}]}, {"encodingRules": [{"type": "ENCRYPT_PAYLOAD"}]}],
)
def test_a_field_that_a_data_contract_encrypts_is_a_doubt(office, kafka, registry, monkeypatch, rules):
    topic, fields = kafka.create(f"sealed{office.number}"), [field("id", gdpr="customerId", tags=["SECRET"])]
    kafka.send(topic, avro(registry, f"{topic}-value", fields, {"id": "Y2lwaGVydGV4dA=="}, ruleSet=rules))
    office.declare(route("r", topic, "later", passthrough=True))
    lineage = trace(Sources([office.file], registry=(schemas := Registry(registry.url))))
    assert [each.node for each in lineage.unresolved if "ENCRYPT" in each.reason] == [f"topic:{topic}"]
    assert "contract" in {each.doubt for each in lineage.topics["later"].fields}
    monkeypatch.setattr(type(office), "lineage", lineage)
    assert not office.export(schemas=schemas)[0].complete
    steps = {
        step.id: step for step in Erasures(office.cluster, office.master, schemas).plan(office.subject, lineage).steps
    }
    assert (steps[f"contract:{topic}"].signable, f"topic:{topic}" in steps) == (True, False)


def test_a_payee_with_no_identifier_is_still_someone_else(office):
    absent = {"payerId": office.id, **PAYMENT, "payeeId": None}
    office.topic("payments", absent, absent | {"payeeId": office.id}, **PAYMENTS)
    assert [each["payeeIban"] for each in copied(office.export()[1])] == ["[withheld]", "DE-bob"]


def test_a_list_with_no_identifier_or_a_misspelt_field_is_reported(office):
    people = PEOPLE | {"payee": ["payeeName", "payeeIBAN"]}
    office.topic("payments", {"payerId": office.id, **PAYMENT}, identifiers={"payerId": "customerId"}, people=people)
    result, files = office.export()
    assert (result.topics[0].unmet, copied(files)[0]["payeeName"]) == (["payeeIBAN"], "[withheld]")
    assert result.gaps[0].endswith("no identifier says whose these are: payeeIBAN, payeeName")
