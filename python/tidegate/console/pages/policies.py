"""Policies: the list, one policy's figures, and its switches."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from tidegate.console.pages.chart import Chart
from tidegate.console.pages.drafts import actions_of, with_action
from tidegate.console.pages.rendering import redirect
from tidegate.console.pages.typed import Fields
from tidegate.console.pages.visit import Visit
from tidegate.server.actor import ALERT, POLICY, RULE
from tidegate.server.refusals import Conflict, Invalid, NotFound

router = APIRouter(prefix="/policies")

Cursor = Annotated[int | None, Query(ge=0, lt=2**62)]
_SPANS = {"30m": "30 minutes", "1h": "1 hour", "1d": "1 day", "7d": "7 days"}
_CHANGED = (
    "the policy, a rule, a route or another policy on it has changed since that backtest, so Block is as it was; "
    "look at the new backtest below"
)
_HISTORY_ROWS = 10
_HISTORY_PAGE = 50


@router.get("")
def all_policies(visit: Visit) -> Response:
    monitoring, who = visit.service.monitoring, visit.who
    stored = {each["metadata"]["name"]: each for each in visit.service.resources.all(who, POLICY)}
    totals = monitoring.totals(who)
    return visit.render(
        "policies/list.html",
        stored=stored,
        totals=totals,
        effects=monitoring.effects(who, POLICY, totals),
        freshness=monitoring.freshness(who),
    )


@router.get("/{name}")
def one_policy(visit: Visit, name: str, span: str = "30m") -> Response:
    service, who = visit.service, visit.who
    figures = service.monitoring.figures(who, name, span)
    alerts = [each for each in service.resources.all(who, ALERT) if each["spec"]["policyName"] == name]
    return visit.render(
        "policies/one.html",
        name=name,
        policy=_stored(visit, name),
        figures=figures,
        chart=Chart(figures.series),
        span=span,
        spans=_SPANS,
        rules={each["metadata"]["name"]: each for each in service.resources.all(who, RULE)},
        history=service.monitoring.violations(who, name, _HISTORY_ROWS),
        alerts=[(each, service.alerts.status(who, each["metadata"]["name"])) for each in alerts],
    )


@router.get("/{name}/history")
def history(visit: Visit, name: str, before: Cursor = None) -> Response:
    found = visit.service.monitoring.violations(visit.who, name, _HISTORY_PAGE, before)
    return visit.render("policies/history.html", name=name, policy=_stored(visit, name), history=found, before=before)


@router.post("/{name}/actions/{action}")
def switch(visit: Visit, name: str, action: Literal["report", "mark"]) -> Response:
    policy, enabled = visit.service.resources.get(visit.who, POLICY, name), visit.typed.text("turn") == "on"
    with visit.attempt():
        visit.save(with_action(policy, action, enabled), policy)
        return redirect(f"/policies/{name}#{action}", f"{action.title()} is {'on' if enabled else 'off'}.")
    return one_policy(visit, name)


@router.get("/{name}/block")
def confirm_block(visit: Visit, name: str) -> Response:
    policy = visit.service.resources.get(visit.who, POLICY, name)
    effect = visit.service.monitoring.effect(visit.who, POLICY, name)
    return visit.render("policies/block.html", policy=policy, word=_word(policy), effect=effect)


@router.post("/{name}/block")
def switch_block(visit: Visit, name: str) -> Response:
    policy = visit.service.resources.get(visit.who, POLICY, name)
    word = _word(policy)
    effect = visit.service.monitoring.effect(visit.who, POLICY, name)
    with visit.attempt({"word": ("word", "Confirmation")}):
        if visit.version != policy["metadata"]["resourceVersion"] or visit.typed.text("basis") not in (
            "",
            effect.basis,
        ):
            visit.typed = visit.typed.but(word=None)
            raise Conflict(_CHANGED)
        if visit.typed.text("word") != word:
            raise Invalid(f"type {word}, in capitals", field="word")
        visit.save(with_action(policy, "block", word == "BLOCK"), policy)
        return redirect(f"/policies/{name}", f"Block is {'on' if word == 'BLOCK' else 'off'}.")
    return confirm_block(visit, name)


@router.get("/{name}/backtest")
def backtest(visit: Visit, name: str, blocking: bool = False) -> Response:
    """Of several policies that block a record only the first counts it, so Block changes a policy's own figures."""
    policy = visit.service.resources.get(visit.who, POLICY, name)
    trial = visit.service.trials.backtest(visit.who, [with_action(policy, "block", True)] if blocking else name)
    return visit.render("policies/backtest.html", policy=policy, trial=trial)


@router.post("/{name}/delete")
def delete_policy(visit: Visit, name: str) -> Response:
    policy = visit.service.resources.get(visit.who, POLICY, name)
    with visit.attempt():
        if "block" in actions_of(policy):
            raise Conflict("this policy blocks records; turn Block off before you delete it")
        visit.delete(POLICY, name)
        return visit.done("/policies", f"The policy {name} is deleted.")
    return one_policy(visit, name)


def _word(policy: Fields) -> str:
    return "UNBLOCK" if "block" in actions_of(policy) else "BLOCK"


def _stored(visit: Visit, name: str) -> Fields | None:
    """None for a policy that only the workers' own files define. The caller has had its figures, so it exists."""
    with suppress(NotFound):
        return visit.service.resources.get(visit.who, POLICY, name)
    return None
