"""Trying rules, backtests and the quarantine."""

from typing import Annotated, Any

from fastapi import Query

from tidegate.console.api.replies import Limit, Reply, routes
from tidegate.console.security import TheService, Viewer
from tidegate.quarantine import Filter
from tidegate.server.dry_runs import RuleTrial
from tidegate.server.effects import Effect
from tidegate.server.shapes import ApiModel, RecordText

router = routes("trials and quarantine")


class RuleAndSample(ApiModel):
    rule: str | dict[str, Any]
    record: RecordText


class BacktestRequest(ApiModel):
    policy: str | list[Any]
    last: int = 10_000


@router.post("/trials")
def try_rule(actor: Viewer, service: TheService, trial: RuleAndSample) -> RuleTrial:
    """`rule` is a name, or the spec of a draft."""
    return service.trials.try_rule(actor, trial.rule, trial.record)


@router.post("/backtests")
def backtest(actor: Viewer, service: TheService, request: BacktestRequest) -> dict[str, Any]:
    """`policy` is a name, or a list of one draft policy and its new rules. `last` counts offsets of each topic."""
    trial = service.trials.backtest(actor, request.policy, request.last)
    effect = Reply[Effect](trial.effect).model_dump(by_alias=True)
    found = {"result": trial.result and trial.result.to_json(), "topics": trial.topics, "problems": trial.problems}
    return found | {"leftOut": trial.left_out, "effect": effect}


@router.get("/quarantine")
def quarantined_records(
    actor: Viewer,
    service: TheService,
    route: str | None = None,
    policy: str | None = None,
    topic: str | None = None,
    limit: Limit = 100,
    before: Annotated[list[str] | None, Query()] = None,
) -> list[dict[str, Any]]:
    """The newest first. For the next page, give as `before` the last id so far of each topic and partition."""
    entries = service.quarantine.newest(actor, Filter(route=route, policy=policy, topic=topic), limit, before or ())
    return [entry.to_json() for entry in entries]


@router.get("/quarantine/{entry_id}")
def quarantined_record(actor: Viewer, service: TheService, entry_id: str) -> dict[str, Any]:
    return service.quarantine.show(actor, entry_id)


@router.post("/replays")
def replay(actor: Viewer, service: TheService, entry_ids: list[str]) -> list[dict[str, Any]]:
    """Passes the originals of quarantined records through today's policies."""
    results = service.quarantine.replay(actor, entry_ids)
    return [{"id": str(each.entry.id), "result": each.result, "reasons": each.reasons} for each in results]
