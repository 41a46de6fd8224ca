#!/usr/bin/env bash
# Usage: check.sh WHEEL. It must need no glibc newer than 2.$GLIBC_MINOR, and run the demo with no Rust on PATH.
set -euo pipefail
wheel="${1:?name a wheel}"
glibc_minor="${GLIBC_MINOR:-28}"
records=20000

fail() {
    echo "error: $*" >&2
    exit 1
}

[[ $wheel == *-abi3-* ]] || fail "$wheel is not an abi3 wheel"
if [ "$(uname)" = Linux ]; then
    # shellcheck source=deploy/wheel/tools.sh
    source "$(dirname "$0")/tools.sh"
    tag="$(auditwheel show --json "$wheel" | python -c 'import json, sys; print(json.load(sys.stdin)["overall_tag"])')"
    [[ $tag =~ ^manylinux_2_([0-9]+)_ ]] || fail "auditwheel finds it fit only for $tag"
    [ "${BASH_REMATCH[1]}" -le "$glibc_minor" ] || fail "auditwheel finds it fit only for $tag"
    [[ $wheel == *manylinux_2_"$glibc_minor"_* ]] || fail "$wheel is not tagged manylinux_2_$glibc_minor"
    echo "auditwheel: $tag"
fi

fresh="$(mktemp -d)"
trap 'rm -rf "$fresh"' EXIT
"${PYTHON:-python3}" -m venv "$fresh"
# Wheels only, so that no dependency needs a compiler either.
"$fresh/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: "$wheel"
cd "$fresh"
env -i PATH="$fresh/bin" LANG=C.UTF-8 tidegate demo --records "$records" | tee demo.txt
tr -d , <demo.txt | grep "^$records records" >/dev/null || fail "the demo did not pass $records records"
echo "ok: $wheel"
