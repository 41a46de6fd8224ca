"""The files of deploy/ name only metrics, options, policies and runbooks that exist."""

import re
from pathlib import PurePosixPath

import orjson
import pytest
import typer.main
import yaml

from tests.conftest import ROOT
from tidegate.cli import app
from tidegate.kafka import KafkaSettings
from tidegate.metrics import Metrics
from tidegate.policies import load
from tidegate.worker.pool.overview import PoolMetrics

DEPLOY = ROOT / "deploy"
TARGET_LABELS = {"job", "instance"}
PROMQL_WORDS = {"and", "or", "unless", "by", "offset"}


def read(path):
    return yaml.safe_load((DEPLOY / path).read_text())


ALERTS = [rule for group in read("prometheus/alerts.yaml")["groups"] for rule in group["rules"]]
DASHBOARD = orjson.loads((DEPLOY / "grafana/dashboard.json").read_bytes())
COMPOSE = read("compose.yaml")["services"]
POD = read("kubernetes/workers.yaml")["spec"]["template"]["spec"]
[CONTAINER] = POD["containers"]

# Each query, followed by the templates that are filled from its labels.
QUERIES = {
    **{rule["alert"]: (rule["expr"], rule["annotations"]["summary"]) for rule in ALERTS},
    **{
        f"{panel['title']} {target['refId']}": (target["expr"], target["legendFormat"])
        for panel in DASHBOARD["panels"]
        for target in panel["targets"]
    },
    **{
        f"variable {each['name']}": (re.sub(r"label_values\((.*), (\w+)\)", r"sum by (\2) (\1)", each["query"]), "")
        for each in DASHBOARD["templating"]["list"]
        if each["type"] == "query"
    },
    "autoscaler": (read("kubernetes/autoscaler.yaml")["spec"]["triggers"][0]["metadata"]["query"], ""),
}


def exported_labels():
    """By metric: those of the manual's table, and the standard ones."""
    table = (ROOT / "docs/running.md").read_text().split("| Metric, after `tidegate_`")[1].split("\n\n")[0]
    process = ["process_cpu_seconds_total", "process_resident_memory_bytes", "process_start_time_seconds"]
    labels = {name: set() for name in ["up", *process]}
    for row in table.splitlines()[2:]:
        names, own = (re.findall(r"`(\w+)`", cell) for cell in row.split("|")[1:3])
        labels |= {f"tidegate_{name}": set(own) for name in names}
    return labels


def unknown_names(query, template=""):
    exported = exported_labels()
    labels = set(re.findall(r'(\w+)(?:=|!=|=~|!~)"', query))
    labels |= {label for group in re.findall(r"\bby \((.*?)\)", query) for label in group.split(", ")}
    labels |= set(re.findall(r"(?:\{\{|\$labels\.)(\w+)", template))
    bare = re.sub(r"\{.*?\}|\[.*?\]|\bby \(.*?\)|\w+\(", " ", query)
    metrics = set(re.findall(r"\b[a-z_]\w*", bare)) - PROMQL_WORDS - {"sum", "count", "max"}
    assert metrics
    known_labels = TARGET_LABELS.union(*(exported.get(metric, ()) for metric in metrics))
    return (metrics - exported.keys()) | (labels - known_labels)


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_uses_only_exported_metrics_and_their_labels(name):
    assert unknown_names(*QUERIES[name]) == set()


def test_a_misspelt_metric_or_label_is_found():
    query = 'sum by (topic) (rate(tidegate_records_total{result="block"}[5m])) / tidegate_lag'
    assert unknown_names(query, "{{ $labels.rule }}") == {"topic", "result", "tidegate_lag", "rule"}


def test_the_manuals_metrics_are_exported():
    collected = [*Metrics().collect(), *PoolMetrics().collect()]
    families = {f"{each.name}_total" if each.type == "counter" else each.name for each in collected}
    assert {name for name in exported_labels() if name.startswith("tidegate_")} - families == set()


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_an_alert_links_to_its_own_heading(rule):
    assert rule["annotations"]["runbook"] == f"docs/operations.md#{rule['alert'].lower()}"
    assert rule["alert"] in re.findall(r"^#+ `?(\w+)`?$", (ROOT / "docs/operations.md").read_text(), re.MULTILINE)


def parsed(arguments):
    """As the real command line reads them. An unknown option or value raises."""
    name, *options = arguments
    return typer.main.get_command(app).commands[name].make_context(name, options).params


def port_of(options):
    return int(options["http"].rpartition(":")[2])


def test_compose_runs_real_options_on_real_policies():
    service = COMPOSE["tidegate"]
    options = parsed(service["command"])
    mounts = {target: DEPLOY / source for source, target, _ in (each.split(":") for each in service["volumes"])}
    assert load([mounts[str(path)] for path in options["files"]]).targeting("orders").names
    assert f"://{options['bootstrap_servers']}" in COMPOSE["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert port_of(options) == read("prometheus/prometheus.yaml")["scrape_configs"][0]["dns_sd_configs"][0]["port"]


def test_compose_mounts_files_that_exist():
    sources = [volume.split(":")[0] for service in COMPOSE.values() for volume in service.get("volumes", [])]
    assert sources
    assert [source for source in sources if not (DEPLOY / source).exists()] == []


def files_in_pod(path):
    """The files of deploy/kubernetes that the pod sees at or below a path."""
    config_maps = {each["name"]: each["files"] for each in read("kubernetes/kustomization.yaml")["configMapGenerator"]}
    volumes = {each["name"]: config_maps[each["configMap"]["name"]] for each in POD["volumes"] if "configMap" in each}
    return [
        DEPLOY / "kubernetes" / name
        for mount in CONTAINER["volumeMounts"]
        for name in volumes.get(mount["name"], [])
        if PurePosixPath(mount["mountPath"], name).is_relative_to(path)
    ]


def test_kubernetes_runs_real_options_on_real_policies(monkeypatch):
    monkeypatch.setenv("TIDEGATE_HASH_KEY", "from the Secret")
    options = parsed(CONTAINER["args"])
    assert load([file for path in options["files"] for file in files_in_pod(path)]).targeting("orders").names
    [kafka_config] = files_in_pod(options["kafka_config"])
    assert KafkaSettings.from_options(None, (), kafka_config).for_role("producer")["bootstrap.servers"] == "kafka:9092"
    assert CONTAINER["readinessProbe"]["httpGet"]["path"] == "/readyz?for=rollout"
    assert [port_of(options)] == [port["containerPort"] for port in CONTAINER["ports"]]
