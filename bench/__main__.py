"""`make bench`: every contender in one run, in turns. docs/performance.md has the method."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from bench import report, workload
from bench.parts import PARTS
from bench.rig import Rig, progress

RESULTS = Path(__file__).with_name("results")


def _positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _options():
    parser = argparse.ArgumentParser(prog="python -m bench")
    add = parser.add_argument
    add("--only", nargs="+", action="extend", choices=PARTS, metavar="PART", help=f"any of: {', '.join(PARTS)}")
    add("--records", type=_positive, default=1_500_000, help="the backlog that a turn through Kafka starts with")
    add("--rounds", type=_positive, default=5)
    add("--compression", choices=["none", "lz4"], default="none", help="of the backlog and of every contender")
    add("--stream-threads", type=_positive, default=1, help="of Kafka Streams")
    return parser.parse_args()


def main():
    options = _options()
    os.environ["TIDEGATE_HASH_KEY"] = workload.HASH_KEY
    # So that the broker and the contenders are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = options.only or [name for name, part in PARTS.items() if part.by_default]
    RESULTS.mkdir(exist_ok=True)
    saved = RESULTS / "latest.json"

    results, judgements, seconds = {}, {}, {}
    with Rig(options) as rig:
        for name in sorted(set(chosen), key=list(PARTS).index):
            part, started = PARTS[name], time.monotonic()
            progress(part.title)
            results[name] = part.measure(rig)
            seconds[name] = round(time.monotonic() - started)
            judgements[name] = [target.judge(results[name]) for target in part.targets]
            report.print_results(part.title, results[name])
            # After each part, so that a later failure loses none.
            report.write_json(saved, options=vars(options), seconds=seconds, results=results, targets=judgements)

    report.print_targets(judgements)
    if "kafka" in results:
        # Only now, so that the other parts need no matplotlib.
        from bench import chart

        chart.draw(saved, RESULTS / "benchmark.svg")
    progress(f"done in {sum(seconds.values())} s; see {os.path.relpath(RESULTS)}")
    sys.exit(any(each.missed for of_part in judgements.values() for each in of_part))


main()
