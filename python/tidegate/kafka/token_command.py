"""Tokens from a program of the user's. Neither its output nor its arguments are ever quoted."""

import math
import os
import re
import selectors
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from typing import Any

import jwt
import orjson

from tidegate.errors import UsageError
from tidegate.kafka.failures import LoginFailed
from tidegate.kafka.logins import Token

_SECONDS = 20
_MAX_BYTES = 64 * 1024
# Seconds since 1970 stay below this for three thousand years, and milliseconds are far above it.
_MAX_TIME = 1e11


class TokenCommand:
    def __init__(self, command: str) -> None:
        """It is split as a shell would split it, but no shell runs it."""
        try:
            self._words = shlex.split(command)
        except ValueError:
            raise UsageError("the token command has a quote or a backslash that is not closed") from None
        if not self._words:
            raise UsageError("the token command is empty")
        if "=" in self._words[0] or {"|", "||", "&&", ";", "<", ">"} & {*self._words}:
            raise UsageError("no shell runs the token command; put its pipes and variables in a script")
        if not shutil.which(self._words[0]):
            raise UsageError(f'the token command "{self._words[0]}" is not found, or may not be run')

    def __call__(self) -> Token:
        try:
            return _token_in(self._run())
        except LoginFailed as error:
            raise LoginFailed(f'the command "{self._words[0]}" {error}') from None

    def _run(self) -> bytes:
        nothing = subprocess.DEVNULL
        try:
            process = subprocess.Popen(
                self._words, stdin=nothing, stdout=subprocess.PIPE, stderr=nothing, start_new_session=True
            )
        except OSError as error:
            raise LoginFailed(f"cannot be run: {error.strerror}") from None
        output, deadline = b"", time.monotonic() + _SECONDS
        with process, selectors.DefaultSelector() as selector:
            assert process.stdout
            pipe = selector.register(process.stdout, selectors.EVENT_READ).fd
            try:
                while selector.select(deadline - time.monotonic()) and (more := os.read(pipe, _MAX_BYTES)):
                    if len(output := output + more) > _MAX_BYTES:
                        raise LoginFailed(f"printed more than {_MAX_BYTES >> 10} KiB")
                status = process.wait(deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                raise LoginFailed(f"did not end within {_SECONDS} s") from None
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if status:
            how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
            raise LoginFailed(f"{how}; run it by hand to see its own message")
        return output


def _token_in(output: bytes) -> Token:
    text = output.decode("utf-8-sig", errors="replace").strip()
    try:
        fields = orjson.loads(text) if text.startswith("{") else {"token": text}
    except orjson.JSONDecodeError:
        raise LoginFailed("printed JSON that is not valid") from None
    value = fields.get("access_token") or fields.get("accessToken") or fields.get("token")
    if not isinstance(value, str) or not re.fullmatch("[!-~]+", value):
        raise LoginFailed('printed neither a JWT alone nor a JSON object with an "access_token"')
    claims: dict[str, Any] = {}
    # It is the broker that verifies it.
    with suppress(jwt.PyJWTError):
        claims = jwt.decode(value, options={"verify_signature": False})
    stated = [(fields.get("expires_in"), time.time()), (fields.get("expires_on"), 0), (claims.get("exp"), 0)]
    if not (ends := [start + _seconds(seconds) for seconds, start in stated if seconds is not None]):
        raise LoginFailed('printed a token with no expiry: give a JWT with "exp", or JSON with "expires_in"')
    return Token(value, min(ends))


def _seconds(given: Any) -> float:
    """Some providers give the number as a string."""
    with suppress(ValueError, TypeError, OverflowError):
        if math.fabs(seconds := float(given)) < _MAX_TIME:
            return seconds
    raise LoginFailed("printed an expiry that is not a number of seconds")
