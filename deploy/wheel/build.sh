#!/usr/bin/env bash
# Builds this machine's portable abi3 wheel into dist/, in place of any earlier one.
set -euo pipefail
# shellcheck source=deploy/wheel/tools.sh
source "$(dirname "$0")/tools.sh"
cd "$root"

rm -f dist/tidegate-*.whl
if [ "$(uname)" = Linux ]; then
    # mimalloc prints its build date, which zig takes for an error.
    CFLAGS="${CFLAGS:-} -Wno-date-time" maturin build --release --out dist --zig --compatibility manylinux_2_28
else
    maturin build --release --out dist
fi
