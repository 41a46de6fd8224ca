"""Resources into the native engine. The files and secrets that they name are read here."""

import hmac
import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import orjson

from tidegate._native import CompileError, Engine, RegoPolicy, RegoRule, Schema
from tidegate.errors import PolicyError, Problem
from tidegate.policies.catalog import Catalog
from tidegate.policies.documents import read_documents
from tidegate.policies.hash_keys import KMS_VARIABLE, key_in
from tidegate.policies.resources import BUILT_IN_RULES, DataQualityPolicy, DataQualityRule, MaskingPolicy, Route
from tidegate.policies.schema_files import read_schema
from tidegate.policies.stored import StoredDocument
from tidegate.textfile import read_secret

KEY_HINT = "make a key with: openssl rand -hex 32"
_LOST_KEY_HINT = (
    f"restore the file, since another key gives other hashes and tokens; if there never was one, {KEY_HINT}"
)
_MIN_KEY_BYTES = 16


def weakness(key: bytes, name: str) -> str | None:
    if len(key) < _MIN_KEY_BYTES:
        return f"the hash key in {name} has under {_MIN_KEY_BYTES} bytes, so it can be guessed and its hashes undone"
    return None


def fingerprint(key: bytes) -> str:
    return hmac.new(key, b"tidegate key fingerprint", "sha256").hexdigest()[:16]


