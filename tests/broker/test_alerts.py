"""When alerts fire and resolve, and that each is told once."""

import itertools
from contextlib import contextmanager

import pytest

from tests.broker.test_figures import Desk, caught_up
from tests.support.counts import alert, now
from tests.support.kafka import eventually
from tests.support.receivers import MailReceiver, WebhookReceiver
from tidegate.kafka import ClusterError
from tidegate.policies.alerts import Alert
from tidegate.server.alerts import AlertError, Alerts, AlertSettings, watcher
from tidegate.server.figures import Figures
from tidegate.storage import OwnedTopic
from tidegate.store import Stored


class Watch(Desk):
    def __init__(self, site, monkeypatch, hook):
        super().__init__(site, monkeypatch)
        self.hook, self.stored, self.hosts, self.unused = hook, {}, ["127.0.0.1"], itertools.count()
        self.born = now()

    def store(self, name, destination=None, **spec):
        data = alert(name, self.policy, destination or {"type": "Webhook", "url": self.hook.url}, **spec)
        stored = Stored(data=data, created_at=self.born, created_by="me", updated_at=now(), updated_by="me")
        self.stored = self.stored | {name: stored}

    def violate(self, number, **fields):
        offsets = set(itertools.islice(self.unused, number))
        self.send(offsets, {"rule": offsets}, **fields)

    @contextmanager
    def running(self, **settings):
        with (
            self.figures() as self.index,
            Alerts(
                self.cluster, self.index, AlertSettings(**settings), lambda: self.stored.values(), lambda: self.hosts
            ) as self.alerts,
        ):
            eventually(lambda: all(self.alerts.status(name).state != "pending" for name in self.stored), 90)
            yield self.alerts

    def deliveries(self, name="a"):
        return [(each.state, each.delivery) for each in reversed(self.alerts.status(name).notifications)]


@pytest.fixture
def watch(site, monkeypatch):
    monkeypatch.setattr(watcher, "_ROUND_SECONDS", 0.05)
    with WebhookReceiver() as hook:
        yield Watch(site, monkeypatch, hook)


def test_an_alert_is_told_once_as_it_fires_and_resolves_whatever_restarts(watch):
    with MailReceiver() as mail:
        watch.store("a", triggerAfter=3, withinInSeconds=600)
        watch.store("mail", {"type": "Email", "emails": ["a@example.org"]}, triggerAfter=3, withinInSeconds=600)
        watch.store("off", disable=True)
        with watch.running(smtp_url=mail.url) as alerts:
            for route in ("first", "second"):
                watch.send([1000, 1001], {"rule": {1000, 1001}}, route=route)
            caught_up(watch.index)
            eventually(lambda: alerts.status("a").violations == 2)
            assert (alerts.status("a").state, alerts.status("off").state) == ("ok", "disabled")
            watch.violate(1)
            eventually(lambda: watch.hook.requests and mail.messages)
            watch.violate(5)
        watch.path.unlink()
        with watch.running(smtp_url=mail.url) as alerts:
            eventually(lambda: alerts.status("a").violations == 8)
            assert (alerts.status("a").state, watch.deliveries()) == ("firing", [("firing", "delivered")])
            watch.store("a", triggerAfter=3, withinInSeconds=1)
            watch.store("mail", {"type": "Email", "emails": ["a@example.org"]}, triggerAfter=9, withinInSeconds=600)
            eventually(lambda: len(watch.hook.requests) == len(mail.messages) == 2)
        with watch.running(smtp_url=mail.url) as alerts:
            assert watch.deliveries() == [("firing", "delivered"), ("resolved", "delivered")]
    assert [(each.json["state"], each.json["violations"]) for each in watch.hook.requests] == [
        ("firing", 3),
        ("resolved", 0),
    ]
    assert [message["Subject"] for message in mail.messages] == ["[Firing] mail", "[Resolved] mail"]


def test_a_burst_while_the_server_was_down_is_told_in_order_through_failures(watch, caplog):
    watch.store("a", withinInSeconds=1)
    with watch.running():
        pass
    watch.violate(1)
    sent = now()
    eventually(lambda: now() > sent + 2000)
    watch.hook.statuses = [500, 429]
    with watch.running():
        eventually(lambda: watch.hook.requests)
    with watch.running() as alerts:
        eventually(lambda: watch.deliveries() == [("firing", "delivered"), ("resolved", "delivered")])
        assert [each.attempts for each in alerts.status("a").notifications] == [1, 3]
    assert watch.hook.states == ["firing", "firing", "firing", "resolved"]
    assert len({each.json["id"] for each in watch.hook.requests}) == 2
    assert "HTTP 500" in caplog.text
    assert "secret-path" not in caplog.text


def test_nothing_resolves_on_counts_that_are_not_in_yet(watch, monkeypatch):
    watch.store("a", withinInSeconds=1)
    with watch.running() as alerts:
        with monkeypatch.context() as behind:
            behind.setattr(Figures, "complete_until", now())
            watch.violate(1)
            eventually(lambda: watch.hook.requests and alerts.status("a").violations == 0)
            assert alerts.status("a").state == "firing"
        eventually(lambda: watch.hook.states == ["firing", "resolved"])


def test_a_slow_or_forbidden_destination_holds_up_no_other(watch, monkeypatch):
    monkeypatch.setattr(watcher, "ATTEMPTS", 2)
    monkeypatch.setattr(watcher.sending, "TIMEOUT_SECONDS", 120)
    with WebhookReceiver() as slow, WebhookReceiver() as forbidden:
        slow.answering.clear()
        watch.hosts = [watch.hook.host, slow.host]
        for number in range(10):
            watch.store(f"slow-{number}", {"type": "Teams", "url": slow.url})
        watch.store("forbidden", {"type": "Slack", "url": forbidden.url})
        watch.store("a")
        with watch.running() as alerts:
            watch.violate(1)
            eventually(lambda: watch.deliveries() == [("firing", "delivered")] and len(slow.requests) == 10)
            eventually(lambda: watch.deliveries("forbidden") == [("firing", "failed")])
            assert watch.deliveries("slow-0") == [("firing", "sending")]
            assert "may not call" in alerts.status("forbidden").notifications[0].error
            alerts.send_test(Alert.model_validate(watch.stored["a"].data))
            with pytest.raises(AlertError, match="may not call"):
                alerts.send_test(Alert.model_validate(watch.stored["forbidden"].data))
            slow.answering.set()
    assert (watch.hook.states, forbidden.requests) == (["firing", "test"], [])


def test_an_outcome_that_kafka_never_got_is_not_sent_again(watch, monkeypatch):
    commit, lost = OwnedTopic.commit, []

    def fail(self, entries):
        if "'delivered'" in str(entries):
            raise ClusterError("the power went")
        commit(self, entries)
        # A commit can also succeed and be reported as failed. Nothing has been sent then.
        if "'sending'" in str(entries) and not lost:
            lost.append(entries)
            raise ClusterError("no answer")

    monkeypatch.setattr(OwnedTopic, "commit", fail)
    watch.store("a", withinInSeconds=600)
    with watch.running() as alerts:
        watch.violate(1)
        eventually(lambda: alerts.problem == "the power went")
    with watch.running() as alerts:
        assert (watch.deliveries(), watch.hook.states) == ([("firing", "unknown")], ["firing"])
        watch.born += 1
        watch.store("a", triggerAfter=2)
        eventually(lambda: alerts.status("a").state == "ok")
        assert watch.deliveries() == []
