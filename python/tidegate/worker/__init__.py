"""The worker: routes between topics, exactly once."""

from tidegate.worker.logs import LogSettings
from tidegate.worker.options import Guarantee, WorkerOptions
from tidegate.worker.pool import WorkerPool
from tidegate.worker.supervisor import Worker

__all__ = ["Guarantee", "LogSettings", "Worker", "WorkerOptions", "WorkerPool"]
