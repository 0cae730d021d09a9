#!/usr/bin/env bash
# Regenerates the committed bindings: HIP's, from the headers of Debian 12 (libamdhip64-dev), and the
# kernels' parameter structs. With --check, changes nothing and fails if a committed file differs.
# Needs libclang and rustfmt.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly version=0.72.1
readonly tools="${CARGO_TARGET_DIR:-target}/bindgen-$version"

bindgen() {
    # Built on first use, unoptimised: compiling bindgen takes far longer than running it.
    [[ -x "$tools/bin/bindgen" ]] ||
        cargo install bindgen-cli --version "$version" --locked --debug --quiet --root "$tools" \
            --no-default-features --features runtime

    # Enums become integers, because newer runtimes return values that these headers lack.
    "$tools/bin/bindgen" --rust-target 1.85 --rust-edition 2024 --use-core --formatter none --no-layout-tests \
        --default-enum-style consts --no-prepend-enum-name "$@" |
        rustfmt --edition 2024 --config-path rustfmt.toml
}

hip() {
    # The properties struct stays opaque, because its layout depends on the runtime.
    bindgen hip-sys/wrapper.h --no-doc-comments \
        --allowlist-type 'PFN_hip.*' \
        --allowlist-var 'hipStream(Default|NonBlocking)' \
        --allowlist-var 'hipEvent(Default|BlockingSync|DisableTiming|Interprocess)' \
        --allowlist-var 'hipHostMalloc(Default|Portable|Mapped|WriteCombined)' \
        --blocklist-type 'hipDeviceProp_t|hipDeviceArch_t' \
        --raw-line 'pub type hipDeviceProp_t = ::core::ffi::c_void;'
}

parameters() {
    # Deriving Pod fails the build if a struct has padding.
    bindgen kernels-hip/kernels/expression/arguments.h --allowlist-item 'H[Tt].*' --with-derive-partialeq \
        --with-derive-custom-struct 'Ht.*=bytemuck::Pod,bytemuck::Zeroable' -- -I kernels-hip/kernels |
        # bindgen writes each comment as one escaped string; this makes it a comment again.
        sed -E '/#\[doc = /{s/^( *)#\[doc = "(.*)"\]$/\1\/\/\/\2/; :line; s/^( *)(.*)\\n/\1\2\n\1\/\/\//; t line}'
}

update() {
    local fresh
    fresh=$("$1")
    printf '%s\n' "$fresh" >"$2"
}

check() {
    "$1" | diff -u "$2" -
}

case "${1:-}" in
    "") action=update ;;
    --check) action=check ;;
    *) echo "usage: $0 [--check]" >&2 && exit 2 ;;
esac
"$action" hip hip-sys/src/bindings.rs
"$action" parameters kernels-hip/src/bindings.rs