class Compiler:
    def __init__(self, catalog: Catalog, dependencies: set[Path]) -> None:
        self._catalog = catalog
        self._dependencies = dependencies
        self._problems: list[Problem] = []
        # By their text, so that one key is warned of once.
        self.warnings: dict[str, Problem] = {}
        # For each masking policy, a fingerprint of the key of each mask that has one.
        self.key_fingerprints: dict[str, dict[str, str]] = {}
        # For each route, the schemas of its unframed values and keys.
        self.local_schemas: dict[str, list[Schema | None]] = {}
        # Kept, so that a new bundle is compiled with the files of the last good load.
        self._schema_texts: dict[str, str] = {}
        self._spec = self._read()

    def _read(self) -> dict[str, Any]:
        catalog = self._catalog
        rules = {name: {"name": name, "type": kind} for name, kind in BUILT_IN_RULES.items()}
        rules |= {name: self._rule(rule) for name, rule in catalog.all(DataQualityRule).items()}
        spec = {
            "rules": list(rules.values()),
            "policies": [self._policy(policy) for policy in catalog.all(DataQualityPolicy).values()],
            "masking": [self._masking(policy) for policy in catalog.all(MaskingPolicy).values()],
        }
        self.local_schemas = {name: self._local_schemas(route) for name, route in catalog.all(Route).items()}
        return spec

    def compile(self, rego_rules: dict[str, RegoRule], rego_policies: list[RegoPolicy]) -> Engine:
        """A Rego rule that is not given is violated by every record."""
        try:
            engine = Engine(orjson.dumps(self._spec), self._schema_text, rego_rules, rego_policies)
        except CompileError as error:
            self._problems += map(self._locate, orjson.loads(error.args[0]))
        if self._problems:
            raise PolicyError(self._problems)
        return engine

    def _local_schemas(self, route: Route) -> list[Schema | None]:
        spec, folder = route.spec, self._catalog.document(route).path.parent
        named = [(spec.value_schema, spec.value_message), (spec.key_schema, spec.key_message)]
        try:
            return [
                read_schema(folder / file, message, self._dependencies) if file else None for file, message in named
            ]
        except PolicyError as error:
            self._problems += error.problems
            return []

    def _rule(self, rule: DataQualityRule) -> dict[str, Any]:
        spec, document = rule.spec, self._catalog.document(rule)
        return {
            "name": rule.name,
            "type": spec.type,
            "message": spec.custom_error_message,
            "expression": spec.cel_expression,
            "schema": spec.json_schema
            if isinstance(spec.json_schema, str)
            else orjson.dumps(spec.json_schema).decode(),
            # A stored rule has no folder, and its errors must not name the server's.
            "base_uri": "file:///" if isinstance(document, StoredDocument) else document.path.absolute().as_uri(),
            "assert_formats": spec.assert_formats,
        }

    def _policy(self, policy: DataQualityPolicy) -> dict[str, Any]:
        rules = policy.spec.rules
        for position, rule in enumerate(rules):
            if rules.index(rule) < position:
                self._problems.append(
                    self._catalog.problem(policy, f'"{rule}" is listed twice', "spec", "rules", position)
                )
        return {
            "name": policy.name,
            "rules": rules,
            **{name: action.enabled for name, action in policy.spec.actions},
        }

    def _masking(self, policy: MaskingPolicy) -> dict[str, Any]:
        masks = [self._mask(policy, position) for position in range(len(policy.spec.masks))]
        return policy.spec.model_dump(include={"keep", "otherwise", "envelope"}) | {"name": policy.name, "masks": masks}

    def _mask(self, policy: MaskingPolicy, position: int) -> dict[str, Any]:
        mask = policy.spec.masks[position]
        written = mask.model_dump(by_alias=True, include={"path", "tag", "method", "part", "required", "when"})
        if mask.is_keyed:
            key = self._hash_key(policy, position)
            self.key_fingerprints.setdefault(policy.name, {})[mask.label] = fingerprint(key)
            written["key"] = list(key)
        return written | mask.options()

    def _hash_key(self, policy: MaskingPolicy, position: int) -> bytes:
        mask = policy.spec.masks[position]
        if mask.key_file is None:
            key, cause = key_in(mask.key_env), f"{mask.key_env} is not set"
        else:
            path = self._catalog.document(policy).path.parent / mask.key_file
            self._dependencies.add(path)
            try:
                key, cause = read_secret(path), f"{path} is empty"
            except PolicyError as error:
                key, cause = b"", f"{path}: {error.problems[0].message}"
        location = ("spec", "masks", position)
        if not key:
            message = f"a {mask.method} mask needs a key, but {cause}"
            hint = _LOST_KEY_HINT if mask.key_file else KEY_HINT
            if not mask.key_file and os.environ.get(KMS_VARIABLE):
                hint = f"set it, and store it with: tidegate keys init --key-env {mask.key_env}"
            self._problems.append(self._catalog.problem(policy, message, *location, hint=hint))
        elif weak := weakness(key, mask.key_file or mask.key_env):
            self.warnings.setdefault(weak, self._catalog.problem(policy, weak, *location, hint=KEY_HINT))
        return key

    def _schema_text(self, uri: str) -> str:
        if uri not in self._schema_texts:
            self._schema_texts[uri] = self._read_schema(uri)
        return self._schema_texts[uri]

    def _read_schema(self, uri: str) -> str:
        parts = urlsplit(uri)
        if parts.scheme != "file" or parts.netloc:
            raise ValueError("$ref reads files, never the network; save the schema beside the rule")
        path = Path(unquote(parts.path))
        self._dependencies.add(path)
        try:
            documents = read_documents(path, variables=False)
        except PolicyError as error:
            raise ValueError(f"{error.problems[0].place}: {error.problems[0].message}") from None
        if len(documents) != 1:
            raise ValueError(f"{path} must hold one schema")
        return orjson.dumps(documents[0].data).decode()

    def _locate(self, error: dict[str, Any]) -> Problem:
        catalog, origin = self._catalog, error["origin"]
        resource: DataQualityRule | DataQualityPolicy | MaskingPolicy
        location: tuple[str | int, ...]
        if origin["kind"] == "rule":
            resource = catalog.all(DataQualityRule)[origin["name"]]
            location = ("spec", "celExpression" if resource.spec.type == "Cel" else "schema")
        elif origin["kind"] == "policy":
            resource = catalog.all(DataQualityPolicy)[origin["name"]]
            location = ("spec", "rules", origin["position"])
        else:
            resource = catalog.all(MaskingPolicy)[origin["name"]]
            location = ("spec", *origin["location"])
        problem = catalog.problem(resource, error["message"], *location, hint=error["hint"])
        if span := error["span"]:
            place = catalog.document(resource).place_within(location, span["start"], span["end"])
            return Problem(problem.message, place, problem.hint)
        return problem
