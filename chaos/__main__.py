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
    parser.add_argument("--short", action="store_true", help="fewer faults of the brokers, as in make test")
    options = Options(**vars(parser.parse_args()))
    # So that the brokers and workers are stopped on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix="tidegate-chaos-"))
    print(f"logs are in {folder}, which is kept if the run fails", file=sys.stderr)
    result = run(options, folder)
    print(result)
    if result.findings:
        return 1
    shutil.rmtree(folder)
    return 0


sys.exit(main())
