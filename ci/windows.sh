#!/usr/bin/env bash
# Cross-compiles for 64-bit Windows, with warnings denied: the CPU device's kernels to objects, with MinGW, and the
# Rust as far as `cargo check` goes. Nothing is linked or run, which would need Microsoft's libraries. Needs install.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchains.sh

export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}/windows" PATH="$WINDOWS_RUST_ROOT/bin:$PATH"
export HIP_TENSOR_TARGETS=none HIP_TENSOR_DENY_WARNINGS=1
export CXX_x86_64_pc_windows_msvc=x86_64-w64-mingw32-g++-posix AR_x86_64_pc_windows_msvc=llvm-lib-22
export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS="--deny warnings"
cargo check --locked --target x86_64-pc-windows-msvc --all-features --lib --bins --examples \
    --package hip-tensor --package hip-tensor-cli --package hip-tensor-generate
