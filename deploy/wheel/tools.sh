# shellcheck shell=bash
# Sourced: puts maturin, zig and auditwheel first on PATH, in an environment of their own.
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)"
tools="$root/target/wheel-tools"
[ -x "$tools/bin/pip" ] || "${PYTHON:-python3}" -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check --requirement "$root/deploy/wheel/requirements.lock"
PATH="$tools/bin:$PATH"
