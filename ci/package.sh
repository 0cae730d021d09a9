#!/usr/bin/env bash
# Packages the committed tree, then runs the tour as a user's own crate: from git, and from the packages.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly checkout=$PWD published=(hip-tensor-sys hip-tensor-kernels hip-tensor hip-tensor-cli)
version=$(cargo pkgid | sed 's/.*[@#]//')
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
# A new folder, since cargo takes a package that it has unpacked once to be unchanged.
export CARGO_TARGET_DIR="$scratch/target" HIP_TENSOR_TARGETS=none

# run_tour NAME MANIFEST_LINES
run_tour() {
    cargo new --quiet --vcs none "$scratch/$1"
    cp hip-tensor/examples/tour.rs "$scratch/$1/src/main.rs"
    cp Cargo.lock "$scratch/$1"
    echo "$2" >>"$scratch/$1/Cargo.toml"
    cargo run --manifest-path "$scratch/$1/Cargo.toml"
}

# The language model is not published, and its tokenizer is slow to build.
cargo package --locked --workspace --exclude hip-tensor-generate
for crate in "${published[@]}"; do
    tar --extract --file "$CARGO_TARGET_DIR/package/$crate-$version.crate" --directory "$scratch"
    cmp LICENSE "$scratch/$crate-$version/LICENSE"
    [[ -s "$scratch/$crate-$version/README.md" ]] || { echo "error: $crate has no README" >&2 && exit 1; }
done

run_tour from-git "hip-tensor = { git = 'file://$checkout', rev = '$(git rev-parse HEAD)' }"
run_tour from-packages "hip-tensor = '$version'
[patch.crates-io]
hip-tensor = { path = '../hip-tensor-$version' }
hip-tensor-kernels = { path = '../hip-tensor-kernels-$version' }
hip-tensor-sys = { path = '../hip-tensor-sys-$version' }"
