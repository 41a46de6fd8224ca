import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from chaos.run import Options, run


def _record_count(text: str) -> int:
    if not text.isdigit() or int(text) < 1000:
        raise argparse.ArgumentTypeError("expected a whole number, at least 1000")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser("python -m chaos", description="Run workers under faults, and check the output.")
    parser.add_argument("--seed", type=int, default=Options.seed, help="picks the faults' order, victims and lengths")
    parser.add_argument("--records", type=_record_count, default=Options.records)
    parser.add_argument("--guarantee", choices=["exactly-once", "at-least-once"], default=Options.guarantee)
    parser.add_argument("--group-protocol", choices=["classic", "consumer"], default=Options.group_protocol)
    parser.add_argument("--two-clusters", action="store_true", help="the destinations are on three more brokers")
    parser.add_argument("--short", action="store_true", help="fewer faults of the brokers, as in make test")
    parser.add_argument("--keep-logs", action="store_true", help="also when the run passes")
    arguments = vars(parser.parse_args())
    keep_logs, options = arguments.pop("keep_logs"), Options(**arguments)
    # So that the brokers and workers are stopped on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix="tidegate-chaos-"))
    print(f"logs are in {folder}, which is kept if the run fails", file=sys.stderr)
    result = run(options, folder)
    print(result)
    for data in folder.glob("*broker-*/data"):
        shutil.rmtree(data)
    if not result.findings and not keep_logs:
        shutil.rmtree(folder)
    return 1 if result.findings else 0


sys.exit(main())
