#!/usr/bin/env bash
# Formatting, lints and documentation, with warnings denied. Needs install.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchains.sh

# amd.sh denies the GPU compilers' warnings; this denies the host compiler's.
export HIP_TENSOR_TARGETS=none HIP_TENSOR_DENY_WARNINGS=1

cargo fmt --all --check
cargo clippy --locked --workspace --all-targets --all-features -- --deny warnings
RUSTDOCFLAGS="--deny warnings" cargo doc --locked --workspace --all-features --no-deps

"$PYTHON_ROOT/bin/ruff" check
"$PYTHON_ROOT/bin/ruff" format --check
# Every Python file is checked strictly, the scripts under tests/ too. mypy.ini has the settings.
git ls-files -z '*.py' | xargs --null "$PYTHON_ROOT/bin/mypy"

"$ACTIONLINT_ROOT/bin/actionlint"
