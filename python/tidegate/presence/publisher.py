"""Publishing a worker's heartbeats. A worker that may not publish them works all the same."""

import logging
from collections.abc import Callable
from contextlib import suppress

from tidegate.kafka import Cluster, ClusterError
from tidegate.kafka.failures import Denied
from tidegate.kafka.writer import Writer
from tidegate.presence.heartbeat import Heartbeat
from tidegate.storage.topics import WORKERS
from tidegate.supervised import Supervised

log = logging.getLogger("tidegate")

_BEAT_SECONDS = 1
_DENIED_SECONDS = 30
_FAREWELL_SECONDS = 3
# No more than Write on the topic is needed for these.
_SETTINGS = {
    "enable.idempotence": False,
    "max.in.flight": 1,
    "message.timeout.ms": 5000,
    "linger.ms": 0,
    "compression.type": "lz4",
}


class HeartbeatPublisher(Supervised):
    def __init__(self, cluster: Cluster, heartbeat: Callable[[], Heartbeat]) -> None:
        # Quiet, since the worker itself reports an outage.
        super().__init__("heartbeats", self._beat, _BEAT_SECONDS, quiet=True)
        self._cluster, self._heartbeat, self._topic = cluster, heartbeat, WORKERS.on(cluster)
        self._writer: Writer | None = None
        self._clean = self._denied = False

    def beat_now(self) -> None:
        self.wake()

    def stop(self, seconds: float | None = _FAREWELL_SECONDS, *, clean: bool = True) -> None:
        """Only a `clean` stop says farewell: otherwise a route may still be forwarding."""
        self._clean = clean
        super().stop(seconds)

    def run(self) -> None:
        super().run()
        if self._writer and self._clean:
            with suppress(ClusterError):
                self._send(farewell=True)
        if self._writer:
            self._writer.close()

    def _beat(self) -> None:
        try:
            self._send(farewell=False)
        except Denied:
            if not self._denied:
                log.warning(
                    'the console and erasures will not see this worker: this user may not create or write "%s"',
                    self._topic,
                )
            self._denied = True
            self.stopping.wait(_DENIED_SECONDS)

    def _send(self, *, farewell: bool) -> None:
        if not self._writer:
            WORKERS.ensure(self._cluster)
            self._writer = Writer(self._cluster.settings, self._topic, fixed=_SETTINGS)
        heartbeat = self._heartbeat()
        try:
            value = None if farewell else heartbeat.model_dump_json()
            self._writer.produce(self._topic, value, f"{heartbeat.group}/{heartbeat.id}")
            self._writer.commit()
        except ClusterError:
            self._writer.close()
            self._writer = None
            raise
