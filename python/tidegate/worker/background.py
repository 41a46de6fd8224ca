"""The uvloop thread, for all that is off the record path."""

import asyncio
import threading
from typing import Self

import uvloop

from tidegate.metrics import Metrics
from tidegate.worker import http
from tidegate.worker.reloader import Reloader
from tidegate.worker.status import Status


class Background(threading.Thread):
    def __init__(self, reloader: Reloader, address: tuple[str, int] | None, metrics: Metrics, status: Status) -> None:
        super().__init__(name="background", daemon=True)
        self._reloader = reloader
        self._listener = http.listen(*address) if address else None
        self._server = http.create_server(metrics, status)
        self.crash: BaseException | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self.join()

    def run(self) -> None:
        try:
            uvloop.run(self._serve())
        except BaseException as error:  # The supervisor raises it: a worker must not go on without reloads.
            self.crash = error

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(self._reloader.watch())
            if self._listener:
                tasks.create_task(self._server.serve([self._listener]))
            while not self._server.should_exit:
                await asyncio.sleep(0.05)
            watching.cancel()
