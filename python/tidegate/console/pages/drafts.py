"""Resources into forms and back. What a form has no field for stays as it was stored."""

from datetime import UTC, datetime
from typing import Any

import orjson

from tidegate.console.pages.faults import Labels
from tidegate.console.pages.rendering import templates
from tidegate.console.pages.typed import Fields, Typed
from tidegate.policies.resources import Actions, Target
from tidegate.server.actor import ALERT, POLICY, RULE, targets_of
from tidegate.server.refusals import Invalid
from tidegate.server.shapes import RecordText, parse

ACTIONS = ("report", "mark", "block")
UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
# The form's fields for each destination, so that a switch of type carries no URL to another service.
_URL_FIELDS = {"Webhook": "webhookUrl", "Slack": "slack", "Teams": "teamsUrl"}

RULE_LABELS = {
    "metadata.name": ("ruleId", "Technical id"),
    "metadata.group": ("group", "Owner"),
    "spec.type": ("type", "Type"),
    "spec.celExpression": ("expression", "CEL expression"),
    "spec.schema": ("schema", "Schema"),
}
POLICY_LABELS = {
    "metadata.name": ("name", "Technical id"),
    "metadata.group": ("group", "Owning group"),
    "spec.rules": ("rules", "Rules"),
    "spec.targets": ("others", "Topics"),
}
SAMPLE_LABELS = {
    "value": ("sample", "Sample value"),
    "headers": ("sampleHeaders", "Headers"),
    "topic": ("sampleTopic", "Topic"),
    "partition": ("samplePartition", "Partition"),
    "offset": ("sampleOffset", "Offset"),
    "timestamp": ("sampleTime", "Timestamp"),
    "framed": ("sampleFramed", "Write it with the topic's schema"),
}


def alert_labels(typed: Typed) -> Labels:
    kind = typed.text("type")
    names = {"Webhook": "Webhook URL", "Slack": "Incoming webhook or channel", "Teams": "Workflow URL"}
    address = (_URL_FIELDS[kind], names[kind]) if kind in names else ("emails", "Addresses")
    return {
        "metadata": ("owner", "Owner"),
        "metadata.name": ("name", "Technical id"),
        "spec.policyName": ("policy", "Policy"),
        "spec.triggerAfter": ("triggerAfter", "Violations"),
        "spec.withinInSeconds": ("within", "Within"),
        "spec.destination.type": ("type", "Destination"),
        "spec.destination.authentification": ("bearerToken", "Bearer token"),
        **dict.fromkeys(["spec.destination", "spec.destination.url", "spec.destination.channel"], address),
    }


def label_of(resource: Fields) -> str:
    return str(resource["spec"].get("displayName") or resource["metadata"]["name"])


def actions_of(policy: Fields) -> list[str]:
    actions = Actions.model_validate(policy["spec"].get("actions", {}))
    return [name for name in ACTIONS if getattr(actions, name).enabled]


def with_action(policy: Fields, action: str, enabled: bool) -> Fields:
    actions = policy["spec"].get("actions", {}) | {action: {"enabled": enabled}}
    return policy | {"spec": policy["spec"] | {"actions": actions}}


def check_of(rule: Fields) -> str:
    """What a rule checks, as text."""
    spec = rule["spec"]
    check = next((spec[name] for name in ("celExpression", "schema", "entrypoint") if spec.get(name) is not None), "")
    return check if isinstance(check, str) else orjson.dumps(check, option=orjson.OPT_INDENT_2).decode()


def _resource(kind: str, stored: Fields | None, typed: Typed, metadata: Fields, spec: Fields) -> Fields:
    """An empty field is left out."""
    if stored:
        metadata |= {"name": stored["metadata"]["name"]}
    parts = {
        part: {
            name: value for name, value in ((stored or {}).get(part, {}) | fields).items() if value not in ("", None)
        }
        for part, fields in [("metadata", metadata), ("spec", spec)]
    }
    return {"apiVersion": "v3" if kind == ALERT else "v1", "kind": kind, **parts}


def _form(resource: Fields, **fields: Any) -> Typed:
    metadata, spec = resource["metadata"], resource["spec"]
    usual = {"name": metadata["name"], "group": metadata.get("group"), "version": metadata["resourceVersion"]}
    return Typed.of(usual | {name: spec.get(name) for name in ("displayName", "description")} | fields)


def rule_form(rule: Fields) -> Typed:
    """Its fields are named apart from a policy's, since the wizard holds both."""
    spec = rule["spec"]
    return _form(
        rule,
        ruleId=rule["metadata"]["name"],
        ruleName=spec.get("displayName"),
        ruleDescription=spec.get("description"),
        message=spec.get("customErrorMessage"),
        type=spec["type"],
        expression=check_of(rule) if spec["type"] == "Cel" else None,
        schema=check_of(rule) if spec["type"] == "JsonSchema" else None,
        assertFormats="on" if spec.get("assertFormats") else None,
    )


def rule_from(typed: Typed, stored: Fields | None = None) -> Fields:
    kind = typed.text("type")
    spec = {
        "displayName": typed.text("ruleName"),
        "description": typed.text("ruleDescription"),
        "customErrorMessage": typed.text("message"),
        "type": kind,
        "celExpression": typed.text("expression") if kind == "Cel" else None,
        "schema": typed.text("schema") if kind == "JsonSchema" else None,
        "assertFormats": True if kind == "JsonSchema" and typed.text("assertFormats") else None,
    }
    if stored and spec["schema"] == check_of(stored):
        spec["schema"] = stored["spec"].get("schema")
    return _resource(RULE, stored, typed, {"name": typed.text("ruleId"), "group": typed.text("group")}, spec)


