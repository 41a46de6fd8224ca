"""`.signatures.json`, as `opa build --signing-key` writes it: one JWT that lists a digest for each file."""

import hashlib
from pathlib import Path, PurePosixPath
from typing import Any

import jwt
import orjson

from tidegate.policies.bundles.contents import canonical, structured
from tidegate.policies.bundles.files import DATA_FILES, MANIFEST, SIGNATURES, Files, is_read, normal_name
from tidegate.policies.bundles.location import Location
from tidegate.textfile import read_text

_DIGESTS = {"SHA-256": "sha256", "SHA-384": "sha384", "SHA-512": "sha512"}


def verify(location: Location, key_file: Path, files: Files) -> None:
    if SIGNATURES not in files:
        location.fail("the bundle is not signed, and a public key is set", hint="build it with --signing-key")
    try:
        [token] = orjson.loads(files[SIGNATURES])["signatures"]
        claims = _claims(location, key_file, token)
        signed = {normal_name(file["name"]): (_DIGESTS[file["algorithm"]], file["hash"]) for file in claims["files"]}
    except (ValueError, KeyError, TypeError, AttributeError):
        location.fail("it must hold one signature, with SHA-2 digests of the files", SIGNATURES)
    if claims.get("scope", "") != location.signature_scope:
        location.fail("the signature's scope is not the policy's signatureScope", SIGNATURES)
    for name in sorted({*filter(is_read, signed), *files} - {SIGNATURES}):
        if name not in signed or name not in files:
            location.fail("the file is not in the signature" if name in files else "a signed file is missing", name)
        algorithm, digest = signed[name]
        if hashlib.new(algorithm, _signed_form(location, name, files[name])).hexdigest() != digest:
            location.fail("the file was changed after it was signed", name)


def _claims(location: Location, key_file: Path, token: str) -> Any:
    algorithm = location.signature_algorithm
    try:
        return jwt.decode(token, read_text(key_file).strip(), [algorithm], {"verify_aud": False, "verify_iat": False})
    except jwt.InvalidKeyError:
        location.fail(f"{key_file} is not a public key for {algorithm}, in PEM")
    except jwt.PyJWTError as error:
        location.fail(f"the signature is not valid for {key_file} and {algorithm}: {error}", SIGNATURES)


def _signed_form(location: Location, name: str, content: bytes) -> bytes:
    if PurePosixPath(name).name not in (*DATA_FILES, MANIFEST):
        return content
    # Go's encoder escapes these two, and orjson does not.
    data = canonical(location, structured(location, name, content))
    return data.replace("\u2028".encode(), b"\\u2028").replace("\u2029".encode(), b"\\u2029")
