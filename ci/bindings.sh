#!/usr/bin/env bash
# Regenerates hip-sys/src/bindings.rs from the HIP headers of Debian 12 (libamdhip64-dev).
# With --check, changes nothing and fails if the committed file differs. Needs libclang and rustfmt.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly version=0.72.1
readonly committed=hip-sys/src/bindings.rs
readonly tools="${CARGO_TARGET_DIR:-target}/bindgen-$version"

generate() {
    # Built on first use, unoptimised: compiling bindgen takes far longer than running it.
    [[ -x "$tools/bin/bindgen" ]] ||
        cargo install bindgen-cli --version "$version" --locked --debug --quiet --root "$tools" \
            --no-default-features --features runtime

    # Enums become integers, because newer runtimes return values that these headers lack.
    # The properties struct stays opaque, because its layout depends on the runtime.
    "$tools/bin/bindgen" hip-sys/wrapper.h \
        --rust-target 1.85 --rust-edition 2024 --use-core --formatter none \
        --no-doc-comments --no-layout-tests \
        --default-enum-style consts --no-prepend-enum-name \
        --allowlist-type 'PFN_hip.*' \
        --allowlist-var 'hipStream(Default|NonBlocking)' \
        --allowlist-var 'hipEvent(Default|BlockingSync|DisableTiming|Interprocess)' \
        --allowlist-var 'hipHostMalloc(Default|Portable|Mapped|WriteCombined)' \
        --blocklist-type 'hipDeviceProp_t|hipDeviceArch_t' \
        --raw-line 'pub type hipDeviceProp_t = ::core::ffi::c_void;' |
        rustfmt --edition 2024 --config-path rustfmt.toml
}

case "${1:-}" in
    "") fresh=$(generate) && printf '%s\n' "$fresh" >"$committed" ;;
    --check) generate | diff -u "$committed" - ;;
    *) echo "usage: $0 [--check]" >&2 && exit 2 ;;
esac
