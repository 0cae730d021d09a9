name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    name: Every check that needs no GPU
    runs-on: ubuntu-latest
    # Debian 12 with rustup, as root, which is what ci/install.sh expects.
    container: rust:bookworm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: apt-get update -qq && apt-get install -y -qq python3-venv
      # The checkout belongs to the runner's user, and the checks run git as root.
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run

  amd:
    name: On an AMD card
    # Set the repository variable AMD_RUNNER to `true` once a runner with ROCm and rustup has the label `amd-gpu`.
    # Pull requests never reach it, since their code would run on its owner's machine.
    if: vars.AMD_RUNNER == 'true' && github.event_name != 'pull_request'
    runs-on: [self-hosted, linux, amd-gpu]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      # First, since it fails if there is no AMD card, where the tests would take another device.
      - run: cargo run --locked --release -- check --device amd --report "$GITHUB_STEP_SUMMARY"
      - run: cargo test --locked
      - run: cargo run --locked --release -- bench --device amd --report "$GITHUB_STEP_SUMMARY"
