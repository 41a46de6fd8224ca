"""The resources of a policy file, version v1."""

import re
from collections.abc import Mapping, Set
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator
from pydantic.alias_generators import to_camel

from tidegate.policies.mask_methods import METHODS
from tidegate.policies.model import Model, invalid
from tidegate.policies.patterns import TOPIC_NAME, Pattern

Format = Literal["auto", "json", "registry", "string", "bytes"]
KeyFormat = Literal["auto", "json", "registry", "string", "bytes", "int", "long", "uuid"]
SignatureAlgorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_URI_OPTIONS = {"tokenEnv", "tokenFile", "caFile"}
_SIGNATURE_OPTIONS = {"signatureAlgorithm", "signatureScope"}
_KEY_OPTIONS = {"keyEnv", "keyFile"}
HASH_KEY_VARIABLE = "TIDEGATE_HASH_KEY"
BUILT_IN_RULES = {
    "enforce_avro": "EnforceAvro",
    "enforce_schema_id": "EnforceSchemaId",
    "enforce_schema_rules": "EnforceSchemaRules",
}


def _name(text: str) -> str:
    if not re.fullmatch(r"[0-9a-z_.-]{1,200}", text):
        raise invalid("a name has only lower-case letters, digits, _, . and -, and at most 200 of them")
    return text


def _topic(text: str) -> str:
    if not TOPIC_NAME.fullmatch(text):
        raise invalid(f'"{text}" is not a topic name', hint="a name has letters, digits, _, . and -")
    return text


def _topic_or_prefix(text: str) -> str:
    if not TOPIC_NAME.fullmatch(re.sub(r"\*$", "_", text)):
        raise invalid(f'"{text}" is neither a topic name nor a prefix', hint="a * may only come last")
    return text


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise invalid("bundleUri is an http or https URL", hint='a file or folder goes in "bundlePath"')
    return text


def _file(text: str) -> str:
    if "\0" in text:
        raise invalid("a file's path cannot hold a NUL character")
    return text


def _expression(expression: Any) -> Any:
    """YAML reads the expressions `true` and `false` as booleans."""
    return str(expression).lower() if isinstance(expression, bool) else expression


def _start(start: Any) -> str | datetime:
    if start in ("earliest", "latest"):
        return str(start)
    try:
        time = datetime.fromisoformat(start)
    except (TypeError, ValueError):
        raise invalid("start must be earliest, latest or a time such as 2026-01-31T12:00:00Z") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


