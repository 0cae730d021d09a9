# Where install.sh puts the toolchains that Debian lacks. Source this file from the root of the checkout.
# shellcheck shell=bash
readonly toolchains=/opt/hip-tensor-ci
export HIP_6_ROOT="$toolchains/hip-6.3.3"
export CUDA_ROOT="$toolchains/cuda-13.0"
export ACTIONLINT_ROOT="$toolchains/actionlint"
export PYTHON_ROOT="$toolchains/python"
rust_version() { sed -n 's/^rust-version = "\(.*\)"/\1/p' "$1"; }
OLDEST_RUST=$(rust_version Cargo.toml)
export OLDEST_RUST OLDEST_RUST_ROOT="$toolchains/rust-$OLDEST_RUST"
# The language model needs a later Rust than the rest. Cross-compiling with that one checks its claim too.
WINDOWS_RUST=$(rust_version generate/Cargo.toml)
export WINDOWS_RUST WINDOWS_RUST_ROOT="$toolchains/rust-$WINDOWS_RUST-windows"
