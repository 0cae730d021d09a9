#!/usr/bin/env bash
# Tests the language model's package, then checks SmolLM2's tokens on the CPU device against NumPy. The first run
# downloads that model (270 MB). Arguments are prompts to use in place of the usual ones. Needs install.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchains.sh

export HIP_TENSOR_TARGETS=none HIP_TENSOR_DEVICE=cpu
# The tests build the command too.
cargo test --locked --package hip-tensor-generate
"$PYTHON_ROOT/bin/python" generate/tests/reference.py "${CARGO_TARGET_DIR:-target}/debug/hip-tensor-generate" "$@"
