"""What the heartbeats of several workers add up to."""

import orjson
import pytest

from tests.support.resources import route, write
from tidegate.metrics import Metrics
from tidegate.policies import load
from tidegate.presence import Heartbeat, RouteActivity, Sighting, route_states
from tidegate.worker.activity import RouteAccounts
from tidegate.worker.blocks import BlockWatch
from tidegate.worker.planner import Schedule
from tidegate.worker.status import Trouble

ENDS = {"name": "r", "source": "raw", "destination": "clean", "quarantine": "q"}


def worker(id="w", group="g", own_problems=(), **share):
    share = {"sources": ["raw"], "state": "running", "partitions": 2, "measured_partitions": 1} | share
    return Heartbeat(group=group, id=id, time=0, own_problems=own_problems, routes=[RouteActivity(**ENDS, **share)])


def test_the_shares_of_a_group_are_added_up():
    leak = Sighting(part="value", path="note", kind="email", records=2)
    first, other = route_states(
        [worker("b", rate=1.5, lag=3, leaks=[leak]), worker("a", rate=2, lag=4, leaks=[leak]), worker(group="h")]
    )
    assert (first.state, first.rate, first.lag, first.workers) == ("running", 3.5, 7, ["a", "b"])
    assert first.leaks == [leak.model_copy(update={"records": 4})]
    assert other.group == "h"


def test_partitions_that_no_live_worker_measures_leave_the_figures_unknown():
    [state] = route_states([worker(lag=0)])
    assert (state.state, state.rate, state.lag) == ("running", None, None)


@pytest.mark.parametrize(
    ("states", "expected"),
    [("running starting", "running"), ("running paused", "paused"), ("paused stalled", "stalled")],
)
def test_the_worst_state_is_the_routes(states, expected):
    assert route_states([worker(each, state=each) for each in states.split()])[0].state == expected


def test_a_route_that_gives_no_cause_has_its_workers():
    [state] = route_states([worker(state="paused", sources=[], own_problems=["a topic is lost"])])
    assert (state.lag, state.problems) == (None, ["a topic is lost"])


@pytest.mark.parametrize(
    ("sources", "problems", "expected"),
    [(["raw"], [], ("running", 5)), (["raw"], ["something"], ("unknown", None)), ([], ["why"], ("paused", None))],
)
def test_a_heartbeat_of_an_earlier_release_claims_no_more_than_it_says(sources, problems, expected):
    routes = [ENDS | {"sources": sources, "lag": 5}]
    text = orjson.dumps({"version": 1, "group": "g", "id": "w", "time": 0, "problems": problems, "routes": routes})
    [state] = route_states([Heartbeat.model_validate_json(text)])
    assert (state.state, state.lag, state.problems) == (*expected, problems)


def test_any_number_of_problems_and_sightings_fits_a_heartbeat(tmp_path):
    names = [f"r{number}" for number in range(20)]
    policies = load([write(tmp_path / "p.yaml", *(route(name, name, passthrough=True) for name in names))])
    metrics, schedule = Metrics(), Schedule()
    for name in names:
        for number in range(300):
            metrics.add("suspected_leaks_total", name, "value", f"{number}{'語' * 1000}", "email", amount=number)
            metrics.add("unlisted_fields_total", name, "value", f"{number}{'語' * 1000}")
            schedule.paused.append(Trouble(f"{number}{'語' * 3000}", name))
    routes = RouteAccounts(metrics, BlockWatch()).of_routes(policies, schedule, {}, reachable=True)
    assert len(Heartbeat(group="g", id="w", time=0, routes=routes).model_dump_json().encode()) < 300_000
    assert all(each.problems and each.more_sightings and each.leaks[0].records == 299 for each in routes)
