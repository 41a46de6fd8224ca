"""The worker: routes between topics, exactly once."""

from tidegate.worker.options import Guarantee, WorkerOptions
from tidegate.worker.supervisor import Worker

__all__ = ["Guarantee", "Worker", "WorkerOptions"]
