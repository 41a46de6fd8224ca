"""Two installations on one cluster."""

from tests.support.kafka import values
from tests.support.resources import route


def test_each_installation_keeps_to_its_own_topics_and_groups(kafka, site, cli):
    first, second = (["--topic-prefix", site.topic(name)] for name in ("one.", "two."))
    kafka.send(kafka.create(site.raw), {"n": 1})
    site.configure(route("r", site.raw, site.clean, passthrough=True))
    site.run(*first)
    assert [count["records"] for count in kafka.internal(site.topic("one.counts.v1"), site.group)] == [1]
    assert not site.counts()
    assert "stopped" in site.command("status", *first, exit_code=1)
    typo = ["--topic-prefix", site.topic("onw.")]
    for command in (["status"], ["gdpr", "lineage"]):
        assert first[1] in "".join(cli(*command, "-b", kafka.broker.address, *typo)[1:]), command
    assert cli("status", "-b", kafka.broker.address, *typo)[0] == 1

    assert "give each installation its own --group" in site.run(*second, exit_code=1).log
    # A prefix matches the internal topics of both, and must copy neither's.
    site.configure(route("all", site.topic("*"), f"copy.{site.group}.*", passthrough=True))
    site.run(*second)
    copies = {name for name in kafka.admin.list_topics(timeout=20).topics if name.startswith(f"copy.{site.group}")}
    assert copies == {f"copy.{site.raw}", f"copy.{site.clean}"}
    assert values(kafka.read(f"copy.{site.raw}")) == [{"n": 1}]
