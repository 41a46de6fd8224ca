"""Rules: the list, one rule, its form and the box that tries a sample."""

from fastapi import APIRouter, Response

from tidegate.console.pages.drafts import RULE_LABELS, SAMPLE_LABELS, rule_form, rule_from, sample_from
from tidegate.console.pages.regex_library import FIELD, REGEXES
from tidegate.console.pages.rendering import redirect, templates
from tidegate.console.pages.typed import Fields, Typed
from tidegate.console.pages.visit import Visit
from tidegate.policies.resources import BUILT_IN_RULES
from tidegate.server.actor import POLICY, RULE

router = APIRouter(prefix="/rules")

TYPES = {
    "Cel": ("CEL", "An expression that must be true"),
    "JsonSchema": ("JSON Schema", "A schema that the value must meet"),
    "EnforceAvro": ("Avro", "The value must be Avro from the registry"),
    "EnforceSchemaId": ("Schema id", "The value must have a schema id from the registry"),
    "EnforceSchemaRules": ("Schema rules", "The value must meet the CEL conditions in its own schema's ruleSet"),
    "Rego": ("Rego", "A decision of an OPA bundle"),
}
templates.globals |= {"RULE_TYPES": TYPES, "BUILT_IN_RULES": BUILT_IN_RULES, "REGEXES": REGEXES, "REGEX_FIELD": FIELD}
# A schema's own conditions are counted under names that no rule may have.
templates.tests["is_of_a_schema"] = lambda name: "/" in name or " " in name


@router.get("")
def all_rules(visit: Visit) -> Response:
    rules, others = visit.service.resources.all(visit.who, RULE), visit.service.monitoring.other_users(visit.who)
    return visit.render("rules/list.html", rules=rules, others=others)


@router.get("/{name}")
def one_rule(visit: Visit, name: str) -> Response:
    rule = visit.service.resources.get(visit.who, RULE, name)
    policies = [each for each in visit.service.resources.all(visit.who, POLICY) if name in each["spec"]["rules"]]
    monitoring = visit.service.monitoring
    return visit.render(
        "rules/one.html",
        rule=rule,
        policies=policies,
        others=monitoring.other_users(visit.who),
        totals=monitoring.totals(visit.who),
        effects=monitoring.effects(visit.who, POLICY, rule["metadata"]["attachedPolicies"]),
    )


@router.get("/{name}/edit")
def edit_rule(visit: Visit, name: str) -> Response:
    stored = visit.stored(RULE, name)
    if stored and stored["spec"]["type"] == "Rego":
        return redirect(f"/resources/{RULE}/{name}/edit")
    visit.fill(rule_form(stored) if stored else Typed(type="Cel"))
    return _form(visit, stored)


@router.post("/{name}/edit")
def save_rule(visit: Visit, name: str) -> Response:
    stored = visit.stored(RULE, name)
    with visit.attempt(RULE_LABELS):
        visit.save(rule := rule_from(visit.typed, stored), stored)
        return redirect(f"/rules/{rule['metadata']['name']}", "The rule is saved.")
    return _form(visit, stored)


@router.post("/{name}/try")
def try_rule(visit: Visit, name: str) -> Response:
    """The form's draft if one is sent, and otherwise the stored rule."""
    typed, trial = visit.typed, None
    with visit.attempt(RULE_LABELS | SAMPLE_LABELS):
        rule = rule_from(typed)["spec"] if "type" in typed else name
        trial = visit.service.trials.try_rule(visit.who, rule, sample_from(typed))
    return visit.render("rules/trial.html", trial=trial)


@router.post("/{name}/delete")
def delete_rule(visit: Visit, name: str) -> Response:
    with visit.attempt():
        visit.delete(RULE, name)
        return redirect("/rules", f"The rule {name} is deleted.")
    return one_rule(visit, name)


def _form(visit: Visit, stored: Fields | None) -> Response:
    users = stored["metadata"]["attachedPolicies"] if stored else []
    policies = [each for each in visit.service.resources.all(visit.who, POLICY) if each["metadata"]["name"] in users]
    return visit.render("rules/form.html", stored=stored, policies=policies, groups=visit.owning_groups())
