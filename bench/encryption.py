"""The encrypt mask with a million people, one order each."""

import itertools
import os
import time
from dataclasses import replace
from unittest.mock import patch

import orjson

from bench.contenders import Tidegate
from bench.workload import TOPIC, Workload, reference, sample_orders
from tests.support.resources import mask, masking
from tidegate import Decryptor, Record, Vault
from tidegate.kafka import KafkaSettings
from tidegate.keychain.master import VARIABLE

PEOPLE = 1_000_000
PLAIN, NEW, KNOWN = "Without encrypt", "Encrypt, every person new", "Encrypt, every person known"
LOADING = "Seconds to load the keys"


def measure(rig):
    orders = zip(range(PEOPLE), itertools.cycle(sample_orders()), strict=False)
    values = [orjson.dumps(order | {"customerId": f"{number:08}"}) for number, order in orders]
    plain = Workload(values, reference().resources)
    encrypt = masking("encrypt", f"{TOPIC}*", mask("customer.email", "encrypt", subject="customerId"))
    encrypting = Workload(values, [*plain.resources, encrypt])
    backlog = rig.fill(plain, PEOPLE)
    results = {PLAIN: [rig.turn(PLAIN, Tidegate(), backlog)]}
    with patch.dict(os.environ, {VARIABLE: "the master key of the benchmark's people"}):
        for name in (NEW, KNOWN):
            results[name] = [rig.turn(name, Tidegate(), replace(backlog, workload=encrypting))]
        results[LOADING] = _load_and_decrypt(KafkaSettings.from_options(rig.kafka.broker.address), encrypting)
    rig.delete(backlog.topics)
    return results


def _load_and_decrypt(settings, workload):
    value = workload.values[-1]
    [verdict] = workload.enforcer(vault=Vault(settings)).evaluate([Record(TOPIC, value)])
    started = time.monotonic()
    if (
        Decryptor(settings).decrypt(orjson.loads(verdict.value)["customer"]["email"])
        != orjson.loads(value)["customer"]["email"]
    ):
        raise RuntimeError("a field did not decrypt")
    return time.monotonic() - started