def sample_from(typed: Typed) -> RecordText:
    lines = [line.partition(":") for line in typed.text("sampleHeaders").split("\n") if line.strip()]
    if not all(colon for _, colon, _ in lines):
        raise Invalid('each header is a line such as "source: web"', field="headers")
    optional = {
        "key": typed.exactly("sampleKey"),
        "topic": typed.text("sampleTopic"),
        "partition": _whole(typed.text("samplePartition") or "0", "partition"),
        "offset": _whole(typed.text("sampleOffset") or "0", "offset"),
        "timestamp": typed.text("sampleTime") and _milliseconds(typed.text("sampleTime")),
        "framed": bool(typed.text("sampleFramed")),
        "headers": {header.strip(): value.strip() for header, _, value in lines},
    }
    return parse(
        RecordText, {"value": typed.exactly("sample")} | {name: each for name, each in optional.items() if each != ""}
    )


def _milliseconds(text: str) -> int:
    try:
        if text.isdecimal():
            return int(text)
        time = datetime.fromisoformat(text)
        return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
    except ValueError:
        raise Invalid(
            "must be a time such as 2026-01-31T12:00:00Z, or milliseconds since 1970", field="timestamp"
        ) from None


def policy_form(policy: Fields, topics: list[str]) -> Typed:
    targets = [*map(str, targets_of(policy))]
    others = "\n".join(each for each in targets if each not in topics)
    return _form(
        policy, rules=policy["spec"]["rules"], topics=[each for each in targets if each in topics], others=others
    )


def targets_from(typed: Typed) -> list[str]:
    return list(dict.fromkeys(typed.words("topics") + typed.words("others")))


def policy_from(typed: Typed, stored: Fields | None = None) -> Fields:
    """The actions never come from this form."""
    before: Fields = stored["spec"] if stored else {"targets": [], "rules": []}
    topics, rules = targets_from(typed), typed.words("rules")
    kept = [(str(Target.model_validate(each).pattern), each) for each in before["targets"]]
    spec = {
        "displayName": typed.text("displayName"),
        "description": typed.text("description"),
        "rules": [each for each in before["rules"] if each in rules]
        + [each for each in rules if each not in before["rules"]],
        "targets": [target for topic, target in kept if topic in topics]
        + [{"topic": topic} for topic in topics if topic not in dict(kept)],
    }
    return _resource(POLICY, stored, typed, {"name": typed.text("name"), "group": typed.text("group")}, spec)


def alert_form(alert: Fields) -> Typed:
    metadata, spec = alert["metadata"], alert["spec"]
    destination, seconds = spec.get("destination") or {}, int(spec["withinInSeconds"])
    unit = next(unit for unit in reversed(UNITS) if seconds % UNITS[unit] == 0)
    return _form(
        alert,
        policy=spec["policyName"],
        owner=f"group:{metadata['group']}" if "group" in metadata else f"user:{metadata['user']}",
        triggerAfter=spec["triggerAfter"],
        within=seconds // UNITS[unit],
        unit=unit,
        type=destination.get("type", "None"),
        emails=", ".join(destination.get("emails") or []),
        **{_URL_FIELDS.get(destination.get("type", ""), "url"): destination.get("url") or destination.get("channel")},
    )


def alert_from(typed: Typed, stored: Fields | None = None) -> Fields:
    kind, _, owner = typed.text("owner").partition(":")
    metadata = {"name": typed.text("name")} | {each: owner if each == kind else None for each in ("group", "user")}
    spec = {
        "type": "DataQualityPolicyAlert",
        "displayName": typed.text("displayName"),
        "policyName": typed.text("policy"),
        "triggerAfter": _whole(typed.text("triggerAfter"), "spec.triggerAfter"),
        "withinInSeconds": _whole(typed.text("within"), "spec.withinInSeconds") * UNITS.get(typed.text("unit"), 0),
        "destination": _destination(typed, (stored and stored["spec"].get("destination")) or {}),
    }
    return _resource(ALERT, stored, typed, metadata, spec)


def _destination(typed: Typed, before: Fields) -> Fields | None:
    if (kind := typed.text("type")) == "None":
        return None
    kept = {name: value for name, value in before.items() if before["type"] == kind and name not in ("url", "channel")}
    if kind == "Email":
        return kept | {"type": kind, "emails": typed.words("emails")}
    address = typed.text(_URL_FIELDS.get(kind, "url"))
    if address.split("/")[:3] != (before.get("url") or "").split("/")[:3]:
        # One host's credentials never go to another.
        kept = {name: value for name, value in kept.items() if name not in ("authentification", "headers")}
    if kind == "Webhook" and (token := typed.text("bearerToken")):
        kept["authentification"] = {"type": "BearerToken", "token": token}
    return kept | {"type": kind, "channel" if kind == "Slack" and "/" not in address else "url": address}


def _whole(text: str, field: str) -> int:
    if not (text.isdecimal() and len(text) < 13):
        raise Invalid("must be a whole number of at most 12 digits", field=field)
    return int(text)


templates.filters |= {"label": label_of, "actions": actions_of, "check": check_of, "targets": targets_of}
