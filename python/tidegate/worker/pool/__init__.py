"""Several worker processes behind one set of metrics and probes."""

from tidegate.worker.pool.parent import WorkerPool

__all__ = ["WorkerPool"]
