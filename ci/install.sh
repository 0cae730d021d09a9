#!/usr/bin/env bash
# Installs what the checks need, on Debian 12, as root. It expects rustup, Python and micromamba.
# What is already installed is left alone.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchains.sh

debian() {
    local installed
    installed=$(dpkg-query --show --showformat '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) || true
    ((installed == $#)) && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

conda_forge() {
    local root=$1 packages=("${@:2}")
    # The list is written last, so an interrupted install starts again.
    [[ -f "$root/installed" && $(<"$root/installed") == "${packages[*]}" ]] && return
    rm -rf "$root"
    micromamba create --yes --quiet --prefix "$root" -c conda-forge "${packages[@]}"
    echo "${packages[*]}" >"$root/installed"
}

debian g++ g++-mingw-w64-x86-64-posix git hipcc libamdhip64-dev rocm-device-libs \
    clang-22 clang-tools-22 libclang-22-dev libclang-rt-22-dev lld-22 llvm-22
conda_forge "$HIP_6_ROOT" hip-runtime-amd=6.3.3
conda_forge "$CUDA_ROOT" cuda-version=13.0 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-nvrtc
conda_forge "$ACTIONLINT_ROOT" actionlint
conda_forge "$OLDEST_RUST_ROOT" "rust=$OLDEST_RUST"
conda_forge "$WINDOWS_RUST_ROOT" "rust=$WINDOWS_RUST" "rust-std-x86_64-pc-windows-msvc=$WINDOWS_RUST"

[[ -x "$PYTHON_ROOT/bin/pip" ]] || python3 -m venv "$PYTHON_ROOT"
"$PYTHON_ROOT/bin/pip" install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0 numpy==2.4.6 ml_dtypes==0.7.0 \
    huggingface_hub==2.9.0 safetensors==0.8.0 tokenizers==1.0.1

{ cargo fmt --version && cargo clippy --version; } >/dev/null || rustup component add rustfmt clippy
