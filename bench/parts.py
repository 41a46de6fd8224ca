"""The parts of the benchmark, in the order that they run, and their targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench import console, encryption, engine, export, latency, pipeline, rego, scaling, scrub, watch
from bench.contenders import COPY_LOOP, PYTHON, STREAMS, TIDEGATE
from bench.rig import Rig
from bench.targets import Target, figure, peak_memory, rate, ratios


@dataclass(frozen=True)
class Part:
    title: str
    # Gives, by name, a list of Run or of Latency with one for each round, or a single number.
    measure: Callable[[Rig], dict]
    targets: list[Target]
    by_default: bool = True


PEAK_MEGABYTES = 250
# Two costs that are in truth equal differ by up to this much on a shared machine.
GROWTH_ALLOWANCE = 1.25


def growth(name, base=scaling.REFERENCE, **bounds):
    """1 is a cost that grows just as the bytes and the rules that apply do."""

    def rounds(results):
        expected = scaling.work(name) / scaling.work(base)
        return [each / expected for each in ratios(results, name, base, "cpu_per_million")]

    return Target(f"Cost for the work: {name} / {base}", rounds, **bounds)


def on_own_broker(measure):
    """For a part that reads all that a cluster holds, or compares its broker with another that is just as new."""

    def isolated(rig):
        with Rig(rig.options) as own:
            return measure(own)

    return isolated


COPY_TARGETS = [rate(TIDEGATE, COPY_LOOP, at_least=1, floor=0.85), peak_memory(TIDEGATE, at_most=PEAK_MEGABYTES)]
GROWTH_TARGETS = [
    growth(scaling.REFERENCE, scaling.TINY, at_most=GROWTH_ALLOWANCE),
    *(growth(name, at_most=GROWTH_ALLOWANCE) for name in (*scaling.LARGE, scaling.APPLYING, scaling.LOADED)),
]

PARTS = {
    "engine": Part(
        "The engine alone",
        lambda rig: engine.measure(rig.options.rounds * 2),
        [
            *(rate(name, engine.round_trip(name), at_least=3, floor=2) for name in (engine.JSON, engine.CHANGES)),
            rate(engine.SHUFFLED, engine.round_trip(engine.SHUFFLED), at_least=1),
            *(rate(name, engine.JSON, at_least=1, floor=0.9) for name in (engine.AVRO, engine.PROTOBUF)),
            rate(engine.MAPS, engine.WITH_MAPS, at_least=1, floor=0.9),
            rate(engine.AVRO_CHANGES, engine.CHANGES),
        ],
    ),
    "rego": Part(
        "A Rego filter",
        lambda rig: rego.measure(rig.options.rounds),
        [
            Target(f"Cost: {rego.WASM} / {rego.OPA}", partial(rego.cost_against_opa, name=rego.WASM), at_most=0.1),
            Target(f"Cost: {rego.SOURCE} / {rego.OPA}", partial(rego.cost_against_opa, name=rego.SOURCE), at_most=0.1),
            *(figure(name, at_most=4) for name in rego.GROWTH.values()),
        ],
    ),
    "scrub": Part(
        "The scrub mask",
        lambda rig: scrub.measure(rig.options.rounds),
        [
            rate(scrub.TIDEGATE, scrub.PRESIDIO, at_least=500),
            *(Target(f"Found, % more: {kind}", partial(scrub.lead, what=kind), at_least=0) for kind in scrub.KINDS),
            Target("Changed, % more: innocent text", partial(scrub.lead, what=scrub.INNOCENT), at_most=0),
        ],
    ),
    "watch": Part(
        "The leak watch, on the engine alone",
        lambda rig: watch.measure(rig.options.rounds * 8),
        [
            Target(
                f"Cost: {watch.WATCHED} / {watch.UNWATCHED}",
                lambda results: ratios(results, watch.WATCHED, watch.UNWATCHED, "cpu_per_million"),
                at_most=1.03,
            )
        ],
    ),
    "scaling": Part(
        "Sizes, rules and topics, on the engine alone",
        scaling.on_engine,
        [*GROWTH_TARGETS, growth(scaling.TOPICS, at_most=GROWTH_ALLOWANCE)],
    ),
    "copy": Part("Through Kafka, against the copy loop", pipeline.against_copy_loop, COPY_TARGETS, by_default=False),
    "kafka": Part(
        "Through Kafka",
        pipeline.against_all,
        [*COPY_TARGETS, rate(TIDEGATE, STREAMS, at_least=7, floor=6), rate(TIDEGATE, PYTHON, at_least=25, floor=21)],
    ),
    "changes": Part(
        "Change events through Kafka, with lz4",
        pipeline.change_events,
        [
            rate(f"{TIDEGATE}, JSON", f"{COPY_LOOP}, JSON", at_least=0.8),
            rate(f"{TIDEGATE}, Avro", f"{COPY_LOOP}, Avro"),
        ],
    ),
    "latency": Part(
        f"Latency at {latency.RATE:,} records a second",
        latency.measure,
        [
            Target(
                f"p99: {TIDEGATE} / {STREAMS}",
                lambda results: ratios(results, TIDEGATE, STREAMS, "p99_milliseconds"),
                at_most=1,
            )
        ],
    ),
    "workers": Part("One worker and two", pipeline.workers, [rate(pipeline.TWO_WORKERS, pipeline.ONE_WORKER)]),
    "clusters": Part(
        "To a second cluster",
        on_own_broker(pipeline.clusters),
        [
            rate(pipeline.TWO_CLUSTERS, pipeline.ONE_CLUSTER, at_least=0.8),
            peak_memory(pipeline.TWO_CLUSTERS, at_most=PEAK_MEGABYTES),
        ],
    ),
    "scaling-kafka": Part(
        "Compression, sizes, rules and topics, through Kafka",
        scaling.through_kafka,
        [
            *GROWTH_TARGETS,
            # Unbounded: the copy loop beside it shows how much of this is the cost of Kafka's own partitions.
            growth(scaling.TOPICS),
            rate(scaling.TOPICS, scaling.TOPICS_COPY),
            rate(scaling.LZ4, scaling.LZ4_COPY),
            peak_memory(scaling.LZ4, at_most=PEAK_MEGABYTES),
        ],
    ),
    "encryption": Part(
        "The encrypt mask, with ten million people",
        on_own_broker(encryption.measure),
        [
            rate(encryption.KNOWN, encryption.FEW, at_least=0.8),
            rate(encryption.KNOWN, encryption.PLAIN),
            *map(figure, (encryption.ROTATING, encryption.LOADING)),
            *(peak_memory(name, at_most=PEAK_MEGABYTES) for name in (encryption.NEW, encryption.KNOWN)),
        ],
    ),
    "export": Part(
        "An export's scan",
        export.measure,
        [rate(export.EXPORT, export.BARE, at_least=0.8), figure(export.GROWTH, at_most=GROWTH_ALLOWANCE)],
    ),
    "console": Part(
        "The console, with 7 days of counts for 200 policies",
        on_own_broker(console.measure),
        [
            Target(
                f"p99, ms: {console.PAGE}",
                lambda results: [each.p99_milliseconds for each in results[console.PAGE]],
                at_most=200,
            ),
            figure(console.DELAY, at_most=5),
        ],
    ),
}
