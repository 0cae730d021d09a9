#!/usr/bin/env python3
"""Prints the `eval` cases of huge.jsonl, with digests from NumPy (pip install numpy ml_dtypes).

They are too large for programs.py, so this goes through their input in pieces. It takes about a minute.
"""

import json
from typing import Any

import numpy as np
from oracle import Array, Json, digest, pattern

PIECE = 1 << 20
# Each case reads the first elements of one buffer of bytes. The odd length cannot be cut into equal parts.
ODD, ROUND = (1 << 32) + 1001, (1 << 32) + (1 << 20)


def tree(terms: Array) -> Array:
    """The sum in the order that docs/expressions.md gives. Every aligned piece of it is such a sum itself."""
    while len(terms) > 1:
        pairs = len(terms) // 2
        terms = np.concatenate([terms[: 2 * pairs : 2] + terms[1::2], terms[2 * pairs :]])
    return terms


def case(name: str, length: int, root: Any, dtype: str, result: Array) -> Json:
    return {
        "id": f"huge/{name}-past-2^32",
        "op": "eval",
        "program": [root],
        "reduce": [0],
        "inputs": [{"dtype": "u8", "shape": [length]}],
        "outputs": [{"dtype": dtype, "shape": [1]}],
        "expect": digest([result]),
    }


def main() -> None:
    total, sums = 0, []
    for first in range(0, ROUND, PIECE):
        piece = pattern("u8", PIECE, 0, first)
        total += int(piece[: ODD - first].sum(dtype=np.int64))
        sums.append(tree(piece.astype(np.float32)))
    # No byte is above 255, so the first 255 is the greatest. Adding 256 to the last bytes moves it among those.
    first_255 = np.flatnonzero(pattern("u8", PIECE, 0) == 255)[:1]
    last_best = np.array([(1 << 32) + pattern("u8", ODD - (1 << 32), 0, 1 << 32).argmax()])
    raised = ["add", "x0", ["where", ["ge", ["index", 0], 1 << 32], 256, 0]]
    for line in [
        case("sum", ODD, ["sum", "x0"], "i64", np.array([total], np.int64)),
        case("float-sum", ROUND, ["sum", ["to", "x0", "f32"]], "f32", tree(np.concatenate(sums))),
        case("argmax-of-ties", ROUND, ["argmax", "x0"], "i64", first_255.astype(np.int64)),
        case("argmax", ODD, ["argmax", raised], "i64", last_best.astype(np.int64)),
    ]:
        print(json.dumps(line, separators=(",", ":")))


if __name__ == "__main__":
    main()
