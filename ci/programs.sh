#!/usr/bin/env bash
# Judges the CPU device's results for the expression suites against NumPy. Needs install.sh.
# With --write, it also puts their digests in the case files.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/toolchains.sh

export HIP_TENSOR_TARGETS=none
"$PYTHON_ROOT/bin/python" tests/cases/programs.py "$@"
