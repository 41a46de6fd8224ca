"""The nearest thing to a new topic that a broker allows. It is found by asking, as each platform has its own words."""

import bisect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from tidegate.kafka.failures import ReplicasRefused, TopicRefused

# Limits that a platform caps. Each is lowered to the most that is allowed, but not below this.
_FLOORS = {"max.message.bytes": 1_000_000, "retention.ms": 24 * 60 * 60 * 1000}
_USUAL_REPLICAS = 3


@dataclass(frozen=True)
class NewTopic:
    partitions: int
    # -1 is the broker's default.
    replicas: int = -1
    config: Mapping[str, str] = field(default_factory=dict)
    # The settings that it can do without, each with what that costs. It is never created without any other.
    dispensable: Mapping[str, str] = field(default_factory=dict)

    def setting(self, name: str, value: object) -> "NewTopic":
        return replace(self, config={**self.config, name: str(value)})


def negotiate(wanted: NewTopic, refusal: Callable[[NewTopic], TopicRefused | None]) -> NewTopic:
    """`refusal` asks the broker, and creates nothing. Raises TopicRefused if it allows nothing that would do."""
    needed = {name: value for name, value in wanted.config.items() if name not in wanted.dispensable}
    allowed = _replicated(replace(wanted, config=needed), refusal)
    for name, value in wanted.config.items():
        if name in needed or not refusal(allowed.setting(name, value)):
            allowed = allowed.setting(name, value)
        elif name in _FLOORS:
            allowed = _capped(allowed, name, range(_FLOORS[name], int(value)), refusal)
    return allowed


def concessions(wanted: NewTopic, allowed: NewTopic) -> list[str]:
    """Each difference, and what it costs."""
    found = [
        f"{name} is {allowed.config.get(name, 'left out')}, since the broker refuses {value}: "
        f"{wanted.dispensable[name]}"
        for name, value in wanted.config.items()
        if allowed.config.get(name) != value
    ]
    if allowed.replicas != wanted.replicas:
        got, asked = ("its default" if each.replicas < 0 else each.replicas for each in (allowed, wanted))
        found.append(f"the broker refuses {asked} as the replication factor, and takes {got}")
    return found


def _replicated(least: NewTopic, refusal: Callable[[NewTopic], TopicRefused | None]) -> NewTopic:
    if not (refused := refusal(least)):
        return least
    others = [_USUAL_REPLICAS] if least.replicas < _USUAL_REPLICAS else []
    # A broker that is down for now is no reason to keep fewer copies for ever.
    if least.replicas > 0 and not isinstance(refused, ReplicasRefused):
        others.append(-1)
    for replicas in others:
        if not refusal(replace(least, replicas=replicas)):
            return replace(least, replicas=replicas)
    needs = ", ".join(f"{name}={value}" for name, value in least.config.items())
    if not needs or isinstance(refused, ReplicasRefused):
        raise refused
    raise TopicRefused(f"{refused}; Tidegate does not create it without {needs}")


def _capped(topic: NewTopic, name: str, values: range, refusal: Callable[[NewTopic], TopicRefused | None]) -> NewTopic:
    if not values or refusal(topic.setting(name, values[0])):
        return topic
    first_refused = bisect.bisect_left(values, True, lo=1, key=lambda value: bool(refusal(topic.setting(name, value))))
    return topic.setting(name, values[first_refused - 1])
