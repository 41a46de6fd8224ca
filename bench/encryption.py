"""The encrypt mask with ten million people, of whom a million have one order each."""

import itertools
import os
import time
from dataclasses import replace
from unittest.mock import patch

import orjson

from bench.contenders import Tidegate
from bench.rig import progress
from bench.workload import TOPIC, Workload, reference, sample_orders
from tests.support.resources import mask, masking
from tidegate import Decryptor, Record, Vault
from tidegate.kafka import Cluster, KafkaSettings
from tidegate.keychain.master import VARIABLE
from tidegate.keys import rotate

ORDERS, PEOPLE, FEW_PEOPLE = 1_000_000, 10_000_000, 300_000
PLAIN, NEW, KNOWN = "Without encrypt", "Encrypt, a million new people", "Encrypt, ten million known people"
FEW = "Encrypt, 300,000 known people in memory"
ROTATING, LOADING = "Seconds to rotate a million keys", "Seconds to load ten million keys"
# Each round loads all the keys.
_MOST_ROUNDS = 3
_BATCH = 50_000


def measure(rig):
    # People lie in the index by a hash, so these are spread over all of it, and none is looked up twice.
    encrypt = masking("encrypt", f"{TOPIC}*", mask("customer.email", "encrypt", subject="customerId"))
    (backlog, encrypting), (_, few) = (_orders_of(rig, people, encrypt) for people in (ORDERS, FEW_PEOPLE))
    # Another installation, whose keys are few.
    apart = Tidegate("--topic-prefix", "few.")
    cluster = Cluster(KafkaSettings.from_options(rig.kafka.broker.address))
    with patch.dict(os.environ, {VARIABLE: "the master key of the benchmark's people"}):
        results = {NEW: [rig.turn(NEW, Tidegate(), encrypting)], PLAIN: [], FEW: [], KNOWN: []}
        rig.turn(f"{FEW}, making their keys", apart, few)
        results[ROTATING], _ = _timed(lambda: rotate(cluster, actor="the benchmark"))
        sealed = _make_the_other_keys(cluster, Workload([], [encrypt]))
        for _ in range(min(rig.options.rounds, _MOST_ROUNDS)):
            results[PLAIN].append(rig.turn(PLAIN, Tidegate(), backlog))
            results[FEW].append(rig.turn(FEW, apart, few))
            results[KNOWN].append(rig.turn(KNOWN, Tidegate(), encrypting))
        results[LOADING], email = _timed(lambda: Decryptor(cluster).decrypt(sealed))
    if email != "a@example.org":
        raise RuntimeError("a field did not decrypt")
    return results


def _orders_of(rig, people, encrypt):
    """One backlog, without the mask and with it."""
    orders = zip(range(people), itertools.cycle(sample_orders()), strict=False)
    values = [orjson.dumps(order | {"customerId": f"{number:08}"}) for number, order in orders]
    backlog = rig.fill(Workload(values, reference().resources), ORDERS)
    return backlog, replace(backlog, workload=Workload(values, [*reference().resources, encrypt]))


def _timed(work):
    started = time.monotonic()
    result = work()
    return time.monotonic() - started, result


def _make_the_other_keys(cluster, workload):
    """Returns the last person's encrypted email."""
    progress(f"making keys for {PEOPLE - ORDERS:,} more people")
    enforcer, value = (
        workload.enforcer(vault=Vault(cluster)),
        b'{"customerId":"%08d","customer":{"email":"a@example.org"}}',
    )
    for first in range(ORDERS, PEOPLE, _BATCH):
        verdicts = enforcer.evaluate([Record(TOPIC, value % number) for number in range(first, first + _BATCH)])
    return orjson.loads(verdicts[-1].value)["customer"]["email"]
