"""Passwords and tokens, of which only hashes are stored."""

import hashlib
import hmac
import secrets
import threading
import unicodedata

from tidegate.server.refusals import Invalid

MIN_PASSWORD_CHARACTERS = 12
# One of OWASP's settings. Each hash takes 16 MiB, so only a few run at once.
_COST = "16384:8:5"
_hashing = threading.Semaphore(2)


def new_secret() -> str:
    return f"tg_{secrets.token_urlsafe(32)}"


def digest(secret: str) -> tuple[str, str]:
    """The id and the hash of a token or a session. They are random, so a slow hash would add nothing."""
    hashed = hashlib.sha256(secret.encode(errors="replace")).hexdigest()
    return hashed[:16], hashed


def hash_password(password: str) -> str:
    if len(password) < MIN_PASSWORD_CHARACTERS:
        raise Invalid(f"a password has at least {MIN_PASSWORD_CHARACTERS} characters", field="password")
    return _scrypt(password, _COST, secrets.token_hex(16))


def password_matches(password: str, hashed: str | None) -> bool:
    """Takes as long without a hash, so that the time does not tell which users exist."""
    _, cost, salt, _ = (hashed or f"scrypt${_COST}$$").split("$")
    return hmac.compare_digest(_scrypt(password, cost, salt), hashed or "")


def _scrypt(password: str, cost: str, salt: str) -> str:
    n, r, p = map(int, cost.split(":"))
    encoded = unicodedata.normalize("NFKC", password).encode(errors="replace")
    with _hashing:
        return f"scrypt${cost}${salt}${hashlib.scrypt(encoded, salt=salt.encode(), n=n, r=r, p=p).hex()}"
