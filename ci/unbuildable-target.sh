#!/usr/bin/env bash
# A target that is named but cannot be built must fail the build, and say why. Needs install.sh.
set -euo pipefail
cd "$(dirname "$0")/.."

# expect_failure MESSAGE VARIABLE=VALUE...
expect_failure() {
    local output
    if output=$(env "${@:2}" cargo build --locked --package hip-tensor-kernels 2>&1); then
        echo "error: the build passed with ${*:2}" >&2 && exit 1
    fi
    grep --fixed-strings --max-count 1 "$1" <<<"$output" || {
        printf '%s\nerror: with %s, the build did not say: %s\n' "$output" "${*:2}" "$1" >&2 && exit 1
    }
}

expect_failure "\`mi300\` is not a target" HIP_TENSOR_TARGETS=mi300
# These two are the compilers' own words.
expect_failure "invalid target ID 'gfx942'" HIP_TENSOR_TARGETS=gfx942 HIP_TENSOR_AMD_COMPILER=hipcc
expect_failure "unsupported HIP gpu architecture: gfx1999" HIP_TENSOR_TARGETS=gfx1999
