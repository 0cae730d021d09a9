#!/usr/bin/env bash
# Builds the default GPU targets, free of warnings, and runs tests/amd on that build. Those tests compile the other
# AMD targets too, but without the expression kernels, which take far longer. Arguments go to the test harness.
# Needs install.sh, and a machine with no GPU.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchains.sh

# A folder of its own, so that a build with other targets does not throw this slow one away.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}/amd"
unset HIP_TENSOR_TARGETS
export HIP_TENSOR_DENY_WARNINGS=1
export HIP_PLATFORM=nvidia CUDA_PATH="$CUDA_ROOT"
cargo test --locked --package hip-tensor-amd-tests -- --include-ignored "$@"
