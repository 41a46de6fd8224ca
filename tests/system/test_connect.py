"""What lineage says of connectors, held against what a real Kafka Connect worker does with them."""

import pytest

from tests.support.connect import FILE_SOURCE, JSON_VALUES, Connect
from tests.support.kafka import eventually
from tests.support.resources import resource
from tidegate.gdpr.lineage import Sources, trace
from tidegate.gdpr.lineage.connectors import ConnectClient, read_connector

# Each personal field holds its own path, in angle brackets.
PATHS = ["id", "email", "address.city", "cards.pan"]
VALUE = {"id": "<id>", "email": "<email>", "address": {"city": "<address.city>"}, "cards": [{"pan": "<cards.pan>"}]}


def tagged(tag):
    return {"type": "string", "gdpr": tag}


SCHEMA = {
    "type": "object",
    "properties": {
        "id": tagged("id"),
        "email": tagged("email"),
        "address": {"type": "object", "properties": {"city": tagged("address.city")}},
        "cards": {"type": "array", "items": {"type": "object", "properties": {"pan": tagged("cards.pan")}}},
    },
}
CHAINS = {
    "plain": [],
    "rename": [("ReplaceField$Value", {"exclude": "address", "renames": "id:email,email:id,address:place"})],
    "mask": [("ReplaceField$Value", {"renames": "email:contact"}), ("MaskField$Value", {"fields": "email,id"})],
    "extract": [
        ("ExtractField$Value", {"field": "address.city", "field.syntax.version": "V2"}),
        ("HoistField$Value", {"field": "town"}),
    ],
    "flatten": [("Flatten$Value", {"delimiter": "_"}), ("ReplaceField$Value", {"include": "address_city,cards"})],
    "key": [("ValueToKey", {"fields": "id"}), ("Cast$Value", {"spec": "id:string"})],
    "header": [("HeaderFrom$Value", {"fields": "email", "headers": "to", "operation": "move"})],
    "guarded": [("Filter", {"predicate": "gone"}), ("MaskField$Value", {"fields": "email"})],
}


def transforms(chain):
    config = {"transforms": ",".join(f"t{number}" for number in range(len(chain)))}
    for number, (kind, settings) in enumerate(chain):
        settings = {"type": f"org.apache.kafka.connect.transforms.{kind}", **settings}
        config |= {f"transforms.t{number}.{name}": value for name, value in settings.items()}
    return config


@pytest.fixture(scope="module")
def connect(kafka, tmp_path_factory):
    with Connect(tmp_path_factory.mktemp("connect"), kafka.broker.address, "connectors") as worker:
        yield worker


def traced(connect, topic):
    return trace(Sources(connect=[ConnectClient(connect.url)], stored=[resource("Topic", topic, valueSchema=SCHEMA)]))


def test_fields_and_tombstones_pass_transforms_as_lineage_says(connect, kafka, site):
    topic = kafka.create(site.raw)
    kafka.send(topic, VALUE, key=b"k")
    gone = {
        "predicates": "gone",
        "predicates.gone.type": "org.apache.kafka.connect.transforms.predicates.RecordIsTombstone",
    }
    files = {name: connect.file_sink(name, topic, JSON_VALUES | gone | transforms(CHAINS[name])) for name in CHAINS}
    lineage = traced(connect, topic)
    stores = {store.connector: store for store in lineage.stores}
    for name, file in files.items():
        line, fields = eventually(file.read_text), lineage.known(stores[name].node)
        assert {field.tag for field in fields} == {path for path in PATHS if f"<{path}>" in line}, name
        assert all(f"{field.steps[-1]}=<{field.tag}>" in line for field in fields), name
        assert (stores[name].name, lineage.reasons(f"connector:{name}")) == (str(file), [])
    kafka.send(topic, None, VALUE | {"id": "last", "address": {"city": "last"}}, key=b"k")
    for name, file in files.items():
        eventually(lambda name=name, file=file: "last" in file.read_text() or connect.state(name) == "FAILED")
    stopped = {name for name in files if connect.state(name) == "FAILED"}
    assert stopped == {name for name in files if stores[name].stops_on_tombstone} == {"mask", "key", "header"}


def test_dead_letters_hold_what_the_sink_would_have_masked(connect, kafka, site):
    topic, dead = kafka.create(site.raw), kafka.create(site.quarantine)
    kafka.send(topic, VALUE)
    chain = [("MaskField$Value", {"fields": "email"}), ("Cast$Value", {"spec": "id:int32"})]
    errors = {"errors.tolerance": "all", "errors.deadletterqueue.topic.name": dead}
    connect.file_sink("failing", topic, JSON_VALUES | errors | transforms(chain))
    [letter] = kafka.wait_for(dead, 1)
    assert all(f"<{path}>" in letter.value().decode() for path in PATHS)
    assert {field.tag for field in traced(connect, topic).known(f"topic:{dead}")} == set(PATHS)


def test_a_sink_reads_with_the_group_and_has_the_version_that_lineage_says(connect, kafka, site):
    topic = kafka.create(site.raw)
    kafka.send(topic, VALUE)
    connect.file_sink("usual", topic)
    connect.file_sink("regrouped", topic, {"consumer.override.group.id": "its-own"})
    groups = {store.connector: store.group for store in traced(connect, topic).stores if topic in store.topics}
    assert groups == {"usual": "connect-usual", "regrouped": "its-own"}
    for group in groups.values():
        eventually(
            lambda group=group: group in {each.group_id for each in kafka.admin.list_consumer_groups().result().valid}
        )
    assert {each.version for each in ConnectClient(connect.url).connectors()} == {connect.version}


def test_a_source_writes_the_topic_that_javas_replacements_give(connect, kafka, tmp_path):
    (file := tmp_path / "in.txt").write_text("a line\n")
    routes = [("routed", "never"), (r"(?<head>\w+)-(.*)", r"${head}\.$21"), (r"routed(.*?)", "$0-lazy$1")]
    config = {"connector.class": FILE_SOURCE, "file": str(file), "topic": "routed-lines"}
    connect.add("lines", config | transforms([("RegexRouter", {"regex": a, "replacement": b}) for a, b in routes]))

    def active():
        return [each for each in ConnectClient(connect.url).connectors() if each.name == "lines" and each.active_topics]

    [live] = eventually(active)
    [store] = read_connector(live.name, live.config, [], lambda _: None).stores
    assert store.topics == live.active_topics == ("routed-lazy.lines1",)
