#!/usr/bin/env bash
# Fuzzes the library on the CPU device, with the kernels under AddressSanitizer and UBSan. Needs install.sh.
# HIP_TENSOR_FUZZ_CASES sets the number of cases, and HIP_TENSOR_FUZZ_SEED the first seed.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly sanitizers=-fsanitize=address,undefined
# Naming the host as the target keeps the link flags away from build scripts and macros.
host=$(rustc --print host-tuple)

export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-target}/sanitize"
export CXX=clang++-22 CXXFLAGS="$sanitizers -fno-sanitize-recover=all -O1 -gline-tables-only"
export RUSTFLAGS="-Clinker=clang++-22 -Clink-arg=$sanitizers -Cdefault-linker-libraries"
export HIP_TENSOR_TARGETS=none HIP_TENSOR_DEVICE=cpu HIP_TENSOR_FUZZ_CASES="${HIP_TENSOR_FUZZ_CASES:-10000}"
# The CPU device compiles nothing, so the compiled expressions would only repeat the others.
cargo test --locked --target "$host" --package hip-tensor --test fuzz --lib -- --skip compiled_expressions
