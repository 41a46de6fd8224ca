"""Two installations on one cluster."""

from tests.support.kafka import values
from tests.support.resources import route


def test_each_installation_keeps_to_its_own_topics_and_groups(kafka, site):
    first, second = (["--topic-prefix", site.topic(name)] for name in ("one.", "two."))
    kafka.send(kafka.create(site.raw), {"n": 1})
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    site.run(*first)
    assert [count["records"] for count in kafka.internal(site.topic("one.counts.v1"), site.group)] == [1]
    assert not site.counts()
    assert "stopped" in site.command("status", *first, exit_code=1)
    assert "No route has run" in site.command("status")

    assert "give each installation its own --group" in site.run(*second, exit_code=1).log
    # A prefix matches the internal topics of both, and must copy neither's.
    site.configure(route("all", site.topic("*"), f"copy.{site.group}.*", passthrough=True))
    site.run(*second)
    copies = {name for name in kafka.admin.list_topics(timeout=20).topics if name.startswith(f"copy.{site.group}")}
    assert copies == {f"copy.{site.raw}", f"copy.{site.clean}"}
    assert values(kafka.read(f"copy.{site.raw}")) == [{"n": 1}]
