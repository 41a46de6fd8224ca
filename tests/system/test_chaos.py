"""The short form of `make chaos`."""

import pytest

from chaos.run import Options, run


@pytest.mark.timeout(600)
def test_three_workers_on_three_brokers_pass_every_record_once_under_faults(tmp_path):
    result = run(Options(seed=2, records=100_000, short=True), tmp_path)
    assert not result.findings, f"{result}\n{(tmp_path / 'workers.log').read_text()[-20_000:]}"
    assert result.committed == 100_000
    # The faults did catch open transactions.
    assert result.aborted > 0
