"""What a tombstone does to a sink's store, once the transforms and the error settings have had their say."""

from tidegate.gdpr.lineage.connectors.chain import Routed, Tombstone
from tidegate.gdpr.lineage.connectors.config import Config
from tidegate.gdpr.lineage.connectors.sinks import SKIPS_FAILURES, UNCERTAIN, SinkDataset

# The settings that let a sink commit past a delete that failed, each with its values that do not.
_STRICT = {
    # Under it, Connect itself skips a tombstone whose key it fails to convert, whichever the sink.
    "errors.tolerance": ("none",),
    "behavior.on.malformed.documents": ("fail",),
    "ignoreErrors": ("none", "false"),
    "connect.cassandra.error.policy": ("throw", "retry"),
    "connect.cassandra.ignore.errors.mode": ("none",),
}


def settled(config: Config, target: SinkDataset, routed: str, record: Routed, tombstone: Tombstone) -> SinkDataset:
    """The target is what the sink would do with a tombstone that reached it on the routed topic."""
    fates = tombstone.fates
    if "fails" in fates and config.text("errors.tolerance", "none").lower() != "all":
        return target.but("stops", f'the transform "{fates["fails"]}" fails on a tombstone')
    if target.on_tombstone == "stops" and tombstone.routed:
        return target
    if "unknown" in fates:
        return target.but("stops", f'it has the transform "{fates["unknown"]}", and {UNCERTAIN}')
    for fate, alias in fates.items():
        if fate != "may drop":
            verb = "gives a tombstone a value" if fate == "filled" else "drops tombstones"
            return target.but("keeps", f'the transform "{alias}" {verb}')
    if target.on_tombstone not in ("deletes", "may delete"):
        return target
    keys = [
        {each for each in moves.get(routed, []) if each.target.part == "key"} for moves in (record, tombstone.routed)
    ]
    if "*" in routed + target.name or keys[0] != keys[1]:
        return target.but("keeps", "a tombstone gets another target or key than its record")
    if "may drop" in fates:
        target = target.doubted(f'the transform "{fates["may drop"]}" drops tombstones from Debezium 3.2 on')
    for setting, strict in _STRICT.items():
        if config.text(setting, strict[0]).lower() not in strict:
            target = target.doubted(f"{setting} {SKIPS_FAILURES}")
    return target
