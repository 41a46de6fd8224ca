"""What heartbeats say of each route, and `tidegate status`."""

from tests.support.kafka import eventually
from tests.support.resources import mask, masking, route
from tests.support.store import cluster_of
from tidegate.presence import live_workers, route_states


def heard(site, condition):
    """The group's heartbeats and its routes' states by name, once the states meet the condition."""
    cluster = cluster_of(site.kafka)

    def matching():
        workers = [each for each in live_workers(cluster) if each.group == site.group]
        states = {each.name: each for each in route_states(workers)}
        return states and condition(workers[0], states) and (workers[0], states)

    return eventually(matching)


def test_a_heartbeat_gives_each_problem_to_its_route(site, kafka):
    for name in ("raw", "in.a", "in.b"):
        kafka.create(site.topic(name))
    kafka.send(site.raw, {"id": 1, "note": "write to ann@example.com", "extra": 1})
    site.configure(
        route("well", site.raw, site.clean),
        route("half", site.topic("in.*"), site.topic("out.*")),
        route("missing", site.topic("absent"), site.topic("never")),
        route("unmatched", site.topic("none.*"), site.topic("nothing.*")),
        masking("kept", site.clean, keep=["id", "..note"]),
        masking("a", site.topic("out.a"), mask("email", "redact")),
    )
    site.start()
    worker, states = heard(site, lambda _, states: states["well"].lag == 0 and states["well"].unlisted)
    well, half = states["well"], states["half"]
    assert (well.state, well.problems, worker.own_problems, worker.load_problems) == ("running", [], [], [])
    assert [(each.path, each.kind) for each in well.unlisted] == [("extra", None)]
    assert (half.state, half.sources, half.lag) == ("paused", [site.topic("in.a")], None)
    for name, cause in [("half", "meets no policy"), ("missing", "does not exist"), ("unmatched", "no topic")]:
        [problem] = states[name].problems
        assert (states[name].state, states[name].lag, cause in problem) == ("paused", None, True)

    site.file.write_text("kind: Nonsense")
    worker, states = heard(site, lambda worker, _: worker.load_problems)
    assert (states["well"].state, worker.own_problems) == ("running", [])
