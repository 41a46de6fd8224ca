"""A worker's log on standard error, as text or as one JSON object a line."""

import logging
import sys
import threading
import traceback
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import orjson

from tidegate.kafka.failures import client_log
from tidegate.worker.status import log

LogFormat = Literal["text", "json"]


@dataclass(frozen=True)
class LogSettings:
    format: LogFormat = "text"
    # Also log the Kafka client's own messages.
    verbose: bool = False

    def apply(self, worker_id: str | None = None, *, shared: bool = False) -> None:
        """Takes over this process's logging. Where workers share the stream, a text line names its own too."""
        handler = logging.StreamHandler()
        if self.format == "json":
            handler.setFormatter(_JsonFormatter(worker_id))
            logging.captureWarnings(True)
            sys.excepthook = lambda *error: log.critical("stopped by an unexpected error", exc_info=error)
            threading.excepthook = lambda crash: log.error("a thread has failed", exc_info=crash.exc_value)
        else:
            name = f"[{worker_id}] " if shared else ""
            handler.setFormatter(logging.Formatter(f"%(asctime)s %(levelname)s {name}%(message)s"))
        logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
        log.setLevel(logging.DEBUG if self.verbose else logging.INFO)
        client_log.propagate = self.verbose


class _JsonFormatter(logging.Formatter):
    def __init__(self, worker_id: str | None) -> None:
        super().__init__()
        self._worker_id = worker_id

    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # A file's name need not be valid Unicode, and JSON must be.
            "message": record.getMessage().encode(errors="backslashreplace").decode(),
            "logger": record.name,
            "pid": record.process,
        }
        if self._worker_id:
            entry["worker"] = self._worker_id
        if record.exc_info and (error := record.exc_info[1]):
            # Not its message: one that Tidegate did not write could quote a record.
            entry["exception"] = type(error).__name__
            frames = traceback.extract_tb(error.__traceback__)
            entry["stack"] = [ascii(f"{frame.filename}:{frame.lineno} in {frame.name}")[1:-1] for frame in frames]
        return orjson.dumps(entry).decode()
