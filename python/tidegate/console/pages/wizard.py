"""Making or changing a policy, step by step. Each step has an address, so that Back and reload work."""

from contextlib import suppress

from fastapi import APIRouter, Response

from tidegate.console.pages.drafts import POLICY_LABELS, RULE_LABELS, policy_form, policy_from, rule_from, targets_from
from tidegate.console.pages.faults import Fault
from tidegate.console.pages.rendering import redirect
from tidegate.console.pages.typed import Fields, Typed, with_form_id, with_query
from tidegate.console.pages.visit import Visit, approval_of
from tidegate.kafka import ClusterError
from tidegate.server.actor import POLICY, RULE, group_of
from tidegate.server.refusals import Conflict, Invalid, Refusal

router = APIRouter(prefix="/policies")

# Each step's fields. It carries the others hidden.
_STEPS = {
    "details": ("displayName", "name", "description", "group"),
    "rules": ("rules",),
    "targets": ("topics", "others"),
    "review": (),
}
_NEW_RULE = "new-rule"
_CREATED = "The policy is created. It only counts until you turn on an action."


@router.get("/{name}/edit")
def show_step(visit: Visit, name: str, step: str = "details") -> Response:
    stored = visit.stored(POLICY, name)
    if not visit.resumed and step != "details":
        visit.problems.append(Fault("the server no longer has what you typed, so the policy starts afresh"))
    visit.fill(policy_form(stored, _topics(visit)) if stored else Typed.of({"rules": visit.typed.words("rule")}))
    if visit.resumed and step == "review" and not visit.deleted:
        with visit.attempt(POLICY_LABELS):
            visit.save(policy_from(visit.typed, stored), stored, dry_run=True)
    return _show(visit, stored, step if visit.resumed else "details")


@router.post("/{name}/edit")
def go_on(visit: Visit, name: str) -> Response:
    """`step` is the one that was filled in, and `go` the button that was pressed. The form carries all the steps."""
    stored, typed, order = visit.stored(POLICY, name), visit.typed, list(_STEPS)
    step, go = typed.text("step"), typed.text("go")
    with visit.attempt(RULE_LABELS if go == "save-rule" else POLICY_LABELS):
        visit.check_not_deleted()
        if go == "save":
            visit.save(policy := policy_from(typed, stored), stored)
            return visit.done(f"/policies/{policy['metadata']['name']}", "The policy is saved." if stored else _CREATED)
        if go == "save-rule":
            visit.save(rule := rule_from(typed), None)
            visit.typed, go = typed.but(rules=[*typed.words("rules"), rule["metadata"]["name"]]), "rules"
        elif step in order and go in order[order.index(step) + 1 :]:
            _check(visit, stored, step)
        visit.typed = visit.typed.but(version=visit.version, replace=None)
        form = Typed.parse((typed.address("page") or "").partition("?")[2]).get("form")
        return redirect(visit.keep(with_query(f"/policies/{name}/edit", form=form, step=go)))
    # To the step that has the field.
    at_fault = (each for fault in visit.problems for each in order if fault.field in _STEPS[each])
    return _show(visit, stored, step if go == "save-rule" else next(at_fault, step))


@router.post("/{name}/backtest")
def backtest_draft(visit: Visit, name: str) -> Response:
    policy = policy_from(visit.typed, visit.stored(POLICY, name))
    visit.check_not_deleted()
    trial = visit.service.trials.backtest(visit.who, [policy])
    return visit.render("policies/backtest.html", policy=policy, trial=trial)


def _check(visit: Visit, stored: Fields | None, step: str) -> None:
    """Says early what the service would refuse at the end."""
    typed = visit.typed
    if step == "details" and not stored and typed.text("name") in visit.service.monitoring.totals(visit.who):
        raise Conflict(f'"{typed.text("name")}" is taken', field="metadata.name")
    if step == "rules" and not typed.words("rules"):
        raise Invalid("choose at least one rule", field="spec.rules")
    if step == "targets":
        if not targets_from(typed):
            raise Invalid("choose at least one topic or prefix", field="spec.targets")
        visit.save(policy_from(typed, stored), stored, dry_run=True)


def _topics(visit: Visit) -> list[str]:
    # They can still be typed.
    with suppress(ClusterError):
        return visit.service.monitoring.topics(visit.who)
    return []


def _show(visit: Visit, stored: Fields | None, step: str) -> Response:
    step = step if step in (*_STEPS, _NEW_RULE) else "details"
    typed = visit.typed = visit.typed.but(type=visit.typed.text("type") or "Cel")
    group, effect = typed.text("group") or None, None
    carried = {name for other, names in _STEPS.items() if other != step for name in names}
    if step == "review":
        # A refusal has been shown already.
        with suppress(Refusal, ClusterError):
            effect = visit.service.trials.effect(visit.who, policy_from(typed, stored))
    granted = visit.who.groups.get(group or "", ())
    topics = _topics(visit) if step == "targets" else []
    topics = [topic for topic in topics if visit.who.admin or any(each.matches(topic) for each in granted)]
    return visit.render(
        "policies/wizard.html",
        **({} if visit.posted else {"page": with_form_id(f"{visit.request.url.path}?{visit.request.url.query}")}),
        effect=effect,
        warnings=visit.warnings,
        accepted=approval_of(visit.warnings),
        stored=stored,
        step=step,
        carried=[(name, value) for name, value in typed.multi_items() if name in carried],
        groups=visit.owning_groups(),
        rules=[rule for rule in visit.service.resources.all(visit.who, RULE) if group_of(rule) in (None, group)],
        topics=sorted({*topics, *typed.words("topics")}),
        granted=granted,
        targets=targets_from(typed),
    )
