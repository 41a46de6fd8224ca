"""What the leak watch adds to the worker's evaluator, on the reference workload."""

from functools import partial

from bench.engine import batches, in_turns, one_core
from bench.workload import POLICY, reference
from tidegate import Record
from tidegate._native import Batch, BatchEvaluator
from tidegate.policies import load

WATCHED, UNWATCHED = "With the watch", "Without it"


def _evaluate(evaluator, plans, batch):
    evaluator.submit(batch, plans)
    evaluator.drain()
    evaluator.sightings()


def measure(rounds):
    policies = load(POLICY)
    plans = {"orders": policies.plan(policies.targeting("orders"))}
    records = [Record("orders", value, offset=offset) for offset, value in enumerate(reference().values)]
    work = list(map(Batch.of, batches(records)))
    # Their threads keep to this core, or one could have the records in its cache and the other not.
    with one_core():
        evaluators = {WATCHED: BatchEvaluator(0, watch="sample"), UNWATCHED: BatchEvaluator(0)}
    return in_turns({name: (partial(_evaluate, each, plans), work) for name, each in evaluators.items()}, rounds)
