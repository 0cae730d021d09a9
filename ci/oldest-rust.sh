#!/usr/bin/env bash
# Checks the workspace, and so its locked dependencies, with the rust-version that it states. Needs install.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchains.sh

export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}/oldest-rust" HIP_TENSOR_TARGETS=none
export RUSTC="$OLDEST_RUST_ROOT/bin/rustc"
"$RUSTC" --version
"$OLDEST_RUST_ROOT/bin/cargo" check --locked --workspace --exclude hip-tensor-generate --all-features
