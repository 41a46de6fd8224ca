"""The workers' counts and violation events, as docs/internal-topics.md describes them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

Number = Annotated[int, Field(ge=0, lt=2**53)]
Runs = list[tuple[Number, Annotated[int, Field(ge=1, lt=2**53)]]]


class _Fields(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Stamped(_Fields):
    version: Literal[1]
    group: str
    route: str
    watch_only: bool
    topic: str
    partition: Annotated[int, Field(ge=0, lt=2**31)]
    time: Number


class PolicyCount(_Fields):
    violations: Number
    events_omitted: Number
    rules: dict[str, Number]
    evaluated_offsets: Runs
    violated_offsets: Runs
    rule_offsets: dict[str, Runs] | None = None


class MaskCount(_Fields):
    policy: str
    path: str
    part: str = Field(alias="in")
    method: str = Field(alias="with")
    masked: Number
    unmatched: Number
    failed: Number


class Count(_Stamped):
    first_offset: Number
    last_offset: Number
    records: Number
    forwarded: Number
    blocked: Number
    dropped: Number
    tombstones: Number
    policies: dict[str, PolicyCount]
    masks: list[MaskCount]


class ViolationEvent(_Stamped):
    offset: Number
    policy: str
    rules: list[str]
    message: str
    blocked: bool
