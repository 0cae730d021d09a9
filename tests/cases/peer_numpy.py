#!/usr/bin/env python3
"""Times NumPy on the workloads, for comparison with the CPU device: microseconds a call.

peer_numpy.py workloads.jsonl > numpy.jsonl
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from oracle import SCALARS, apply_view, item_size

Case = dict[str, Any]
MOVES = ("copy", "cat", "meshgrid")
BITS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64, 16: np.complex128}
OPERATORS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def microseconds(call: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return (time.perf_counter() - start) * 1e6

    return round(min(once(), once()), 1)


def buffer(operand: Case, op: str) -> Any:
    dtype = BITS[item_size(operand["dtype"])] if op in MOVES else SCALARS[operand["dtype"]]
    return np.full(operand["shape"], 3, dtype)


def run(case: Case, inputs: list[Any], outputs: list[Any]) -> None:
    """The fewest NumPy calls that do the case. Its rolls are copies, so views are made in the call."""
    x = [
        apply_view(base, operand.get("view", []))
        for base, operand in zip(inputs, case["inputs"], strict=True)
    ]
    op, y, alpha, beta = case["op"], outputs[0], case.get("alpha", [1, 1]), case.get("beta", 0)
    factor = y.dtype.type
    if op == "copy":
        np.copyto(y, x[0].reshape(y.shape))
    elif op == "cat":
        np.concatenate(x, case["dim"], out=y)
    elif op == "meshgrid":
        for output, grid in zip(outputs, np.meshgrid(*x, indexing=case["indexing"], copy=False), strict=True):
            np.copyto(output, grid)
    elif op == "set":
        y.fill(alpha[0])
    elif op == "scale":
        y *= factor(alpha[0])
    elif op == "cast" and alpha[0] == 1:
        np.copyto(y, x[0], casting="unsafe")
    elif op == "cast":
        np.multiply(x[0], np.float32(alpha[0]), out=y, casting="unsafe")
    elif op in OPERATORS and alpha == [1, 1] and beta == 0:
        OPERATORS[op](x[0], x[1], out=y)
    else:
        terms = [term * factor(scale) for term, scale in zip(x, alpha, strict=False)]
        y *= factor(beta)
        y += terms[0] if op == "transform" else OPERATORS[op](*terms)


def time_case(case: Case) -> Case:
    inputs = [buffer(operand, case["op"]) for operand in case["inputs"]]
    outputs = [apply_view(buffer(o, case["op"]), o.get("view", [])) for o in case["outputs"]]
    return {"id": case["id"], "numpy": microseconds(lambda: run(case, inputs, outputs))}


if __name__ == "__main__":
    np.seterr(all="ignore")
    with open(sys.argv[1]) as cases:
        for line in cases:
            print(json.dumps(time_case(json.loads(line))), flush=True)