Name = Annotated[str, AfterValidator(_name)]
TopicName = Annotated[str, AfterValidator(_topic)]
TopicOrPrefix = Annotated[str, AfterValidator(_topic_or_prefix)]
Text = Annotated[str, Field(min_length=1)]
FilePath = Annotated[str, AfterValidator(_file)]
NonEmptyPath = Annotated[Text, AfterValidator(_file)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
Expression = Annotated[str | None, BeforeValidator(_expression)]
if TYPE_CHECKING:
    MethodName = str
else:
    MethodName = Literal[tuple(METHODS)]


class Metadata(Model):
    ignores_read_only = True
    name: Name
    group: str | None = None
    labels: dict[str, Any] | None = None


class Resource(Model):
    ignores_read_only = True
    api_version: Literal["v1"]
    kind: str
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name


class Described(Model):
    ignores_read_only = True
    display_name: str | None = None
    description: str | None = None


def _check_options(model: Model, choice: str, options: Mapping[str, Set[str]], chosen: str) -> None:
    """An option of another rule type or mask method would be silently ignored."""
    for option in sorted(model.given() & set().union(*options.values()).difference(options.get(chosen, ()))):
        raise invalid(f'"{option}" does not go with "{choice}: {chosen}"', field=option)


class BundleSpec(Described):
    bundle_path: NonEmptyPath | None = None
    bundle_uri: Annotated[str, AfterValidator(_url)] | None = None
    poll_bundle_uri_frequency_seconds: float = Field(60, ge=0.1, le=86_400)
    token_env: Text | None = None
    token_file: NonEmptyPath | None = None
    ca_file: NonEmptyPath | None = None
    public_key_file: NonEmptyPath | None = None
    signature_algorithm: SignatureAlgorithm = "RS256"
    signature_scope: str = ""
    input: Literal["value", "record"] = "value"

    def _check_bundle(self) -> None:
        given = self.given()
        if (self.bundle_path is None) == (self.bundle_uri is None):
            raise invalid('it needs either "bundlePath" or "bundleUri"')
        if {"tokenEnv", "tokenFile"} <= given:
            raise invalid('both "tokenEnv" and "tokenFile"', field="tokenFile", hint="keep one")
        if "publicKeyFile" in given and not self.public_key_file:
            raise invalid("an empty publicKeyFile", field="publicKeyFile", hint="without it no signature is checked")
        for needed, options in [("bundleUri", _URI_OPTIONS), ("publicKeyFile", _SIGNATURE_OPTIONS)]:
            for option in sorted(given & options if needed not in given else ()):
                raise invalid(f'"{option}" without "{needed}"', field=option)


class RuleSpec(BundleSpec):
    type: Literal["Cel", "JsonSchema", "EnforceAvro", "EnforceSchemaId", "EnforceSchemaRules", "Rego"]
    entrypoint: Text | None = None
    cel_expression: Expression = None
    json_schema: Any = Field(None, alias="schema")
    assert_formats: bool = False
    custom_error_message: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_fields(cls, data: Any) -> Any:
        # An export lists the fields of other rule types as null.
        if not isinstance(data, dict):
            return data
        return {name: value for name, value in data.items() if value is not None or name == "publicKeyFile"}

    @model_validator(mode="after")
    def _has_its_check(self) -> Self:
        rego = {"entrypoint", *map(to_camel, BundleSpec.model_fields.keys() - Described.model_fields.keys())}
        options = {"Cel": {"celExpression"}, "JsonSchema": {"schema", "assertFormats"}, "Rego": rego}
        _check_options(self, "type", options, self.type)
        if self.type == "Rego":
            self._check_bundle()
        needed = {"Cel": "celExpression", "JsonSchema": "schema", "Rego": "entrypoint"}.get(self.type)
        if needed and needed not in self.given():
            raise invalid(f'a {self.type} rule needs "{needed}"')
        return self


class DataQualityRule(Resource):
    spec: RuleSpec


class Target(Model):
    topic: TopicOrPrefix
    cluster: str | None = None
    pattern_type: Literal["LITERAL", "PREFIXED"] = "LITERAL"

    @property
    def pattern(self) -> Pattern:
        return Pattern(self.topic.removesuffix("*"), self.topic.endswith("*") or self.pattern_type == "PREFIXED")


class Targeted(Described):
    targets: list[Target] = Field(min_length=1)


class Action(Model):
    enabled: bool = False

    @model_validator(mode="before")
    @classmethod
    def _is_a_mapping(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise invalid("an action is written {enabled: true} or {enabled: false}")
        return data


class Actions(Model):
    report: Action = Action()
    mark: Action = Action()
    block: Action = Action()


class PolicySpec(Targeted):
    rules: list[str] = Field(min_length=1)
    actions: Actions = Actions()


class DataQualityPolicy(Resource):
    spec: PolicySpec


class Mask(Model):
    path: str | None = None
    tag: str | None = Field(None, min_length=1)
    method: MethodName = Field(alias="with")
    part: Literal["value", "key", "headers"] = Field("value", alias="in")
    required: bool = False
    when: Expression = None
    value: Any = None
    keep_first: Count = 0
    keep_last: Count = 0
    key_env: str = HASH_KEY_VARIABLE
    key_file: FilePath | None = None
    hash_as: Literal["hex", "long"] = Field("hex", alias="as")
    subject: Text | None = None
    subject_in: Literal["value", "key", "headers"] = "value"
    named_keyspace: Text | None = Field(None, alias="keyspace")
    normalize: list[Literal["trim", "lower", "digits"]] = Field(default_factory=list)
    luhn: bool = False
    length: Count | None = None
    to: Literal["year", "month", "day"] | None = None
    unit: Literal["days", "seconds", "millis", "micros", "nanos"] | None = None
    step: Any = None
    prefix: Count | None = None
    kinds: list[Literal["email", "phone", "card", "iban", "ip", "ssn"]] | None = None
    patterns: dict[Name, Text] | None = None

    @model_validator(mode="after")
    def _has_its_options(self) -> Self:
        options = {
            name: method.options | (_KEY_OPTIONS if method.leaves == "pseudonym" else set())
            for name, method in METHODS.items()
        }
        _check_options(self, "with", options, self.method)
        if (self.path is None) == (self.tag is None):
            raise invalid('a mask needs either "path" or "tag"')
        if self.tag and self.part == "headers":
            raise invalid("headers have no schema, and so no tags", field="tag")
        if self.method == "constant" and "value" not in self.given():
            raise invalid('a constant mask needs "value"')
        if self.method == "encrypt" and not self.subject and (stray := self.given() & {"subject", "subjectIn"}):
            hint = "give the path of the field that names the person"
            raise invalid('"subject" is missing or empty', field=min(stray), hint=hint)
        if self.given() >= _KEY_OPTIONS:
            raise invalid('both "keyEnv" and "keyFile"', field="keyFile", hint="keep one")
        return self

    @property
    def is_keyed(self) -> bool:
        """Whether it needs the hash key."""
        return METHODS[self.method].leaves == "pseudonym"

    def options(self) -> dict[str, Any]:
        """Those of its method that are given, as they are written."""
        written = self.model_dump(by_alias=True, exclude_unset=True)
        return {name: value for name, value in written.items() if name in METHODS[self.method].options}

    @property
    def keyspace(self) -> str:
        """Of an encrypt mask. Within one, equal subjects are one person."""
        return self.named_keyspace or self.subject or "default"

    @property
    def label(self) -> str:
        return f"{self.part}:tag:{self.tag}" if self.tag else f"{self.part}:{self.path}"


def key_scope(keyspace: str) -> str:
    return f"key:{keyspace}"


def shared_scope(keyspace: str) -> str:
    """Of the key for masks that have no subject."""
    return f"shared:{keyspace}"


class MaskingSpec(Targeted):
    masks: list[Mask] = Field(default_factory=list)
    keep: list[str] | None = None
    otherwise: Literal["redact", "nullify", "remove", "block"] = "redact"
    envelope: Literal["debezium"] | None = None

    @model_validator(mode="after")
    def _hides_something(self) -> Self:
        given = self.given()
        if self.keep is not None:
            return self
        if "keep" in given:
            raise invalid("an empty keep", field="keep", hint="write keep: [] to let nothing pass")
        if "otherwise" in given:
            raise invalid('"otherwise" without "keep"', field="otherwise")
        if not self.masks:
            raise invalid('it needs at least one entry in "masks", or "keep"')
        return self


class MaskingPolicy(Resource):
    spec: MaskingSpec


class RegoSpec(Targeted, BundleSpec):
    filtering_entrypoint: Text | None = None
    masking_entrypoint: Text | None = None
    decision_entrypoint: Text | None = None

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        self._check_bundle()
        if not (self.filtering_entrypoint or self.masking_entrypoint or self.decision_entrypoint):
            raise invalid('it needs "filteringEntrypoint", "maskingEntrypoint" or "decisionEntrypoint"')
        return self


class RegoPolicy(Resource):
    spec: RegoSpec


class RouteSpec(Described):
    source: TopicOrPrefix
    destination: str | None = None
    quarantine: TopicName = "tidegate.quarantine"
    format: Format = "auto"
    key_format: KeyFormat = "auto"
    requires: list[str] = Field(default_factory=list)
    start: Annotated[str | datetime, PlainValidator(_start)] = "earliest"
    passthrough: bool = False
    partitioning: Literal["source", "key"] = "source"
    on_drop: Literal["tombstone", "skip"] = "tombstone"
    value_schema: FilePath | None = None
    value_message: str | None = None
    key_schema: FilePath | None = None
    key_message: str | None = None
    register_schemas: bool = True

    @model_validator(mode="after")
    def _has_one_encoding_a_part(self) -> Self:
        given = self.given()
        for part, format in [("value", "format"), ("key", "keyFormat")]:
            if {f"{part}Schema", format} <= given:
                raise invalid(f'both "{part}Schema" and "{format}"', field=format, hint="the schema sets the format")
            if f"{part}Message" in given and f"{part}Schema" not in given:
                raise invalid(f'"{part}Message" without "{part}Schema"', field=f"{part}Message")
        return self

    @model_validator(mode="after")
    def _has_a_usable_destination(self) -> Self:
        if self.destination is None:
            if "destination" in self.given():
                raise invalid("an empty destination", field="destination", hint="leave the field out to watch only")
        elif not TOPIC_NAME.fullmatch(self.destination.replace("*", "_", 1)):
            raise invalid("not a topic name with at most one *", field="destination")
        elif "*" in self.destination and "*" not in self.source:
            raise invalid("a * that the source does not have", field="destination")
        return self


class Route(Resource):
    spec: RouteSpec

    @property
    def source(self) -> Pattern:
        return Pattern.parse(self.spec.source)

    @property
    def destination(self) -> Pattern | None:
        return Pattern.parse(self.spec.destination) if self.spec.destination else None

    def destination_of(self, source: str) -> str | None:
        return self.destination.fill(source.removeprefix(self.source.head)) if self.destination else None


def _headers(headers: Any) -> list[tuple[str, Any]]:
    pairs = list(headers.items()) if isinstance(headers, dict) else headers
    if not isinstance(pairs, list) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in pairs
    ):
        raise invalid("headers are a mapping, or a list of [name, value] pairs")
    return [(name, value) for name, value in pairs]


class Parts(Model):
    value: Any = None
    raw_value: str | None = None
    key: Any = None
    headers: Annotated[list[tuple[str, Any]], PlainValidator(_headers)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_one_value(self) -> Self:
        if {"value", "rawValue"} <= self.given():
            raise invalid('both "value" and "rawValue"', field="rawValue", hint="keep one")
        return self


class SampleRecord(Parts):
    topic: TopicName
    route: str | None = None
    writer_schema: FilePath | None = Field(None, alias="schema")
    format: Format = "auto"
    key_format: KeyFormat = "auto"
    partition: Count = 0
    offset: Annotated[int, Field(ge=0, lt=2**63)] = 0
    timestamp: Annotated[int, Field(ge=0, lt=2**63)] | None = None


class Expectation(Parts):
    outcome: Literal["forward", "block", "drop"] | None = None
    violations: dict[str, list[str]] | None = None
    reasons: list[str] | None = None

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not self.given():
            raise invalid("the test expects nothing")
        return self


class PolicyTestSpec(Described):
    record: SampleRecord
    expect: Expectation


class PolicyTest(Resource):
    spec: PolicyTestSpec


class IgnoredAlert(Model):
    """Accepted so that a Conduktor folder loads whole. The worker sends no alerts."""

    ignores_read_only = True
    api_version: str
    kind: str
    metadata: dict[str, Any]
    spec: dict[str, Any]


_MODELS: list[type[Model]] = [DataQualityRule, DataQualityPolicy, MaskingPolicy, RegoPolicy, Route, PolicyTest]
KINDS: dict[str, type[Model]] = {model.__name__: model for model in _MODELS} | {"Alert": IgnoredAlert}
