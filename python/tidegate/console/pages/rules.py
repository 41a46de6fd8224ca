"""Rules: the list, one rule, its form and the box that tries a sample."""

from fastapi import APIRouter, Response

from tidegate.console.pages.drafts import rule_form, rule_from
from tidegate.console.pages.regex_library import FIELD, REGEXES
from tidegate.console.pages.rendering import redirect, templates
from tidegate.console.pages.visit import Fields, Typed, Visit
from tidegate.policies.resources import BUILT_IN_RULES
from tidegate.server.actor import POLICY, RULE
from tidegate.server.refusals import Invalid
from tidegate.server.shapes import RecordText, parse

router = APIRouter(prefix="/rules")

TYPES = {
    "Cel": ("CEL", "An expression that must be true"),
    "JsonSchema": ("JSON Schema", "A schema that the value must meet"),
    "EnforceAvro": ("Avro", "The value must be Avro from the registry"),
    "EnforceSchemaId": ("Schema id", "The value must have a schema id from the registry"),
    "Rego": ("Rego", "A decision of an OPA bundle"),
}
templates.globals |= {"RULE_TYPES": TYPES, "BUILT_IN_RULES": BUILT_IN_RULES, "REGEXES": REGEXES, "REGEX_FIELD": FIELD}


@router.get("")
def all_rules(visit: Visit) -> Response:
    return visit.render("rules/list.html", rules=visit.service.resources.all(visit.who, RULE))


@router.get("/{name}")
def one_rule(visit: Visit, name: str) -> Response:
    rule = visit.service.resources.get(visit.who, RULE, name)
    policies = [each for each in visit.service.resources.all(visit.who, POLICY) if name in each["spec"]["rules"]]
    return visit.render(
        "rules/one.html", rule=rule, policies=policies, totals=visit.service.monitoring.totals(visit.who)
    )


@router.get("/{name}/edit")
def edit_rule(visit: Visit, name: str) -> Response:
    stored = visit.stored(RULE, name)
    if stored and stored["spec"]["type"] == "Rego":
        return redirect(f"/resources/{RULE}/{name}/edit")
    visit.typed = rule_form(stored) if stored else Typed(type="Cel")
    return _form(visit, stored)


@router.post("/{name}/edit")
def save_rule(visit: Visit, name: str) -> Response:
    stored = visit.stored(RULE, name)
    with visit.attempt():
        visit.save(rule := rule_from(visit.typed, stored), stored)
        return redirect(f"/rules/{rule['metadata']['name']}", "The rule is saved.")
    return _form(visit, stored)


@router.post("/{name}/try")
def try_rule(visit: Visit, name: str) -> Response:
    """The form's draft if one is sent, and otherwise the stored rule."""
    typed, trial = visit.typed, None
    with visit.attempt():
        lines = [line.partition(":") for line in typed.text("sampleHeaders").split("\n") if line.strip()]
        if not all(colon for _, colon, _ in lines):
            raise Invalid('each header is a line such as "source: web"')
        headers = {header.strip(): value.strip() for header, _, value in lines}
        sample = parse(
            RecordText,
            {"value": typed.exactly("sample"), "key": typed.exactly("sampleKey") or None, "headers": headers},
        )
        trial = visit.service.trials.try_rule(visit.who, rule_from(typed)["spec"] if "type" in typed else name, sample)
    return visit.render("rules/trial.html", trial=trial)


@router.post("/{name}/delete")
def delete_rule(visit: Visit, name: str) -> Response:
    with visit.attempt():
        visit.service.resources.delete(visit.who, [(RULE, name)])
        return redirect("/rules", f"The rule {name} is deleted.")
    return one_rule(visit, name)


def _form(visit: Visit, stored: Fields | None) -> Response:
    return visit.render("rules/form.html", stored=stored, groups=visit.owning_groups())
