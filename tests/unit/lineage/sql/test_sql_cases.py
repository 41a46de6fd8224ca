"""The cases in this folder, from resources to personal fields.

A case has `sql`, or a list with the SQL of each processor, and for each topic all the personal fields that it gains:
`path = tag` holds the identifier, and `path ~ tag` is otherwise personal. `key` or `headers` may come before the path.
"""

import json
from pathlib import Path

import pytest
import yaml

from tidegate.gdpr.lineage import Sources, trace

FOLDER = Path(__file__).parent
TOPICS = FOLDER / "topics.yaml"
NOT_TOPICS = ("sql", "unresolved", "possibly", "stores")
CASES = {
    f"{dialect}: {name}": (dialect, case)
    for dialect in ("lenses", "ksql", "flink")
    for name, case in yaml.safe_load((FOLDER / f"{dialect}.yaml").read_text()).items()
}


def scripts(dialect, case):
    listed = case["sql"] if isinstance(case["sql"], list) else [case["sql"]]
    return [next(iter(each.items())) if isinstance(each, dict) else (dialect, each) for each in listed]


def follow(folder, processors):
    resources = [
        {
            "apiVersion": "v1",
            "kind": "Processor",
            "metadata": {"name": f"p{at}"},
            "spec": {"dialect": dialect, "sql": sql},
        }
        for at, (dialect, sql) in enumerate(processors)
    ]
    (folder / "processors.yaml").write_text(yaml.safe_dump_all(resources))
    return trace(Sources([TOPICS, folder / "processors.yaml"]))


def spelt(fields):
    return sorted(
        f"{field['in']} {field['path']} {'=' if field['identifies'] else '~'} {field['tag']}".removeprefix("value ")
        for field in fields
    )


def by_topic(found):
    topics = {field["node"] for field in found["fields"]}
    return {
        node.removeprefix("topic:"): spelt(each for each in found["fields"] if each["node"] == node) for node in topics
    }


@pytest.fixture(scope="module")
def given():
    lineage = trace(Sources([TOPICS]))
    return dict.fromkeys(lineage.topics, ()) | by_topic(lineage.as_json())


@pytest.mark.parametrize("name", CASES)
def test_case(name, given, tmp_path):
    dialect, case = CASES[name]
    lineage = follow(tmp_path, scripts(dialect, case))
    found = lineage.as_json()

    reasons = [each["reason"] for each in found["unresolved"]]
    assert any(case["unresolved"] in reason for reason in reasons) if "unresolved" in case else not reasons, reasons
    possibly = [topic for topic, info in lineage.topics.items() if info.possibly_personal]
    assert possibly == case.get("possibly", [])

    fields = by_topic(found)
    gained = {
        topic: [each for each in fields.get(topic, ()) if each not in given.get(topic, ())] for topic in lineage.topics
    }
    expected = {topic: sorted(each) for topic, each in case.items() if topic not in NOT_TOPICS}
    unlisted = {*given, *possibly}
    assert {topic: each for topic, each in gained.items() if each or topic not in unlisted} == expected

    stores = {f"{store['system']} {store['name']}": spelt(store["fields"]) for store in found["stores"]}
    assert stores == {store: sorted(each) for store, each in case.get("stores", {}).items()}
    assert "hunter2" not in json.dumps(found)
