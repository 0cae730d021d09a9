#!/usr/bin/env bash
# Builds every target, free of warnings, and runs tests/amd on that build. Arguments go to the test harness.
# Needs install.sh, and a machine with no GPU.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchains.sh

# A folder of its own, so that a build with other targets does not throw this slow one away.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}/amd"
export HIP_TENSOR_TARGETS=all,sm_90 HIP_TENSOR_DENY_WARNINGS=1
export HIP_PLATFORM=nvidia CUDA_PATH="$CUDA_ROOT"
cargo test --locked --package hip-tensor-amd-tests -- --include-ignored "$@"
