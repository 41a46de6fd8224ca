"""Pools and logs, as far as they need no Kafka."""

import subprocess
import sys

import orjson
import pytest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from tests.conftest import ROOT
from tests.support.broker import free_ports
from tests.support.resources import cel, route, write
from tidegate import PolicyError
from tidegate.kafka import KafkaSettings
from tidegate.worker import WorkerPool
from tidegate.worker.pool.merge import cumulative, merge
from tidegate.worker.pool.overview import PoolMetrics


@pytest.fixture
def nowhere():
    return f"127.0.0.1:{free_ports(1)[0]}"


@pytest.fixture
def bad_policy(tmp_path):
    return write(tmp_path / "policy.yaml", route("r", "a", "b", passthrough=True), cel("bad", "sise(value)"))


def gauge(name, value, **labels):
    family = GaugeMetricFamily(name, "", labels=list(labels))
    family.add_metric(list(labels.values()), value)
    return family


def merged(*families):
    return {(each.name, *each.labels.values()): each.value for family in merge(families) for each in family.samples}


@pytest.mark.parametrize(
    ("name", "labels", "values", "expected"),
    [
        ("tidegate_lag_records", {"route": "r"}, [3, 4], 7),
        ("tidegate_anything_ok", {"policy": "p"}, [1, 0, 1], 0),
        ("tidegate_anything_ok", {}, [1, 1], 1),
        ("tidegate_anything_info", {"version": "1"}, [1, 1], 1),
        ("tidegate_bundle", {"revision": "a"}, [1, 0, 1], 1),
        ("process_start_time_seconds", {}, [20, 10], 10),
        ("process_resident_memory_bytes", {}, [20, 10], 30),
    ],
)
def test_a_gauges_name_decides_how_it_merges(name, labels, values, expected):
    assert merged(*(gauge(name, value, **labels) for value in values)) == {(name, *labels.values()): expected}


def test_workers_on_different_revisions_show_both():
    families = [gauge("bundle_info", 1, revision=revision) for revision in "aab"]
    assert merged(*families) == {("bundle_info", "a"): 1, ("bundle_info", "b"): 1}


def test_counters_and_histograms_add_up_and_outlive_their_process():
    histogram = HistogramMetricFamily("wait", "", buckets=[("1", 1), ("+Inf", 2)], sum_value=3)
    process = [CounterMetricFamily("cpu_total", "", 0.1), histogram, gauge("lag", 5)]
    assert merged(*cumulative(process), *cumulative(process), *process) == {
        ("cpu_total",): 0.3,
        ("wait_bucket", "1"): 3,
        ("wait_bucket", "+Inf"): 6,
        ("wait_count",): 6,
        ("wait_sum",): 9,
        ("lag",): 5,
    }


def test_the_pools_own_metrics_are_listed():
    names = [each.name for family in PoolMetrics().collect() for each in family.samples if "tidegate" in each.name]
    page = (ROOT / "docs/running.md").read_text()
    assert "tidegate_worker_restarts_total" in names
    assert [name for name in names if f"`{name.removeprefix('tidegate_')}`" not in page] == []


def test_a_bad_policy_is_reported_once(cli, bad_policy, nowhere):
    code, _, errors = cli("run", "-f", bad_policy, "-b", nowhere, "--workers", "3")
    assert (code, errors.count('did you mean "size"?')) == (2, 1)
    assert errors == cli("run", "-f", bad_policy, "-b", nowhere)[2]


def test_the_library_raises_it(bad_policy, nowhere):
    with pytest.raises(PolicyError) as raised:
        WorkerPool(bad_policy, KafkaSettings.from_options(nowhere), workers=2).run()
    assert raised.value.problems[0].place.file == str(bad_policy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--workers", "0"], "--workers is from 1 to 256"),
        (["--workers", "1000"], "--workers is from 1 to 256"),
        (["--workers", "2", "-X", "no.such=1"], "a Kafka setting is wrong"),
        (["--workers", "2", "--schema-registry", "ftp://x"], "a schema registry's address is a URL"),
        (["--log-format", "xml"], "is not one of"),
    ],
)
def test_bad_usage_is_reported_once(cli, nowhere, options, message):
    code, _, errors = cli("run", "-f", ROOT / "examples/quickstart", "-b", nowhere, *options)
    assert (code, errors.count(message)) == (2, 1)


@pytest.mark.parametrize("workers", [1, 2])
def test_under_json_the_error_that_ends_a_run_is_json_too(cli, bad_policy, nowhere, workers):
    code, _, errors = cli("run", "-f", bad_policy, "-b", nowhere, "--workers", workers, "--log-format", "json")
    [entry] = map(orjson.loads, errors.splitlines())
    assert (code, entry["level"]) == (2, "error")
    assert 'did you mean "size"?' in entry["message"]


def test_under_json_an_unexpected_error_shows_its_place_and_not_its_message():
    script = (
        "import logging, sys; from tidegate.worker import LogSettings; LogSettings('json').apply('w');"
        "logging.warning('a name that is not Unicode: \\udcff'); int(sys.argv[1])"
    )
    errors = subprocess.run([sys.executable, "-c", script, "confidential"], capture_output=True).stderr
    warning, crash = map(orjson.loads, errors.splitlines())
    assert warning["message"].endswith("\\udcff")
    assert (crash["level"], crash["exception"], crash["stack"]) == (
        "critical",
        "ValueError",
        ["<string>:1 in <module>"],
    )
    assert b"confidential" not in errors
